# Products of rows with a few long vectors, in one pass over the rows.

cdef enum:
    PASS_ROWS = 12
    PASS_COLUMNS = 512
    PASS_PITCH = PASS_COLUMNS + 8


cdef struct Panel:
    # Up to PASS_COLUMNS columns of some rows. The last vector of a row starts at `last`, so it may overlap the one
    # before; the weights hold that vector apart, with zeros for the overlap.
    const double* rows
    Py_ssize_t pitch, n_rows, n_vectors, last
    const double* shift           # or NULL
    const double* square_weights  # or NULL; it comes with a shift


cdef inline void project_tile(Panel panel, Py_ssize_t first_row, int height, const double* weights, int width,
                              bint with_squares, Py_ssize_t n_kept, double* out, Py_ssize_t out_pitch,
                              double* squares_out) noexcept nogil:
    """Add the products of `height` rows with `width` rows of weights, of which `n_kept` are real, to `out`."""
    cdef vec sums[4][5]
    cdef vec x[4]
    cdef const double* rows[4]
    cdef vec weight
    cdef Py_ssize_t j, place, ahead = height * panel.pitch
    cdef int i, k
    for i in range(height):
        rows[i] = panel.rows + min(first_row + i, panel.n_rows - 1) * panel.pitch
        for k in range(width + with_squares):
            sums[i][k] = splat(0)
    for j from 0 <= j < panel.n_vectors * LANES by LANES:
        place = min(j, panel.last)
        for i in range(height):
            PREFETCH(rows[i] + ahead + j)
            x[i] = held(load(rows[i] + place) - load(panel.shift + j) if with_squares else load(rows[i] + place))
        for k in range(width + with_squares):
            weight = held(load(panel.square_weights + j) if k == width else load(weights + k * PASS_PITCH + j))
            for i in range(height):
                sums[i][k] = sums[i][k] + (weight * x[i] if k == width else weight) * x[i]
    for i in range(height):
        if first_row + i < panel.n_rows:
            for k in range(width):
                if k < n_kept:
                    out[(first_row + i) * out_pitch + k] += total(sums[i][k])
            if with_squares and squares_out != NULL:
                squares_out[(first_row + i) * out_pitch] += total(sums[i][width])


cdef void project_panel(Panel panel, const double* weights, Py_ssize_t n_outputs, double* out,
                        Py_ssize_t out_pitch) noexcept nogil:
    """`weights` has rows PASS_PITCH apart, in whole groups of four. The squares go after the other outputs."""
    cdef Py_ssize_t i, k
    if panel.shift != NULL:
        for i in range(0, panel.n_rows, 2):
            for k in range(0, n_outputs, 4):
                project_tile(panel, i, 2, weights + k * PASS_PITCH, 4, True, n_outputs - k, out + k, out_pitch,
                             NULL if k else out + n_outputs)
    elif n_outputs == 1:
        for i in range(0, panel.n_rows, 4):
            project_tile(panel, i, 4, weights, 1, False, 1, out, out_pitch, NULL)
    else:
        for i in range(0, panel.n_rows, 3):
            for k in range(0, n_outputs, 4):
                project_tile(panel, i, 3, weights + k * PASS_PITCH, 4, False, n_outputs - k, out + k, out_pitch, NULL)


cdef inline void copy_for_panel(const double* source, Panel panel, bint is_weight, double* out) noexcept nogil:
    cdef Py_ssize_t whole = (panel.n_vectors - 1) * LANES
    copy(source, whole, out)
    copy(source + panel.last, LANES, out + whole)
    if is_weight:
        clear(out + whole, whole - panel.last)


cdef inline void copy_weights(const double* source, Py_ssize_t count, Panel panel, double* out) noexcept nogil:
    if count >= LANES:
        copy_for_panel(source, panel, True, out)
    else:
        clear(out, LANES)
        copy(source, count, out)


@cython.final
cdef class Projection:
    """Adds weights @ x to the first entries of out[i] for each row x, after setting it to `intercept` if there is one.

    With `square_weights`, the rows are taken less their shift, and square_weights @ x² is one more output.
    """
    cdef Rows rows
    cdef const double[:, :] weights
    cdef const double[::1] square_weights, intercept
    cdef double[:, ::1] out

    def __cinit__(self, Rows rows, const double[:, :] weights, const double[::1] square_weights,
                  const double[::1] intercept, double[:, ::1] out):
        self.rows, self.weights, self.square_weights = rows, weights, square_weights
        self.intercept, self.out = intercept, out

    def fill(self, Py_ssize_t start, Py_ssize_t stop):
        """Returns whether the outputs of these rows are finite."""
        cdef Scratch work = Scratch((PASS_ROWS + 7 + self.weights.shape[0]) * PASS_PITCH)
        cdef Py_ssize_t size = self.out.shape[1], first, row, column
        # A block of outputs stays in cache from its intercept to its test.
        cdef Py_ssize_t block = max(4096 // size, 16 * PASS_ROWS if self.weights.shape[1] > PASS_COLUMNS else 1)
        cdef bint finite = True
        block = (block + PASS_ROWS - 1) // PASS_ROWS * PASS_ROWS
        with nogil:
            for first from start <= first < stop by block:
                for row in range(first, min(first + block, stop) if self.intercept is not None else 0):
                    copy(&self.intercept[0], size, &self.out[row, 0])
                for column from 0 <= column < (self.weights.shape[1] if self.weights.shape[0] else 0) by PASS_COLUMNS:
                    self.add_columns(first, min(first + block, stop), column, work.data)
                finite &= is_finite(&self.out[first, 0], min(block, stop - first) * size)
        return finite

    cdef void add_columns(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t column, double* work) noexcept nogil:
        cdef const Table* table = &self.rows.table
        cdef const Block* block = &table.blocks[0]
        cdef Py_ssize_t count = min(PASS_COLUMNS, self.weights.shape[1] - column), k, row
        cdef Packed packed = Packed(work + 2 * PASS_PITCH, PASS_PITCH, work, work + PASS_PITCH)
        cdef double* shift = packed.values + PASS_ROWS * PASS_PITCH
        cdef double* weights = shift + 2 * PASS_PITCH
        cdef Panel panel = Panel(packed.values, PASS_PITCH, 0, vectors_for(count), max(count - LANES, 0), NULL, NULL)
        for k in range(self.weights.shape[0]):
            copy_weights(&self.weights[k, column], count, panel, weights + k * PASS_PITCH)
        if self.square_weights is not None:
            panel.shift, panel.square_weights = shift, shift + PASS_PITCH
            copy_weights(&self.square_weights[column], count, panel, shift + PASS_PITCH)

        # Each value is used once or twice, so adjacent doubles are not worth packing.
        if block.kind == b"f" and block.itemsize == block.column_stride == 8 and count >= LANES:
            copy_for_panel(table.shift + column, panel, False, shift)
            panel.rows = <const double*>(block.data + start * block.row_stride) + column
            panel.pitch, panel.n_rows = block.row_stride // 8, stop - start
            project_panel(panel, weights, self.weights.shape[0], &self.out[start, 0], self.out.shape[1])
            return
        clear(shift, PASS_PITCH)
        for row from start <= row < stop by PASS_ROWS:
            panel.n_rows = min(PASS_ROWS, stop - row)
            pack(table, Tile(row, panel.n_rows, column, max(count, LANES)), packed)
            project_panel(panel, weights, self.weights.shape[0], &self.out[row, 0], self.out.shape[1])
