# Products of rows with a few long vectors, in one pass over the rows.
#
# Uses support/vector.pxi.
# Uses rows/reading.pxi: Block, PASS_COLUMNS, PASS_PITCH, PASS_ROWS, Packed, Rows,
#     Table, Tile, is_column_major, pack.

ctypedef fused real:
    double
    float


cdef struct Panel:
    # Up to PASS_COLUMNS columns of some rows. The last vector of a row starts at
    # `last`, so it may overlap the one before; the weights hold that vector apart, with
    # zeros for the overlap.
    const char* rows
    Py_ssize_t stride, n_rows, n_vectors, last
    const double* shift           # or NULL
    const double* square_weights  # or NULL; it comes with a shift


cdef inline void project_step(
    Panel panel, int itemsize, const char** rows, int height, Py_ssize_t place,
    const double* weights, int width, bint with_squares, Py_ssize_t j, vec* sums
) noexcept nogil:
    """One vector of each row, from column `place`, times the weights' vectors from j.
    """
    cdef vec x[4]
    cdef vec weight
    cdef int i, k
    for i in range(height):
        x[i] = (
            load(<const double*>rows[i] + place) if itemsize == 8
            else CONVERT(<const float*>rows[i] + place)
        )
        x[i] = held(x[i] - load(panel.shift + j) if with_squares else x[i])
    for k in range(width + with_squares):
        weight = held(
            load(panel.square_weights + j) if k == width
            else load(weights + k * PASS_PITCH + j)
        )
        for i in range(height):
            sums[5 * i + k] = (
                sums[5 * i + k] + (weight * x[i] if k == width else weight) * x[i]
            )


cdef inline void project_tile(
    Panel panel, int itemsize, Py_ssize_t first_row, int height, const double* weights,
    int width, bint with_squares, Py_ssize_t n_kept, double* out, Py_ssize_t out_pitch,
    double* squares_out
) noexcept nogil:
    """Add the products of `height` rows with `width` rows of weights to `out`.

    Only `n_kept` of those weights are real.
    """
    cdef vec sums[4 * 5]
    cdef const char* rows[4]
    cdef Py_ssize_t ahead = 4 * panel.stride if panel.stride > 4096 else 8192
    cdef Py_ssize_t j
    cdef int i, k
    for i in range(height):
        rows[i] = panel.rows + min(first_row + i, panel.n_rows - 1) * panel.stride
        for k in range(width + with_squares):
            sums[5 * i + k] = splat(0)
    j = 0
    while j < (panel.n_vectors - 1) * LANES:
        for i in range(height):
            PREFETCH(rows[i] + ahead + j * itemsize)
        project_step(
            panel, itemsize, rows, height, j, weights, width, with_squares, j, sums
        )
        j += LANES
    project_step(
        panel, itemsize, rows, height, panel.last, weights, width, with_squares,
        (panel.n_vectors - 1) * LANES, sums
    )
    for i in range(height):
        if first_row + i < panel.n_rows:
            for k in range(width):
                if k < n_kept:
                    out[(first_row + i) * out_pitch + k] += total(sums[5 * i + k])
            if with_squares and squares_out != NULL:
                squares_out[(first_row + i) * out_pitch] += total(sums[5 * i + width])


cdef void project_panel(
    const real* _type, Panel panel, const double* weights, Py_ssize_t n_outputs,
    double* out, Py_ssize_t out_pitch
) noexcept nogil:
    """`weights` has rows PASS_PITCH apart, in whole groups of four.

    The squares go after the other outputs.
    """
    cdef Py_ssize_t i, k
    if panel.shift != NULL:
        for i in range(0, panel.n_rows, 2):
            for k in range(0, n_outputs, 4):
                project_tile(
                    panel, sizeof(real), i, 2, weights + k * PASS_PITCH, 4, True,
                    n_outputs - k, out + k, out_pitch, NULL if k else out + n_outputs
                )
    elif n_outputs == 1:
        for i in range(0, panel.n_rows, 4):
            project_tile(
                panel, sizeof(real), i, 4, weights, 1, False, 1, out, out_pitch, NULL
            )
    else:
        for i in range(0, panel.n_rows, 2):
            for k in range(0, n_outputs, 4):
                project_tile(
                    panel, sizeof(real), i, 2, weights + k * PASS_PITCH, 4, False,
                    n_outputs - k, out + k, out_pitch, NULL
                )


