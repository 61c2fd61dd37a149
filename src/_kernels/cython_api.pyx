"""The public Cython interface.

It forwards to the build of the kernels that was chosen at import.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer

from condmean_fast._kernels import kernels

include "interface/export_table.pxi"

cdef enum:
    BAD_SIZE = -2

cdef const Exports* table = <const Exports*>PyCapsule_GetPointer(
    kernels.exports, "condmean_fast exports"
)


cdef int band_moments(
    const double* rows, Py_ssize_t n, Py_ssize_t p, Py_ssize_t row_step,
    Py_ssize_t column_step, Py_ssize_t k, bint center, double* mean_out,
    double* band_out
) noexcept nogil:
    if n < 1 or not 0 <= k < p:
        return BAD_SIZE
    return table.band_moments(
        rows, n, p, row_step, column_step, k + 1, center, mean_out, band_out
    )


cdef Py_ssize_t band_cholesky(
    const double* band, Py_ssize_t p, Py_ssize_t k, double shift, double* factor_out
) noexcept nogil:
    if not 0 <= k < p:
        return BAD_SIZE
    return table.band_cholesky(band, p, k + 1, shift, factor_out)


cdef int band_solve_triangular(
    const double* factor, Py_ssize_t p, Py_ssize_t k, bint transpose, double* columns,
    Py_ssize_t n_columns
) noexcept nogil:
    if n_columns < 1 or not 0 <= k < p:
        return BAD_SIZE
    table.solve_lower(factor, p, k + 1, transpose, columns, n_columns, columns)
    return 0


cdef int band_solve(
    const double* factor, Py_ssize_t p, Py_ssize_t k, double* columns,
    Py_ssize_t n_columns
) noexcept nogil:
    band_solve_triangular(factor, p, k, False, columns, n_columns)
    return band_solve_triangular(factor, p, k, True, columns, n_columns)


cdef bint is_skyline(
    Py_ssize_t p, const Py_ssize_t* starts, const Py_ssize_t* stops
) noexcept nogil:
    cdef Py_ssize_t j
    if p < 1 or starts[0] != 0:
        return False
    for j in range(p):
        if not j < stops[j] <= p or stops[j] < stops[max(j - 1, 0)]:
            return False
        if starts[j + 1] - starts[j] != stops[j] - j:
            return False
    return True


cdef int skyline_moments(
    const double* rows, Py_ssize_t n, Py_ssize_t p, Py_ssize_t row_step,
    Py_ssize_t column_step, const Py_ssize_t* starts, const Py_ssize_t* stops,
    bint center, double* mean_out, double* values_out
) noexcept nogil:
    if n < 1 or not is_skyline(p, starts, stops):
        return BAD_SIZE
    return table.skyline_moments(
        rows, n, p, row_step, column_step, starts, stops, center, mean_out, values_out
    )


cdef Py_ssize_t skyline_cholesky(
    const double* values, Py_ssize_t p, const Py_ssize_t* starts,
    const Py_ssize_t* stops, double shift, double* factor_out
) noexcept nogil:
    if not is_skyline(p, starts, stops):
        return BAD_SIZE
    return table.skyline_cholesky(values, p, starts, stops, shift, factor_out)


cdef int skyline_solve(
    const double* factor, Py_ssize_t p, const Py_ssize_t* starts,
    const Py_ssize_t* stops, double* columns, Py_ssize_t n_columns
) noexcept nogil:
    if n_columns < 1 or not is_skyline(p, starts, stops):
        return BAD_SIZE
    return table.skyline_solve(factor, p, starts, stops, columns, n_columns)
