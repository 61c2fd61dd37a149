# The only calls to BLAS and LAPACK. Matrices here are row-major, which BLAS sees as their transposes.
# Python refuses a dense matrix that is too large for memory long before its order could overflow a `blas_int`.

from scipy.linalg.cython_blas cimport dtrsm
from scipy.linalg.cython_lapack cimport dgesvd

include "blas_int.pxi"


cdef void divide_by_lower(double* rows, Py_ssize_t n_rows, const double* lower, Py_ssize_t order,
                          Py_ssize_t pitch) noexcept nogil:
    """rows = rows @ inv(lower), where both have rows `pitch` apart."""
    cdef blas_int m = order, n = n_rows, ld = pitch
    cdef double one = 1
    dtrsm(b"L", b"U", b"N", b"N", &m, &n, &one, <double*>lower, &ld, rows, &ld)


cdef inline Py_ssize_t polar_work(Py_ssize_t n_rows, Py_ssize_t n_columns) noexcept nogil:
    return n_rows * (n_rows + 9) + n_columns


cdef bint polar_factor(double* rows, Py_ssize_t n_rows, Py_ssize_t n_columns, double* work, double* out) noexcept nogil:
    """out = U Vᵀ for rows = U S Vᵀ, the nearest orthonormal rows. Overwrites `rows`; returns whether the SVD converged."""
    cdef blas_int m = n_columns, n = n_rows, size = 8 * n_rows + n_columns, info = 0
    cdef double* left = work + n_rows
    cdef Py_ssize_t k
    dgesvd(b"O", b"S", &m, &n, rows, &m, work, NULL, &m, left, &n, left + n_rows * n_rows, &size, &info)
    clear(out, n_rows * n_columns)
    for k in range(n_rows):
        add_rows(left + k * n_rows, 1, rows, n_columns, n_rows, n_columns, out + k * n_columns)
    return info == 0
