# Dense products with few rows, which BLAS would take longer to pack than to multiply.


cdef void multiply_small(const double* left, Py_ssize_t n_rows, Py_ssize_t depth, const double* right, Py_ssize_t step,
                         Py_ssize_t count, double* out, Py_ssize_t out_step) noexcept nogil:
    """out = left (n_rows, depth) @ right (depth, count), where the rows of the last two lie `step`s apart."""
    cdef Py_ssize_t a
    for a in range(n_rows):
        clear(out + a * out_step, count)
    add_product(left, depth, 1, n_rows, depth, right, step, count, out, out_step)


cdef void add_product(const double* left, Py_ssize_t left_row, Py_ssize_t left_step, Py_ssize_t n_rows,
                      Py_ssize_t depth, const double* right, Py_ssize_t step, Py_ssize_t count, double* out,
                      Py_ssize_t out_step) noexcept nogil:
    cdef Py_ssize_t a, done, whole = count // LANES * LANES
    for a in range(0, n_rows - 3, 4):
        product_4(whole // LANES, depth, left + a * left_row, left_row, left_step, right, step, out + a * out_step,
                  out_step)
    for a in range(n_rows):
        done = whole if a < n_rows // 4 * 4 else 0
        add_rows(left + a * left_row, left_step, right + done, step, depth, count - done, out + a * out_step + done)


def multiply_few_rows(const double[:, :] left, const double[:, ::1] right, double[:, ::1] out):
    """Add left @ right to the first rows of `out`. Returns whether those are finite."""
    cdef Py_ssize_t n_rows = left.shape[0], depth = left.shape[1], count = out.shape[1], first
    with nogil:
        for first in range(0, depth, 32):
            add_product(&left[0, first], left.strides[0] // 8, left.strides[1] // 8, n_rows, min(32, depth - first),
                        &right[first, 0], count, count, &out[0, 0], count)
    return is_finite(&out[0, 0], n_rows * count)


def gram_matrices(const double[:, :, ::1] rows, const double[::1] diagonal, double[:, :, ::1] out):
    """RᵀR + diag(diagonal) for each few rows R."""
    cdef Py_ssize_t depth = rows.shape[1], p = rows.shape[2], i, j
    with nogil:
        for i in range(rows.shape[0]):
            clear(&out[i, 0, 0], p * p)
            add_product(&rows[i, 0, 0], 1, p, p, depth, &rows[i, 0, 0], p, p, &out[i, 0, 0], p)
            for j in range(p):
                out[i, j, j] += diagonal[j]
