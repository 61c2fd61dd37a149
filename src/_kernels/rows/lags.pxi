# Sums of products of columns with their neighbours.
#
# A vector of columns times the vector that starts d columns later holds lag d in every
# lane, so no product is wasted. Four vectors that start one apart, times three that
# start four apart, give twelve lags from seven reads.
#
# Uses rows/reading.pxi: Ahead.

cdef enum:
    CHUNK = 32  # columns packed at a time


cdef struct Strip:
    # The running sums of many columns and their halo. The first three arrays have rows
    # `pitch` apart.
    Py_ssize_t column, count, pitch
    double* sums
    double* squares
    double* crosses
    # [group, v, a, lane]: lag 4 v + 4 - a of column LANES group + lane + a - 4, for a <
    # 4 and v < n_spans.
    double* products
    Py_ssize_t n_spans
    Py_ssize_t room  # columns from the first to the end of the table


cdef struct Window:
    # A few rows of the columns in use. They lie only `pitch` apart, so as the window
    # slides along, each row overwrites what the next one no longer needs, and all of it
    # stays in the first-level cache.
    double* values
    Py_ssize_t row, depth, pitch
    Py_ssize_t lead  # how far the packing runs ahead of the products


cdef inline void add_spans(
    Strip strip, Window window, Py_ssize_t first, Py_ssize_t span, int n_spans,
    int idle, Ahead* ahead
) noexcept nogil:
    """Add the products of the chunk from column `first`, for some of the lags.

    They are `n_spans` sets of four, less the last `idle`.
    """
    cdef Ahead sweep = ahead[0]
    cdef Py_ssize_t j, t
    cdef const double* row
    cdef double* out
    cdef vec sums[4][3]
    cdef vec later[3]
    cdef vec earlier
    cdef int a, v
    j = first
    while j < min(first + CHUNK, strip.count + 4, strip.room - 4 * span):
        out = strip.products + 4 * (j * strip.n_spans + span * LANES)
        for a in range(4):
            for v in range(n_spans):
                if v < n_spans - 1 or a >= idle:
                    sums[a][v] = load(out + (4 * v + a) * LANES)
        for t in range(window.depth):
            PREFETCH(sweep.start + t * sweep.run_stride)
            row = window.values + t * window.pitch + j
            for v in range(n_spans):
                later[v] = held(load(row + 4 * (span + v)))
            for a in range(4):
                earlier = held(load(row + a - 4))
                for v in range(n_spans):
                    if v < n_spans - 1 or a >= idle:
                        sums[a][v] = sums[a][v] + earlier * later[v]
        for a in range(4):
            for v in range(n_spans):
                if v < n_spans - 1 or a >= idle:
                    store(out + (4 * v + a) * LANES, sums[a][v])
        sweep.start += sweep.advance
        j += LANES
    ahead.start = sweep.start


cdef inline void add_lags(
    Strip strip, Window window, Py_ssize_t first, Py_ssize_t n_lags, Ahead* ahead
) noexcept nogil:
    """Add a chunk's products at lags 1 to `n_lags`.

    They go twelve at a time, where that leaves no lone four.
    """
    cdef Py_ssize_t stop = (n_lags + 3) // 4
    cdef Py_ssize_t idle = 4 * stop - n_lags
    cdef Py_ssize_t span = 0
    while (stop - span) % 3 and stop - span > 1:
        add_spans(strip, window, first, span, 2, 0, ahead)
        span += 2
    while stop - span > 3 or (stop - span == 3 and idle < 2):
        add_spans(strip, window, first, span, 3, 0, ahead)
        span += 3
    if stop - span == 3 and idle == 2:
        add_spans(strip, window, first, span, 3, 2, ahead)
    elif stop - span == 3:
        add_spans(strip, window, first, span, 3, 3, ahead)
    elif stop - span == 1:
        add_spans(strip, window, first, span, 1, 0, ahead)


cdef inline void write_lags(
    Strip strip, const double* offsets, double inverse, Py_ssize_t width, double* band
) noexcept nogil:
    """Write the covariances at every lag but 0 to the strip's part of the band."""
    cdef Py_ssize_t j, a, column, d, lane
    cdef const double* sums
    cdef vec value
    j = 0
    while j < strip.count + 4:
        for a in range(4):
            column = j + a - 4
            sums = strip.products + 4 * j * strip.n_spans + a * LANES
            for d in range(4 - a, width, 4):
                value = (
                    load(sums) * inverse
                    - load(offsets + column) * load(offsets + column + d)
                )
                sums += 4 * LANES
                if 0 <= column <= strip.count - LANES:
                    scatter(band + column * width + d, width, value)
                    continue
                for lane in range(max(-column, 0), min(strip.count - column, LANES)):
                    band[(column + lane) * width + d] = lane_of(value, lane)
        j += LANES
