# Inverse-Wishart draws from standard variates that the caller supplies.
#
# Uses support/vector.pxi.
# Uses support/blas.pxi: divide_by_lower.

cdef enum:
    ROW_PANEL = 96


def exact_draws(
    const double[:, ::1] root, const double[:, ::1] normals,
    const double[:, ::1] chi_squares, double[:, ::1] bartlett,
    double[:, :, ::1] roots_out, double[:, :, ::1] bands_out
):
    """M = root B⁻¹ for each Bartlett factor B, and the band of M Mᵀ.

    Costs p³ / 3 flops a draw. `bartlett` is scratch. `roots_out` holds every M, or only
    the last if its length is 1; its upper triangle is zero.
    """
    cdef Py_ssize_t p = root.shape[0]
    cdef Py_ssize_t width = bands_out.shape[2]
    cdef Py_ssize_t i, j, d, stop
    cdef double* draw
    with nogil:
        for i in range(bands_out.shape[0]):
            draw = &roots_out[min(i, roots_out.shape[0] - 1), 0, 0]
            for j in range(p):
                copy(&normals[i, j * (j - 1) // 2], j, &bartlett[j, 0])
                bartlett[j, j] = sqrt(chi_squares[i, j])
                copy(&root[j, 0], j + 1, draw + j * p)
            # Both factors are triangular, so a panel of rows needs only the columns up
            # to its own.
            j = 0
            while j < p:
                stop = min(j + ROW_PANEL, p)
                divide_by_lower(draw + j * p, stop - j, &bartlett[0, 0], stop, p)
                j += ROW_PANEL
            for j in range(p):
                for d in range(width):
                    bands_out[i, j, d] = (
                        dot(draw + j * p, draw + (j + d) * p, j + 1) if j + d < p else 0
                    )


cdef inline void drop_first(
    double* factor, Py_ssize_t size, Py_ssize_t pitch, double* removed
) noexcept nogil:
    """Take the first variable out of a Cholesky factor, by Givens rotations.

    It is stored as factor[t, i] = L[i, t].
    """
    cdef Py_ssize_t t, i
    cdef const double* column
    cdef double norm, cosine, sine, value
    copy(factor + 1, size - 1, removed)
    for t in range(size - 1):
        column = factor + (t + 1) * pitch + 1
        norm = sqrt(column[t] * column[t] + removed[t] * removed[t])
        cosine = column[t] / norm
        sine = removed[t] / norm
        for i in range(t, size - 1):
            value = column[i]
            factor[t * pitch + i] = cosine * value + sine * removed[i]
            removed[i] = cosine * removed[i] - sine * value


def window_factors(
    const double[:, ::1] band, Py_ssize_t start, double[:, ::1] state,
    double[:, :, ::1] out
):
    """The transposed Cholesky factor of the window that ends at each column.

    It begins at column `start`, and costs O(width²) a column.

    `state` carries the last factor from call to call. Returns False if a window is not
    positive definite.
    """
    cdef Py_ssize_t size = state.shape[0]
    cdef Py_ssize_t j, t, i, known
    cdef Scratch work = Scratch(size)
    cdef double* rest = work.data
    cdef double pivot
    cdef bint definite = True
    with nogil:
        for j in range(start, start + out.shape[0]):
            known = min(j, size - 1)
            if j >= size:
                drop_first(&state[0, 0], size, size, rest)
            for t in range(known):
                rest[t] = band[j - known + t, known - t]
            pivot = band[j, 0]
            for t in range(known):
                state[t, known] = rest[t] / state[t, t]
                pivot -= state[t, known] * state[t, known]
                for i in range(t + 1, known):
                    rest[i] -= state[t, known] * state[t, i]
            definite &= pivot > 0
            state[known, known] = sqrt(pivot)
            copy(&state[0, 0], size * size, &out[j - start, 0, 0])
    return definite


def windowed_draws(
    const double[:, :, ::1] factors, Py_ssize_t start, const double[:, :, ::1] normals,
    const double[:, ::1] chi_squares, double[:, ::1] state, double[:, :, ::1] bands_out
):
    """Extend each draw by the columns from `start` on, regressing each on its window.

    Costs O(width²) a column. The vectors run across the draws, the last axis of the
    variates. For each vector of draws, `state` carries their covariances within the
    window, with variable j at place j % width.
    """
    cdef Py_ssize_t size = factors.shape[1]
    cdef Py_ssize_t width = bands_out.shape[2]
    cdef Py_ssize_t n_draws = chi_squares.shape[1]
    cdef Py_ssize_t draw, column, j, t, i, known, place, first, lane, d
    cdef Scratch work = Scratch(3 * (size + 4) * LANES)
    cdef vec* slopes = <vec*>work.data
    cdef vec* placed = slopes + size + 4
    cdef vec* cross = placed + size + 4
    cdef vec* covariance
    cdef const double* factor
    cdef vec variance, deviation, value, a, b, c, e
    with nogil:
        draw = 0
        while draw < n_draws:
            covariance = <vec*>(&state[0, 0] + draw * state.shape[1])
            for column in range(factors.shape[0]):
                j = start + column
                factor = &factors[column, 0, 0]
                known = min(j, size - 1)
                variance = (
                    splat(factor[known * size + known] ** 2)
                    / load(&chi_squares[column, draw])
                )
                for lane in range(LANES):
                    (<double*>&deviation)[lane] = sqrt((<double*>&variance)[lane])

                first = (j - known) % size
                for t in range(known - 1, -1, -1):
                    value = (
                        factor[t * size + known]
                        + deviation * load(&normals[column, t, draw])
                    )
                    # Three more sums keep the multiplier busy; the newest slopes come
                    # last.
                    a = splat(0)
                    b = splat(0)
                    c = splat(0)
                    i = known - 1
                    while i - 4 > t:
                        a = a + factor[t * size + i] * slopes[i]
                        b = b + factor[t * size + i - 1] * slopes[i - 1]
                        c = c + factor[t * size + i - 2] * slopes[i - 2]
                        value = value - factor[t * size + i - 3] * slopes[i - 3]
                        i -= 4
                    value = value - (a + b + c)
                    while i > t:
                        value = value - factor[t * size + i] * slopes[i]
                        i -= 1
                    slopes[t] = value * (1 / factor[t * size + t])
                    placed[first + t - size * (first + t >= size)] = slopes[t]
                place = j % size
                for t in range(
                    known if j < size else place, size if j < size else place + 1
                ):
                    placed[t] = splat(0)

                # Four rows at a time; `state` has spare rows for the overrun.
                for t in range(0, size, 4):
                    a = b = c = e = splat(0)
                    for i in range(size):
                        a = a + covariance[t * size + i] * placed[i]
                        b = b + covariance[(t + 1) * size + i] * placed[i]
                        c = c + covariance[(t + 2) * size + i] * placed[i]
                        e = e + covariance[(t + 3) * size + i] * placed[i]
                    cross[t] = a
                    cross[t + 1] = b
                    cross[t + 2] = c
                    cross[t + 3] = e
                for t in range(size):
                    covariance[t * size + place] = cross[t]
                    covariance[place * size + t] = covariance[t * size + place]
                    variance = variance + cross[t] * placed[t]
                covariance[place * size + place] = cross[place] = variance

                for d in range(min(width, j + 1)):
                    t = place - d + size * (d > place)
                    for lane in range(LANES):
                        bands_out[draw + lane, j - d, d] = (<double*>(cross + t))[lane]
            draw += LANES
