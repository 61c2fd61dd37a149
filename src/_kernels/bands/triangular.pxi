# Products and solves with lower triangular bands, stored as lower[j, d] = L[j + d, j].
# Right-hand sides are the columns of a C-ordered (p, count) array, and are swept
# together.
#
# Uses support/vector.pxi.
# Uses bands/cholesky.pxi: NARROW, history_length.
# Uses support/blas.pxi: blas_band_solve, fits_blas.


cdef struct Terms:
    # The sum over t < depth of weights[t step] rows[t row_step:].
    const double* weights
    const double* rows
    Py_ssize_t depth, step, row_step


cdef inline void add_terms(
    Terms terms, Py_ssize_t column, int n_vectors, vec* sums
) noexcept nogil:
    cdef const double* row = terms.rows + column
    cdef Py_ssize_t t
    cdef int v
    for t in range(terms.depth):
        for v in range(n_vectors):
            sums[v] = (
                sums[v]
                + terms.weights[t * terms.step] * load(
                    row + t * terms.row_step + v * LANES
                )
            )


cdef inline void add_scalar_terms(
    Terms terms, const Py_ssize_t* places, double* sums
) noexcept nogil:
    cdef Py_ssize_t t
    cdef int v
    for t in range(terms.depth):
        for v in range(3):
            sums[v] += (
                terms.weights[t * terms.step]
                * terms.rows[t * terms.row_step + places[v]]
            )


cdef inline vec combine_vectors(
    Terms first, Terms second, double scale, Py_ssize_t column, int n_vectors,
    double* out
) noexcept nogil:
    cdef vec sums[8]
    cdef vec zero = splat(0)
    cdef int v
    for v in range(n_vectors):
        sums[v] = splat(0)
    add_terms(first, column, n_vectors, sums)
    add_terms(second, column, n_vectors, sums)
    for v in range(n_vectors):
        sums[v] = sums[v] * scale
        store(out + column + v * LANES, sums[v])
        zero = zero + sums[v] * 0.0
    return zero


cdef inline vec combine(
    Terms first, Terms second, double scale, Py_ssize_t count, double* out
) noexcept nogil:
    """out[:count] = scale (first + second).

    Returns zeros, or NaN if a result is not finite.
    """
    cdef Py_ssize_t c = 0
    cdef vec zero = splat(0)
    cdef Py_ssize_t places[3]
    cdef double values[3]
    cdef int v
    while c + 8 * LANES <= count:
        zero = zero + combine_vectors(first, second, scale, c, 8, out)
        c = c + 8 * LANES
    if c + 4 * LANES <= count:
        zero = zero + combine_vectors(first, second, scale, c, 4, out)
        c = c + 4 * LANES
    if c + 2 * LANES <= count:
        zero = zero + combine_vectors(first, second, scale, c, 2, out)
        c = c + 2 * LANES
    if c + LANES <= count:
        zero = zero + combine_vectors(first, second, scale, c, 1, out)
        c = c + LANES
    while c < count:
        # Three columns at a time, since one alone waits for each of its sums. Past the
        # last, that one repeats.
        for v in range(3):
            places[v] = min(c + v, count - 1)
            values[v] = 0
        add_scalar_terms(first, places, values)
        add_scalar_terms(second, places, values)
        for v in range(3):
            out[places[v]] = values[v] * scale
            zero = zero + values[v] * scale * 0.0
        c += 3
    return zero


cdef inline void solve_narrow(
    const double* lower, Py_ssize_t p, int width, bint transpose, const double* b,
    double* x
) noexcept nogil:
    """`solve_vector` for a constant width, with the neighbouring unknowns in registers.
    """
    cdef double near[NARROW + 1]
    cdef double value
    cdef Py_ssize_t j
    cdef int d
    for d in range(width + 1):
        near[d] = 0
    if transpose:
        for j in range(p - 1, -1, -1):
            value = b[j]
            for d in range(width - 1, 0, -1):
                value -= lower[j * width + d] * near[d]
                near[d + 1] = near[d]
            x[j] = near[1] = value * (1 / lower[j * width])
    else:
        for j in range(p):
            x[j] = value = (b[j] + near[0]) * (1 / lower[j * width])
            for d in range(width - 1):
                near[d] = near[d + 1] - lower[j * width + d + 1] * value


