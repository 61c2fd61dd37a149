# Band moments, Cholesky factors and solves for other extensions. None needs the GIL.
#
# A band of bandwidth k is a C-ordered (p, k + 1) array with band[j, d] = A[j + d, j]
# and zeros past the matrix's edge: LAPACK's lower form, or `SymmetricBand.ab.T`. Inputs
# and outputs must not overlap. Every function returns 0 on success, -1 if scratch
# memory is short, and -2 unless 0 <= k < p and each count is positive.

# The means (p,) and the band of the covariance, with divisor n, of rows[i * row_step +
# j * column_step]. Without `center` the means are taken to be zero. Returns 1 if a
# value is not finite.
cdef int band_moments(
    const double* rows, Py_ssize_t n, Py_ssize_t p, Py_ssize_t row_step,
    Py_ssize_t column_step, Py_ssize_t k, bint center, double* mean_out,
    double* band_out
) noexcept nogil

# The factor L of A + shift I = L L^T, for a finite band. Returns j + 1 if pivot j is
# not positive.
cdef Py_ssize_t band_cholesky(
    const double* band, Py_ssize_t p, Py_ssize_t k, double shift, double* factor_out
) noexcept nogil

# Overwrite the C-ordered (p, n_columns) array with inv(L), or with its transpose, times
# that array.
cdef int band_solve_triangular(
    const double* factor, Py_ssize_t p, Py_ssize_t k, bint transpose, double* columns,
    Py_ssize_t n_columns
) noexcept nogil

# Overwrite the C-ordered (p, n_columns) array with inv(L L^T) times that array.
cdef int band_solve(
    const double* factor, Py_ssize_t p, Py_ssize_t k, double* columns,
    Py_ssize_t n_columns
) noexcept nogil

# The same three for a skyline, whose columns differ in length. Column j holds rows j to
# stops[j] - 1, from values[starts[j]] on. They return -2 unless `stops` (p) never
# falls, j < stops[j] <= p, and `starts` (p + 1) sums the lengths from 0.
cdef int skyline_moments(
    const double* rows, Py_ssize_t n, Py_ssize_t p, Py_ssize_t row_step,
    Py_ssize_t column_step, const Py_ssize_t* starts, const Py_ssize_t* stops,
    bint center, double* mean_out, double* values_out
) noexcept nogil

cdef Py_ssize_t skyline_cholesky(
    const double* values, Py_ssize_t p, const Py_ssize_t* starts,
    const Py_ssize_t* stops, double shift, double* factor_out
) noexcept nogil

cdef int skyline_solve(
    const double* factor, Py_ssize_t p, const Py_ssize_t* starts,
    const Py_ssize_t* stops, double* columns, Py_ssize_t n_columns
) noexcept nogil
