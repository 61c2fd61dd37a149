# Least squares of D features on L targets.
#
# Uses support/vector.pxi.
# Uses rows/reading.pxi: PASS_COLUMNS.
# Uses support/products.pxi: multiply_small.


def regress_on_targets(
    const double[:, :, ::1] whiteners, const double[:, :, ::1] crosses,
    const double[:, ::1] variances, double nugget, double[:, :, ::1] slopes_out,
    double[:, ::1] noise_out
):
    """The slopes (L, D) on the whitened targets, and each feature's noise variance.

    That is what the targets leave of its variance, plus `nugget` of all of it.
    """
    cdef Py_ssize_t size = slopes_out.shape[1]
    cdef Py_ssize_t d = slopes_out.shape[2]
    cdef Py_ssize_t i, first, count, a, j
    cdef double* slopes
    cdef double* noise
    cdef const double* variance
    with nogil:
        for i in range(slopes_out.shape[0]):
            first = 0
            while first < d:
                count = min(PASS_COLUMNS, d - first)
                slopes = &slopes_out[i, 0, first]
                variance = &variances[i, first]
                noise = &noise_out[i, first]
                multiply_small(
                    &whiteners[i, 0, 0], size, size, &crosses[i, 0, first],
                    crosses.shape[2], count, slopes, d
                )
                copy(variance, count, noise)
                for a in range(size):
                    for j in range(count):
                        slopes[a * d + j] = slopes[a * d + j] if variance[j] > 0 else 0
                        noise[j] -= slopes[a * d + j] * slopes[a * d + j]
                for j in range(count):
                    noise[j] = max(noise[j], 0.0) + nugget * variance[j]
                first += PASS_COLUMNS
