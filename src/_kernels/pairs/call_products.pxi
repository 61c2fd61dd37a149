# Exact sums of products of calls with their neighbours in a skyline.
#
# One column's code picks a table, in which the codes of many others look up their
# products with it. A gap counts as 0 there. It stands for its column's mean, which is
# added afterwards from a list of each column's gaps.
#
# Uses support/vector.pxi.
# Uses pairs/layout.pxi: Layout, layout_of.
# Uses rows/calls.pxi: GAP, encode, marker_of.

cdef enum:
    CODES_IN_CACHE = 4 * 31

cdef uint8_t PRODUCT_TABLES[256]  # [16 a + b]: the sum of the products of two codes
cdef uint8_t HALF_TABLES[64]      # [32 h + 16 a + b]: call h of b, or if it is a gap
cdef uint8_t TOTAL_TABLES[32]     # [16 a + b]: the same, summed over both calls


cdef void fill_call_tables() noexcept:
    cdef int a, b, h, ours, theirs
    for b in range(16):
        for h in range(2):
            theirs = b >> 2 * h & 3
            HALF_TABLES[32 * h + b] = theirs % GAP
            HALF_TABLES[32 * h + 16 + b] = theirs == GAP
            TOTAL_TABLES[b] += theirs % GAP
            TOTAL_TABLES[16 + b] += theirs == GAP
            for a in range(16):
                ours = a >> 2 * h & 3
                PRODUCT_TABLES[16 * a + b] += (ours % GAP) * (theirs % GAP)


fill_call_tables()


cdef struct CallBlock:
    uint8_t* codes                    # (depth, BLOCK)
    uint16_t* gaps                    # places 2 t + h, column after column, or NULL
    Py_ssize_t gap_starts[BLOCK + 1]
    double means[BLOCK]
    double sums[BLOCK]                # with the mean in each gap


