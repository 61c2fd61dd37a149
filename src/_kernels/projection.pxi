# Per-row sums over very many columns, each in one pass over the rows.

cdef enum:
    PASS_ROWS = 8
    PASS_COLUMNS = 512
    PASS_PITCH = PASS_COLUMNS + 8


cdef inline void project_pair(const double* x, const double* y, const double* weights, Py_ssize_t count,
                              Py_ssize_t ahead, double* first_out, double* second_out) noexcept nogil:
    """For two rows less a shift, the products with four rows of weights, and of their squares with a fifth.

    The shift is the sixth row of `weights`. The rows `ahead` doubles further on are prefetched.
    """
    cdef vec first[5]
    cdef vec second[5]
    cdef vec a, b, weight
    cdef Py_ssize_t j, k, whole = count // LANES * LANES
    cdef double u, v
    for k in range(5):
        first[k] = second[k] = splat(0)
    for j from 0 <= j < whole by LANES:
        PREFETCH(x + ahead + j)
        PREFETCH(y + ahead + j)
        weight = load(weights + 5 * PASS_PITCH + j)
        a, b = load(x + j) - weight, load(y + j) - weight
        for k in range(4):
            weight = load(weights + k * PASS_PITCH + j)
            first[k], second[k] = first[k] + weight * a, second[k] + weight * b
        weight = load(weights + 4 * PASS_PITCH + j)
        first[4], second[4] = first[4] + weight * a * a, second[4] + weight * b * b
    for k in range(5):
        first_out[k], second_out[k] = total(first[k]), total(second[k])
    for j in range(whole, count):
        u, v = x[j] - weights[5 * PASS_PITCH + j], y[j] - weights[5 * PASS_PITCH + j]
        for k in range(5):
            first_out[k] += weights[k * PASS_PITCH + j] * (u * u if k == 4 else u)
            second_out[k] += weights[k * PASS_PITCH + j] * (v * v if k == 4 else v)


