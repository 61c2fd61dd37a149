# Decompositions of dense covariances, for whole stacks and without the GIL.
#
# Uses support/vector.pxi.
# Uses support/blas.pxi: invert_upper, leading_eigen, pivoted_cholesky.


def whiten(
    const double[:, :, :] covariances, const double[:, :] variances, double least_pivot,
    double[:, :, ::1] roots_out, double[:, :, ::1] whiteners_out, double[::1] ranks_out,
    double[::1] logdets_out
):
    """R with R Rᵀ = C, and W with W R = I, into zeros.

    `variances` stands for the diagonal of C. Costs 2 p³ / 3 flops. Once no variable has
    more than `least_pivot` of its variance left, the other columns of R and rows of W
    stay zero.
    """
    cdef Py_ssize_t p = covariances.shape[1]
    cdef Py_ssize_t i, a, b, rank
    cdef Scratch work = Scratch(p * (p + 5))
    cdef double* upper = work.data
    cdef double* scale = upper + p * p
    cdef double* inverse = scale + p
    cdef blas_int* pivots = <blas_int*>(inverse + 3 * p)
    with nogil:
        for i in range(covariances.shape[0]):
            for a in range(p):
                scale[a] = sqrt(variances[i, a])
                inverse[a] = 1 / scale[a] if scale[a] > 0 else 0
            for a in range(p):
                upper[a * p + a] = scale[a] > 0
                for b in range(a + 1, p):
                    upper[a * p + b] = covariances[i, a, b] * inverse[a] * inverse[b]
            rank = pivoted_cholesky(upper, p, least_pivot, pivots, inverse + p)
            ranks_out[i] = rank
            logdets_out[i] = 0
            for a in range(rank):
                logdets_out[i] += 2 * log(upper[a * p + a] * scale[pivots[a] - 1])
                for b in range(a, p):
                    roots_out[i, pivots[b] - 1, a] = (
                        upper[a * p + b] * scale[pivots[b] - 1]
                    )
            invert_upper(upper, rank, p)
            for a in range(rank):
                for b in range(a + 1):
                    whiteners_out[i, a, pivots[b] - 1] = (
                        upper[b * p + a] * inverse[pivots[b] - 1]
                    )


def leading_components(
    const double[:, :, :] covariances, double[:, ::1] values_out,
    double[:, :, ::1] vectors_out
):
    """The largest eigenvalues, falling and at least 0, and their vectors as rows.

    Returns False if LAPACK fails.
    """
    cdef Py_ssize_t p = covariances.shape[1]
    cdef Py_ssize_t count = values_out.shape[1]
    cdef Py_ssize_t i, a
    cdef Scratch work = Scratch(p * (p + count + 81))
    cdef double* values = work.data + p * p
    cdef double* vectors = values + p
    cdef bint found = True
    with nogil:
        for i in range(covariances.shape[0]):
            for a in range(p):
                copy(&covariances[i, a, 0], p, work.data + a * p)
            found &= leading_eigen(
                work.data, p, count, vectors + count * p, values, vectors
            )
            for a in range(count):
                values_out[i, a] = max(values[count - 1 - a], 0.0)
                copy(vectors + (count - 1 - a) * p, p, &vectors_out[i, a, 0])
    return found
