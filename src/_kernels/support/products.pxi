# Dense products with few rows, which BLAS would take longer to pack than to multiply.
#
# Uses support/vector.pxi.


cdef void multiply_small(
    const double* left, Py_ssize_t n_rows, Py_ssize_t depth, const double* right,
    Py_ssize_t step, Py_ssize_t count, double* out, Py_ssize_t out_step
) noexcept nogil:
    """out = left (n_rows, depth) @ right (depth, count), where the rows of the last two
    lie `step`s apart.
    """
    cdef Py_ssize_t whole = count // LANES * LANES
    cdef Py_ssize_t a, done
    for a in range(n_rows):
        clear(out + a * out_step, count)
    for a in range(0, n_rows - 3, 4):
        product_4(
            whole // LANES, depth, left + a * depth, depth, 1, right, step,
            out + a * out_step, out_step
        )
    for a in range(n_rows):
        done = whole if a < n_rows // 4 * 4 else 0
        add_rows(
            left + a * depth, 1, right + done, step, depth, count - done,
            out + a * out_step + done
        )
