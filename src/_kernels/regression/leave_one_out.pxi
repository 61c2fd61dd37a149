# Diagonal inverse regression without each row in turn, from the fit to all of them.
# Costs O(D L²) a row.
#
# Uses support/vector.pxi.
# Uses bands/cholesky.pxi: FACTORED, factor, factor_work.
# Uses bands/triangular.pxi: solve_lower.
# Uses rows/reading.pxi: Ahead, PASS_COLUMNS, PASS_PITCH, PASS_ROWS, Packed, Rows,
#     Table, Tile, look_ahead, pack, prefetch.


cdef inline Py_ssize_t definite_work(Py_ssize_t order) noexcept nogil:
    return factor_work(order + 1) + order * (order + 1)


cdef bint solve_definite(
    const double* matrix, Py_ssize_t order, double* work, double* side
) noexcept nogil:
    """Overwrite `side` with matrix⁻¹ side.

    Returns False if rounding has left the matrix indefinite. With its rows one longer,
    a dense matrix is a band. So `matrix` is followed by one more row, of any finite
    values. `work` holds `definite_work(order)` doubles.
    """
    cdef double* lower = work + factor_work(order + 1)
    if factor(matrix, order, order + 1, 0, work, lower) != FACTORED:
        return False
    solve_lower(lower, order, order + 1, False, side, 1, side)
    return solve_lower(lower, order, order + 1, True, side, 1, side)


