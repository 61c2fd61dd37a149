# Inverse regression of D features on L targets: the fit and the forward model.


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
