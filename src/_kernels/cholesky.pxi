# Cholesky factorisation of symmetric bands, stored as band[j, d] = A[j + d, j].
# Entries that fall outside the matrix are ignored, so any diagonal block of a band is itself a band.

cdef enum:
    FACTORED = -1
    NARROW = 10   # the widest band whose loops are unrolled into registers
    HISTORY = 64  # columns eliminated between two moves of the workspace


cdef inline Py_ssize_t column_pitch(Py_ssize_t width) noexcept nogil:
    # The zeros after each column let whole vectors be read from any lag.
    return whole_lines(width + 4 * LANES + 4)


cdef inline Py_ssize_t history_length(Py_ssize_t width) noexcept nogil:
    return width + max(HISTORY, width)


cdef inline Py_ssize_t factor_work(Py_ssize_t width) noexcept nogil:
    return (2 * history_length(width) + 2) * column_pitch(width)


cdef inline Py_ssize_t factor_panels(const double* band, Py_ssize_t p, Py_ssize_t width, double shift,
                                     double* work, double* out, Py_ssize_t panel) noexcept nogil:
    """`factor`, where `panel` columns (1 or 4) at a time are updated by all earlier ones."""
    cdef Py_ssize_t n_vectors = vectors_for(width), pitch = column_pitch(width), length = history_length(width)
    cdef Py_ssize_t first, j, d, v, depth, slot = 0, skew = pitch - 1
    cdef double* mask = work
    cdef double* loading = work + pitch
    cdef double* columns = loading + pitch               # columns of the Schur complement
    cdef double* multipliers = columns + length * pitch  # the same over minus their pivot
    cdef double* column
    cdef double* multiplier
    cdef double pivot, scale
    cdef bint interior
    for d in range(width):
        mask[d] = 1
    loading[0] = shift

    for first from 0 <= first < p by panel:
        if slot + panel > length:
            copy(columns + (slot - width) * pitch, width * pitch, columns)
            copy(multipliers + (slot - width) * pitch, width * pitch, multipliers)
            slot = width
        interior = first + panel + max(width, LANES) < p
        for j in range(first, first + panel):
            column = columns + (slot + j - first) * pitch
            if interior:
                for v from 0 <= v < width by LANES:
                    store(column + v, load(band + j * width + v) * load(mask + v) + load(loading + v))
            else:
                for d in range(n_vectors * LANES):
                    column[d] = band[j * width + d] + loading[d] if d < min(width, p - j) else 0

        if panel == 4:
            column, multiplier = columns + slot * pitch, multipliers + slot * pitch
            for v from 0 <= v < width by 3 * LANES:
                depth = min(first, width - 1 - v)
                product_4(min(3, n_vectors - v // LANES), depth, multiplier - depth * skew, 1, skew,
                          column + v - depth * skew, skew, column + v, skew)
            # The panel's entries above the diagonal landed in the padding of the column before.
            for j in range(1, 4):
                for d in range(1, j + 1):
                    column[j * pitch - d] = 0

        for j in range(first, min(first + panel, p)):
            column, multiplier = columns + slot * pitch, multipliers + slot * pitch
            # Oldest column first, so that only the last term waits for the previous pivot.
            for v from 0 <= v < width by 4 * LANES:
                depth = min(j if panel == 1 else j - first, width - 1 - v)
                product_1(min(4, n_vectors - v // LANES), depth, multiplier - depth * skew, skew,
                          column + v - depth * skew, skew, column + v)
            pivot = column[0]
            if not pivot > 0:
                return j
            scale = -1 / pivot
            for v from 0 <= v < width by LANES:
                store(multiplier + v, load(column + v) * scale)
            slot += 1
            if out == NULL:
                continue
            scale *= -sqrt(pivot)
            if interior:
                for v from 0 <= v < width by LANES:
                    store(out + j * width + v, load(column + v) * scale)
            else:
                for d in range(width):
                    out[j * width + d] = column[d] * scale
    return FACTORED


cdef inline Py_ssize_t factor_narrow(const double* band, Py_ssize_t p, int width, double shift,
                                     double* out) noexcept nogil:
    """`factor` for a constant width. No step waits for memory, which sets the pace of the general loop."""
    cdef double pending[NARROW][NARROW]  # [a, d]: what earlier columns add to lag d of column j + a
    cdef double column[NARROW]
    cdef double inverse, multiplier
    cdef Py_ssize_t j
    cdef int a, d
    for a in range(width):
        for d in range(width):
            pending[a][d] = shift if d == 0 else 0
    for j in range(p):
        for d in range(width):
            column[d] = band[j * width + d] + pending[0][d]
        if not column[0] > 0:
            return j
        inverse = 1 / column[0]
        for a in range(width - 1):
            multiplier = column[a + 1] * inverse
            for d in range(width - 1):
                if a + d < width - 1:
                    pending[a][d] = pending[a + 1][d] - multiplier * column[a + 1 + d]
        if out != NULL:
            inverse *= sqrt(column[0])
            for d in range(width):
                out[j * width + d] = column[d] * inverse
    for j in range(max(p - width + 1, 0), p if out != NULL else 0):
        clear(out + j * width + p - j, width - p + j)
    return FACTORED


cdef Py_ssize_t factor_in_lapack(const double* band, Py_ssize_t p, Py_ssize_t width, double shift,
                                 double* out) noexcept nogil:
    cdef Py_ssize_t j, inside
    for j in range(p):
        inside = min(width, p - j)
        copy(band + j * width, inside, out + j * width)
        clear(out + j * width + inside, width - inside)
        out[j * width] += shift
    return lapack_cholesky(out, p, width)


cdef Py_ssize_t factor(const double* band, Py_ssize_t p, Py_ssize_t width, double shift,
                       double* work, double* out) noexcept nogil:
    """Factor A + shift I = L Lᵀ into `out`, unless that is NULL. Costs O(p width²).

    `work` holds `factor_work(width)` doubles, zero at first use. Returns FACTORED, or the column of the first pivot
    that is not positive.
    """
    if width == 1:
        return factor_narrow(band, p, 1, shift, out)
    elif width == 2:
        return factor_narrow(band, p, 2, shift, out)
    elif width == 3:
        return factor_narrow(band, p, 3, shift, out)
    elif width == 4:
        return factor_narrow(band, p, 4, shift, out)
    elif width == 5:
        return factor_narrow(band, p, 5, shift, out)
    elif width == 6:
        return factor_narrow(band, p, 6, shift, out)
    elif width == 7:
        return factor_narrow(band, p, 7, shift, out)
    elif width == 8:
        return factor_narrow(band, p, 8, shift, out)
    elif width == 9:
        return factor_narrow(band, p, 9, shift, out)
    elif width == 10:
        return factor_narrow(band, p, 10, shift, out)
    elif width > 200 and out != NULL and fits_blas(p, width):  # where our workspace would outgrow the cache
        return factor_in_lapack(band, p, width, shift, out)
    elif width > 16:
        return factor_panels(band, p, width, shift, work, out, 4)
    return factor_panels(band, p, width, shift, work, out, 1)


def cholesky(const double[:, :, :] bands, const double[::1] shifts, double[:, :, ::1] factors_out):
    """Factor each band plus its shift. Returns -1, or the column of the first pivot that is not positive."""
    cdef Py_ssize_t p = bands.shape[1], width = bands.shape[2], i, status = FACTORED
    cdef Scratch work = Scratch(factor_work(width))
    with nogil:
        for i in range(bands.shape[0]):
            status = factor(&bands[i, 0, 0], p, width, shifts[i], work.data, &factors_out[i, 0, 0])
            if status != FACTORED:
                break
    return status