cdef int describe_block(CallBlock* block, Py_ssize_t depth) noexcept nogil:
    """Set the sums and the gaps from the codes and means. Returns 0 or NO_MEMORY."""
    cdef uint16_t totals[4 * BLOCK]
    cdef Py_ssize_t ends[BLOCK]
    cdef uint8_t* offsets = [0, 16, 0, 0]
    cdef Py_ssize_t j, eight, t
    cdef uint64_t word
    cdef uint8_t code
    memset(totals, 0, sizeof(totals))
    add_lookups(TOTAL_TABLES, offsets, 0, block.codes, depth, totals)
    for j in range(BLOCK):
        block.sums[j] = totals[j] + block.means[j] * totals[BLOCK + j]
        ends[j] = block.gap_starts[j]
        block.gap_starts[j + 1] = block.gap_starts[j] + totals[BLOCK + j]
    if not block.gap_starts[BLOCK]:
        return 0
    # Writing every place, and keeping only the gaps, spares an unpredictable branch.
    # So each list is filled with one place to spare.
    block.gaps = <uint16_t*>malloc((block.gap_starts[BLOCK] + BLOCK) * sizeof(uint16_t))
    if block.gaps == NULL:
        return NO_MEMORY
    for j in range(BLOCK):
        ends[j] += j
    for eight in range(depth * BLOCK // 8):
        word = (<const uint64_t*>block.codes)[eight]
        if not word & word >> 1 & 0x0505050505050505ULL:
            continue
        t = eight * 8 // BLOCK
        for j in range(eight * 8 % BLOCK, eight * 8 % BLOCK + 8):
            code = block.codes[t * BLOCK + j]
            block.gaps[ends[j]] = 2 * t
            ends[j] += code & 3 == GAP
            block.gaps[ends[j]] = 2 * t + 1
            ends[j] += code >> 2 == GAP
    return 0


cdef inline bint sum_at_gaps(
    const CallBlock* block, Py_ssize_t j, const CallBlock* other, uint16_t* out
) noexcept nogil:
    """The other block's calls, and its gaps, summed where column j has its gaps."""
    cdef Py_ssize_t count = block.gap_starts[j + 1] - block.gap_starts[j]
    if count:
        pick_rows(
            HALF_TABLES, block.gaps + block.gap_starts[j] + j, count, other.codes, out
        )
    return count > 0


cdef void multiply_blocks(
    const CallBlock* left, const uint8_t* offsets, const CallBlock* right,
    Py_ssize_t first, Py_ssize_t depth, double n_rows, double* out
) noexcept nogil:
    """out[i, j] = the sum of products about the means, for i from `first` on."""
    cdef uint16_t products[BLOCK * BLOCK]
    cdef uint16_t picked[2 * BLOCK]
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t i, j
    cdef double mean, excess
    memset(products, 0, sizeof(products))
    while start < depth:
        for i in range(first // 4 * 4, BLOCK, 4):
            add_lookups(
                PRODUCT_TABLES, offsets + start * BLOCK + i, BLOCK,
                right.codes + start * BLOCK, min(CODES_IN_CACHE, depth - start),
                products + i * BLOCK
            )
        start += CODES_IN_CACHE
    for i in range(first, BLOCK):
        mean = left.means[i]
        excess = left.sums[i] - n_rows * mean
        for j in range(BLOCK):
            out[i * BLOCK + j] = (
                products[i * BLOCK + j] - mean * right.sums[j] - excess * right.means[j]
            )
        if sum_at_gaps(left, i, right, picked):
            for j in range(BLOCK):
                out[i * BLOCK + j] += (
                    mean * (picked[j] + right.means[j] * picked[BLOCK + j])
                )
    for j in range(BLOCK):
        if sum_at_gaps(right, j, left, picked):
            mean = right.means[j]
            for i in range(first, BLOCK):
                out[i * BLOCK + j] += mean * picked[i]


cdef void add_call_products(
    const CallBlock* blocks, Py_ssize_t n_rows, Layout layout, uint8_t* offsets,
    double* out
) noexcept nogil:
    cdef Py_ssize_t depth = (n_rows + 1) // 2
    cdef double sums[BLOCK * BLOCK]
    cdef Py_ssize_t a, top, bottom, left, reaching, i, j
    cdef const uint8_t* codes
    cdef const double* row
    cdef double* to
    for a in range((layout.n_columns + BLOCK - 1) // BLOCK):
        codes = blocks[a].codes
        for i in range(depth * BLOCK):
            offsets[i] = codes[i] << 4
        top = reaching = left = a * BLOCK
        bottom = min(top + BLOCK, layout.n_columns)
        while left < layout.stops[bottom - 1]:
            while layout.stops[reaching] <= left:
                reaching += 1
            multiply_blocks(
                blocks + a, offsets, blocks + left // BLOCK, reaching - top, depth,
                n_rows, sums
            )
            for i in range(reaching, bottom):
                row = sums + (i - top) * BLOCK
                to = out + layout.starts[i]
                for j in range(max(i, left), min(left + BLOCK, layout.stops[i])):
                    to[j - i] += row[j - left]
            left += BLOCK


def call_products(
    const uint8_t[:, :] values, int gap, const double[::1] means, pairs, double[::1] out
):
    """As `skyline_products` about `means`, for up to 16,000 rows of `count_calls`.

    Unless every value is a call or a gap, it adds nothing and returns False.
    """
    cdef Layout layout = layout_of(pairs)
    cdef Py_ssize_t p = values.shape[1]
    cdef Py_ssize_t n_blocks = (p + BLOCK - 1) // BLOCK
    cdef Py_ssize_t depth = (values.shape[0] + 1) // 2
    cdef Py_ssize_t size = whole_lines(depth) * BLOCK
    cdef Scratch codes = Scratch((n_blocks + 1) * size // 8, False)
    cdef Scratch heads = Scratch(n_blocks * (sizeof(CallBlock) // 8 + 1))
    cdef CallBlock* blocks = <CallBlock*>heads.data
    cdef bint fits = True
    cdef int status = 0
    cdef Py_ssize_t a
    with nogil:
        for a in range(n_blocks):
            blocks[a].codes = <uint8_t*>codes.data + (a + 1) * size
            memset(blocks[a].codes, 0, size)
            copy(&means[a * BLOCK], min(BLOCK, p - a * BLOCK), blocks[a].means)
            fits = encode(values, a * BLOCK, marker_of(gap), blocks[a].codes)
            status = describe_block(blocks + a, depth) if fits else 0
            if status or not fits:
                break
        else:
            add_call_products(
                blocks, values.shape[0], layout, <uint8_t*>codes.data, &out[0]
            )
        for a in range(n_blocks):
            free(blocks[a].gaps)
    check_memory(status)
    return fits