cdef inline void add_down_columns(
    const double* columns, Py_ssize_t pitch, Py_ssize_t depth, Py_ssize_t n_rows,
    const double* weights, bint with_squares, double* sums
) noexcept nogil:
    """For `depth` columns that are adjacent doubles, with the rows in the lanes.

    A row's last step may overlap. Each column has four weights, a weight for its square
    and a shift. Each step has five pairs of vectors in `sums`.
    """
    cdef vec held_sums[5][2]
    cdef vec x[2]
    cdef const double* run
    cdef Py_ssize_t row, j
    cdef int k, v
    row = 0
    while row < n_rows:
        for k in range(4 + with_squares):
            for v in range(2):
                held_sums[k][v] = load(sums + 5 * row + (2 * k + v) * LANES)
        for j in range(depth):
            run = columns + j * pitch + min(row, n_rows - 2 * LANES)
            PREFETCH(run + depth * pitch)
            for v in range(2):
                x[v] = held(
                    load(run + v * LANES) - weights[6 * j + 5] if with_squares
                    else load(run + v * LANES)
                )
            for k in range(4 + with_squares):
                for v in range(2):
                    held_sums[k][v] = (
                        held_sums[k][v]
                        + weights[6 * j + k] * (x[v] * x[v] if k == 4 else x[v])
                    )
        for k in range(4 + with_squares):
            for v in range(2):
                store(sums + 5 * row + (2 * k + v) * LANES, held_sums[k][v])
        row += 2 * LANES


cdef inline void copy_for_panel(
    const double* source, Panel panel, bint is_weight, double* out
) noexcept nogil:
    cdef Py_ssize_t whole = (panel.n_vectors - 1) * LANES
    copy(source, whole, out)
    copy(source + panel.last, LANES, out + whole)
    if is_weight:
        clear(out + whole, whole - panel.last)


cdef inline void copy_weights(
    const double* source, Py_ssize_t count, Panel panel, double* out
) noexcept nogil:
    if count >= LANES:
        copy_for_panel(source, panel, True, out)
    else:
        clear(out, LANES)
        copy(source, count, out)


