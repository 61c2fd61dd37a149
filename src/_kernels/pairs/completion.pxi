# Regression of each variable on its earlier neighbours in a skyline.
#
# The Cholesky factor of those neighbours slides along. A variable joins it by a solve
# and leaves it by rotations, each in the square of their number.
#
# Uses support/vector.pxi.
# Uses pairs/layout.pxi: Layout, add_scaled, layout_of, length_of.
# Uses pairs/skyline.pxi: longest_column.

cdef struct Neighbours:
    # L[r, c] for variables `first` to `stop` is at (c - base) pitch + r - base.
    double* lower
    Py_ssize_t pitch, base, first, stop


cdef inline double* diagonal_of(const Neighbours* window, Py_ssize_t c) noexcept nogil:
    return window.lower + (c - window.base) * (window.pitch + 1)


cdef void drop_oldest(Neighbours* window) noexcept nogil:
    """The others' factor takes in the first column, as an update of rank one."""
    cdef double* x = diagonal_of(window, window.first)
    cdef double* column
    cdef double norm, cosine, sine, old
    cdef vec ours, theirs
    cdef Py_ssize_t c, r, length
    window.first += 1
    for c in range(window.first, window.stop):
        x += 1
        column = diagonal_of(window, c)
        length = window.stop - c
        norm = 1 / sqrt(column[0] * column[0] + x[0] * x[0])
        cosine = column[0] * norm
        sine = x[0] * norm
        r = 0
        while r + LANES <= length:
            ours = load(column + r)
            theirs = load(x + r)
            store(column + r, cosine * ours + sine * theirs)
            store(x + r, cosine * theirs - sine * ours)
            r += LANES
        while r < length:
            old = column[r]
            column[r] = cosine * old + sine * x[r]
            x[r] = cosine * x[r] - sine * old
            r += 1


cdef void make_room(Neighbours* window) noexcept nogil:
    cdef Py_ssize_t c
    if window.stop - window.base < window.pitch:
        return
    for c in range(window.first, window.stop):
        copy(
            diagonal_of(window, c), window.stop - c,
            window.lower + (c - window.first) * (window.pitch + 1)
        )
    window.base = window.first


cdef bint regress_next(
    Neighbours* window, Layout layout, const double* values, double ridge, double* x,
    double* out
) noexcept nogil:
    """Write the next row of T, and add its variable to the window."""
    cdef Py_ssize_t j = window.stop
    cdef Py_ssize_t size = j - window.first
    cdef Py_ssize_t a
    cdef double* column
    cdef double variance = values[layout.starts[j]] + ridge
    for a in range(size):
        x[a] = values[layout.starts[window.first + a] + size - a]
    for a in range(size):
        column = diagonal_of(window, window.first + a)
        x[a] /= column[0]
        add_scaled(-x[a], column + 1, size - a - 1, x + a + 1)
        column[size - a] = x[a]
    cdef double left = variance - dot(x, x, size)
    if not left > 1e-13 * variance:
        return False
    cdef double scale = 1 / sqrt(left)
    diagonal_of(window, j)[0] = sqrt(left)
    out[layout.starts[j]] = scale
    for a in range(size - 1, -1, -1):
        column = diagonal_of(window, window.first + a)
        x[a] = (x[a] - dot(column + 1, x + a + 1, size - a - 1)) / column[0]
        out[layout.starts[window.first + a] + size - a] = -x[a] * scale
    window.stop += 1
    return True


def skyline_autoregression(
    pairs, const double[::1] values, double ridge, poll, double[::1] out
):
    """As `autoregression`, for one skyline."""
    cdef Layout layout = layout_of(pairs)
    cdef Py_ssize_t longest = longest_column(layout)
    cdef Py_ssize_t pitch = odd_lines(longest + max(longest // 4, 32))
    cdef Scratch work = Scratch((pitch + 1) * pitch, False)
    cdef Neighbours window = Neighbours(work.data + pitch, pitch, 0, 0, 0)
    cdef Py_ssize_t since_poll = 0
    cdef bint definite = True
    with nogil:
        while definite and window.stop < layout.n_columns:
            while layout.stops[window.first] <= window.stop:
                drop_oldest(&window)
            make_room(&window)
            definite = regress_next(
                &window, layout, &values[0], ridge, work.data, &out[0]
            )
            since_poll += (window.stop - window.first) * (window.stop - window.first)
            if since_poll > 2**26:
                since_poll = 0
                with gil:
                    poll()
    return definite


def skyline_gram(
    pairs, const double[::1] lower, Py_ssize_t start, Py_ssize_t stop, double[::1] out
):
    """Columns `start` to `stop` of Tᵀ T, for a lower triangular skyline T."""
    cdef Layout layout = layout_of(pairs)
    cdef Py_ssize_t j, d, length
    with nogil:
        for j in range(start, stop):
            length = length_of(layout, j)
            for d in range(length):
                out[layout.starts[j] + d] = dot(
                    &lower[layout.starts[j] + d], &lower[layout.starts[j + d]],
                    length - d
                )