cdef inline void leave_out_sums(
    const double* x, double* target, const double* residual_squares,
    Py_ssize_t n_vectors, Py_ssize_t n_targets, vec* terms, vec* sums
) noexcept nogil:
    """Add up (slopes, x) slopesᵀ / rss over one row's columns.

    The slopes and the residual sum of squares are those without that row.
    """
    cdef const double* slopes = residual_squares + PASS_PITCH
    cdef double* out = target + 2 * n_targets + 1
    cdef double inflation = target[2 * n_targets]
    cdef Py_ssize_t j, a, b, pair
    cdef vec residual, remaining, weighted, weight
    for pair in range(n_targets * (n_targets + 3) // 2):
        sums[pair] = splat(0)
    for j in range(n_vectors):
        residual = terms[n_targets] = load(x + j * LANES)
        for a in range(n_targets):
            residual = residual - target[a] * load(slopes + a * PASS_PITCH + j * LANES)
        remaining = load(residual_squares + j * LANES) - residual * residual * inflation
        # A column that only this row kept from being constant gets no weight.
        weight = reciprocal_above(remaining, load(residual_squares + j * LANES) * 1e-10)
        residual = residual * inflation
        for a in range(n_targets):
            terms[a] = (
                load(slopes + a * PASS_PITCH + j * LANES)
                - residual * target[n_targets + a]
            )
        pair = 0
        for a in range(n_targets + 1):
            weighted = weight * terms[a]
            for b in range(min(a + 1, n_targets)):
                sums[pair] = sums[pair] + weighted * terms[b]
                pair += 1
    for pair in range(n_targets * (n_targets + 3) // 2):
        out[pair] += total(sums[pair])


@cython.final
cdef class LeaveOneOut:
    """The errors (n, L) of rows that are read less their means."""
    cdef Rows rows
    cdef bint centered
    cdef Py_ssize_t size, n_pairs
    cdef const double[:, :, ::1] root, whitener, slopes
    cdef const double[:, ::1] noise
    cdef double[:, ::1] errors

    def __cinit__(
        self, Rows rows, bint centered, const double[:, :, ::1] root,
        const double[:, :, ::1] whitener, const double[:, :, ::1] slopes,
        const double[:, ::1] noise, double[:, ::1] errors_out
    ):
        self.rows = rows
        self.centered = centered
        self.size = root.shape[1]
        self.n_pairs = self.size * (self.size + 3) // 2
        self.root = root
        self.whitener = whitener
        self.slopes = slopes
        self.noise = noise
        self.errors = errors_out

    def fill(self, Py_ssize_t start, Py_ssize_t stop):
        """Returns False if the fit without one of these rows is singular."""
        # Each row has its whitened targets y, then y / n, 1 / (1 - leverage), and its
        # sums.
        cdef Py_ssize_t size = self.size
        cdef Py_ssize_t pitch = 2 * size + 1 + self.n_pairs
        cdef Py_ssize_t i, column
        cdef Scratch states = Scratch((stop - start) * pitch)
        cdef Scratch work = Scratch(
            (PASS_ROWS + 3 + size) * PASS_PITCH + (size + 1 + self.n_pairs) * LANES
        )
        cdef Scratch small = Scratch(definite_work(size) + size * (size + 4))
        cdef bint solvable = True
        with nogil:
            for i in range(start, stop):
                solvable &= self.whiten(
                    i, states.data + (i - start) * pitch,
                    small.data + definite_work(size)
                )
            column = 0
            while column < (self.slopes.shape[2] if solvable else 0):
                self.add_columns(start, stop, column, states.data, pitch, work.data)
                column += PASS_COLUMNS
            for i in range(start, stop if solvable else start):
                solvable &= self.predict(
                    i, states.data + (i - start) * pitch, small.data
                )
        return solvable

    cdef bint whiten(self, Py_ssize_t row, double* state, double* work) noexcept nogil:
        cdef Py_ssize_t size = self.size
        cdef Py_ssize_t n = self.rows.table.n_rows
        cdef Py_ssize_t a
        pack(
            &self.rows.table, Tile(row, 1, self.slopes.shape[2], size),
            Packed(work, 0, work + size, work + 2 * size)
        )
        for a in range(size):
            state[a] = dot(&self.whitener[0, a, 0], work, size)
            state[size + a] = state[a] / n
        cdef double kept = 1 - (self.centered + dot(state, state, size)) / n
        state[2 * size] = 1 / kept
        return kept >= 1e-8

    cdef void add_columns(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t column, double* states,
        Py_ssize_t pitch, double* work
    ) noexcept nogil:
        cdef const Table* table = &self.rows.table
        cdef Py_ssize_t size = self.size
        cdef Py_ssize_t count = min(PASS_COLUMNS, self.slopes.shape[2] - column)
        cdef Py_ssize_t row, i
        cdef Py_ssize_t n_vectors = vectors_for(count)
        cdef Packed packed = Packed(
            work + 2 * PASS_PITCH, PASS_PITCH, work, work + PASS_PITCH
        )
        cdef double* squares = packed.values + PASS_ROWS * PASS_PITCH
        cdef vec* many = <vec*>(squares + (1 + size) * PASS_PITCH)
        cdef vec terms[5]
        cdef vec sums[15]
        cdef const double* x
        cdef double* y
        cdef Ahead ahead
        clear(squares, (1 + size) * PASS_PITCH)
        for i in range(count):
            squares[i] = table.n_rows * self.noise[0, column + i]
        for i in range(size):
            copy(&self.slopes[0, i, column], count, squares + (1 + i) * PASS_PITCH)
        for row in range(start, stop, 8):
            pack(
                table, Tile(row, min(8, stop - row), column, n_vectors * LANES), packed
            )
            ahead = look_ahead(table, Tile(row + 8, 8, column, count), count // 8 + 1)
            for i in range(row, min(row + 8, stop)):
                prefetch(&ahead, 8, count // 64 + 1)
                x = packed.values + (i - row) * PASS_PITCH
                y = states + (i - start) * pitch
                # With a constant number of targets the sums stay in registers.
                if size == 1:
                    leave_out_sums(x, y, squares, n_vectors, 1, terms, sums)
                elif size == 2:
                    leave_out_sums(x, y, squares, n_vectors, 2, terms, sums)
                elif size == 3:
                    leave_out_sums(x, y, squares, n_vectors, 3, terms, sums)
                elif size == 4:
                    leave_out_sums(x, y, squares, n_vectors, 4, terms, sums)
                else:
                    leave_out_sums(
                        x, y, squares, n_vectors, size, many + self.n_pairs, many
                    )

    cdef bint predict(
        self, Py_ssize_t row, const double* state, double* work
    ) noexcept nogil:
        cdef Py_ssize_t size = self.size
        cdef Py_ssize_t n = self.rows.table.n_rows
        cdef Py_ssize_t pair = 0
        cdef Py_ssize_t a, b
        cdef const double* sums = state + 2 * size + 1
        cdef double* center = work + definite_work(size)
        cdef double* gap = center + size
        cdef double* precision = gap + size
        # Without this row the mean moves away from it, which stretches its centred
        # values.
        cdef double stretch = n / (n - 1.0) if self.centered else 1
        cdef double prior
        cdef const double* projection = sums + size * (size + 1) // 2
        for a in range(size):
            center[a] = stretch * (n - 1) * projection[a]
            for b in range(a + 1):
                # The targets' precision without the row, by Sherman and Morrison, plus
                # the signal.
                prior = ((a == b) + state[a] * state[size + b] * state[2 * size]) / n
                precision[a * size + b] = (n - 1) * (prior + sums[pair])
                precision[b * size + a] = precision[a * size + b]
                pair += 1
        if not solve_definite(precision, size, work, center):
            return False
        for a in range(size):
            gap[a] = stretch * state[a] - center[a]
        for a in range(size):
            self.errors[row, a] = dot(&self.root[0, a, 0], gap, size)
        return True