def project(Rows rows, const double[:, ::1] weights, const double[::1] square_weights,
            Py_ssize_t start, Py_ssize_t stop, double[:, ::1] out):
    """Add weights @ x to out[i] for rows start to stop, and square_weights @ x², if given, to its last entry."""
    cdef const Table* table = &rows.table
    cdef const Block* block = &table.blocks[0]
    cdef Py_ssize_t n_outputs = weights.shape[0], n_groups = (n_outputs + 3) // 4, row, column, count, i, k, group, side
    cdef Scratch work = Scratch((PASS_ROWS + 2 + 6 * n_groups) * PASS_PITCH)
    cdef Packed packed = Packed(work.data + 2 * PASS_PITCH, PASS_PITCH, work.data, work.data + PASS_PITCH)
    cdef double* tile_weights = packed.values + PASS_ROWS * PASS_PITCH
    cdef double products[2][5]
    # Each value is used once, so adjacent doubles are not worth packing.
    cdef bint in_place = block.kind == b"f" and block.itemsize == 8 and block.column_stride == 8
    cdef Py_ssize_t step = block.row_stride // 8 if in_place else PASS_PITCH
    cdef const double* x
    with nogil:
        for column from 0 <= column < table.n_columns by PASS_COLUMNS:
            count = min(PASS_COLUMNS, table.n_columns - column)
            for k in range(n_outputs):
                copy(&weights[k, column], count, tile_weights + (k + k // 4 * 2) * PASS_PITCH)
            for group in range(n_groups if in_place else 0):
                copy(table.shift + column, count, tile_weights + (6 * group + 5) * PASS_PITCH)
            if square_weights is not None:
                copy(&square_weights[column], count, tile_weights + 4 * PASS_PITCH)
            for row from start <= row < stop by PASS_ROWS:
                if in_place:
                    x = <const double*>block.data + row * step + column
                else:
                    pack(table, Tile(row, min(PASS_ROWS, stop - row), column, count), packed)
                    x = packed.values
                for i in range(row, min(row + PASS_ROWS, stop), 2):
                    for group in range(n_groups):
                        project_pair(x, x + step * (i + 1 < stop), tile_weights + 6 * group * PASS_PITCH, count,
                                     2 * step, products[0], products[1])
                        for side in range(min(2, stop - i)):
                            for k in range(min(4, n_outputs - 4 * group)):
                                out[i + side, 4 * group + k] += products[side][k]
                            if group == 0 and square_weights is not None:
                                out[i + side, n_outputs] += products[side][4]
                    x += 2 * step


cdef inline void leave_out_sums(const double* x, const double* target, double inflation,
                                const double* residual_squares, Py_ssize_t n_vectors, Py_ssize_t n_targets,
                                vec* terms, vec* sums, double* out) noexcept nogil:
    """Add up v vᵀ / rss over one row's columns, for v = (slopes, x) and rss as they are without that row."""
    cdef const double* slopes = residual_squares + PASS_PITCH
    cdef Py_ssize_t j, a, b, pair
    cdef vec residual, remaining, weighted, weight
    for pair in range((n_targets + 1) * (n_targets + 2) // 2):
        sums[pair] = splat(0)
    for j in range(n_vectors):
        residual = terms[n_targets] = load(x + j * LANES)
        for a in range(n_targets):
            residual = residual - target[a] * load(slopes + a * PASS_PITCH + j * LANES)
        remaining = load(residual_squares + j * LANES) - residual * residual * inflation
        # A column that only this row kept from being constant gets no weight.
        weight = reciprocal_above(remaining, load(residual_squares + j * LANES) * 1e-10)
        residual = residual * inflation
        for a in range(n_targets):
            terms[a] = load(slopes + a * PASS_PITCH + j * LANES) - residual * target[n_targets + a]
        pair = 0
        for a in range(n_targets + 1):
            weighted = weight * terms[a]
            for b in range(a + 1):
                sums[pair] = sums[pair] + weighted * terms[b]
                pair += 1
    for pair in range((n_targets + 1) * (n_targets + 2) // 2):
        out[pair] += total(sums[pair])


def leave_one_out_sums(Rows rows, const double[:, ::1] slopes, const double[::1] residual_squares,
                       const double[:, ::1] targets, const double[::1] inflations,
                       Py_ssize_t start, Py_ssize_t stop, double[:, ::1] out):
    """For inverse regression without row i, add the lower triangle of [Â x]ᵀ diag(1 / rss) [Â x] to out[i].

    targets[i] is y_i followed by V y_i, and inflations[i] is 1 / (1 - leverage). Costs O(D L²) a row.
    """
    cdef const Table* table = &rows.table
    cdef Py_ssize_t n_targets = slopes.shape[0], n_pairs = out.shape[1], row, column, i, a, count, n_vectors
    cdef Scratch work = Scratch((PASS_ROWS + 3 + n_targets) * PASS_PITCH + (n_targets + 1 + n_pairs) * LANES)
    cdef Packed packed = Packed(work.data + 2 * PASS_PITCH, PASS_PITCH, work.data, work.data + PASS_PITCH)
    cdef double* tile_squares = packed.values + PASS_ROWS * PASS_PITCH
    cdef double* tile_slopes = tile_squares + PASS_PITCH
    cdef vec* many = <vec*>(tile_slopes + n_targets * PASS_PITCH)
    cdef vec terms[5]
    cdef vec sums[15]
    cdef const double* x
    cdef const double* y
    cdef Ahead ahead
    with nogil:
        for column from 0 <= column < table.n_columns by PASS_COLUMNS:
            count = min(PASS_COLUMNS, table.n_columns - column)
            n_vectors = vectors_for(count)
            clear(tile_squares, (1 + n_targets) * PASS_PITCH)
            copy(&residual_squares[column], count, tile_squares)
            for a in range(n_targets):
                copy(&slopes[a, column], count, tile_slopes + a * PASS_PITCH)
            for row from start <= row < stop by PASS_ROWS:
                pack(table, Tile(row, min(PASS_ROWS, stop - row), column, n_vectors * LANES), packed)
                ahead = look_ahead(table, Tile(row + PASS_ROWS, PASS_ROWS, column, count), count // 8 + 1)
                for i in range(row, min(row + PASS_ROWS, stop)):
                    prefetch(&ahead, PASS_ROWS, count // 64 + 1)
                    x, y = packed.values + (i - row) * PASS_PITCH, &targets[i, 0]
                    # With a constant number of targets the sums stay in registers.
                    if n_targets == 1:
                        leave_out_sums(x, y, inflations[i], tile_squares, n_vectors, 1, terms, sums, &out[i, 0])
                    elif n_targets == 2:
                        leave_out_sums(x, y, inflations[i], tile_squares, n_vectors, 2, terms, sums, &out[i, 0])
                    elif n_targets == 3:
                        leave_out_sums(x, y, inflations[i], tile_squares, n_vectors, 3, terms, sums, &out[i, 0])
                    elif n_targets == 4:
                        leave_out_sums(x, y, inflations[i], tile_squares, n_vectors, 4, terms, sums, &out[i, 0])
                    else:
                        leave_out_sums(x, y, inflations[i], tile_squares, n_vectors, n_targets,
                                       many + n_pairs, many, &out[i, 0])
