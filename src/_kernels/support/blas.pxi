# The only calls to BLAS and LAPACK. Matrices here are row-major, which BLAS sees as
# their transposes. Sizes fit a `blas_int`: bands come here only if `fits_blas`, and
# dense matrices would have exhausted memory first.

from scipy.linalg.cython_blas cimport dgemm, dtbsv, dtrsm
from scipy.linalg.cython_lapack cimport dgesvd, dpbtrf, dpotrf, dpstrf, dsyevr, dtrtri

include "blas_int.pxi"


cdef inline bint fits_blas(Py_ssize_t p, Py_ssize_t width) noexcept nogil:
    return p * width < 2147483647


cdef Py_ssize_t lapack_cholesky(
    double* band, Py_ssize_t p, Py_ssize_t width
) noexcept nogil:
    """Overwrite a band with its factor.

    Returns -1, or the column of the first pivot that is not positive.
    """
    cdef blas_int n = p
    cdef blas_int k = width - 1
    cdef blas_int ld = width
    cdef blas_int info = 0
    dpbtrf(b"L", &n, &k, band, &ld, &info)
    return info - 1


cdef void blas_band_solve(
    const double* lower, Py_ssize_t p, Py_ssize_t width, bint transpose, double* x
) noexcept nogil:
    """x = L⁻¹ x or L⁻ᵀ x."""
    cdef blas_int n = p
    cdef blas_int k = width - 1
    cdef blas_int ld = width
    cdef blas_int step = 1
    cdef char mode = c"T" if transpose else c"N"
    dtbsv(b"L", &mode, b"N", &n, &k, <double*>lower, &ld, x, &step)


cdef void divide_by_lower(
    double* rows, Py_ssize_t n_rows, const double* lower, Py_ssize_t order,
    Py_ssize_t pitch
) noexcept nogil:
    """rows = rows @ inv(lower), where both have rows `pitch` apart."""
    cdef blas_int m = order
    cdef blas_int n = n_rows
    cdef blas_int ld = pitch
    cdef double one = 1
    dtrsm(b"L", b"U", b"N", b"N", &m, &n, &one, <double*>lower, &ld, rows, &ld)


cdef Py_ssize_t pivoted_cholesky(
    double* matrix, Py_ssize_t order, double least_pivot, blas_int* pivots, double* work
) noexcept nogil:
    """Overwrite the upper triangle with its pivoted Cholesky factor U.

    UᵀU is the matrix in the order of `pivots`, which count from 1.

    It stops at a pivot of `least_pivot` or less, and returns the rank. `work` holds 2
    `order` doubles.
    """
    cdef blas_int n = order
    cdef blas_int rank = 0
    cdef blas_int info = 0
    dpstrf(b"L", &n, matrix, &n, pivots, &rank, &least_pivot, work, &info)
    return rank


cdef void invert_upper(
    double* matrix, Py_ssize_t order, Py_ssize_t pitch
) noexcept nogil:
    cdef blas_int n = order
    cdef blas_int ld = pitch
    cdef blas_int info = 0
    dtrtri(b"L", b"N", &n, matrix, &ld, &info)


cdef bint leading_eigen(
    double* matrix, Py_ssize_t order, Py_ssize_t count, double* work,
    double* values_out, double* vectors_out
) noexcept nogil:
    """The `count` largest eigenvalues, rising, and their vectors as rows.

    Overwrites `matrix`; False on failure. `work` holds 80 `order` doubles, and
    `values_out` has room for all the eigenvalues.
    """
    cdef blas_int n = order
    cdef blas_int first = order - count + 1
    cdef blas_int found = 0
    cdef blas_int size = 64 * order
    cdef blas_int n_integers = 10 * order
    cdef blas_int info = 0
    cdef blas_int* integers = <blas_int*>(work + size)
    cdef double zero = 0
    dsyevr(
        b"V", b"I", b"L", &n, matrix, &n, &zero, &zero, &first, &n, &zero, &found,
        values_out, vectors_out, &n, integers + n_integers, work, &size, integers,
        &n_integers, &info
    )
    return info == 0 and found == count


cdef inline Py_ssize_t polar_work(
    Py_ssize_t n_rows, Py_ssize_t n_columns
) noexcept nogil:
    return n_rows * (n_rows + 9) + n_columns


cdef bint polar_factor(
    double* rows, Py_ssize_t n_rows, Py_ssize_t n_columns, double* work, double* out
) noexcept nogil:
    """out = U Vᵀ for rows = U S Vᵀ, the nearest orthonormal rows.

    Overwrites `rows`; False if the SVD fails.
    """
    cdef blas_int m = n_columns
    cdef blas_int n = n_rows
    cdef blas_int size = 8 * n_rows + n_columns
    cdef blas_int info = 0
    cdef double* left = work + n_rows
    cdef double one = 1
    cdef double zero = 0
    dgesvd(
        b"O", b"S", &m, &n, rows, &m, work, NULL, &m, left, &n, left + n_rows * n_rows,
        &size, &info
    )
    # outᵀ = V Uᵀ, where `rows` now holds Vᵀ.
    dgemm(b"N", b"N", &m, &n, &n, &one, rows, &m, left, &n, &zero, out, &m)
    return info == 0


# Panels of a skyline are column-major, so these three speak BLAS's own language.

cdef inline void add_product(
    char left_mode, char right_mode, blas_int m, blas_int n, blas_int k, double weight,
    const double* left, blas_int left_pitch, const double* right, blas_int right_pitch,
    double* out, blas_int out_pitch
) noexcept nogil:
    """out (m, n) += weight left @ right, where a mode of "T" transposes."""
    cdef double one = 1
    dgemm(
        &left_mode, &right_mode, &m, &n, &k, &weight, <double*>left, &left_pitch,
        <double*>right, &right_pitch, &one, out, &out_pitch
    )


cdef inline void divide_by_panel(
    char mode, blas_int m, blas_int n, const double* lower, blas_int lower_pitch,
    double* out, blas_int out_pitch
) noexcept nogil:
    """out (m, n) = out @ inv(lower), or its transpose for a mode of "T"."""
    cdef double one = 1
    dtrsm(
        b"R", b"L", &mode, b"N", &m, &n, &one, <double*>lower, &lower_pitch, out,
        &out_pitch
    )


cdef inline Py_ssize_t dense_cholesky(
    double* matrix, blas_int order, blas_int pitch
) noexcept nogil:
    """As `lapack_cholesky`, for a dense lower triangle."""
    cdef blas_int info = 0
    dpotrf(b"L", &order, matrix, &pitch, &info)
    return info - 1
