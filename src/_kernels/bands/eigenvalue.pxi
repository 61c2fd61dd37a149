# The least eigenvalue of symmetric bands, in time linear in p.
#
# A - σI factors exactly when σ is below the least eigenvalue, and any window's least
# eigenvalue is above it. A sweep lowers σ to the eigenvalue of the window around each
# failed pivot, and one clean pass certifies the result.
#
# Uses bands/triangular.pxi: solve_vector.
# Uses support/vector.pxi.
# Uses bands/cholesky.pxi: FACTORED, factor, factor_work.

cdef struct EigenJob:
    const double* band
    Py_ssize_t p, width
    double* work    # for `factor`
    double* lower   # (p, width); only the pages that a window needs are touched
    double* vector  # (p,), the eigenvector so far, in place


cdef double inverse_iteration(
    const EigenJob* job, double* x, Py_ssize_t size, double* error_out
) noexcept nogil:
    """Improve x with the factor in `job.lower`.

    Returns an upper bound on that matrix's least eigenvalue.
    """
    cdef double squared_norm = dot(x, x, size)
    cdef double scale
    cdef double bounds[4]
    cdef Py_ssize_t step, j
    for step in range(4):
        scale = 1 / sqrt(squared_norm)
        for j in range(size):
            # Keeps a localised vector's tails clear of denormals.
            x[j] = x[j] * scale + 1e-30
        solve_vector(job.lower, size, job.width, step % 2, x, x)
        squared_norm = dot(x, x, size)
        bounds[step] = 1 / squared_norm
    scale = 1 / sqrt(squared_norm)
    for j in range(size):
        x[j] *= scale
    # The bounds fall about geometrically, so the remaining error is the sum of a
    # geometric series.
    cdef double fall = bounds[2] - bounds[3]
    cdef double previous = bounds[1] - bounds[2]
    cdef double ratio = min(fall / previous, 0.9) if previous > 0 and fall > 0 else 0.5
    error_out[0] = fabs(fall) * ratio / (1 - ratio)
    return bounds[3]


cdef double window_eigenvalue(
    const EigenJob* job, Py_ssize_t start, Py_ssize_t stop, double upper, double step,
    double tolerance
) noexcept nogil:
    """Lower `upper` to within `tolerance` of a window's least eigenvalue.

    The first try is `step` below it.
    """
    start = max(start, 0)
    stop = min(stop, job.p)
    cdef Py_ssize_t size = stop - start
    cdef double lower = -INFINITY
    cdef double shift, bound, error
    while upper - lower > tolerance:
        if not step > 0.5 * tolerance:
            step = 0.5 * tolerance
        shift = upper - min(step, 0.5 * (upper - lower))
        if factor(
            job.band + start * job.width, size, job.width, -shift, job.work, job.lower
        ) != FACTORED:
            upper = shift
            step = 4 * step if lower == -INFINITY else sqrt(step) * sqrt(upper - lower)
            continue
        lower = shift
        if upper - lower <= tolerance:
            break
        bound = shift + inverse_iteration(job, job.vector + start, size, &error)
        if lower <= bound < upper:
            upper = bound
            if error < 0.2 * tolerance and size < job.p:
                break  # a sweep will certify it
        step = upper - (bound - 4 * error)
    return upper


cdef Py_ssize_t first_failure(
    const EigenJob* job, Py_ssize_t start, double shift
) noexcept nogil:
    """Where A - shift I, from `start` on, proves indefinite, or else FACTORED."""
    cdef Py_ssize_t column = factor(
        job.band + start * job.width, job.p - start, job.width, -shift, job.work, NULL
    )
    return FACTORED if column == FACTORED else start + column


cdef double least_eigenvalue(EigenJob* job, double ceiling) noexcept nogil:
    """The lesser of `ceiling` and the least eigenvalue.

    The window sizes and steps minimise the measured work on sample covariances of order
    100 to 8,000. They affect only the time.
    """
    cdef Py_ssize_t p = job.p
    cdef Py_ssize_t width = job.width
    cdef Py_ssize_t half = 2 * width + 10
    cdef Py_ssize_t place = 0
    cdef Py_ssize_t j, d, failed, spent
    cdef double upper = ceiling
    cdef double norm = 0
    cdef double radius = 0
    cdef double row
    cdef const double* column
    for j in range(p):
        column = job.band + j * width
        row = 0
        for d in range(1, min(width, p - j)):
            row += fabs(column[d])
        upper = min(upper, column[0])
        radius = max(radius, 2 * row)
        norm = max(norm, fabs(column[0]) + 2 * row)
    cdef double tolerance = max(32 * DBL_EPSILON * norm, DBL_MIN)
    cdef double margin = max(1e-4 * radius, tolerance)
    cdef double step = 0.02 * radius
    failed = FACTORED if radius == 0 else first_failure(job, 0, upper - tolerance)
    if failed == FACTORED:
        return upper
    for j in range(p):
        # No symmetry to get stuck in.
        job.vector[j] = 1e-3 * (<uint32_t>(j * j * 2654435761U) / 4294967296.0 - 0.5)

    # The first sweep only has to find the place, so its windows are short and solved
    # roughly.
    while 3 * half < p:
        spent = 0
        while failed != FACTORED and spent <= p:
            place = failed
            upper = window_eigenvalue(
                job, place - half, place + half, upper, 0.2 * step, margin
            )
            failed = first_failure(job, max(place - half, 0), upper - margin)
            spent += (16 if margin == tolerance else 4) * half
        step = max(margin, 1e-5 * radius)
        margin = tolerance
        half = 5 * half
        if 3 * half < p:
            upper = window_eigenvalue(
                job, place - half, place + half, upper, step, tolerance
            )
            failed = first_failure(job, 0, upper - tolerance)
            if failed == FACTORED:
                return upper
    return window_eigenvalue(job, 0, p, upper, step, tolerance)


def least_eigenvalues(const double[:, :, :] bands, double ceiling, double[::1] out):
    """The lesser of `ceiling` and each band's least eigenvalue.

    It is accurate to a few dozen roundings of the band's norm.
    """
    cdef Py_ssize_t p = bands.shape[1]
    cdef Py_ssize_t width = bands.shape[2]
    cdef Py_ssize_t i
    cdef Scratch work = Scratch(factor_work(width))
    cdef double[::1] space = numpy.empty(p * (width + 1))
    cdef EigenJob job = EigenJob(NULL, p, width, work.data, &space[p], &space[0])
    with nogil:
        for i in range(bands.shape[0]):
            job.band = &bands[i, 0, 0]
            out[i] = least_eigenvalue(&job, ceiling)