cdef void solve_wide(
    const double* lower, Py_ssize_t p, Py_ssize_t width, bint transpose,
    const double* b, double* x
) noexcept nogil:
    """`solve_vector` for any width.

    Vectors skip the nearest unknowns, whose stores they would have to wait for.
    """
    cdef Py_ssize_t j, t, depth, near
    cdef const double* column
    cdef double value, other
    if transpose:
        for j in range(p - 1, -1, -1):
            column = lower + j * width
            depth = min(width, p - j)
            near = min(depth, 8)
            value = b[j] - dot(column + near, x + j + near, depth - near)
            for t in range(near - 1, 0, -1):
                value -= column[t] * x[j + t]
            x[j] = value * (1 / column[0])
    else:
        for j in range(p):
            column = lower + j * width
            value = b[j]
            other = 0
            t = min(width - 1, j)
            while t > 2:
                other += column[-t * (width - 1)] * x[j - t]
                value -= column[(1 - t) * (width - 1)] * x[j - t + 1]
                t -= 2
            value -= other
            while t > 0:
                value -= column[-t * (width - 1)] * x[j - t]
                t -= 1
            x[j] = value * (1 / column[0])


cdef void solve_vector(
    const double* lower, Py_ssize_t p, Py_ssize_t width, bint transpose,
    const double* b, double* x
) noexcept nogil:
    """`solve_lower` for one right-hand side."""
    if width == 1:
        solve_narrow(lower, p, 1, transpose, b, x)
    elif width == 2:
        solve_narrow(lower, p, 2, transpose, b, x)
    elif width == 3:
        solve_narrow(lower, p, 3, transpose, b, x)
    elif width == 4:
        solve_narrow(lower, p, 4, transpose, b, x)
    elif width == 5:
        solve_narrow(lower, p, 5, transpose, b, x)
    elif width == 6:
        solve_narrow(lower, p, 6, transpose, b, x)
    elif width == 7:
        solve_narrow(lower, p, 7, transpose, b, x)
    elif width == 8:
        solve_narrow(lower, p, 8, transpose, b, x)
    elif width == 9:
        solve_narrow(lower, p, 9, transpose, b, x)
    elif width == 10:
        solve_narrow(lower, p, 10, transpose, b, x)
    elif width > 24 and fits_blas(p, width):
        copy(b, p, x)
        blas_band_solve(lower, p, width, transpose, x)
    else:
        solve_wide(lower, p, width, transpose, b, x)


cdef bint solve_lower(
    const double* lower, Py_ssize_t p, Py_ssize_t width, bint transpose,
    const double* b, Py_ssize_t count, double* x
) noexcept nogil:
    """x = L⁻¹ b or L⁻ᵀ b; x may be b.

    Costs 2 p width count flops. Returns whether x is finite.
    """
    cdef Py_ssize_t i, j, depth
    cdef double minus_one = -1
    cdef Terms known
    cdef vec zero = splat(0)
    if count == 1:
        solve_vector(lower, p, width, transpose, b, x)
        return is_finite(x, p)
    for i in range(p):
        j = p - 1 - i if transpose else i
        depth = min(i, width - 1)
        # The nearest row comes last, since it was stored last.
        if transpose:
            known = Terms(
                lower + j * width + depth, x + (j + depth) * count, depth, -1, -count
            )
        else:
            known = Terms(
                lower + (j - depth) * width + depth, x + (j - depth) * count, depth,
                width - 1, count
            )
        zero = (
            zero
            + combine(
                Terms(&minus_one, b + j * count, 1, 0, 0), known, -1 / lower[j * width],
                count, x + j * count
            )
        )
    return total(zero) == 0


def solve_triangular(
    const double[:, :, :] lowers, bint forward, bint backward,
    const double[:, :, :] sides, double[:, :, ::1] out
):
    """Apply L⁻¹ if `forward`, then L⁻ᵀ if `backward`.

    Returns whether the results are finite.
    """
    cdef Py_ssize_t p = lowers.shape[1]
    cdef Py_ssize_t width = lowers.shape[2]
    cdef Py_ssize_t count = out.shape[2]
    cdef Py_ssize_t i
    cdef const double* b
    cdef bint finite = True
    with nogil:
        for i in range(out.shape[0]):
            b = &sides[i, 0, 0]
            if forward:
                finite &= solve_lower(
                    &lowers[i, 0, 0], p, width, False, b, count, &out[i, 0, 0]
                )
                b = &out[i, 0, 0]
            if backward:
                finite &= solve_lower(
                    &lowers[i, 0, 0], p, width, True, b, count, &out[i, 0, 0]
                )
    return finite


