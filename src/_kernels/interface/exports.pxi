# The kernels on plain pointers, for `cython_api`.
#
# Uses support/vector.pxi.
# Uses bands/triangular.pxi: solve_lower.
# Uses bands/cholesky.pxi: factor, factor_work.
# Uses interface/export_table.pxi: Exports.
# Uses pairs/layout.pxi: Layout.
# Uses pairs/products.pxi: skyline_moments_of_array.
# Uses pairs/skyline.pxi: Factoring, advance_factoring, end_factoring, solve_skyline,
#     start_factoring.

include "interface/export_table.pxi"


cdef Py_ssize_t exported_cholesky(
    const double* band, Py_ssize_t p, Py_ssize_t width, double shift, double* out
) noexcept nogil:
    cdef double* work = allocate(factor_work(width))
    if work == NULL:
        return NO_MEMORY
    cdef Py_ssize_t failed = factor(band, p, width, shift, work, out)
    release(work)
    return failed + 1


cdef int exported_skyline_moments(
    const double* rows, Py_ssize_t n, Py_ssize_t p, Py_ssize_t row_step,
    Py_ssize_t column_step, const Py_ssize_t* starts, const Py_ssize_t* stops,
    bint center, double* mean, double* out
) noexcept nogil:
    return skyline_moments_of_array(
        rows, n, row_step, column_step, Layout(p, starts, stops, NULL), center, mean,
        out
    )


cdef Py_ssize_t exported_skyline_cholesky(
    const double* values, Py_ssize_t p, const Py_ssize_t* starts,
    const Py_ssize_t* stops, double shift, double* out
) noexcept nogil:
    cdef Factoring job = start_factoring(
        Layout(p, starts, stops, NULL), values, shift, out
    )
    if job.panels == NULL:
        return NO_MEMORY
    cdef Py_ssize_t status = advance_factoring(&job, INFINITY)
    end_factoring(&job)
    return status


cdef int exported_skyline_solve(
    const double* lower, Py_ssize_t p, const Py_ssize_t* starts,
    const Py_ssize_t* stops, double* x, Py_ssize_t count
) noexcept nogil:
    cdef Layout layout = Layout(p, starts, stops, NULL)
    return (
        solve_skyline(layout, lower, False, x, count)
        or solve_skyline(layout, lower, True, x, count)
    )


cdef Exports export_table = Exports(
    moments_of_array, exported_cholesky, solve_lower, exported_skyline_moments,
    exported_skyline_cholesky, exported_skyline_solve
)
exports = PyCapsule_New(&export_table, "condmean_fast exports", NULL)
