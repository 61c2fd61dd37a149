# Means, a band of the covariance and its border, in one pass over the rows.

cdef struct MomentJob:
    const Table* table
    double total_weight
    bint center
    Py_ssize_t width            # lags 0 to width - 1
    const double* targets       # (n_rows, target_pitch), centred and times the root weights, or NULL
    Py_ssize_t n_targets, target_pitch


cdef struct Strip:
    # The running sums of a few hundred columns and their halo. All arrays but the last have rows `pitch` apart.
    Py_ssize_t column, count, pitch, span
    bint paced        # prefetch in every other group only
    double* sums
    double* squares
    double* crosses
    double* products  # (count + 8, span)


cdef inline void add_tile(const MomentJob* job, Strip strip, Tile tile, Tile upcoming, double* packed) noexcept nogil:
    cdef Py_ssize_t pitch = strip.pitch, span = strip.span, remaining = job.table.n_columns - strip.column, i, j
    cdef int idle = span - LANES - job.width + 2
    cdef const char* fetch
    cdef Py_ssize_t fetch_step
    cdef Ahead ahead = look_ahead(job.table, upcoming)
    pack(job.table, tile, Packed(packed, pitch, strip.sums, strip.squares))
    # Four columns share the vectors that start just after the first of them, so lag 0 is left to `pack`.
    # The groups start one column early, which puts those vectors on aligned addresses.
    for j from 0 <= j < (strip.count + 1 if span else 0) by 4:
        fetch, fetch_step = <const char*>packed, 0
        if j % 8 == 0 or not strip.paced:
            fetch, fetch_step = next_lines(&ahead, upcoming.n_rows), ahead.run_stride
        product_4(vectors_for(min(span, remaining - j)), idle if j + span <= remaining else 0, tile.n_rows,
                  packed + j - 1, 1, pitch, packed + j, pitch, strip.products + j * span, span, fetch, fetch_step)
    for i in range(0, job.target_pitch, 4):
        for j from 0 <= j < strip.count by 2 * LANES:
            product_4(2, 0, tile.n_rows, job.targets + tile.row * job.target_pitch + i, 1, job.target_pitch,
                      packed + j, pitch, strip.crosses + i * pitch + j, pitch,
                      next_lines(&ahead, upcoming.n_rows), ahead.run_stride)


cdef inline bint finish_strip(const MomentJob* job, Strip strip, double* mean, double* band,
                              double* border) noexcept nogil:
    """Turn shifted sums into moments. Returns whether they are finite."""
    cdef Py_ssize_t width = job.width, i, j, d
    cdef double inverse = 1 / job.total_weight, finite = 0, offset
    cdef double* offsets = strip.sums
    cdef double* out
    cdef const double* lagged
    for j in range(strip.count + width - 1):
        offsets[j] = strip.sums[j] * inverse if job.center else 0
    for j in range(strip.count):
        out, offset = band + (strip.column + j) * width, offsets[j]
        lagged = strip.products + (j + 1) * strip.span + (j + 1) % 4 - 1
        mean[strip.column + j] = job.table.shift[strip.column + j] + offset
        finite += 0 * strip.squares[j]
        out[0] = max(strip.squares[j] * inverse - offset * offset, 0.0)
        for d in range(1, width):
            out[d] = lagged[d] * inverse - offset * offsets[j + d]
    for i in range(job.n_targets):
        for j in range(strip.count):
            border[i * job.table.n_columns + strip.column + j] = strip.crosses[i * strip.pitch + j] * inverse
    return finite == 0


cdef int moments_of_columns(const MomentJob* job, Py_ssize_t start, Py_ssize_t stop,
                            double* mean, double* band, double* border) noexcept nogil:
    """Fill columns start to stop of mean (p,), band (p, width) and border (n_targets, p).

    Costs 2 n (width + n_targets) flops a column. Returns 0, 1 if a result is not finite, or NO_MEMORY.
    """
    cdef Py_ssize_t n_rows = job.table.n_rows, halo = job.width - 1, first, row
    # Measured on Zen 3: arithmetic wants tall tiles, and a pass that only reads wants long rows.
    cdef bint only_reads = halo == 0 and not is_column_major(&job.table.blocks[0])
    cdef Py_ssize_t span = vectors_for(halo + 3) * LANES if halo else 0
    # A narrow band's products are so quick that they would ask for lines faster than memory can serve them.
    cdef bint paced = span <= 4 * LANES and not is_column_major(&job.table.blocks[0])
    cdef Py_ssize_t height = 8 if only_reads else 16 if paced else 32
    cdef Py_ssize_t length = min(1024 if only_reads else 512 if paced else 256, stop - start)
    cdef Py_ssize_t pitch = (whole_lines(length + span + 40) // 8 | 1) * 8  # odd, to spread the rows over the cache
    cdef Py_ssize_t n_sums = (2 + job.target_pitch) * pitch + (length + 8) * span
    cdef double* memory = allocate(8 + height * pitch + n_sums)
    if memory == NULL:
        return NO_MEMORY
    cdef double* packed = memory + 8
    cdef double* sums = packed + height * pitch
    cdef Strip strip
    cdef Tile tile, upcoming
    cdef bint finite = True

    for first from start <= first < stop by length:
        clear(sums, n_sums)
        strip = Strip(first, min(length, stop - first), pitch, span, paced,
                      sums, sums + pitch, sums + 2 * pitch, sums + (2 + job.target_pitch) * pitch)
        for row from 0 <= row < n_rows by height:
            tile = Tile(row, min(height, n_rows - row), first, strip.count + halo)
            upcoming = Tile(row + height, height, first, tile.n_columns)
            if upcoming.row >= n_rows:
                upcoming.row, upcoming.column = 0, first + length
            add_tile(job, strip, tile, upcoming, packed)
        finite &= finish_strip(job, strip, mean, band, border)
    release(memory)
    return not finite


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
