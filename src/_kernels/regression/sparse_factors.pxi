# Sparse reduced-rank regression and SOFAR, for the coefficients C = Aᵀ V with A (r, p)
# and orthonormal rows V (r, q).
#
# Coordinate descent on A alternates with a Procrustes step on V. For SOFAR the rows of
# A must be orthogonal, which an augmented Lagrangian enforces, and the penalty on D V
# is split off by ADMM, where D holds the norms of A's rows.
#
# Uses support/vector.pxi.
# Uses support/blas.pxi: polar_factor, polar_work.

cdef enum:
    CONVERGED = 0
    UNFINISHED = 1
    CACHE_FULL = 2

cdef struct Penalties:
    double d, a, b
    bint grouped     # norms across the factors, not absolute values
    bint orthogonal


cdef inline double soft_threshold(double value, double amount) noexcept nogil:
    return (
        value - amount if value > amount else value + amount if value < -amount else 0
    )


cdef inline void shrink(
    double* values, Py_ssize_t count, double amount, bint grouped
) noexcept nogil:
    cdef Py_ssize_t k
    cdef double norm = sqrt(dot(values, values, count)) if grouped else 0
    for k in range(count):
        if not grouped:
            values[k] = soft_threshold(values[k], amount)
        else:
            values[k] *= 1 - amount / norm if norm > amount else 0


