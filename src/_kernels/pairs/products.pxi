# Sums of products of columns with their neighbours in a skyline.
#
# Uses support/vector.pxi.
# Uses pairs/layout.pxi: Layout, add_scaled, layout_of, length_of.
# Uses pairs/skyline.pxi: SkylinePanel, longest_column, panel_at, repack_panel,
#     unpack_panel.
# Uses rows/moments.pxi: moments_of_array.
# Uses rows/reading.pxi: MAX_TILE_ROWS, Packed, Rows, Table, Tile, pack, table_of_array.
# Uses support/blas.pxi: add_product.

cdef enum:
    PRODUCT_COLUMNS = 96
    PRODUCT_ROWS = 4 * MAX_TILE_ROWS


cdef int add_skyline_products(
    const Table* table, Layout layout, double* out
) noexcept nogil:
    """Add the products over the table's rows. Returns 0 or NO_MEMORY."""
    cdef Py_ssize_t pitch = odd_lines(longest_column(layout) + PRODUCT_COLUMNS)
    cdef double* memory = allocate((2 + PRODUCT_COLUMNS + PRODUCT_ROWS) * pitch)
    if memory == NULL:
        return NO_MEMORY
    cdef double* tile = memory + (2 + PRODUCT_COLUMNS) * pitch
    cdef Py_ssize_t first = 0
    cdef Py_ssize_t row, depth, count
    cdef SkylinePanel panel
    while first < layout.n_columns:
        # A panel's corners are wasted, so short columns take a narrow one.
        count = PRODUCT_COLUMNS if length_of(layout, first) > 200 else 32
        panel = panel_at(layout, first, count)
        panel.values = memory + 2 * pitch
        unpack_panel(layout, out, panel)
        row = 0
        while row < table.n_rows:
            depth = 0
            while depth < PRODUCT_ROWS and row < table.n_rows:
                count = min(MAX_TILE_ROWS, table.n_rows - row)
                pack(
                    table, Tile(row, count, first, panel.height),
                    Packed(tile + depth * pitch, pitch, memory, memory + pitch)
                )
                depth += count
                row += count
            add_product(
                c"N", c"T", panel.height, panel.count, depth, 1, tile, pitch, tile,
                pitch, panel.values, panel.height
            )
        repack_panel(layout, panel, out)
        first += panel.count
    release(memory)
    return 0


def skyline_products(Rows rows, pairs, double[::1] out):
    """Add to each entry the sum over the rows of the product of its two columns."""
    cdef Layout layout = layout_of(pairs)
    cdef int status
    with nogil:
        status = add_skyline_products(&rows.table, layout, &out[0])
    check_memory(status)


def add_band_to_skyline(pairs, const double[:, ::1] band, double[::1] out):
    cdef Layout layout = layout_of(pairs)
    cdef Py_ssize_t j
    with nogil:
        for j in range(layout.n_columns):
            add_scaled(1, &band[j, 0], length_of(layout, j), &out[layout.starts[j]])


cdef int skyline_moments_of_array(
    const double* rows, Py_ssize_t n, Py_ssize_t row_step, Py_ssize_t column_step,
    Layout layout, bint center, double* mean, double* out
) noexcept nogil:
    """As `moments_of_array`, for a packed skyline."""
    cdef Py_ssize_t p = layout.n_columns
    cdef Py_ssize_t size = layout.starts[p]
    cdef Py_ssize_t i
    cdef int status = moments_of_array(
        rows, n, p, row_step, column_step, 1, center, mean, out
    )
    cdef Table table = table_of_array(rows, n, p, row_step, column_step, mean)
    clear(out, size)
    status = status or add_skyline_products(&table, layout, out)
    for i in range(size):
        out[i] /= n
    return status
