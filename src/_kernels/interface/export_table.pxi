# How a build of the kernels hands its functions to `cython_api`.

cdef struct Exports:
    int (*band_moments)(
        const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t, bint,
        double*, double*
    ) noexcept nogil
    Py_ssize_t (*band_cholesky)(
        const double*, Py_ssize_t, Py_ssize_t, double, double*
    ) noexcept nogil
    bint (*solve_lower)(
        const double*, Py_ssize_t, Py_ssize_t, bint, const double*, Py_ssize_t, double*
    ) noexcept nogil
    int (*skyline_moments)(
        const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t,
        const Py_ssize_t*, const Py_ssize_t*, bint, double*, double*
    ) noexcept nogil
    Py_ssize_t (*skyline_cholesky)(
        const double*, Py_ssize_t, const Py_ssize_t*, const Py_ssize_t*, double, double*
    ) noexcept nogil
    int (*skyline_solve)(
        const double*, Py_ssize_t, const Py_ssize_t*, const Py_ssize_t*, double*,
        Py_ssize_t
    ) noexcept nogil