cdef void multiply_vector(
    const double* band, Py_ssize_t p, Py_ssize_t width, bint below, bint above,
    const double* x, double* out
) noexcept nogil:
    """`multiply_band` for one vector. The lanes hold neighbouring results."""
    cdef Py_ssize_t j = 0
    cdef Py_ssize_t d
    cdef vec upper, lower
    while j < p:
        if width - 1 <= j and j + width + LANES <= p:
            upper = GATHER(band + j * width, width) * load(x + j)
            lower = splat(0)
            for d in range(1, width if above else 0):
                upper = upper + GATHER(band + j * width + d, width) * load(x + j + d)
            for d in range(1, width if below else 0):
                lower = (
                    lower + GATHER(band + (j - d) * width + d, width) * load(x + j - d)
                )
            store(out + j, upper + lower)
            j += LANES
            continue
        out[j] = dot(band + j * width, x + j, min(width, p - j) if above else 1)
        for d in range(1, min(width, j + 1) if below else 0):
            out[j] += band[(j - d) * width + d] * x[j - d]
        j += 1


def multiply_band(
    const double[:, :, :] bands, bint below, bint above, const double[:, :, :] sides,
    double[:, :, ::1] out
):
    """Multiply by the diagonal, with the part `below` it, that `above`, or both.

    Returns whether the results are finite.
    """
    cdef Py_ssize_t p = bands.shape[1]
    cdef Py_ssize_t width = bands.shape[2]
    cdef Py_ssize_t count = out.shape[2]
    cdef Py_ssize_t i, j, depth
    cdef const double* column
    cdef const double* b
    cdef vec zero = splat(0)
    cdef bint finite = True
    with nogil:
        for i in range(out.shape[0]):
            if count == 1:
                multiply_vector(
                    &bands[i, 0, 0], p, width, below, above, &sides[i, 0, 0],
                    &out[i, 0, 0]
                )
                finite &= is_finite(&out[i, 0, 0], p)
                continue
            for j in range(p):
                column = &bands[i, j, 0]
                b = &sides[i, j, 0]
                depth = min(j, width - 1) if below else 0
                zero = (
                    zero
                    + combine(
                        Terms(
                            column - depth * (width - 1), b - depth * count, depth,
                            width - 1, count
                        ),
                        Terms(column, b, min(width, p - j) if above else 1, 1, count),
                        1, count, &out[i, j, 0]
                    )
                )
    return finite and total(zero) == 0


def inverse_band(const double[:, :, :] lowers, double[:, :, ::1] out):
    """The band of (L Lᵀ)⁻¹ by Takahashi's recurrence; `out` is at least as wide as L.

    Costs O(p width²).
    """
    cdef Py_ssize_t p = lowers.shape[1]
    cdef Py_ssize_t width = lowers.shape[2]
    cdef Py_ssize_t reach = out.shape[2]
    cdef Py_ssize_t i, j, d, depth, slot
    # Whole rows of the inverse, diagonal in the middle, make every term a contiguous
    # vector.
    cdef Py_ssize_t pitch = 2 * reach + LANES
    cdef Py_ssize_t length = history_length(reach)
    cdef Scratch work = Scratch((length + 1) * pitch)
    cdef const double* column
    cdef double* row
    cdef double inverse
    with nogil:
        for i in range(lowers.shape[0]):
            clear(work.data, (length + 1) * pitch)
            slot = length - reach
            for j in range(p - 1, -1, -1):
                if slot == 0:
                    slot = length - reach
                    copy(work.data, reach * pitch, work.data + slot * pitch)
                slot -= 1
                column = &lowers[i, j, 0]
                row = work.data + slot * pitch + reach
                depth = min(width, p - j) - 1
                inverse = 1 / column[0]
                clear(row, reach + LANES)
                product_1(
                    vectors_for(reach - 1), depth, column + 1, 1, row + pitch,
                    pitch - 1, row + 1
                )
                for d in range(1, reach):
                    row[d] *= -inverse
                    row[d * (pitch - 1)] = row[d]
                row[0] = (inverse - dot(column + 1, row + 1, depth)) * inverse
                copy(row, reach, &out[i, j, 0])
