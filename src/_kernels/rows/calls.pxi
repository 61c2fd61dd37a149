# Reads bytes that hold 0, 1 or 2, such as genotype calls, as blocks of codes.
#
# A call takes two bits, and 3 marks a gap. A code holds one column's calls in two rows:
# row t, and the row that lies half of all the rows later.

cdef extern from "support/lookups.h" nogil:
    enum:
        BLOCK
    void add_lookups(
        const uint8_t* tables, const uint8_t* offsets, Py_ssize_t step,
        const uint8_t* codes, Py_ssize_t depth, uint16_t* sums
    )
    void pick_rows(
        const uint8_t* tables, const uint16_t* places, Py_ssize_t count,
        const uint8_t* codes, uint16_t* sums
    )
    void transpose_bytes(
        const uint8_t* source, Py_ssize_t source_row, uint8_t* out, Py_ssize_t out_row
    )

cdef enum:
    GAP = 3
    RUN = 256  # codes of one column that are made at a time


cdef struct Marker:
    # A byte is a gap if it equals `value`, and `mask` is 255 and not 0.
    uint8_t value, mask


cdef inline Marker marker_of(int gap) noexcept nogil:
    """From the byte that marks a gap, or -1 if none does."""
    return Marker(gap & 255, 255 if gap >= 0 else 0)


cdef inline uint8_t gap_mask(uint8_t x, Marker marker) noexcept nogil:
    return marker.mask if x == marker.value else 0


cdef inline uint8_t add_calls(
    const uint8_t* values, Py_ssize_t count, Marker marker, uint8_t weight, uint8_t* out
) noexcept nogil:
    """Add each call's two bits times `weight`. Returns the greatest that is no gap."""
    cdef uint8_t greatest = 0
    cdef uint8_t is_gap, call
    cdef Py_ssize_t i
    for i in range(count):
        is_gap = gap_mask(values[i], marker)
        call = values[i] & ~is_gap
        greatest = max(greatest, call)
        out[i] += <uint8_t>((call | (is_gap & GAP)) * weight)
    return greatest


cdef uint8_t encode_rows(
    const uint8_t* values, Py_ssize_t n, Py_ssize_t step, Py_ssize_t count,
    Marker marker, uint8_t* out
) noexcept nogil:
    """A block of `count` columns, from rows that are contiguous, into zeros.

    Returns whether some value is too large for a call.
    """
    cdef Py_ssize_t depth = (n + 1) // 2
    cdef uint8_t is_large = 0
    cdef const uint8_t* row
    cdef Py_ssize_t t
    for t in range(depth):
        row = values + t * step
        PREFETCH(row + 16 * step + BLOCK - 1)
        PREFETCH(row + (16 + depth) * step + BLOCK - 1)
        is_large |= add_calls(row, count, marker, 1, out) > 2
        if t + depth < n:
            is_large |= add_calls(row + depth * step, count, marker, 4, out) > 2
        out += BLOCK
    return is_large


cdef uint8_t encode_columns(
    const uint8_t* values, Py_ssize_t n, Py_ssize_t step, Py_ssize_t count,
    Marker marker, uint8_t* out
) noexcept nogil:
    """The same from columns that are contiguous. `out` has room for whole eights."""
    cdef Py_ssize_t depth = (n + 1) // 2
    cdef uint8_t runs[8 * RUN]
    cdef uint8_t is_large = 0
    cdef Py_ssize_t first, start, j, t, length, later
    cdef const uint8_t* column
    cdef uint8_t* run
    for first in range(0, count, 8):
        start = 0
        while start < depth:
            length = min(RUN, depth - start)
            later = min(length, n - depth - start)
            memset(runs, 0, 8 * RUN)
            for j in range(min(8, count - first)):
                column = values + (first + j) * step + start
                run = runs + j * RUN
                is_large |= add_calls(column, length, marker, 1, run) > 2
                is_large |= add_calls(column + depth, later, marker, 4, run) > 2
            for t in range(0, length, 8):
                transpose_bytes(runs + t, RUN, out + (start + t) * BLOCK + first, BLOCK)
            start += RUN
    return is_large


cdef bint encode(
    const uint8_t[:, :] values, Py_ssize_t first, Marker marker, uint8_t* out
) noexcept nogil:
    """The block from column `first` on. Returns whether every value is a call."""
    cdef Py_ssize_t n = values.shape[0]
    cdef Py_ssize_t count = min(BLOCK, values.shape[1] - first)
    cdef const uint8_t* start = &values[0, first]
    if values.strides[1] == 1:
        return not encode_rows(start, n, values.strides[0], count, marker, out)
    return not encode_columns(start, n, values.strides[1], count, marker, out)


def count_calls(const uint8_t[:, :] values, int gap, uint16_t[:, ::1] out):
    """Each column's sum and its number of gaps, into zeros (2, p).

    The values are contiguous along one axis, and have under 2¹⁵ rows. Returns whether
    every one is a call or a gap.
    """
    cdef Marker marker = marker_of(gap)
    cdef Py_ssize_t n = values.shape[0]
    cdef Py_ssize_t p = values.shape[1]
    cdef uint16_t* sums = &out[0, 0]
    cdef uint16_t* gaps = &out[1, 0]
    cdef const uint8_t* line
    cdef uint8_t greatest = 0
    cdef uint8_t is_gap, call
    cdef uint16_t column_sum, n_gaps
    cdef Py_ssize_t i, j
    with nogil:
        if values.strides[1] == 1:
            for i in range(n):
                line = &values[i, 0]
                for j in range(p):
                    is_gap = gap_mask(line[j], marker)
                    call = line[j] & ~is_gap
                    greatest = max(greatest, call)
                    sums[j] += call
                    gaps[j] += is_gap & 1
        else:
            for j in range(p):
                line = &values[0, j]
                column_sum = n_gaps = 0
                for i in range(n):
                    is_gap = gap_mask(line[i], marker)
                    call = line[i] & ~is_gap
                    greatest = max(greatest, call)
                    column_sum += call
                    n_gaps += is_gap & 1
                sums[j] = column_sum
                gaps[j] = n_gaps
    return greatest <= 2