@cython.final
cdef class SparseFactors:
    """One sample's iterates, which each call of `solve` takes as its start."""
    cdef const double[:, ::1] features, cross   # Xᵀ (p, n) and XᵀY (p, q)
    # The rows of XᵀX for features that have been active.
    cdef double[:, ::1] gram
    cdef Py_ssize_t[::1] slot                    # each feature's row in `gram`, or -1
    cdef Py_ssize_t n_cached, rank, p, q
    cdef double curvature, change
    cdef double[::1] squares, norms, ridges, row, steps, work
    cdef double[:, ::1] fitted, overlaps, multipliers, stiffness, duals, pull
    cdef readonly Py_ssize_t n_iter
    # A, V, and the copy of D V that is shrunk.
    cdef readonly double[:, ::1] left, right, sparse_right

    def __init__(self, features, cross):
        self.p, self.q = cross.shape
        self.features = features
        self.cross = cross
        self.squares = squares = numpy.einsum("pn,pn->p", features, features)
        self.curvature = squares.mean()
        self.gram = numpy.empty((min(self.p, 256), self.p))
        self.slot = numpy.full(self.p, -1, numpy.intp)

    def restart(self, right):
        """Start again from A = 0 and this V, of any rank. The rows of XᵀX are kept."""
        self.rank = len(right)
        self.right = right.copy()
        self.left, self.fitted = numpy.zeros((2, self.rank, self.p))
        self.overlaps, self.multipliers, self.stiffness = numpy.zeros(
            (3, self.rank, self.rank)
        )
        self.sparse_right, self.duals, self.pull = numpy.zeros((3, self.rank, self.q))
        self.norms, self.ridges, self.row, self.steps = numpy.zeros((4, self.rank))
        self.work = numpy.empty(polar_work(self.rank, self.q))

    def solve(
        self, Penalties penalties, double tolerance, Py_ssize_t first, Py_ssize_t last
    ):
        """Run iterations first to last, each O(active features × (p + q) r).

        Returns whether they converged.
        """
        cdef int status = CACHE_FULL
        while status == CACHE_FULL:
            with nogil:
                status = self.iterate(penalties, tolerance, first, last)
            if status == CACHE_FULL:
                self.gram = numpy.concatenate(
                    [self.gram, numpy.empty((min(self.n_cached, self.p), self.p))]
                )
        return status == CONVERGED

    cdef int iterate(
        self, Penalties penalties, double tolerance, Py_ssize_t first, Py_ssize_t last
    ) noexcept nogil:
        cdef Py_ssize_t iteration, k
        cdef bint everywhere = True
        cdef double strength, largest
        for iteration in range(first, last):
            # The constraints stiffen if the iterates do not settle by themselves.
            strength = (
                self.curvature * min(1.01 ** <double>max(iteration - 200, 0), 1e8)
            )
            self.set_column_terms(penalties, strength, iteration == 0)
            self.change = 0
            self.n_iter = iteration + 1
            if not self.sweep(penalties, everywhere):
                return CACHE_FULL
            largest = 0
            for k in range(self.rank):
                self.norms[k] = sqrt(dot(&self.left[k, 0], &self.left[k, 0], self.p))
                largest = max(largest, self.norms[k])
            if largest == 0:
                clear(&self.sparse_right[0, 0], self.rank * self.q)
                return CONVERGED
            if not self.update_right(penalties, strength, largest):
                return UNFINISHED
            if everywhere and self.change <= tolerance * largest:
                return CONVERGED
            everywhere = self.change <= tolerance * largest or iteration % 10 == 9
        return UNFINISHED

    cdef void set_column_terms(
        self, Penalties penalties, double strength, bint revive
    ) noexcept nogil:
        """Majorise each factor's penalty by a ridge, and advance the multipliers."""
        cdef Py_ssize_t k, m
        cdef double slope, size
        for k in range(self.rank):
            slope = (
                penalties.d
                + max(dot(&self.duals[k, 0], &self.right[k, 0], self.q), 0.0)
            )
            if self.norms[k] > 0:
                self.ridges[k] = min(slope / self.norms[k], 1e12 * self.curvature)
            else:
                self.ridges[k] = (
                    0 if revive or penalties.d + penalties.b == 0 else INFINITY
                )
            for m in range(k if penalties.orthogonal else 0):
                size = self.norms[k] * self.norms[k] + self.norms[m] * self.norms[m]
                self.overlaps[k, m] = self.overlaps[m, k] = dot(
                    &self.left[k, 0], &self.left[m, 0], self.p
                )
                self.stiffness[k, m] = strength / size if size > 0 else 0
                self.stiffness[m, k] = self.stiffness[k, m]
                self.multipliers[k, m] += (
                    0.5 * self.stiffness[k, m] * self.overlaps[k, m]
                )
                if self.norms[k] == 0 or self.norms[m] == 0:
                    self.multipliers[k, m] = 0
                self.multipliers[m, k] = self.multipliers[k, m]

    cdef bint sweep(self, Penalties penalties, bint everywhere) noexcept nogil:
        """Update each feature's entries of A, or only the active ones'.

        False if `gram` needs more room.
        """
        cdef Py_ssize_t r = self.rank
        cdef Py_ssize_t j, k, m, i
        cdef double gradient, bound, step, size
        cdef double* row = &self.row[0]
        for j in range(self.p):
            size = 0
            for k in range(r):
                size += fabs(self.left[k, j])
            if self.squares[j] == 0 or not (everywhere or size > 0):
                continue
            bound = 0
            for k in range(r):
                row[k] = self.steps[k] = 0
                if self.ridges[k] == INFINITY:
                    continue
                gradient = (
                    self.fitted[k, j]
                    - dot(&self.cross[j, 0], &self.right[k, 0], self.q)
                )
                gradient += self.ridges[k] * self.left[k, j]
                step = self.squares[j] + self.ridges[k]
                for m in range(r if penalties.orthogonal and size > 0 else 0):
                    gradient += (
                        (
                            self.multipliers[k, m]
                            + self.stiffness[k, m] * self.overlaps[k, m]
                        )
                        * self.left[m, j]
                    )
                    step += (
                        2 * self.stiffness[k, m] * self.left[m, j] * self.left[m, j]
                        + fabs(self.multipliers[k, m])
                    )
                row[k] = gradient
                self.steps[k] = step
                bound = max(bound, step)
            size = 0
            for k in range(r):
                if penalties.grouped or self.steps[k] == 0:
                    self.steps[k] = max(bound, self.squares[j])
                row[k] = self.left[k, j] * self.steps[k] - row[k]
            shrink(row, r, penalties.a, penalties.grouped)
            for k in range(r):
                row[k] = row[k] / self.steps[k] - self.left[k, j]
                size += fabs(row[k])
            if size == 0:
                continue

            if self.slot[j] < 0:
                if self.n_cached == self.gram.shape[0]:
                    return False
                self.slot[j] = self.n_cached
                self.n_cached = self.n_cached + 1
                for i in range(self.p):
                    self.gram[self.slot[j], i] = dot(
                        &self.features[j, 0], &self.features[i, 0],
                        self.features.shape[1]
                    )
            for k in range(r):
                if row[k] == 0:
                    continue
                add_rows(
                    row + k, 1, &self.gram[self.slot[j], 0], 0, 1, self.p,
                    &self.fitted[k, 0]
                )
                for m in range(r if penalties.orthogonal else 0):
                    if m != k:
                        self.overlaps[k, m] = (
                            self.overlaps[k, m]
                            + row[k] * self.left[m, j]
                        )
                        self.overlaps[m, k] = self.overlaps[k, m]
                self.left[k, j] += row[k]
                self.change = max(self.change, fabs(row[k]))
        return True

    cdef bint update_right(
        self, Penalties penalties, double strength, double largest
    ) noexcept nogil:
        cdef Py_ssize_t r = self.rank
        cdef Py_ssize_t q = self.q
        cdef Py_ssize_t j, k, m
        cdef double scaled, gap
        cdef double* row = &self.row[0]
        for k in range(r):
            # A weak pull towards the last V keeps the direction of a factor that is
            # zero for now.
            for j in range(q):
                self.pull[k, j] = (
                    1e-10 * self.curvature * largest * largest * self.right[k, j]
                )
                if penalties.b > 0:
                    self.pull[k, j] += (
                        (strength * self.sparse_right[k, j] - self.duals[k, j])
                        * self.norms[k]
                    )
            for j in range(self.p):
                if self.left[k, j] != 0:
                    add_rows(
                        &self.left[k, j], 1, &self.cross[j, 0], 0, 1, q,
                        &self.pull[k, 0]
                    )
            for m in range(k if penalties.orthogonal else 0):
                self.change = max(self.change, fabs(self.overlaps[k, m]) / largest)
        if not polar_factor(&self.pull[0, 0], r, q, &self.work[0], &self.right[0, 0]):
            return False
        for j in range(q):
            for k in range(r):
                row[k] = self.norms[k] * self.right[k, j] + self.duals[k, j] / strength
            shrink(row, r, penalties.b / strength, penalties.grouped)
            for k in range(r):
                scaled = self.norms[k] * self.right[k, j]
                gap = max(fabs(scaled - row[k]), fabs(row[k] - self.sparse_right[k, j]))
                self.change = max(self.change, gap)
                self.duals[k, j] = (
                    self.duals[k, j] + strength * (scaled - row[k]) if penalties.b > 0
                    else 0
                )
                self.sparse_right[k, j] = row[k]
        return True
