"""The public Cython interface, called as another extension would."""

import numpy as np

from condmean_fast.cython_api cimport band_cholesky, band_moments, band_solve


def moments(const double[:, ::1] Z, Py_ssize_t k):
    cdef double[::1] mean = np.empty(Z.shape[1])
    cdef double[:, ::1] band = np.empty((Z.shape[1], k + 1))
    band_moments(
        &Z[0, 0], Z.shape[0], Z.shape[1], Z.shape[1], 1, k, True, &mean[0], &band[0, 0]
    )
    return band.base


def cholesky(const double[:, ::1] band):
    cdef double[:, ::1] factor = np.empty_like(band.base)
    band_cholesky(&band[0, 0], band.shape[0], band.shape[1] - 1, 0, &factor[0, 0])
    return factor.base


def solve(const double[:, ::1] factor, B):
    cdef double[:, ::1] columns = B.copy()
    band_solve(
        &factor[0, 0], factor.shape[0], factor.shape[1] - 1, &columns[0, 0],
        columns.shape[1]
    )
    return columns.base
