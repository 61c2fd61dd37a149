# Entry-wise maps of bands, each one pass.

cdef enum:
    FEW_ROWS = 8  # beyond this, the kernel for moments is the quicker way to a band of Vᵀ V


def reweigh(const double[:, :, :] bands, const double[::1] shifts, const double[::1] taper, const double[:, :] scales,
            double[:, :, ::1] out):
    """out[i, j, d] = (A + shift I)[j + d, j] taper[d] scales[i, j] scales[i, j + d], and zero outside the matrix.

    `shifts` and `scales` may be None. `out` may be `bands`.
    """
    cdef Py_ssize_t p = out.shape[1], width = out.shape[2], whole = width // LANES * LANES, i, j, d, inside
    cdef const double* weights = &taper[0]
    cdef const double* column
    cdef const double* scale
    cdef double* to
    cdef double shift, first
    with nogil:
        for i in range(out.shape[0]):
            shift = 0 if shifts is None else shifts[i]
            for j in range(p):
                column, to, inside = &bands[i, j, 0], &out[i, j, 0], min(width, p - j)
                first = (column[0] + shift) * weights[0]
                if scales is None:
                    for d from 0 <= d < whole by LANES:
                        store(to + d, load(column + d) * load(weights + d))
                    for d in range(whole, inside):
                        to[d] = column[d] * weights[d]
                    to[0] = first
                else:
                    scale = &scales[i, j]
                    for d from 0 <= d < (whole if inside == width else 0) by LANES:
                        store(to + d, load(column + d) * scale[0] * load(scale + d) * load(weights + d))
                    for d in range(whole if inside == width else 0, inside):
                        to[d] = column[d] * scale[0] * scale[d] * weights[d]
                    to[0] = first * scale[0] * scale[0]
                if inside < width:
                    clear(to + inside, width - inside)


def add_outer(const double[:, :, :] bands, double weight, const double[:, :, ::1] vectors, double vector_weight,
              double[:, :, ::1] out):
    """out = weight A + vector_weight Vᵀ V on the band, for the rows V (r, p) of each matrix. One A may serve all."""
    cdef Py_ssize_t p = out.shape[1], width = out.shape[2], rank = vectors.shape[1], i, j, d, t, inside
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
            column, row, to = &bands[i if bands.shape[0] > 1 else 0, 0, 0], &vectors[i, 0, 0], &out[i, 0, 0]
            if rank > FEW_ROWS:
                status = min(status, moments_of_array(row, rank, p, p, 1, width, False, work.data, to))
                for j in range(p):
                    for d in range(width):
                        to[j * width + d] = weight * column[j * step + d] + vector_weight * rank * to[j * width + d]
                continue
            for j in range(p):
                inside = min(width, p - j)
                for d from 0 <= d <= inside - LANES by LANES:
                    products = splat(0)
                    for t in range(rank):
                        products = products + row[t * p] * load(row + t * p + d)
                    store(to + d, weight * load(column + d) + vector_weight * products)
                for d in range(inside // LANES * LANES, width):
                    product = 0
                    for t in range(rank if d < inside else 0):
                        product += row[t * p] * row[t * p + d]
                    to[d] = weight * column[d] + vector_weight * product
                column, row, to = column + step, row + 1, to + width
    check_memory(status)


def copy_band(const double[:, :] band, double[:, ::1] out):
    """Copy a band of any strides. Returns whether every entry is finite."""
    cdef Py_ssize_t p = out.shape[0], width = out.shape[1], step = 1 + 1024 // width, first, count, j, d
    cdef bint finite = True
    with nogil:
        for first from 0 <= first < p by step:
            count = min(step, p - first)
            if band.strides[0] == 8 * width and band.strides[1] == 8:
                copy(&band[first, 0], count * width, &out[first, 0])
            else:
                for d in range(width):
                    for j in range(first, first + count):
                        out[j, d] = band[j, d]
            finite &= is_finite(&out[first, 0], count * width)
    return finite


def has_padding(const double[:, ::1] band):
    """Whether an entry outside the matrix is not zero."""
    cdef Py_ssize_t p = band.shape[0], width = band.shape[1], j, d
    for j in range(max(p - width + 1, 0), p):
        for d in range(p - j, width):
            if band[j, d] != 0:
                return True
    return False


def is_symmetric(const double[:, :] matrix, Py_ssize_t width):
    """Whether the lags below `width` are finite, and mirror each other to a millionth of the largest."""
    cdef Py_ssize_t p = matrix.shape[0], i, j
    cdef double largest = 0, gap = 0, zero = 0
    with nogil:
        for i in range(p):
            for j in range(i, min(i + width, p)):
                largest, gap = max(largest, fabs(matrix[i, j])), max(gap, fabs(matrix[i, j] - matrix[j, i]))
                zero += 0 * (matrix[i, j] - matrix[j, i])
    return zero == 0 and gap <= 1e-6 * largest


def band_of_dense(const double[:, :, :] matrices, double[:, :, ::1] out):
    """The band of each lower triangle, into zeros."""
    cdef Py_ssize_t p = out.shape[1], i, j, d
    with nogil:
        for i in range(out.shape[0]):
            for j in range(p):
                for d in range(min(out.shape[2], p - j)):
                    out[i, j, d] = matrices[i, j + d, j]


def dense_block(const double[:, :, :] bands, Py_ssize_t top, Py_ssize_t left, double[:, :, ::1] out):
    """The block of each symmetric matrix whose first entry is [top, left], into zeros."""
    cdef Py_ssize_t width = bands.shape[2], right = left + out.shape[2], i, row, j
    with nogil:
        for i in range(out.shape[0]):
            for row in range(top, top + out.shape[1]):
                for j in range(max(left, row - width + 1), min(right, row)):
                    out[i, row - top, j - left] = bands[i, j, row - j]
                for j in range(max(left, row), min(right, row + width)):
                    out[i, row - top, j - left] = bands[i, row, j - row]


def explained_variances(const double[:, :, ::1] bands, const double[:, :, ::1] inverses, const uint8_t[::1] observed,
                        double[:, ::1] out):
    """cᵀ B c for each unobserved variable, where c is its column of A at the observed ones.

    `inverses` holds B out to twice the bandwidth of A. Costs O(width²) for each unobserved variable.
    """
    cdef Py_ssize_t p = bands.shape[1], width = bands.shape[2], i, j, a, first, count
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
                    c[a - first] = observed[a] * (bands[i, a, j - a] if a < j else bands[i, j, a - j])
                for a in range(count):
                    out[i, j] += c[a] * (2 * dot(&inverses[i, first + a, 0], c + a, count - a)
                                         - inverses[i, first + a, 0] * c[a])


ctypedef fused sparse_index:
    int32_t
    int64_t


def band_to_rows(const double[:, ::1] band, double[::1] values_out, sparse_index[::1] columns_out):
    """The entries of the whole symmetric matrix and their columns, row after row."""
    cdef Py_ssize_t p = band.shape[0], width = band.shape[1], i, j, place = 0
    with nogil:
        for i in range(p):
            for j in range(max(i - width + 1, 0), min(i + width, p)):
                values_out[place] = band[j, i - j] if j < i else band[i, j - i]
                columns_out[place] = j
                place += 1
