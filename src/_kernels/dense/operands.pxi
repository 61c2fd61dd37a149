# Single passes over dense arrays, where NumPy would make several.
#
# Uses support/vector.pxi.


def all_finite(const double[::1] values):
    return values.shape[0] == 0 or is_finite(&values[0], values.shape[0])


def gather_columns(
    const double[:, :, :] source, const double[:, :] offsets, const double[:, :] scales,
    double[:, :, ::1] out
):
    """out[i, j, t] = (source[i, j, t] - offsets[i, j]) scales[i, j], from any strides.

    The last two may be None.
    """
    cdef Py_ssize_t count = out.shape[2]
    cdef Py_ssize_t step = source.strides[2] // 8
    cdef Py_ssize_t i, j, first, t
    # The runs of a transposed source that are read side by side.
    cdef Py_ssize_t block = count if step == 1 else 16
    cdef double offset = 0
    cdef double scale = 1
    cdef const double* row
    cdef double* to
    with nogil:
        for i in range(out.shape[0]):
            first = 0
            while first < count:
                for j in range(out.shape[1]):
                    if offsets is not None:
                        offset = offsets[i, j]
                    if scales is not None:
                        scale = scales[i, j]
                    row = &source[i, j, first]
                    to = &out[i, j, first]
                    if step == 1:
                        for t in range(count):
                            to[t] = (row[t] - offset) * scale
                    elif first + 16 <= count:
                        t = 0
                        while t < 16:
                            store(
                                to + t, (GATHER(row + t * step, step) - offset) * scale
                            )
                            t += LANES
                    else:
                        for t in range(count - first):
                            to[t] = (row[t * step] - offset) * scale
                first += block


def column_dots(
    const double[:, :, ::1] left, const double[:, :, ::1] right, double[:, ::1] out
):
    """Add the sum over j of left[i, j, t] right[i, j, t] to out[i, t]."""
    cdef Py_ssize_t p = left.shape[1]
    cdef Py_ssize_t count = left.shape[2]
    cdef Py_ssize_t whole = count // LANES * LANES
    cdef Py_ssize_t i, j, t
    cdef const double* x
    cdef const double* y
    cdef double* sums
    with nogil:
        for i in range(out.shape[0]):
            x = &left[i, 0, 0]
            y = &right[i, 0, 0]
            sums = &out[i, 0]
            if count == 1:
                sums[0] += dot(x, y, p)
                continue
            j = 0
            while j < p * count:
                t = 0
                while t < whole:
                    store(sums + t, load(sums + t) + load(x + j + t) * load(y + j + t))
                    t += LANES
                for t in range(whole, count):
                    sums[t] += x[j + t] * y[j + t]
                j += count


def log_products(const double[:, :] values, double[::1] out):
    """The logarithm of each row's product. A long run of factors takes only one."""
    cdef Py_ssize_t i, j
    cdef double product, longer, total
    with nogil:
        for i in range(out.shape[0]):
            product = 1
            total = 0
            for j in range(values.shape[1]):
                longer = product * values[i, j]
                if 1e-300 < longer < 1e300:
                    product = longer
                else:
                    product, total = values[i, j], total + log(product)
            out[i] = total + log(product)


def subtract_predictions(
    const double[:, :] observed, const double[:, :] predicted, double rounding,
    double[:, ::1] out
):
    """observed - predicted, but 0 within `rounding` of the first row's size.

    One row of predictions may serve all. `out` may be `predicted`. Returns whether
    every difference is finite.
    """
    cdef Py_ssize_t q = out.shape[1]
    cdef Py_ssize_t step = observed.strides[1] // 8
    cdef Py_ssize_t i, j
    cdef Scratch least = Scratch(q)
    cdef const double* row
    cdef const double* center
    cdef double* to
    cdef double error
    cdef bint finite = True
    with nogil:
        for j in range(q):
            least.data[j] = rounding * fabs(predicted[0, j])
        for i in range(out.shape[0]):
            row = &observed[i, 0]
            center = &predicted[i if predicted.shape[0] > 1 else 0, 0]
            to = &out[i, 0]
            for j in range(q):
                error = row[j * step] - center[j]
                to[j] = 0 if fabs(error) <= least.data[j] else error
        finite = is_finite(&out[0, 0], out.shape[0] * q)
    return finite


def spread(
    const double[:, ::1] centers, const double[:, ::1] half_widths,
    const double[::1] scales, double rounding, double[:, ::1] lower_out,
    double[:, ::1] upper_out
):
    """centers ∓ scales[i] half_widths, each moved out by `rounding` of its size.

    A half width of zero stays so. One row of them may serve all, and `lower_out` may be
    `centers`.
    """
    cdef Py_ssize_t q = centers.shape[1]
    cdef Py_ssize_t i, j
    cdef const double* center
    cdef const double* half
    cdef double* upper
    cdef double* lower
    cdef double scale, reach
    cdef Scratch reaches = Scratch(q)
    with nogil:
        for i in range(centers.shape[0]):
            center = &centers[i, 0]
            half = &half_widths[i if half_widths.shape[0] > 1 else 0, 0]
            lower = &lower_out[i, 0]
            upper = &upper_out[i, 0]
            scale = scales[i] * (1 + rounding)
            # Separate loops let the compiler use vectors although the arrays overlap.
            for j in range(q):
                reach = half[j] * scale
                reaches.data[j] = reach + (reach > 0) * rounding * fabs(center[j])
            for j in range(q):
                upper[j] = center[j] + reaches.data[j]
            copy(center, q if lower != center else 0, lower)
            for j in range(q):
                lower[j] -= reaches.data[j]