@cython.final
cdef class Projection:
    """Adds weights @ x to the first entries of out[i], for each row x.

    It first sets out[i] to `intercept`, if there is one.

    With `square_weights`, the rows are taken less their shift, and square_weights @ x²
    is one more output.
    """
    cdef Rows rows
    cdef const double[:, :] weights
    cdef const double[::1] square_weights, intercept
    cdef double[:, ::1] out

    def __cinit__(
        self, Rows rows, const double[:, :] weights, const double[::1] square_weights,
        const double[::1] intercept, double[:, ::1] out
    ):
        self.rows = rows
        self.weights = weights
        self.square_weights = square_weights
        self.intercept = intercept
        self.out = out

    def fill(self, Py_ssize_t start, Py_ssize_t stop):
        """Returns whether the outputs of these rows are finite."""
        cdef const Block* rows = &self.rows.table.blocks[0]
        cdef Py_ssize_t n_outputs = self.weights.shape[0]
        cdef Py_ssize_t size = self.out.shape[1]
        cdef Py_ssize_t first, last, row
        cdef bint by_column = (
            rows.kind == b"f" and rows.itemsize == rows.row_stride == 8
            and is_column_major(rows)
        )
        # A block of outputs stays in cache from its intercept to its test.
        cdef Py_ssize_t block = (
            41 * PASS_ROWS if by_column or rows.n_columns > PASS_COLUMNS
            else 10 * PASS_ROWS
        )
        cdef Scratch work = Scratch((PASS_ROWS + 7 + 2 * n_outputs) * PASS_PITCH, False)
        cdef bint finite = True
        with nogil:
            first = start
            while first < stop:
                last = min(first + block, stop)
                for row in range(first, last if self.intercept is not None else 0):
                    copy(&self.intercept[0], size, &self.out[row, 0])
                if by_column and last - first >= 2 * LANES:
                    self.add_by_column(first, last, work.data)
                elif n_outputs:
                    self.add_by_row(first, last, work.data)
                finite &= is_finite(&self.out[first, 0], (last - first) * size)
                first += block
        return finite

    cdef void add_by_row(
        self, Py_ssize_t start, Py_ssize_t stop, double* work
    ) noexcept nogil:
        cdef const Table* table = &self.rows.table
        cdef const Block* block = &table.blocks[0]
        cdef Py_ssize_t n_outputs = self.weights.shape[0]
        cdef Py_ssize_t size = self.out.shape[1]
        cdef Py_ssize_t column, count, k, row
        cdef Packed packed = Packed(
            work + 2 * PASS_PITCH, PASS_PITCH, work, work + PASS_PITCH
        )
        cdef double* shift = packed.values + PASS_ROWS * PASS_PITCH
        cdef double* weights = shift + 2 * PASS_PITCH
        cdef Panel panel
        column = 0
        while column < table.n_columns:
            count = min(PASS_COLUMNS, table.n_columns - column)
            panel = Panel(
                block.data + start * block.row_stride + column * block.column_stride,
                block.row_stride, stop - start, vectors_for(count),
                max(count - LANES, 0), NULL, NULL
            )
            for k in range((n_outputs + 3) // 4 * 4 if n_outputs > 1 else 1):
                copy_weights(
                    &self.weights[min(k, n_outputs - 1), column], count, panel,
                    weights + k * PASS_PITCH
                )
            if self.square_weights is not None:
                panel.shift = shift
                panel.square_weights = shift + PASS_PITCH
                copy_weights(
                    &self.square_weights[column], count, panel, shift + PASS_PITCH
                )

            # Each value is used once or twice, so adjacent floats are not worth
            # packing.
            if (
                block.kind == b"f" and block.column_stride == block.itemsize
                and count >= LANES
            ):
                if panel.shift != NULL:
                    copy_for_panel(table.shift + column, panel, False, shift)
                if block.itemsize == 8:
                    project_panel(
                        <const double*>panel.rows, panel, weights, n_outputs,
                        &self.out[start, 0], size
                    )
                else:
                    project_panel(
                        <const float*>panel.rows, panel, weights, n_outputs,
                        &self.out[start, 0], size
                    )
            else:
                clear(shift, PASS_PITCH)
                clear(packed.sums, 2 * PASS_PITCH)
                panel.rows = <const char*>packed.values
                panel.stride = 8 * PASS_PITCH
                row = start
                while row < stop:
                    panel.n_rows = min(PASS_ROWS, stop - row)
                    pack(
                        table, Tile(row, panel.n_rows, column, max(count, LANES)),
                        packed
                    )
                    project_panel(
                        <const double*>panel.rows, panel, weights, n_outputs,
                        &self.out[row, 0], size
                    )
                    row += PASS_ROWS
            column += PASS_COLUMNS

    cdef void add_by_column(
        self, Py_ssize_t start, Py_ssize_t stop, double* sums
    ) noexcept nogil:
        cdef const Table* table = &self.rows.table
        cdef const double* columns = <const double*>table.blocks[0].data + start
        cdef Py_ssize_t pitch = table.blocks[0].column_stride // 8
        cdef Py_ssize_t n_outputs = self.weights.shape[0]
        cdef Py_ssize_t n_rows = stop - start
        cdef Py_ssize_t column, depth, first, j, k, row, step
        cdef double weights[6 * 12]
        cdef const double* lanes
        for first in range(0, n_outputs, 4):
            clear(sums + first // 4 * 5 * PASS_PITCH, 5 * (n_rows + 2 * LANES))
        for column in range(0, table.n_columns, 12):
            depth = min(12, table.n_columns - column)
            for first in range(0, n_outputs, 4):
                for j in range(depth):
                    for k in range(4):
                        weights[6 * j + k] = self.weights[min(
                            first + k, n_outputs - 1
                        ), column + j]
                if self.square_weights is None:
                    add_down_columns(
                        columns + column * pitch, pitch, depth, n_rows, weights, False,
                        sums + first // 4 * 5 * PASS_PITCH
                    )
                    continue
                for j in range(depth):
                    weights[6 * j + 4] = self.square_weights[column + j]
                    weights[6 * j + 5] = table.shift[column + j]
                add_down_columns(
                    columns + column * pitch, pitch, depth, n_rows, weights, True,
                    sums + first // 4 * 5 * PASS_PITCH
                )
        for row in range(n_rows):
            step = row - row % (2 * LANES)
            lanes = sums + 5 * step + row - min(step, n_rows - 2 * LANES)
            for k in range(n_outputs):
                self.out[start + row, k] += (
                    lanes[k // 4 * 5 * PASS_PITCH + k % 4 * 2 * LANES]
                )
            if self.square_weights is not None:
                self.out[start + row, n_outputs] += lanes[8 * LANES]
