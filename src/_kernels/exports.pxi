# The kernels on plain pointers, for `cython_api`.

include "export_table.pxi"


cdef int exported_moments(const double* rows, Py_ssize_t n, Py_ssize_t p, Py_ssize_t row_step, Py_ssize_t column_step,
                          Py_ssize_t width, bint center, double* mean, double* band) noexcept nogil:
    cdef double* shift = allocate(p)
    cdef Table table
    cdef Py_ssize_t j
    if shift == NULL:
        return NO_MEMORY
    for j in range(p if center else 0):
        shift[j] = rows[j * column_step]
    table.blocks[0] = Block(<const char*>rows, 0, p, 8 * row_step, 8 * column_step, 8, c"f")
    table.n_blocks, table.n_rows, table.n_columns = 1, n, p
    table.index, table.shift, table.root_weights = NULL, shift, NULL
    cdef MomentJob job = MomentJob(&table, n, center, width, NULL, 0, 0)
    cdef int status = moments_of_columns(&job, 0, p, mean, band, NULL)
    release(shift)
    return status


cdef Py_ssize_t exported_cholesky(const double* band, Py_ssize_t p, Py_ssize_t width, double shift,
                                  double* out) noexcept nogil:
    cdef double* work = allocate(factor_work(width))
    if work == NULL:
        return NO_MEMORY
    cdef Py_ssize_t failed = factor(band, p, width, shift, work, out)
    release(work)
    return failed + 1


cdef Exports export_table = Exports(exported_moments, exported_cholesky, solve_lower)
exports = PyCapsule_New(&export_table, "condmean_fast exports", NULL)
