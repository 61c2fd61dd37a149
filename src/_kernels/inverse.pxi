# Inverse regression of D features on L targets: the fit, the forward model, and every fit without one row.


cdef inline Py_ssize_t definite_work(Py_ssize_t order) noexcept nogil:
    return factor_work(order + 1) + order * (order + 1)


cdef void solve_definite(const double* matrix, Py_ssize_t order, double shift, double* work, double* sides,
                         Py_ssize_t count) noexcept nogil:
    """Overwrite `sides` with (matrix + shift I)⁻¹ sides. With its rows one longer, a dense matrix is a band.

    `matrix` is followed by one more row, of any finite values, and `work` holds `definite_work(order)` doubles.
    """
    cdef double* lower = work + factor_work(order + 1)
    cdef double lift = 0
    cdef Py_ssize_t j
    # Beside a huge signal, rounding can outweigh the part that makes the matrix definite.
    while factor(matrix, order, order + 1, shift + lift, work, lower) != FACTORED and lift < INFINITY:
        for j in range(order):
            lift = max(lift, DBL_EPSILON * matrix[j * (order + 1)], DBL_EPSILON)
        lift *= 4
    solve_lower(lower, order, order + 1, False, sides, count, sides)
    solve_lower(lower, order, order + 1, True, sides, count, sides)


def regress_on_targets(const double[:, :, ::1] whiteners, const double[:, :, ::1] borders,
                       const double[:, ::1] variances, double nugget, double[:, :, ::1] slopes_out,
                       double[:, ::1] noise_out):
    """The slopes (L, D) on the whitened targets, and the variance left in each feature plus `nugget` of all of it."""
    cdef Py_ssize_t size = slopes_out.shape[1], d = slopes_out.shape[2], i, first, count, a, j
    cdef double* slopes
    cdef double* noise
    cdef const double* variance
    with nogil:
        for i in range(slopes_out.shape[0]):
            for first from 0 <= first < d by PASS_COLUMNS:
                count, slopes = min(PASS_COLUMNS, d - first), &slopes_out[i, 0, first]
                variance, noise = &variances[i, first], &noise_out[i, first]
                multiply_small(&whiteners[i, 0, 0], size, size, &borders[i, 0, first], borders.shape[2], count,
                               slopes, d)
                copy(variance, count, noise)
                for a in range(size):
                    for j in range(count):
                        slopes[a * d + j] = slopes[a * d + j] if variance[j] > 0 else 0
                        noise[j] -= slopes[a * d + j] * slopes[a * d + j]
                for j in range(count):
                    noise[j] = max(noise[j], 0.0) + nugget * variance[j]


cdef inline const double* weights_of(const double* slopes, const double* precisions, Py_ssize_t size, Py_ssize_t d,
                                     Py_ssize_t count, double* out) noexcept nogil:
    cdef Py_ssize_t a, j
    for a in range(size):
        for j in range(count):
            out[a * PASS_PITCH + j] = slopes[a * d + j] * precisions[j]
    return out


