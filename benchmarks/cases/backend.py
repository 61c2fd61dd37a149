"""The functions and matrices, from Python, Cython and Dask."""

import importlib
import shutil
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import dask.array as da
import numpy as np
import plain
from scipy import linalg, sparse

import condmean_fast as cm

from .common import EPS, RAW, K, Limit, curves, n_bytes


def band_functions(n, p, form):
    Z = form(curves(n, p))
    for k in (8, 32, 128):
        routes = [partial(plain.band_by_tile, Z, k)] + [
            partial(plain.band_by_lag, Z, k)
        ] * (k == 8)
        limit = Limit(n_bytes(Z), p * k, n * (k + 1) * (2 * p - k))
        yield (
            f"banded_covariance, k = {k}",
            partial(cm.banded_covariance, Z, k),
            *routes,
            limit,
        )
    yield (
        "tapered_covariance",
        partial(cm.tapered_covariance, Z, K),
        partial(plain.tapered_band, Z, K),
    )
    yield (
        "BandMoments.update",
        partial(cm.BandMoments(K).update, Z),
        partial(plain.band_by_tile, Z, K),
    )


def definite_band(n, p):
    cov = cm.tapered_covariance(curves(min(n, 100), p), K).adjust(EPS)
    return cov, np.array(cov.ab, order="F")


def band_algebra(n, p, form):
    (cov, ab) = definite_band(n, p)
    p0 = int(0.8 * p)
    B = form(curves(p, 64))
    x = plain.values(form(curves(1, p)))[0]
    chol = cov.cholesky()
    factor = plain.cholesky(ab)
    full = plain.symmetric_sparse(ab)
    root = plain.lower_sparse(factor).tocsr()
    columns = np.asfortranarray(B)
    one_pass = Limit(n_bytes(B) + ab.nbytes, 64 * p)
    yield (
        "cov @ vector",
        lambda: cov @ x,
        lambda: full @ x,
        lambda: linalg.blas.dsbmv(K - 1, 1, ab, x, lower=1),
    )
    yield "cov @ 64 columns", lambda: cov @ B, lambda: full @ plain.values(B), one_pass
    yield "solve, vector", partial(chol.solve, x), partial(plain.solve, factor, x)
    yield (
        "solve, 64 columns",
        partial(chol.solve, B),
        partial(plain.solve, factor, columns),
    )
    yield "whiten", partial(chol.whiten, B), partial(plain.whiten, factor, columns)
    yield (
        "colorize",
        partial(chol.colorize, B),
        lambda: root @ plain.values(B),
        one_pass,
    )
    op = cm.conditional_operator(cov, p0)
    rows = plain.operator(ab, p0)
    head = form(curves(p0, 64))

    def apply():
        out = np.zeros((p - p0, 64))
        out[: K - 1] = rows @ plain.values(head)
        return out

    yield "operator @ 64 columns", lambda: op @ head, apply


def conversions(n, p, form):
    (cov, ab) = definite_band(n, p)
    p0 = int(0.8 * p)
    raw = cm.tapered_covariance(curves(min(n, 100), p), K)
    chol = cov.cholesky()
    factor = plain.cholesky(ab)
    yield "min_eigenvalue", raw.min_eigenvalue, partial(plain.least_eigenvalue, raw.ab)
    yield (
        "adjust",
        lambda: cm.SymmetricBand(raw.ab).adjust(EPS),
        partial(plain.adjusted, raw.ab, EPS),
    )
    yield (
        "SymmetricBand, cholesky",
        lambda: cm.SymmetricBand(ab).cholesky(),
        partial(plain.cholesky, ab),
    )
    yield "taper", partial(cov.taper, K), lambda: ab * plain.trapezoid(K)
    yield "to_sparse", cov.to_sparse, partial(plain.symmetric_sparse, ab)
    if p < 10_000:
        dense = cov.to_dense()
        yield "to_dense", cov.to_dense, partial(plain.to_dense, ab)
        yield (
            "from_dense",
            partial(cm.SymmetricBand.from_dense, dense, K - 1),
            partial(plain.from_dense, dense, K - 1),
        )
    yield "inverse_band", chol.inverse_band, partial(plain.inverse_band, factor)
    picks = partial(np.eye, p, 40, -50, order="F")
    yield (
        "inverse_block",
        partial(chol.inverse_block, 50, 90),
        lambda: plain.solve(factor, picks()),
    )
    yield (
        "conditional_operator",
        partial(cm.conditional_operator, cov, p0),
        partial(plain.operator, ab, p0),
    )
    op = cm.conditional_operator(cov, p0)
    rows = plain.operator(ab, p0)
    yield "operator.to_sparse", op.to_sparse, partial(sparse.csr_array, rows)
    left, right = (cm.BandMoments(K - 1).update(curves(20, p)) for _ in range(2))
    sample = 20, left.mean, ab
    yield (
        "BandMoments.merge",
        partial(left.merge, right),
        partial(plain.merged, sample, sample),
    )


@cache
def compiled_caller():
    folder = tempfile.mkdtemp()
    source = shutil.copy(Path(__file__).with_name("through_cython.pyx"), folder)
    subprocess.run(
        [sys.executable, "-m", "Cython.Build.Cythonize", "-i", source],
        check=True,
        capture_output=True,
    )
    sys.path.append(folder)
    return importlib.import_module("through_cython")


def cython_interface(n, p, form):
    caller = compiled_caller()
    Z = curves(n, p)
    ab = definite_band(n, p)[1]
    B = curves(p, 64)
    factor = plain.cholesky(ab)
    columns = np.asfortranarray(B)
    yield (
        "Cython: band_moments",
        partial(caller.moments, Z, 8),
        partial(plain.band_by_tile, Z, 8),
    )
    yield (
        "Cython: band_cholesky",
        partial(caller.cholesky, ab.T),
        partial(linalg.lapack.dpbtrf, ab, lower=1),
    )
    lapack = partial(linalg.lapack.dpbtrs, factor, columns, lower=1)
    yield "Cython: band_solve, 64 columns", partial(caller.solve, factor.T, B), lapack


def on_dask(n, p, form):
    Z = da.from_array(curves(n, p), (max(n // 4, 30), -1), name=False)
    p0 = p - 40
    X = Z[:, :p0]
    Y = Z[:, p0:]

    def lagged():
        centred = Z - Z.mean(axis=0)
        return da.stack(
            [
                (centred[:, : p - 8] * centred[:, lag : p - 8 + lag]).mean(axis=0)
                for lag in range(9)
            ]
        )

    def inverse_moments():
        features = X - X.mean(axis=0)
        targets = Y[:, :4] - Y[:, :4].mean(axis=0)
        return da.compute(
            targets.T @ features, targets.T @ targets, features.var(axis=0)
        )

    # The baselines stop at the moments, which are all that Dask computes.
    yield (
        "Dask: banded_covariance",
        partial(cm.banded_covariance, Z, 8),
        lambda: lagged().compute(),
    )
    model = cm.ConditionalMean(cm.TaperedCovariance(K, EPS, **RAW), cv=False)
    yield (
        "Dask: ConditionalMean.fit",
        partial(model.fit, X, Y),
        lambda: lagged().compute(),
    )
    coef = model.fit(X, Y).coef_
    intercept = model.intercept_
    yield (
        "Dask: predict",
        lambda: model.predict(X).compute(),
        lambda: (X @ coef.T + intercept).compute(),
    )
    inverse = cm.InverseRegression("diagonal", cv=False)
    yield (
        "Dask: InverseRegression.fit",
        lambda: inverse.fit(X, Y[:, :4]),
        inverse_moments,
    )
