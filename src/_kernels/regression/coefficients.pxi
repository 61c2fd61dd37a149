# Confidence bounds for the forward coefficients of inverse regression.
#
# Uses support/vector.pxi.
# Uses rows/reading.pxi: PASS_COLUMNS, PASS_PITCH.
# Uses support/products.pxi: multiply_small.


cdef void quadratic_forms(
    const double* form, const double* columns, Py_ssize_t size, Py_ssize_t pitch,
    Py_ssize_t count, double* work, double* out
) noexcept nogil:
    cdef Py_ssize_t a, j
    multiply_small(form, size, size, columns, pitch, count, work, PASS_PITCH)
    clear(out, count)
    for a in range(size):
        for j in range(count):
            out[j] += work[a * PASS_PITCH + j] * columns[a * pitch + j]


def coefficient_bounds(
    const double[:, ::1] slopes, const double[:, ::1] outer,
    const double[::1] constants, const double[:, :, ::1] forms,
    const double[:, ::1] quartic, const double[::1] scales, double[:, :, ::1] out
):
    """(c ∓ √variance) scales[j], for each column a of `slopes` and each row o of
    `outer`, where c = outer[o] @ a.

    The variance is constants[o] + aᵀ forms[o] a + c² aᵀ quartic a. Costs O(D L³).
    """
    cdef Py_ssize_t size = slopes.shape[0]
    cdef Py_ssize_t d = slopes.shape[1]
    cdef Py_ssize_t first, count, o, j
    cdef Scratch work = Scratch((size + 3) * PASS_PITCH)
    cdef double* center = work.data + size * PASS_PITCH
    cdef double* shared = center + PASS_PITCH
    cdef double* own = shared + PASS_PITCH
    with nogil:
        first = 0
        while first < d:
            count = min(PASS_COLUMNS, d - first)
            quadratic_forms(
                &quartic[0, 0], &slopes[0, first], size, d, count, work.data, shared
            )
            for o in range(outer.shape[0]):
                quadratic_forms(
                    &forms[o, 0, 0], &slopes[0, first], size, d, count, work.data, own
                )
                multiply_small(
                    &outer[o, 0], 1, size, &slopes[0, first], d, count, center, 0
                )
                for j in range(count):
                    own[j] += constants[o] + center[j] * center[j] * shared[j]
                    own[j] = sqrt(max(own[j], 0.0))
                for j in range(count):
                    out[0, o, first + j] = (center[j] - own[j]) * scales[first + j]
                for j in range(count):
                    out[1, o, first + j] = (center[j] + own[j]) * scales[first + j]
            first += PASS_COLUMNS
