"""Each public call beside its baselines. A suite yields (name, ours, *baselines) for one size of input."""

from contextlib import redirect_stdout
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import plain
from ikpls.fast_cross_validation.numpy import PLS
from mapie.regression import CrossConformalRegressor
from scipy import signal
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LassoCV, MultiTaskLassoCV, Ridge
from sklearn.model_selection import GridSearchCV

import condmean_fast as cm
from condmean_fast import baselines
from condmean_fast.linalg.autoregression import Autoregressions

SIZES = {"tiny": (30, 200), "tall": (23_000, 210), "wide": (110, 47_000), "large": (2100, 8300)}
K, EPS, RAW = 9, 0.5, {"standardize": False}


def curves(n, p):
    return signal.lfilter([1.0], [1.0, -0.6], np.random.default_rng(0).standard_normal((n, p)), axis=1) + 2


def band_functions(n, p):
    Z = curves(n, p)
    for k in (8, 32, 128):
        yield f"banded_covariance, k = {k}", partial(cm.banded_covariance, Z, k), partial(plain.band_by_tile, Z, k)
    yield "tapered_covariance", partial(cm.tapered_covariance, Z, K), partial(plain.tapered_band, Z, K)
    yield "BandMoments.update", partial(cm.BandMoments(K).update, Z), partial(plain.band_by_tile, Z, K)
    forms = {"Fortran order": np.asfortranarray, "float32": np.float32, "int8": np.int8, "DataFrame": pd.DataFrame}
    for name, convert in forms.items():
        form = convert(Z)
        routes = [partial(plain.band_by_tile, form, 8), lambda form=form: plain.band_by_lag(np.asarray(form), 8)]
        yield f"banded_covariance, {name}", partial(cm.banded_covariance, form, 8), *routes
    lazy = da.from_array(Z, (max(n // 4, 30), -1), name=False)
    centred = lazy - lazy.mean(axis=0)
    lagged = da.stack([(centred[:, : p - 8] * centred[:, lag : p - 8 + lag]).mean(axis=0) for lag in range(9)])
    yield "banded_covariance, Dask", partial(cm.banded_covariance, lazy, 8), lagged.compute


def band_algebra(n, p):
    raw = cm.tapered_covariance(curves(min(n, 100), p), K)
    cov, p0, rng = raw.adjust(EPS), int(0.8 * p), np.random.default_rng(0)
    ab, chol, x, B = np.array(cov.ab, order="F"), cov.cholesky(), rng.standard_normal(p), rng.standard_normal((p, 64))
    factor, full, columns = plain.cholesky(ab), plain.symmetric_sparse(ab), np.asfortranarray(B)
    yield "min_eigenvalue", raw.min_eigenvalue, partial(plain.least_eigenvalue, raw.ab)
    yield "adjust", lambda: cm.SymmetricBand(raw.ab).adjust(EPS), partial(plain.adjusted, raw.ab, EPS)
    yield "SymmetricBand, cholesky", lambda: cm.SymmetricBand(ab).cholesky(), partial(plain.cholesky, ab)
    yield "taper", partial(cov.taper, K), lambda: ab * plain.trapezoid(K)
    yield "to_sparse", cov.to_sparse, partial(plain.symmetric_sparse, ab)
    yield "cov @ vector", lambda: cov @ x, lambda: full @ x, lambda: plain.linalg.blas.dsbmv(K - 1, 1, ab, x, lower=1)
    yield "cov @ 64 columns", lambda: cov @ B, lambda: full @ B
    yield "solve, vector", partial(chol.solve, x), partial(plain.solve, factor, x)
    yield "solve, 64 columns", partial(chol.solve, B), partial(plain.solve, factor, columns)
    yield "whiten", partial(chol.whiten, B), partial(plain.whiten, factor, columns)
    yield "colorize", partial(chol.colorize, B), partial(plain.lower_sparse(factor).tocsr().dot, B)
    yield "inverse_band", chol.inverse_band, partial(plain.inverse_band, factor)
    yield (
        "inverse_block",
        partial(chol.inverse_block, 50, 90),
        lambda: plain.solve(factor, np.eye(p, 40, -50, order="F")),
    )
    yield "conditional_operator", partial(cm.conditional_operator, cov, p0), partial(plain.operator, ab, p0)
    op, rows = cm.conditional_operator(cov, p0), plain.operator(ab, p0)
    yield (
        "operator @ 64 columns",
        lambda: op @ B[:p0],
        lambda: np.vstack([rows @ B[:p0], np.zeros((p - p0 - K + 1, 64))]),
    )


def covariance_estimators(n, p):
    Z, rng = curves(n, p), np.random.default_rng(0)
    model = cm.TaperedCovariance(K, EPS, **RAW)
    yield "TaperedCovariance.fit", partial(model.fit, Z), lambda: plain.adjusted(plain.tapered_band(Z, K), EPS)
    yield "partial_fit", partial(model.partial_fit, Z), lambda: plain.adjusted(plain.tapered_band(Z, K), EPS)
    precision = cm.BandedPrecision(K, 0.1, **RAW)
    yield "BandedPrecision.fit", partial(precision.fit, Z), lambda: plain.autoregressions(plain.band_by_tile(Z, K), 0.1)
    if min(n, p) < 1000:
        factors = cm.TaperedCovariance(K, EPS, n_factors=3, **RAW)
        yield "factors plus taper, fit", partial(factors.fit, Z), partial(plain.factors_plus_taper, Z, 3, K, EPS)
        yield (
            "DualMLECovariance.fit",
            partial(cm.DualMLECovariance(K, 0.1, **RAW).fit, Z),
            partial(plain.dual_mle, Z, K, 0.1),
        )
        yield "RidgeCovariance.fit", partial(cm.RidgeCovariance(0.1, **RAW).fit, Z), partial(plain.loadings, Z)
    ab, mean = np.array(model.fit(Z).covariance_.ab, order="F"), model.location_
    factor, holed = plain.cholesky(ab), np.where(rng.random((20, p)) < 0.2, np.nan, Z[:20])
    root = plain.lower_sparse(factor).tocsr()
    yield "score", partial(model.score, Z), partial(plain.log_densities, factor, mean, Z)
    yield "sample", partial(model.sample, n, 0), lambda: (root @ rng.standard_normal((p, n))).T + mean
    yield "impute", partial(model.impute, holed), partial(plain.impute, (ab, plain.symmetric_sparse(ab)), mean, holed)


def ordered_regressors(n, p):
    Z, p0 = curves(n, p), p - 40
    X, Y = Z[:, :p0].copy(), Z[:, p0:].copy()
    tapering = cm.ConditionalMean(cm.TaperedCovariance(K, EPS, **RAW), cv=False)
    yield "ConditionalMean.fit", partial(tapering.fit, X, Y), partial(plain.tapering_fit, Z, p0, K, EPS)
    blockwise = cm.BlockwiseTapering(K, 2, EPS, cv=False, **RAW)
    yield "BlockwiseTapering.fit", partial(blockwise.fit, X, Y), partial(plain.blockwise_fit, Z, p0, K, 78, EPS)
    model = tapering.set_params(cv=3).fit(X, Y)
    rows, intercept, residuals = model.coef_[: K - 1], model.intercept_, model.cv_residuals_
    whitener = np.linalg.inv(np.linalg.cholesky(np.cov(residuals.T) + 0.1 * np.eye(40)))

    def predict():
        out = np.tile(intercept, (n, 1))
        out[:, : K - 1] += X @ rows.T
        return out

    def interval():
        centers, widths = predict(), np.quantile(np.abs(residuals), 0.9, axis=0)
        return centers - widths, centers + widths

    def region():
        radius = np.quantile(np.sum((residuals @ whitener.T) ** 2, axis=1), 0.9)
        return np.sum(((Y - predict()) @ whitener.T) ** 2, axis=1) <= radius

    yield "predict", partial(model.predict, X), predict
    yield "predict_interval", partial(model.predict_interval, X, 0.9), interval
    yield "predict_region, contains", lambda: model.predict_region(X, 0.9).contains(Y), region
    yield "calibrate", partial(model.calibrate, X, Y), lambda: Y - predict()


def inverse_regression(n, p):
    X, Y, truth = cm.datasets.make_inverse_regression(n, p, 4, random_state=0)
    paper, fit = cm.InverseRegression("diagonal", debias=False, cv=False), plain.inverse_fit(X, Y)
    yield "InverseRegression.fit, cv=False", partial(paper.fit, X, Y), partial(plain.inverse_fit, X, Y)
    model = cm.InverseRegression("diagonal")
    yield "InverseRegression.fit", partial(model.fit, X, Y), partial(plain.inverse_leave_one_out, X, Y)
    coef, intercept = model.fit(X, Y).coef_, model.intercept_
    yield "InverseRegression.predict", partial(model.predict, X), lambda: X @ coef.T + intercept
    regions = partial(model.predict_region, X, method="plugin")
    yield "the paper's regions", lambda: regions().contains(Y), partial(plain.inverse_regions, fit, X, Y)
    yield "novelty", partial(model.novelty, X), partial(plain.misfits, fit, X)
    parameters = truth.inverse_coef, truth.target_covariance, truth.noise_variances
    yield "invert_regression", partial(cm.invert_regression, *parameters), partial(plain.inversion, *parameters)


def fast_pls(X, Y):
    def errors(observed, predicted):
        return np.mean((predicted - observed) ** 2, axis=(1, 2))

    with redirect_stdout(None):
        return PLS().cross_validate(X, Y, 20, np.arange(len(X)) % 10, errors, n_jobs=1, verbose=0)


def searches():
    Z, grid = curves(250, 500), list(range(2, 11))
    X, Y = Z[:, :400], Z[:, 400:]
    model = cm.ConditionalMean(cm.TaperedCovariance(grid, EPS, **RAW), cv="loo", scoring="loglik")
    yield (
        "Leave-one-out over nine k, 250 × 500",
        partial(model.fit, X, Y),
        lambda: [plain.leave_one_out(Z, 400, k, EPS) for k in grid],
    )

    components = {"n_components": [1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20]}
    pls = GridSearchCV(PLSRegression(scale=False), components, scoring="neg_mean_squared_error")
    rows = Z[:130, :100], Z[:130, 100:130]
    yield (
        "ConditionalMean(), 130 × 130, to a PLS grid search",
        partial(cm.ConditionalMean().fit, *rows),
        partial(pls.fit, *rows),
    )
    yield "The same, to ikpls's ten folds", partial(cm.ConditionalMean().fit, *rows), partial(fast_pls, *rows)
    features, y = rows[0], rows[1][:, 0]
    ridge = cm.ConditionalMean(cm.RidgeCovariance(1.0), cv=10)
    yield (
        "Ridge with intervals from ten folds, 130 × 100, to MAPIE",
        lambda: ridge.fit(features, y).predict_interval(features, 0.9),
        lambda: (
            CrossConformalRegressor(Ridge(), method="base", cv=10)
            .fit_conformalize(features, y)
            .predict_interval(features)
        ),
    )
    rows = cm.datasets.make_inverse_regression(60, 500, 3, random_state=0)[:2]
    yield (
        "InverseRegression(), 60 × 500, to a PLS grid search",
        partial(cm.InverseRegression().fit, *rows),
        partial(pls.fit, *rows),
    )
    yield (
        "BootstrapLasso, 60 × 500, to LassoCV",
        partial(baselines.BootstrapLasso().fit, *rows),
        lambda: [LassoCV().fit(rows[0], y) for y in rows[1].T],
    )

    rng = np.random.default_rng(0)
    for n, p0, q in ((100, 50, 25), (250, 400, 100)):
        X = curves(n, p0)
        Y = X[:, :10] @ rng.normal(0, 0.3, (10, 3)) @ rng.normal(0, 3 / np.sqrt(q), (3, q)) + rng.standard_normal(
            (n, q)
        )
        for model in (baselines.SparseReducedRank(), baselines.SOFAR()):
            name = f"{type(model).__name__}, {n} × {p0} × {q}, to MultiTaskLassoCV"
            yield name, partial(model.fit, X, Y), partial(MultiTaskLassoCV().fit, X, Y)
    X, Y = np.hsplit(curves(2000, 330), [300])
    yield (
        "ReducedRank, 2,000 × 300 × 30",
        partial(baselines.ReducedRank(3, cv=False).fit, X, Y),
        partial(plain.reduced_rank, X, Y, 3),
    )
    yield (
        "LeastSquares, 2,000 × 300 × 30",
        partial(baselines.LeastSquares(cv=False).fit, X, Y),
        partial(plain.reduced_rank, X, Y, 30),
    )

    ab = cm.banded_covariance(curves(100, 20_000), 16).ab
    yield (
        "Block-inverse kernel, p = 20,000, k = 16",
        partial(Autoregressions.matching, ab.T[None], 17, 0.1),
        partial(plain.autoregressions, ab, 0.1),
    )


def posteriors():
    X, Y, _ = cm.datasets.make_bandable(500, 1000, random_state=0)
    regressor = cm.ConditionalMean(cm.TaperedCovariance(6, EPS, **RAW), fit_intercept=False, cv=False)
    dense = partial(plain.posterior_draws, np.hstack([X, Y]), 800, 6, 5)
    for sampler, n_draws in (("auto", 1000), ("exact", 50)):
        model = cm.PosteriorRegressor(regressor, n_draws=n_draws, sampler=sampler, prior_scale=1.0, random_state=0)
        yield (
            f"{n_draws:,} draws at p = 1,000, sampler='{sampler}'",
            partial(model.fit, X, Y),
            Repeated(dense, n_draws / 5),
        )


class Repeated(partial):
    """A baseline that does a share of the job, and counts `times` over."""

    def __new__(cls, call, times):
        repeated = super().__new__(cls, call)
        repeated.times = times
        return repeated


SIZED_SUITES = (band_functions, band_algebra, covariance_estimators, ordered_regressors, inverse_regression)
FIXED_SUITES = (searches, posteriors)
