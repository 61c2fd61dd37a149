# Regression of each variable on those just before it: the inverse of every diagonal block of a band.


def autoregression(const double[:, :, :] bands, double ridge, double[:, :, ::1] out):
    """The lower triangular band T for which Tᵀ T sums the inverses of the blocks of A + ridge I, less their overlaps.

    A lattice raises the order of every regression by one at a time, so the vectors run across variables. Costs
    O(p width²). Returns False if a block is not positive definite.
    """
    cdef Py_ssize_t p = out.shape[1], width = out.shape[2], halo = width - 1
    cdef Py_ssize_t length = min(max(96, 2 * width), p), pitch = (whole_lines(length + halo + LANES) // 8 | 1) * 8
    cdef Py_ssize_t i, start, count, j, t, order, variable
    cdef Scratch work = Scratch((3 * width + 2) * pitch)
    cdef double* entries = work.data                     # [t, j]: A[j, j - t]
    cdef double* forward = entries + width * pitch       # [t, j]: weight of j - t in the residual of j given its past
    cdef double* backward = forward + width * pitch      # [t, j]: weight of j + t in the residual of j given its future
    cdef double* forward_variance = backward + width * pitch
    cdef double* backward_variance = forward_variance + pitch
    cdef double* past
    cdef vec covariance, forward_gain, backward_gain, f, b
    cdef bint definite = True
    with nogil:
        for i in range(out.shape[0]):
            for start from 0 <= start < p by length:
                count = min(length, p - start) + halo
                clear(work.data, 3 * width * pitch)
                for j in range(pitch):
                    # Variables outside the matrix are independent of it.
                    variable = start - halo + j
                    entries[j] = forward[j] = backward[j] = 1
                    if 0 <= variable and j < count:
                        entries[j] = bands[i, variable, 0] + ridge
                        for t in range(1, min(halo, variable) + 1):
                            entries[t * pitch + j] = bands[i, variable - t, t]
                    forward_variance[j] = backward_variance[j] = entries[j]

                for order in range(1, width):
                    for j from order <= j < count by LANES:
                        past = backward + order * pitch + j - order
                        covariance = splat(0)
                        for t in range(order):
                            covariance = covariance + (load(forward + t * pitch + j)
                                                       * load(entries + (order - t) * pitch + j - t))
                        forward_gain = covariance / load(backward_variance + j - order)
                        backward_gain = covariance / load(forward_variance + j)
                        for t in range(order + 1):
                            f, b = load(forward + t * pitch + j), load(past - t * pitch)
                            store(forward + t * pitch + j, f - forward_gain * b)
                            store(past - t * pitch, b - backward_gain * f)
                        store(forward_variance + j, load(forward_variance + j) - forward_gain * covariance)
                        store(backward_variance + j - order,
                              load(backward_variance + j - order) - backward_gain * covariance)

                for j in range(halo, count):
                    variable = start - halo + j
                    definite &= forward_variance[j] > 1e-13 * entries[j]
                    forward_variance[j] = 1 / sqrt(forward_variance[j])
                    clear(&out[i, variable, 0], width)
                    for t in range(min(halo, variable) + 1):
                        out[i, variable - t, t] = forward[t * pitch + j] * forward_variance[j]
    return definite


def triangular_gram(const double[:, :, :] lowers, double[:, :, ::1] out):
    """The band Tᵀ T of each lower triangular band T."""
    cdef Py_ssize_t p = out.shape[1], width = out.shape[2], i, j, d, inside
    with nogil:
        for i in range(out.shape[0]):
            for j in range(p):
                inside = min(width, p - j)
                clear(&out[i, j, 0], width)
                for d in range(inside):
                    out[i, j, d] = dot(&lowers[i, j, d], &lowers[i, j + d, 0], inside - d)