def forward_models(const double[:, :, ::1] roots, const double[:, :, ::1] slopes, const double[:, :, ::1] weights,
                   const double[:, ::1] precisions, double[:, :, :, ::1] squares_out, double[:, :, ::1] coef_out):
    """A* for the whitened `slopes` S, given W = S Σ⁻¹ as `weights`, or else the diagonal of Σ⁻¹ as `precisions`.

    `squares_out` gets M = W Sᵀ, (I + M)⁻¹ and Σ* = root (I + M)⁻¹ rootᵀ. Returns whether M is finite.
    """
    cdef Py_ssize_t size = slopes.shape[1], d = slopes.shape[2], i, first, count, a, b
    cdef Py_ssize_t step = PASS_PITCH if weights is None else d
    cdef Scratch work = Scratch(definite_work(size) + size * (size + PASS_PITCH))
    cdef double* gain = work.data + definite_work(size)
    cdef double* scaled = gain + size * size
    cdef const double* weight
    cdef double* signal
    cdef double* posterior
    cdef bint finite = True
    with nogil:
        for i in range(slopes.shape[0]):
            signal, posterior = &squares_out[i, 0, 0, 0], &squares_out[i, 1, 0, 0]
            clear(signal, 2 * size * size)
            for first from 0 <= first < d by PASS_COLUMNS:
                count = min(PASS_COLUMNS, d - first)
                weight = &weights[i, 0, first] if weights is not None else weights_of(
                    &slopes[i, 0, first], &precisions[i, first], size, d, count, scaled)
                for a in range(size):
                    for b in range(a + 1):
                        signal[a * size + b] += dot(weight + a * step, &slopes[i, b, first], count)
            for a in range(size):
                posterior[a * size + a] = 1
                for b in range(a):
                    signal[b * size + a] = signal[a * size + b]
            finite = is_finite(signal, size * size)
            if not finite:
                break
            solve_definite(signal, size, 1, work.data, posterior, size)

            multiply_small(&roots[i, 0, 0], size, size, posterior, size, size, gain, size)
            for a in range(size):
                for b in range(a + 1):
                    squares_out[i, 2, a, b] = squares_out[i, 2, b, a] = dot(gain + a * size, &roots[i, b, 0], size)
            for first from 0 <= first < d by PASS_COLUMNS:
                count = min(PASS_COLUMNS, d - first)
                weight = &weights[i, 0, first] if weights is not None else weights_of(
                    &slopes[i, 0, first], &precisions[i, first], size, d, count, scaled)
                multiply_small(gain, size, size, weight, step, count, &coef_out[i, 0, first], d)
    return finite


cdef void quadratic_forms(const double* form, const double* columns, Py_ssize_t size, Py_ssize_t pitch,
                          Py_ssize_t count, double* work, double* out) noexcept nogil:
    cdef Py_ssize_t a, j
    multiply_small(form, size, size, columns, pitch, count, work, PASS_PITCH)
    clear(out, count)
    for a in range(size):
        for j in range(count):
            out[j] += work[a * PASS_PITCH + j] * columns[a * pitch + j]


def coefficient_bounds(const double[:, ::1] slopes, const double[:, ::1] outer, const double[::1] constants,
                       const double[:, :, ::1] forms, const double[:, ::1] quartic, const double[::1] scales,
                       double[:, :, ::1] out):
    """(c ∓ √variance) scales[j], for each column a of `slopes` and each row o of `outer`, where c = outer[o] @ a.

    The variance is constants[o] + aᵀ forms[o] a + c² aᵀ quartic a. Costs O(D L³).
    """
    cdef Py_ssize_t size = slopes.shape[0], d = slopes.shape[1], first, count, o, j
    cdef Scratch work = Scratch((size + 3) * PASS_PITCH)
    cdef double* center = work.data + size * PASS_PITCH
    cdef double* shared = center + PASS_PITCH
    cdef double* own = shared + PASS_PITCH
    with nogil:
        for first from 0 <= first < d by PASS_COLUMNS:
            count = min(PASS_COLUMNS, d - first)
            quadratic_forms(&quartic[0, 0], &slopes[0, first], size, d, count, work.data, shared)
            for o in range(outer.shape[0]):
                quadratic_forms(&forms[o, 0, 0], &slopes[0, first], size, d, count, work.data, own)
                multiply_small(&outer[o, 0], 1, size, &slopes[0, first], d, count, center, 0)
                for j in range(count):
                    own[j] = sqrt(max(constants[o] + own[j] + center[j] * center[j] * shared[j], 0.0))
                for j in range(count):
                    out[0, o, first + j] = (center[j] - own[j]) * scales[first + j]
                for j in range(count):
                    out[1, o, first + j] = (center[j] + own[j]) * scales[first + j]
