# Cholesky factors of skylines, and solves with them. A factor fills nothing outside its
# skyline. Panels of columns are unpacked, so that BLAS does the arithmetic.
#
# Uses support/vector.pxi.
# Uses pairs/layout.pxi: Layout, add_scaled, layout_of, length_of.
# Uses support/blas.pxi: add_product, dense_cholesky, divide_by_panel.

cdef enum:
    WIDEST_PANEL = 64


cdef struct SkylinePanel:
    # Columns `first` on, and rows `first` on. They are column-major, `height` apart.
    Py_ssize_t first, count, height
    double* values


cdef inline SkylinePanel panel_at(
    Layout layout, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    count = min(count, layout.n_columns - first)
    return SkylinePanel(first, count, layout.stops[first + count - 1] - first, NULL)


cdef void unpack_panel(
    Layout layout, const double* values, SkylinePanel panel
) noexcept nogil:
    cdef Py_ssize_t c, length
    cdef double* column
    for c in range(panel.count):
        column = panel.values + c * panel.height
        length = length_of(layout, panel.first + c)
        clear(column, c)
        copy(values + layout.starts[panel.first + c], length, column + c)
        clear(column + c + length, panel.height - c - length)


cdef void repack_panel(Layout layout, SkylinePanel panel, double* out) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(panel.count):
        copy(
            panel.values + c * panel.height + c, length_of(layout, panel.first + c),
            out + layout.starts[panel.first + c]
        )


cdef Py_ssize_t longest_column(Layout layout) noexcept nogil:
    cdef Py_ssize_t longest = 0
    cdef Py_ssize_t j
    for j in range(layout.n_columns):
        longest = max(longest, length_of(layout, j))
    return longest


cdef struct Factoring:
    # A factorisation that can pause. The panels from `oldest` to `n_panels` still reach
    # the next column.
    Layout layout
    const double* values
    double shift
    double* out  # or NULL
    SkylinePanel* panels
    Py_ssize_t oldest, n_panels, column


cdef Factoring start_factoring(
    Layout layout, const double* values, double shift, double* out
) noexcept nogil:
    """Its `panels` are NULL if memory is short. Pass it to `end_factoring`."""
    cdef Py_ssize_t most = layout.n_columns // 16 + 1
    cdef SkylinePanel* panels = <SkylinePanel*>malloc(most * sizeof(SkylinePanel))
    return Factoring(layout, values, shift, out, panels, 0, 0, 0)


cdef void end_factoring(Factoring* job) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(job.oldest, job.n_panels):
        release(job.panels[i].values)
    free(job.panels)


cdef Py_ssize_t advance_factoring(Factoring* job, double flops) noexcept nogil:
    """Factor panels until the end, or until about this many flops are spent.

    Returns 0, NO_MEMORY, or one more than the column of a pivot that is not positive.
    """
    cdef SkylinePanel panel, earlier
    cdef Py_ssize_t i, length, skipped, reach, failed
    while job.column < job.layout.n_columns and flops > 0:
        length = length_of(job.layout, job.column)
        panel = panel_at(
            job.layout, job.column,
            16 if length < 150 else 32 if length < 350 else WIDEST_PANEL
        )
        panel.values = allocate(panel.count * panel.height, False)
        if panel.values == NULL:
            return NO_MEMORY
        job.panels[job.n_panels] = panel
        job.n_panels += 1
        unpack_panel(job.layout, job.values, panel)
        for i in range(panel.count):
            panel.values[i * panel.height + i] += job.shift

        for i in range(job.oldest, job.n_panels - 1):
            earlier = job.panels[i]
            skipped = panel.first - earlier.first
            reach = earlier.height - skipped
            if reach <= 0:
                release(earlier.values)
                job.oldest += 1
                continue
            add_product(
                c"N", c"T", reach, min(reach, panel.count), earlier.count, -1,
                earlier.values + skipped, earlier.height, earlier.values + skipped,
                earlier.height, panel.values, panel.height
            )
            flops -= 2 * reach * panel.count * earlier.count

        failed = dense_cholesky(panel.values, panel.count, panel.height)
        if failed >= 0:
            return panel.first + failed + 1
        divide_by_panel(
            c"T", panel.height - panel.count, panel.count, panel.values, panel.height,
            panel.values + panel.count, panel.height
        )
        if job.out != NULL:
            repack_panel(job.layout, panel, job.out)
        job.column += panel.count
    return 0


def skyline_cholesky(
    pairs, const double[::1] values, double shift, poll, double[::1] out
):
    """Factor A + shift I into `out`, which may be None. Costs the squared lengths.

    Returns -1, or the column of the first pivot that is not positive. It calls `poll`
    every few hundredths of a second, which may raise.
    """
    cdef Factoring job = start_factoring(
        layout_of(pairs), &values[0], shift, NULL if out is None else &out[0]
    )
    cdef Py_ssize_t status = NO_MEMORY if job.panels == NULL else 0
    try:
        while not status and job.column < job.layout.n_columns:
            with nogil:
                status = advance_factoring(&job, 1e9)
            poll()
    finally:
        end_factoring(&job)
    check_memory(min(status, 0))
    return status - 1


cdef void solve_skyline_vector(
    Layout layout, const double* lower, bint transpose, double* x
) noexcept nogil:
    cdef Py_ssize_t i, j, below
    cdef const double* column
    for i in range(layout.n_columns):
        j = layout.n_columns - 1 - i if transpose else i
        column = lower + layout.starts[j]
        below = length_of(layout, j) - 1
        if transpose:
            x[j] = (x[j] - dot(column + 1, x + j + 1, below)) / column[0]
        else:
            x[j] /= column[0]
            add_scaled(-x[j], column + 1, below, x + j + 1)


cdef int solve_skyline(
    Layout layout, const double* lower, bint transpose, double* x, Py_ssize_t count
) noexcept nogil:
    """x = L⁻¹ x or L⁻ᵀ x, for a C-ordered x (p, count). Returns 0 or NO_MEMORY."""
    if count == 1:
        solve_skyline_vector(layout, lower, transpose, x)
        return 0
    cdef Py_ssize_t n_panels = (layout.n_columns + 15) // 16
    cdef double* scratch = allocate(16 * (longest_column(layout) + 16), False)
    cdef Py_ssize_t i, below
    cdef SkylinePanel panel
    cdef double* own
    cdef double* later
    if scratch == NULL:
        return NO_MEMORY
    for i in range(n_panels):
        panel = panel_at(layout, 16 * (n_panels - 1 - i if transpose else i), 16)
        panel.values = scratch
        unpack_panel(layout, lower, panel)
        below = panel.height - panel.count
        # To BLAS, the rows of x are columns.
        own = x + panel.first * count
        later = own + panel.count * count
        if transpose:
            add_product(
                c"N", c"N", count, panel.count, below, -1, later, count,
                scratch + panel.count, panel.height, own, count
            )
            divide_by_panel(c"N", count, panel.count, scratch, panel.height, own, count)
        else:
            divide_by_panel(c"T", count, panel.count, scratch, panel.height, own, count)
            add_product(
                c"N", c"T", count, below, panel.count, -1, own, count,
                scratch + panel.count, panel.height, later, count
            )
    release(scratch)
    return 0


def skyline_solve(pairs, const double[::1] lower, bint transpose, double[:, ::1] x):
    """Overwrite x with L⁻¹ x or L⁻ᵀ x."""
    cdef Layout layout = layout_of(pairs)
    cdef int status
    with nogil:
        status = solve_skyline(layout, &lower[0], transpose, &x[0, 0], x.shape[1])
    check_memory(status)


def skyline_block(
    pairs, const double[::1] values, Py_ssize_t first, double[:, ::1] out
):
    """out[c, r] = A[first + r, first + c] for r ≥ c, into zeros."""
    cdef Layout layout = layout_of(pairs)
    cdef Py_ssize_t c
    with nogil:
        for c in range(out.shape[0]):
            copy(
                &values[layout.starts[first + c]],
                min(length_of(layout, first + c), out.shape[1] - c), &out[c, c]
            )


def set_skyline_block(
    pairs, const double[:, ::1] block, Py_ssize_t first, double[::1] out
):
    """The reverse of `skyline_block`, for a block that holds its columns whole."""
    cdef SkylinePanel panel = SkylinePanel(
        first, block.shape[0], block.shape[1], <double*>&block[0, 0]
    )
    repack_panel(layout_of(pairs), panel, &out[0])
