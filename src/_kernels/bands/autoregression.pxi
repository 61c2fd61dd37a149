# Regression of each variable on those just before it: the inverse of every diagonal
# block of a band.
#
# Uses support/vector.pxi.

cdef enum:
    ABREAST = 4  # vectors in flight, which hides the latency of their sums


cdef inline void raise_order(
    const double* entries, double* forward, double* backward, Py_ssize_t pitch,
    Py_ssize_t order, double* forward_variance, double* backward_variance
) noexcept nogil:
    """Let some variables and those `order` earlier enter each other's regression."""
    cdef vec covariance[ABREAST]
    cdef vec forward_gain[ABREAST]
    cdef vec backward_gain[ABREAST]
    cdef vec f, b
    cdef Py_ssize_t t, v, j
    for v in range(ABREAST):
        covariance[v] = splat(0)
    for t in range(order):
        for v in range(ABREAST):
            f = load(forward + t * pitch + v * LANES)
            b = load(entries + (order - t) * pitch - t + v * LANES)
            covariance[v] = covariance[v] + f * b
    for v in range(ABREAST):
        f = load(forward_variance + v * LANES)
        b = load(backward_variance + v * LANES)
        forward_gain[v] = covariance[v] / b
        backward_gain[v] = covariance[v] / f
        store(forward_variance + v * LANES, f - forward_gain[v] * covariance[v])
        store(backward_variance + v * LANES, b - backward_gain[v] * covariance[v])
    for t in range(order + 1):
        for v in range(ABREAST):
            j = v * LANES
            f = load(forward + t * pitch + j)
            b = load(backward + (order - t) * pitch + j)
            store(forward + t * pitch + j, f - forward_gain[v] * b)
            store(backward + (order - t) * pitch + j, b - backward_gain[v] * f)


def autoregression(
    const double[:, :, :] bands, double ridge, poll, double[:, :, ::1] out
):
    """The lower triangular band T of the regressions under A + ridge I.

    Tᵀ T sums the inverses of that matrix's diagonal blocks, less their overlaps.

    A lattice raises the order of every regression by one at a time, so the vectors run
    across variables. Costs O(p width²). Returns False if a block is not positive
    definite. It calls `poll` every few hundredths of a second, which may raise.
    """
    cdef Py_ssize_t p = out.shape[1]
    cdef Py_ssize_t width = out.shape[2]
    cdef Py_ssize_t halo = width - 1
    cdef Py_ssize_t length = min(max(128, 4 * width), p)
    cdef Py_ssize_t pitch = odd_lines(length + halo + ABREAST * LANES)
    cdef Py_ssize_t i, start, count, j, t, order, variable
    cdef Scratch work = Scratch((3 * width + 2) * pitch)
    cdef double* entries = work.data                     # [t, j]: A[j, j - t]
    # [t, j]: weight of j - t in the residual of j given its past.
    cdef double* forward = entries + width * pitch
    # [t, j]: weight of j + t in the residual of j given its future.
    cdef double* backward = forward + width * pitch
    cdef double* forward_variance = backward + width * pitch
    cdef double* backward_variance = forward_variance + pitch
    cdef bint definite = True
    cdef Py_ssize_t since_poll = 0
    with nogil:
        for i in range(out.shape[0]):
            start = 0
            while start < p:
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
                    j = order + max(halo - start, 0)
                    while j < count:
                        raise_order(
                            entries + j, forward + j, backward + j - order, pitch,
                            order, forward_variance + j, backward_variance + j - order
                        )
                        j += ABREAST * LANES
                    since_poll += count * order
                    if since_poll > 2**25:
                        since_poll = 0
                        with gil:
                            poll()

                for j in range(halo, count):
                    variable = start - halo + j
                    definite &= forward_variance[j] > 1e-13 * entries[j]
                    forward_variance[j] = 1 / sqrt(forward_variance[j])
                    clear(&out[i, variable, 0], width)
                    for t in range(min(halo, variable) + 1):
                        out[i, variable - t, t] = (
                            forward[t * pitch + j] * forward_variance[j]
                        )
                start += length
    return definite


def triangular_gram(const double[:, :, :] lowers, double[:, :, ::1] out):
    """The band Tᵀ T of each lower triangular band T."""
    cdef Py_ssize_t p = out.shape[1]
    cdef Py_ssize_t width = out.shape[2]
    cdef Py_ssize_t i, j, d, inside
    with nogil:
        for i in range(out.shape[0]):
            for j in range(p):
                inside = min(width, p - j)
                clear(&out[i, j, 0], width)
                for d in range(inside):
                    out[i, j, d] = dot(
                        &lowers[i, j, d], &lowers[i, j + d, 0], inside - d
                    )
