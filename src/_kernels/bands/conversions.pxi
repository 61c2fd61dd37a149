# Bands to and from other forms of storage.
#
# Uses support/vector.pxi.


def copy_band(const double[:, :] band, double[:, ::1] out):
    """Copy a band of any strides. Returns whether every entry is finite."""
    cdef Py_ssize_t p = out.shape[0]
    cdef Py_ssize_t width = out.shape[1]
    cdef Py_ssize_t step = 1 + 1024 // width
    cdef Py_ssize_t first, count, j, d
    cdef bint finite = True
    with nogil:
        first = 0
        while first < p:
            count = min(step, p - first)
            if band.strides[0] == 8 * width and band.strides[1] == 8:
                copy(&band[first, 0], count * width, &out[first, 0])
            else:
                for d in range(width):
                    for j in range(first, first + count):
                        out[j, d] = band[j, d]
            finite &= is_finite(&out[first, 0], count * width)
            first += step
    return finite


def has_padding(const double[:, ::1] band):
    """Whether an entry outside the matrix is not zero."""
    cdef Py_ssize_t p = band.shape[0]
    cdef Py_ssize_t width = band.shape[1]
    cdef Py_ssize_t j, d
    for j in range(max(p - width + 1, 0), p):
        for d in range(p - j, width):
            if band[j, d] != 0:
                return True
    return False


def is_symmetric(const double[:, :] matrix, Py_ssize_t width):
    """Whether the lags below `width` are finite, and symmetric to six digits."""
    cdef Py_ssize_t p = matrix.shape[0]
    cdef Py_ssize_t i, j
    cdef double largest = 0
    cdef double gap = 0
    cdef double difference
    cdef bint finite = True
    with nogil:
        for i in range(p):
            for j in range(i, min(i + width, p)):
                difference = matrix[i, j] - matrix[j, i]
                if difference != 0 or fabs(matrix[i, j]) > largest:
                    largest = max(largest, fabs(matrix[i, j]))
                    gap = max(gap, fabs(difference))
                    finite &= fabs(difference) < INFINITY
    return finite and gap <= 1e-6 * largest


def band_of_dense(const double[:, :, :] matrices, double[:, :, ::1] out):
    """The band of each lower triangle, into zeros."""
    cdef Py_ssize_t p = out.shape[1]
    cdef Py_ssize_t i, j, d
    with nogil:
        for i in range(out.shape[0]):
            for j in range(p):
                for d in range(min(out.shape[2], p - j)):
                    out[i, j, d] = matrices[i, j + d, j]


def dense_block(
    const double[:, :, :] bands, Py_ssize_t top, Py_ssize_t left, double[:, :, ::1] out
):
    """The block of each symmetric matrix whose first entry is [top, left], into zeros.
    """
    cdef Py_ssize_t width = bands.shape[2]
    cdef Py_ssize_t right = left + out.shape[2]
    cdef Py_ssize_t i, row, j
    with nogil:
        for i in range(out.shape[0]):
            for row in range(top, top + out.shape[1]):
                for j in range(max(left, row - width + 1), min(right, row)):
                    out[i, row - top, j - left] = bands[i, j, row - j]
                for j in range(max(left, row), min(right, row + width)):
                    out[i, row - top, j - left] = bands[i, row, j - row]


ctypedef fused sparse_index:
    int32_t
    int64_t


def band_to_rows(
    const double[:, ::1] band, double[::1] values_out, sparse_index[::1] columns_out
):
    """The entries of the whole symmetric matrix and their columns, row after row."""
    cdef Py_ssize_t p = band.shape[0]
    cdef Py_ssize_t width = band.shape[1]
    cdef Py_ssize_t place = 0
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(p):
            for j in range(max(i - width + 1, 0), min(i + width, p)):
                values_out[place] = band[j, i - j] if j < i else band[i, j - i]
                columns_out[place] = j
                place += 1
