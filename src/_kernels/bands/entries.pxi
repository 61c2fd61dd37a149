# Entry-wise maps of bands, each one pass.
#
# Uses support/vector.pxi.
# Uses rows/moments.pxi: moments_of_array.

cdef enum:
    # Beyond this, the kernel for moments is the quicker way to a band of Vᵀ V.
    FEW_ROWS = 8


def reweigh(
    const double[:, :, :] bands, const double[::1] shifts, const double[::1] taper,
    const double[:, :] scales, double[:, :, ::1] out
):
    """out[i, j, d] = (A + shift I)[j + d, j] taper[d] scales[i, j] scales[i, j + d],
    and zero outside the matrix.

    `shifts` and `scales` may be None. `out` may be `bands`.
    """
    cdef Py_ssize_t p = out.shape[1]
    cdef Py_ssize_t width = out.shape[2]
    cdef Py_ssize_t whole = width // LANES * LANES
    cdef Py_ssize_t i, j, d, inside
    cdef const double* weights = &taper[0]
    cdef const double* column
    cdef const double* scale
    cdef double* to
    cdef double shift, first
    with nogil:
        for i in range(out.shape[0]):
            shift = 0 if shifts is None else shifts[i]
            for j in range(p):
                column = &bands[i, j, 0]
                to = &out[i, j, 0]
                inside = min(width, p - j)
                first = (column[0] + shift) * weights[0]
                if scales is None:
                    d = 0
                    while d < whole:
                        store(to + d, load(column + d) * load(weights + d))
                        d += LANES
                    for d in range(whole, inside):
                        to[d] = column[d] * weights[d]
                    to[0] = first
                else:
                    scale = &scales[i, j]
                    d = 0
                    while d < (whole if inside == width else 0):
                        store(
                            to + d,
                            load(column + d) * scale[0] * load(scale + d) * load(
                                weights + d
                            )
                        )
                        d += LANES
                    for d in range(whole if inside == width else 0, inside):
                        to[d] = column[d] * scale[0] * scale[d] * weights[d]
                    to[0] = first * scale[0] * scale[0]
                if inside < width:
                    clear(to + inside, width - inside)


def add_outer(
    const double[:, :, :] bands, double weight, const double[:, :, ::1] vectors,
    double vector_weight, double[:, :, ::1] out
):
    """out = weight A + vector_weight Vᵀ V on the band, for the rows V (r, p) of each
    matrix.

    One A may serve all.
    """
    cdef Py_ssize_t p = out.shape[1]
    cdef Py_ssize_t width = out.shape[2]
    cdef Py_ssize_t rank = vectors.shape[1]
    cdef Py_ssize_t i, j, d, t, inside
    cdef Py_ssize_t step = bands.strides[1] // 8
    cdef Scratch work = Scratch(p if rank > FEW_ROWS else 0)
    cdef const double* column
    cdef const double* row
    cdef double* to
    cdef vec products
    cdef double product
    cdef int status = 0
    with nogil:
        for i in range(out.shape[0]):
            column = &bands[i if bands.shape[0] > 1 else 0, 0, 0]
            row = &vectors[i, 0, 0]
            to = &out[i, 0, 0]
            if rank > FEW_ROWS:
                status = min(
                    status,
                    moments_of_array(row, rank, p, p, 1, width, False, work.data, to)
                )
                for j in range(p):
                    for d in range(width):
                        to[j * width + d] = (
                            weight * column[j * step + d]
                            + vector_weight * rank * to[j * width + d]
                        )
                continue
            for j in range(p):
                inside = min(width, p - j)
                d = 0
                while d <= inside - LANES:
                    products = splat(0)
                    for t in range(rank):
                        products = products + row[t * p] * load(row + t * p + d)
                    store(to + d, weight * load(column + d) + vector_weight * products)
                    d += LANES
                for d in range(inside // LANES * LANES, width):
                    product = 0
                    for t in range(rank if d < inside else 0):
                        product += row[t * p] * row[t * p + d]
                    to[d] = weight * column[d] + vector_weight * product
                column = column + step
                row = row + 1
                to = to + width
    check_memory(status)


def explained_variances(
    const double[:, :, ::1] bands, const double[:, :, ::1] inverses,
    const uint8_t[::1] observed, double[:, ::1] out
):
    """cᵀ B c for each unobserved variable, where c is its column of A at the observed
    ones.

    `inverses` holds B out to twice the bandwidth of A. Costs O(width²) for each
    unobserved variable.
    """
    cdef Py_ssize_t p = bands.shape[1]
    cdef Py_ssize_t width = bands.shape[2]
    cdef Py_ssize_t i, j, a, first, count
    cdef Scratch work = Scratch(2 * width)
    cdef double* c = work.data
    with nogil:
        for i in range(bands.shape[0]):
            for j in range(p):
                if observed[j]:
                    continue
                first = max(j - width + 1, 0)
                count = min(j + width, p) - first
                for a in range(first, first + count):
                    c[a - first] = (
                        observed[a]
                        * (bands[i, a, j - a] if a < j else bands[i, j, a - j])
                    )
                for a in range(count):
                    out[i, j] += (
                        c[a]
                        * (
                            2 * dot(&inverses[i, first + a, 0], c + a, count - a)
                            - inverses[i, first + a, 0] * c[a]
                        )
                    )


def variances(
    const double[:, :, :] bands, const double[:, :] means, double rounding,
    double[:, ::1] out
):
    """The diagonals, but 0 where the deviation is within `rounding` of the mean."""
    cdef Py_ssize_t i, j
    cdef double least
    with nogil:
        for i in range(out.shape[0]):
            for j in range(out.shape[1]):
                least = rounding * means[i, j]
                out[i, j] = bands[i, j, 0] if bands[i, j, 0] > least * least else 0
