# The kernels on plain pointers, for `cython_api`.
#
# Uses support/vector.pxi.
# Uses bands/cholesky.pxi: factor, factor_work.
# Uses bands/triangular.pxi: solve_lower.
# Uses interface/export_table.pxi: Exports.
# Uses rows/moments.pxi: moments_of_array.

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


cdef Exports export_table = Exports(moments_of_array, exported_cholesky, solve_lower)
exports = PyCapsule_New(&export_table, "condmean_fast exports", NULL)
