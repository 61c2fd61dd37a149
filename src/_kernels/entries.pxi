# Entry-wise maps of bands, each one pass.


def reweigh(const double[:, :, :] bands, const double[::1] taper, const double[:, :] scales, double[:, :, ::1] out):
    """out[i, j, d] = bands[i, j, d] taper[d] scales[i, j] scales[i, j + d], and zero outside the matrix."""
    cdef Py_ssize_t p = out.shape[1], width = out.shape[2], i, j, d, inside
    cdef const double* column
    cdef const double* scale
    cdef double* to
    with nogil:
        for i in range(out.shape[0]):
            for j in range(p):
                column, to, inside = &bands[i, j, 0], &out[i, j, 0], min(width, p - j)
                if scales is None:
                    for d in range(inside):
                        to[d] = column[d] * taper[d]
                else:
                    scale = &scales[i, j]
                    for d in range(inside):
                        to[d] = column[d] * scale[0] * scale[d] * taper[d]
                for d in range(inside, width):
                    to[d] = 0


def add_outer(const double[:, :, :] bands, double weight, const double[:, :, :] vectors, double vector_weight,
              double[:, :, ::1] out):
    """out = weight A + vector_weight Vᵀ V on the band, for the rows V (r, p) of each matrix; out may be `bands`."""
    cdef Py_ssize_t p = out.shape[1], width = out.shape[2], i, j, d, inside
    cdef Py_ssize_t rank = vectors.shape[1], step = vectors.strides[1] // 8
    cdef Scratch work = Scratch(width)
    cdef const double* column
    with nogil:
        for i in range(out.shape[0]):
            for j in range(p):
                column, inside = &bands[i, j, 0], min(width, p - j)
                add_rows(&vectors[i, 0, j], step, &vectors[i, 0, j], step, rank, inside, work.data)
                for d in range(width):
                    out[i, j, d] = weight * column[d] + vector_weight * work.data[d]
                    work.data[d] = 0


def copy_band(const double[:, :] band, double[:, ::1] out):
    """Copy a band of any strides. Returns whether every entry is finite."""
    cdef Py_ssize_t width = out.shape[1], size = out.shape[0] * width, j, d, chunk
    cdef double* to = &out[0, 0]
    cdef vec finite = splat(0)
    cdef double rest = 0
    with nogil:
        if band.strides[0] == 8 * width and band.strides[1] == 8:
            chunk = size // LANES * LANES
            for j from 0 <= j < chunk by LANES:
                store(to + j, load(&band[0, 0] + j))
                finite = finite + (load(to + j) - load(to + j))
            for j in range(chunk, size):
                to[j] = (&band[0, 0])[j]
                rest += to[j] - to[j]
        else:
            for j in range(out.shape[0]):
                for d in range(width):
                    out[j, d] = band[j, d]
                    rest += band[j, d] - band[j, d]
    return total(finite) + rest == 0


def explained_variances(const double[:, :, ::1] bands, const double[:, :, ::1] inverses, const uint8_t[::1] observed,
                        double[:, ::1] out):
    """cᵀ B c for each unobserved variable, where c is its column of A at the observed ones.

    `inverses` holds B out to twice the bandwidth of A. Costs O(width²) for each unobserved variable.
    """
    cdef Py_ssize_t p = bands.shape[1], width = bands.shape[2], i, j, a, first, count
    cdef Scratch work = Scratch(2 * width)
    cdef double* c = work.data
    with nogil:
        for i in range(bands.shape[0]):
            for j in range(p):
                if observed[j]:
                    continue
                first = max(j - width + 1, 0)
                count = min(j + width, p) - first
                for a in range(first, first + count):
                    c[a - first] = observed[a] * (bands[i, a, j - a] if a < j else bands[i, j, a - j])
                for a in range(count):
                    out[i, j] += c[a] * (2 * dot(&inverses[i, first + a, 0], c + a, count - a)
                                         - inverses[i, first + a, 0] * c[a])


ctypedef fused sparse_index:
    int32_t
    int64_t


def band_to_rows(const double[:, ::1] band, double[::1] values_out, sparse_index[::1] columns_out):
    """The entries of the whole symmetric matrix and their columns, row after row."""
    cdef Py_ssize_t p = band.shape[0], width = band.shape[1], i, j, place = 0
    with nogil:
        for i in range(p):
            for j in range(max(i - width + 1, 0), min(i + width, p)):
                values_out[place] = band[j, i - j] if j < i else band[i, j - i]
                columns_out[place] = j
                place += 1
