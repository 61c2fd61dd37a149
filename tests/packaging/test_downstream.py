import re
from pathlib import Path

CHECK = """
import numpy as np, downstream
Z = np.asfortranarray(np.random.default_rng(0).standard_normal((50, 30)))
b = np.arange(30.0)
lags = np.abs(np.subtract.outer(np.arange(30), np.arange(30)))
dense = np.cov(Z, rowvar=False, ddof=0) * (lags <= 3) + 2 * np.eye(30)
expected = np.linalg.solve(dense, b)
assert np.allclose(downstream.ridge_solve(Z, 3, 2.0, b), expected, rtol=1e-12)
for arguments in ((Z, 30, 2.0), (Z, 3, -9.0), (Z * np.nan, 3, 2.0)):
    try:
        downstream.ridge_solve(*arguments, b)
    except ValueError as error:
        print(error)
"""


def test_the_documented_extension_compiles_against_the_installed_package(
    python, tmp_path
):
    page = (Path(__file__).parents[2] / "docs" / "embedding.md").read_text(
        encoding="utf-8"
    )
    (tmp_path / "downstream.pyx").write_text(
        re.search(r"```cython\n(.*?)```", page, re.S)[1]
    )
    python("-m", "Cython.Build.Cythonize", "-i", "downstream.pyx", CFLAGS="-O0")
    assert python("-c", CHECK).split() == ["status", "-2", "status", "1", "status", "1"]


SKYLINE = """
import numpy as np
from condmean_fast.cython_api cimport skyline_cholesky, skyline_moments, skyline_solve

def solve(double[:, ::1] Z, Py_ssize_t[::1] stops, double[:, ::1] x):
    cdef Py_ssize_t p = Z.shape[1]
    cdef Py_ssize_t[::1] starts = np.r_[0, np.cumsum(stops - np.arange(p))]
    cdef double[::1] mean = np.empty(p)
    cdef double[:, ::1] both = np.empty((2, starts[p]))
    cdef Py_ssize_t* at = &starts[0]
    cdef Py_ssize_t* to = &stops[0]
    return (
        skyline_moments(&Z[0, 0], len(Z), p, p, 1, at, to, True, &mean[0], &both[0, 0])
        or skyline_cholesky(&both[0, 0], p, at, to, 2, &both[1, 0])
        or skyline_solve(&both[1, 0], p, at, to, &x[0, 0], x.shape[1])
    )
"""
SKYLINE_CHECK = """
import numpy as np, skyline
rng = np.random.default_rng(0)
Z, B = rng.standard_normal((300, 90)) + 5, rng.standard_normal((90, 3))
at = np.sort(rng.random(90))
stops = at.searchsorted(at + 0.2)
dense = np.cov(Z.T, ddof=0) * (np.abs(at[:, None] - at) < 0.2) + 2 * np.eye(90)
x = B.copy()
print(skyline.solve(Z, stops, x), np.allclose(dense @ x, B, rtol=1e-12))
print(skyline.solve(Z, stops + 1, x), skyline.solve(Z * np.nan, stops, x))
"""


def test_skylines_through_the_cython_interface(python, tmp_path):
    (tmp_path / "skyline.pyx").write_text(SKYLINE)
    python("-m", "Cython.Build.Cythonize", "-i", "skyline.pyx", CFLAGS="-O0")
    assert python("-c", SKYLINE_CHECK).split() == ["0", "True", "-2", "1"]
