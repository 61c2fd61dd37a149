# Standard normal variates from one of NumPy's bit generators, by Marsaglia and Tsang's
# ziggurat.
#
# NumPy's own ziggurat branches on each variate's sign, which takes most of its time.
# Here a signed integer carries it.

cdef enum:
    LAYERS = 256

cdef struct BitGenerator:
    # NumPy's `bitgen_t`, whose layout is part of its C interface.
    void* state
    uint64_t (*next_uint64)(void* state) noexcept nogil
    uint32_t (*next_uint32)(void* state) noexcept nogil
    double (*next_double)(void* state) noexcept nogil

# Where the tail starts, and the area of each layer under exp(-x² / 2), for 256 layers.
cdef double TAIL = 3.6541528853610088
cdef double AREA = 0.004928673233974655
cdef double edges[LAYERS + 1]    # the half-width of each layer, from the base up
cdef double heights[LAYERS + 1]  # the density at each edge


cdef void stack_layers() noexcept nogil:
    cdef int layer
    edges[1] = TAIL
    heights[1] = exp(-0.5 * TAIL * TAIL)
    edges[0] = AREA / heights[1]
    for layer in range(2, LAYERS):
        heights[layer] = heights[layer - 1] + AREA / edges[layer - 1]
        edges[layer] = sqrt(-2 * log(heights[layer]))
    edges[LAYERS] = 0
    heights[LAYERS] = 1


stack_layers()


cdef double beyond_tail(const BitGenerator* bits) noexcept nogil:
    cdef double excess
    while True:
        excess = -log(1 - bits.next_double(bits.state)) / TAIL
        if excess * excess < -2 * log(1 - bits.next_double(bits.state)):
            return TAIL + excess


def fill_normals(capsule, double[::1] out):
    """The caller holds the generator's lock."""
    cdef const BitGenerator* bits = <const BitGenerator*>PyCapsule_GetPointer(
        capsule, "BitGenerator"
    )
    cdef Py_ssize_t j = 0
    cdef uint64_t word
    cdef int layer
    cdef double x, height
    with nogil:
        while j < out.shape[0]:
            word = bits.next_uint64(bits.state)
            layer = word % LAYERS
            x = <double>(<int64_t>(word - layer)) * 2.0 ** -63 * edges[layer]
            if fabs(x) >= edges[layer + 1]:
                if layer == 0:
                    x = beyond_tail(bits) * (1 if x > 0 else -1)
                else:
                    height = (
                        heights[layer]
                        + bits.next_double(bits.state) * (
                            heights[layer + 1] - heights[layer]
                        )
                    )
                    if height >= exp(-0.5 * x * x):
                        continue
            out[j] = x
            j += 1
