# Means, a band of the covariance and its border, in one pass over the rows.

cdef struct MomentJob:
    const Table* table
    double total_weight
    bint center
    Py_ssize_t width            # lags 0 to width - 1
    const double* targets       # (n_rows, target_pitch), centred and times the root weights, or NULL
    Py_ssize_t n_targets, target_pitch


cdef int moments_of_columns(const MomentJob* job, Py_ssize_t start, Py_ssize_t stop,
                            double* mean, double* band, double* border) noexcept nogil:
    """Fill columns start to stop of mean (p,), band (p, width) and border (n_targets, p).

    Costs 2 n (width + n_targets) flops a column. Returns 0, 1 if a result is not finite, or NO_MEMORY.
    """
    cdef const Table* table = job.table
    cdef Py_ssize_t p = table.n_columns, width = job.width, i, j, d, count, n_groups
    # Measured on Zen 3: arithmetic wants tall tiles, and a pass that only reads wants long rows.
    cdef bint streaming = width == 1 and not is_column_major(&table.blocks[0])
    cdef Py_ssize_t height = 8 if streaming else 32, length = min(1024 if streaming else 256, stop - start)
    # Four columns share the vectors that start just after the first of them, so lag 0 is left to `pack`.
    cdef Py_ssize_t n_vectors = vectors_for(width + 2) if width > 1 else 0
    cdef Py_ssize_t span = n_vectors * LANES
    cdef Py_ssize_t pitch = (whole_lines(length + span + 4 * LANES + 8) // 8 | 1) * 8  # odd, to spread over the cache
    cdef Py_ssize_t n_sums = (2 + job.target_pitch) * pitch + (length + 8) * span
    cdef double* memory = allocate(8 + height * pitch + n_sums)
    if memory == NULL:
        return NO_MEMORY
    cdef double* packed = memory + 8
    cdef double* sums = packed + height * pitch
    cdef double* squares = sums + pitch
    cdef double* crosses = squares + pitch
    cdef double* products = crosses + job.target_pitch * pitch
    cdef double* out
    cdef const double* lagged
    cdef double inverse = 1 / job.total_weight, finite = 0, offset
    cdef Tile tile, upcoming
    cdef Ahead ahead

    tile.column = start
    while tile.column < stop:
        count = min(length, stop - tile.column)
        tile.n_columns = count + width - 1
        n_groups = (count + 4) // 4 if width > 1 else 0
        clear(sums, n_sums)
        tile.row = 0
        while tile.row < table.n_rows:
            tile.n_rows = min(height, table.n_rows - tile.row)
            pack(table, tile, Packed(packed, pitch, sums, squares))
            upcoming = Tile(tile.row + height, height, tile.column, tile.n_columns)
            if upcoming.row >= table.n_rows:
                upcoming.row, upcoming.column = 0, tile.column + count
            ahead = look_ahead(table, upcoming)
            # Groups start one column early, which puts their vectors on aligned addresses.
            for j in range(n_groups):
                product_4(min(n_vectors, vectors_for(p - tile.column - 4 * j)), tile.n_rows,
                          packed + 4 * j - 1, 1, pitch, packed + 4 * j, pitch,
                          products + 4 * j * span, span, next_lines(&ahead, height), ahead.run_stride)
            for i in range(0, job.target_pitch, 4):
                for j from 0 <= j < count by 2 * LANES:
                    product_4(2, tile.n_rows, job.targets + tile.row * job.target_pitch + i, 1, job.target_pitch,
                              packed + j, pitch, crosses + i * pitch + j, pitch,
                              next_lines(&ahead, height), ahead.run_stride)
            tile.row += height

        for j in range(tile.n_columns):
            sums[j] = sums[j] * inverse if job.center else 0
        for j in range(count):
            out, offset = band + (tile.column + j) * width, sums[j]
            lagged = products + (j + 1) * span + (j + 1) % 4 - 1
            mean[tile.column + j] = table.shift[tile.column + j] + offset
            finite += 0 * squares[j]
            out[0] = max(squares[j] * inverse - offset * offset, 0.0)
            for d in range(1, width):
                out[d] = lagged[d] * inverse - offset * sums[j + d]
        for i in range(job.n_targets):
            for j in range(count):
                border[i * p + tile.column + j] = crosses[i * pitch + j] * inverse
        tile.column += count
    release(memory)
    return finite != 0


def band_moments(Rows rows, double total_weight, bint center,
                 const double[:, ::1] targets, Py_ssize_t start, Py_ssize_t stop,
                 double[::1] mean_out, double[:, ::1] band_out, double[:, ::1] border_out):
    """Moments of columns start to stop; False if one is not finite. `targets` has a multiple of four columns."""
    cdef MomentJob job = MomentJob(&rows.table, total_weight, center, band_out.shape[1], NULL, 0, 0)
    cdef double* border = NULL
    cdef int status
    if targets is not None:
        job.targets, job.target_pitch = &targets[0, 0], targets.shape[1]
        job.n_targets, border = border_out.shape[0], &border_out[0, 0]
    with nogil:
        status = moments_of_columns(&job, start, stop, &mean_out[0], &band_out[0, 0], border)
    if status == NO_MEMORY:
        raise MemoryError("Could not allocate scratch memory for the band.")
    return status == 0
