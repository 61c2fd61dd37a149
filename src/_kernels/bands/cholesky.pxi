# Cholesky factorisation of symmetric bands, stored as band[j, d] = A[j + d, j].
# Entries that fall outside the matrix are ignored, so any diagonal block of a band is
# itself a band.
#
# Uses support/vector.pxi.
# Uses support/blas.pxi: fits_blas, lapack_cholesky.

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


cdef inline Py_ssize_t factor_panels(
    const double* band, Py_ssize_t p, Py_ssize_t width, double shift, double* work,
    double* out, Py_ssize_t panel
) noexcept nogil:
    """`factor`, which updates `panel` columns (1 or 4) at a time."""
    cdef Py_ssize_t n_vectors = vectors_for(width)
    cdef Py_ssize_t pitch = column_pitch(width)
    cdef Py_ssize_t length = history_length(width)
    cdef Py_ssize_t slot = 0
    cdef Py_ssize_t skew = pitch - 1
    cdef Py_ssize_t first, j, d, v, depth
    cdef double* mask = work
    cdef double* loading = work + pitch
    # Columns of the Schur complement.
    cdef double* columns = loading + pitch
    # The same over minus their pivot.
    cdef double* multipliers = columns + length * pitch
    cdef double* column
    cdef double* multiplier
    cdef double pivot, scale
    cdef bint interior
    for d in range(width):
        mask[d] = 1
    loading[0] = shift

    first = 0
    while first < p:
        if slot + panel > length:
            copy(columns + (slot - width) * pitch, width * pitch, columns)
            copy(multipliers + (slot - width) * pitch, width * pitch, multipliers)
            slot = width
        interior = first + panel + max(width, LANES) < p
        for j in range(first, first + panel):
            column = columns + (slot + j - first) * pitch
            if interior:
                v = 0
                while v < width:
                    store(
                        column + v,
                        load(band + j * width + v) * load(mask + v) + load(loading + v)
                    )
                    v += LANES
            else:
                for d in range(n_vectors * LANES):
                    column[d] = (
                        band[j * width + d] + loading[d] if d < min(width, p - j) else 0
                    )

        if panel == 4:
            column = columns + slot * pitch
            multiplier = multipliers + slot * pitch
            v = 0
            while v < width:
                depth = min(first, width - 1 - v)
                product_4(
                    min(3, n_vectors - v // LANES), depth, multiplier - depth * skew, 1,
                    skew, column + v - depth * skew, skew, column + v, skew
                )
                v += 3 * LANES
            # The panel's entries above the diagonal landed in the padding of the column
            # before.
            for j in range(1, 4):
                for d in range(1, j + 1):
                    column[j * pitch - d] = 0

        for j in range(first, min(first + panel, p)):
            column = columns + slot * pitch
            multiplier = multipliers + slot * pitch
            # Oldest column first, so that only the last term waits for the previous
            # pivot.
            v = 0
            while v < width:
                depth = min(j if panel == 1 else j - first, width - 1 - v)
                product_1(
                    min(4, n_vectors - v // LANES), depth, multiplier - depth * skew,
                    skew, column + v - depth * skew, skew, column + v
                )
                v += 4 * LANES
            pivot = column[0]
            if not pivot > 0:
                return j
            scale = -1 / pivot
            v = 0
            while v < width:
                store(multiplier + v, load(column + v) * scale)
                v += LANES
            slot += 1
            if out == NULL:
                continue
            scale *= -sqrt(pivot)
            if interior:
                v = 0
                while v < width:
                    store(out + j * width + v, load(column + v) * scale)
                    v += LANES
            else:
                for d in range(width):
                    out[j * width + d] = column[d] * scale
        first += panel
    return FACTORED


cdef inline Py_ssize_t factor_narrow(
    const double* band, Py_ssize_t p, int width, double shift, double* out
) noexcept nogil:
    """`factor` for a constant width.

    No step waits for memory, which sets the pace of the general loop.
    """
    # [a, d]: what earlier columns add to lag d of column j + a.
    cdef double pending[NARROW][NARROW]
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


cdef Py_ssize_t factor_in_lapack(
    const double* band, Py_ssize_t p, Py_ssize_t width, double shift, double* out
) noexcept nogil:
    cdef Py_ssize_t j, inside
    for j in range(p):
        inside = min(width, p - j)
        copy(band + j * width, inside, out + j * width)
        clear(out + j * width + inside, width - inside)
        out[j * width] += shift
    return lapack_cholesky(out, p, width)


cdef Py_ssize_t factor(
    const double* band, Py_ssize_t p, Py_ssize_t width, double shift, double* work,
    double* out
) noexcept nogil:
    """Factor A + shift I = L Lᵀ into `out`, unless that is NULL. Costs O(p width²).

    `work` holds `factor_work(width)` doubles, zero at first use. Returns FACTORED, or
    the column of the first pivot that is not positive.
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
    # Where our workspace would outgrow the cache.
    elif width > 200 and out != NULL and fits_blas(p, width):
        return factor_in_lapack(band, p, width, shift, out)
    elif width > 16:
        return factor_panels(band, p, width, shift, work, out, 4)
    return factor_panels(band, p, width, shift, work, out, 1)


def cholesky(
    const double[:, :, :] bands, const double[::1] shifts, double[:, :, ::1] factors_out
):
    """Factor each band plus its shift.

    Returns -1, or the column of the first pivot that is not positive.
    """
    cdef Py_ssize_t p = bands.shape[1]
    cdef Py_ssize_t width = bands.shape[2]
    cdef Py_ssize_t status = FACTORED
    cdef Py_ssize_t i
    cdef Scratch work = Scratch(factor_work(width))
    with nogil:
        for i in range(bands.shape[0]):
            status = factor(
                &bands[i, 0, 0], p, width, shifts[i], work.data, &factors_out[i, 0, 0]
            )
            if status != FACTORED:
                break
    return status
