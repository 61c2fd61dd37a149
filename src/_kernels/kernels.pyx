"""Every kernel in one module, which is compiled once for each instruction set.

Kernels validate nothing. They take stacks of matrices whose own rows are contiguous, and write to their last arguments.
"""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport INFINITY, exp, fabs, log, sqrt
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free, llabs, malloc
from libc.string cimport memmove, memset

import numpy

include "vector.pxi"
include "blas.pxi"
include "operands.pxi"
include "products.pxi"
include "rows.pxi"
include "lags.pxi"
include "moments.pxi"
include "cholesky.pxi"
include "triangular.pxi"
include "eigenvalue.pxi"
include "entries.pxi"
include "conversions.pxi"
include "autoregression.pxi"
include "projection.pxi"
include "dense.pxi"
include "inverse.pxi"
include "leave_one_out.pxi"
include "coefficients.pxi"
include "normals.pxi"
include "wishart.pxi"
include "sparse_factors.pxi"
include "exports.pxi"
