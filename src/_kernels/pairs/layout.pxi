# Matrices that store any number of entries for each column, and passes over those.
#
# Uses support/vector.pxi.

cdef struct Layout:
    Py_ssize_t n_columns
    const Py_ssize_t* starts  # where each column's entries begin
    # In a skyline, column j holds rows j to stops[j], and `stops` never falls.
    const Py_ssize_t* stops
    const int32_t* rows       # the row of each entry, or NULL for a skyline


cdef Layout layout_of(pairs) except *:
    """It is valid for as long as `pairs` is."""
    cdef const Py_ssize_t[::1] starts = pairs.starts
    cdef const Py_ssize_t[::1] stops = pairs.stops
    cdef const int32_t[::1] rows = pairs.rows
    cdef Layout layout = Layout(stops.shape[0], &starts[0], &stops[0], NULL)
    if rows is not None and rows.shape[0]:
        layout.rows = &rows[0]
    return layout


cdef inline Py_ssize_t length_of(Layout layout, Py_ssize_t j) noexcept nogil:
    if layout.rows == NULL:
        return layout.stops[j] - j
    return layout.starts[j + 1] - layout.starts[j]


cdef inline Py_ssize_t row_of(Layout layout, Py_ssize_t j, Py_ssize_t d) noexcept nogil:
    """Of entry d of column j."""
    return j + d if layout.rows == NULL else layout.rows[layout.starts[j] + d]


cdef inline void add_scaled(
    double weight, const double* x, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Py_ssize_t c = 0
    while c + LANES <= count:
        store(out + c, load(out + c) + weight * load(x + c))
        c += LANES
    while c < count:
        out[c] += weight * x[c]
        c += 1


def scale_pairs(
    pairs, const double[:, ::1] values, const double[:, ::1] scales, double[:, ::1] out
):
    """Multiply each entry by the scales of its row and its column.

    `out` may be `values`.
    """
    cdef Layout layout = layout_of(pairs)
    cdef Py_ssize_t i, j, d
    cdef const double* column
    cdef const double* scale
    cdef double* to
    cdef double own
    with nogil:
        for i in range(out.shape[0]):
            scale = &scales[i, 0]
            for j in range(layout.n_columns):
                column = &values[i, layout.starts[j]]
                to = &out[i, layout.starts[j]]
                own = scale[j]
                if layout.rows == NULL:
                    for d in range(length_of(layout, j)):
                        to[d] = column[d] * own * scale[j + d]
                else:
                    for d in range(length_of(layout, j)):
                        to[d] = column[d] * own * scale[row_of(layout, j, d)]


def add_pair_dots(
    pairs, const double[:, ::1] of_columns, const double[:, ::1] of_rows,
    double[::1] out
):
    """Add to each entry the dot product of its column's vector and its row's."""
    cdef Layout layout = layout_of(pairs)
    cdef Py_ssize_t depth = of_columns.shape[1]
    cdef Py_ssize_t whole = depth // LANES * LANES
    cdef Py_ssize_t j, d, t, length
    cdef const double* own
    cdef const double* others[4]
    cdef vec sums[4]
    cdef double value
    cdef int a
    with nogil:
        for j in range(layout.n_columns):
            own = &of_columns[j, 0]
            length = length_of(layout, j)
            # Four at a time, since one alone waits for each of its sums.
            for d in range(0, length, 4):
                for a in range(4):
                    others[a] = &of_rows[row_of(layout, j, min(d + a, length - 1)), 0]
                    sums[a] = splat(0)
                t = 0
                while t < whole:
                    for a in range(4):
                        sums[a] = sums[a] + load(own + t) * load(others[a] + t)
                    t += LANES
                for a in range(4):
                    value = total(sums[a])
                    for t in range(whole, depth):
                        value += own[t] * others[a][t]
                    if d + a < length:
                        out[layout.starts[j] + d + a] += value


cdef inline Py_ssize_t gather_vectors(
    Layout layout, Py_ssize_t j, const double* column, const double* x,
    Py_ssize_t count, Py_ssize_t done, int n_vectors, double* out
) noexcept nogil:
    """`gather` from result `done` on, `n_vectors` at a time. Returns where it ends."""
    cdef vec sums[6]
    cdef const double* row
    cdef Py_ssize_t d
    cdef int v
    while done + n_vectors * LANES <= count:
        for v in range(n_vectors):
            sums[v] = load(out + done + v * LANES)
        for d in range(length_of(layout, j)):
            row = x + row_of(layout, j, d) * count + done
            for v in range(n_vectors):
                sums[v] = sums[v] + column[d] * load(row + v * LANES)
        for v in range(n_vectors):
            store(out + done + v * LANES, sums[v])
        done += n_vectors * LANES
    return done


cdef inline void gather(
    Layout layout, Py_ssize_t j, const double* column, const double* x,
    Py_ssize_t count, double* out
) noexcept nogil:
    """out[:count] += column j's entries times their rows of x."""
    cdef Py_ssize_t done, c, d, other
    cdef double sums[2]
    cdef const double* row
    if count == 1 and layout.rows == NULL:
        out[0] += dot(column, x + j, length_of(layout, j))
        return
    done = gather_vectors(layout, j, column, x, count, 0, 6, out)
    done = gather_vectors(layout, j, column, x, count, done, 2, out)
    done = gather_vectors(layout, j, column, x, count, done, 1, out)
    for c in range(done, count, 2):
        other = min(c + 1, count - 1)
        sums[0] = out[c]
        sums[1] = out[other]
        for d in range(length_of(layout, j)):
            row = x + row_of(layout, j, d) * count
            sums[0] += column[d] * row[c]
            sums[1] += column[d] * row[other]
        out[c] = sums[0]
        out[other] = sums[1]


def multiply_pairs(
    pairs, const double[:, ::1] values, bint plain, bint transposed,
    const double[:, :, ::1] sides, double[:, :, ::1] out
):
    """Add the products with the stored matrix, its transpose, or both.

    Both make the symmetric matrix, whose columns must begin with their diagonal.
    """
    cdef Layout layout = layout_of(pairs)
    cdef Py_ssize_t count = out.shape[2]
    cdef Py_ssize_t first = 1 if transposed else 0
    cdef Py_ssize_t i, j, d, length
    cdef const double* column
    cdef const double* x
    cdef double* to
    with nogil:
        for i in range(out.shape[0]):
            x = &sides[i, 0, 0]
            to = &out[i, 0, 0]
            for j in range(layout.n_columns):
                length = length_of(layout, j)
                if not length:
                    continue
                column = &values[i, layout.starts[j]]
                if transposed:
                    gather(layout, j, column, x, count, to + j * count)
                if plain and count == 1 and layout.rows == NULL:
                    add_scaled(x[j], column + first, length - first, to + j + first)
                elif plain:
                    for d in range(first, length):
                        add_scaled(
                            column[d], x + j * count, count,
                            to + row_of(layout, j, d) * count
                        )
