"""Every covariance structure against its dense definition, through everything that a
structure can do.
"""

import numpy as np
import oracles
import pytest
from oracles import assert_close
from scipy import linalg, stats
from sklearn.base import clone
from sklearn.covariance import EmpiricalCovariance, LedoitWolf
from sklearn.model_selection import KFold

import condmean_fast as cm


def loaded(S, ridge):
    return S + ridge * np.eye(len(S))


STRUCTURES = {
    "taper": (
        cm.TaperedCovariance(7, 0.4),
        lambda S: oracles.factors_plus(S, 0, lambda A: oracles.taper(A, 7), 0.4),
    ),
    "band": (
        cm.BandedCovariance(3, 0.4),
        lambda S: oracles.factors_plus(S, 0, lambda A: oracles.band(A, 3), 0.4),
    ),
    "whole": (
        cm.BandedCovariance(99, 0.4),
        lambda S: oracles.factors_plus(S, 0, lambda A: A, 0.4),
    ),
    "factors": (
        cm.TaperedCovariance(5, 0.1, n_factors=2),
        lambda S: oracles.factors_plus(S, 2, lambda A: oracles.taper(A, 5), 0.1),
    ),
    "factors, diagonal": (
        cm.BandedCovariance(0, 0.3, n_factors=3),
        lambda S: oracles.factors_plus(S, 3, lambda A: oracles.band(A, 0), 0.3),
    ),
    "precision": (
        cm.BandedPrecision(4, 0.2),
        lambda S: (linalg.inv(oracles.block_inverses(loaded(S, 0.2), 4)), 0.2),
    ),
    "whole precision": (cm.BandedPrecision(99, 0.2), lambda S: (loaded(S, 0.2), 0.2)),
    "dual": (
        cm.DualMLECovariance(4, 0.2),
        lambda S: (oracles.block_inverses(linalg.inv(loaded(S, 0.2)), 4), 0.2),
    ),
    "ridge": (cm.RidgeCovariance(0.2), lambda S: (loaded(S, 0.2), 0.2)),
}
every_structure = pytest.mark.parametrize("name", STRUCTURES)


def build(name, standardize):
    estimator, regularise = STRUCTURES[name]
    dense = (
        (lambda S: oracles.on_correlations(S, regularise))
        if standardize
        else (lambda S: regularise(S)[0])
    )
    return clone(estimator).set_params(standardize=standardize), dense


@every_structure
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("n", [12, 70])
def test_the_matrix_and_its_operations(rng, name, standardize, n):
    Z = oracles.curves(rng, n, 25)
    B = rng.standard_normal((25, 5))
    p = 25
    estimator, dense = build(name, standardize)
    cov = estimator.fit(Z).covariance_
    sigma = dense(oracles.covariance(Z))
    assert_close(cov.to_dense(), sigma)
    assert_close(cov.diagonal(), np.diag(sigma))
    assert_close(cov.solve(B), linalg.solve(sigma, B))
    assert_close(cov.colorize(np.eye(p)) @ cov.colorize(np.eye(p)).T, sigma)
    assert cov.logdet == pytest.approx(np.linalg.slogdet(sigma)[1])
    assert estimator.score(Z) == pytest.approx(
        stats.multivariate_normal(Z.mean(axis=0), sigma).logpdf(Z).mean()
    )
    for p0 in (1, 18, 24):
        coef, residual = oracles.conditional(sigma, p0)
        operator, spread = cov.condition(p0)
        assert_close(operator.to_dense(), coef)
        assert_close(B[p0:].T @ operator, B[p0:].T @ coef)
        assert_close(spread.to_dense(), residual)
        model = cm.ConditionalMean(estimator, cv=False).fit(Z[:, :p0], Z[:, p0:])
        assert_close(
            model.predict(Z[:, :p0]),
            (Z - Z.mean(axis=0))[:, :p0] @ coef.T + Z[:, p0:].mean(axis=0),
        )


@every_structure
def test_impute(rng, name):
    Z = oracles.curves(rng, 40, 25)
    model = build(name, True)[0].fit(Z)
    sigma = model.covariance_.to_dense()
    gaps = rng.random((8, 25)) < 0.4
    gaps[0], gaps[1], gaps[2], gaps[3] = False, True, np.arange(25) > 9, gaps[4]
    holed = np.where(gaps, np.nan, Z[:8])
    filled, std = model.impute(holed, return_std=True)
    assert np.array_equal(np.isnan(holed), gaps)
    for row, gap in enumerate(gaps):
        gain = sigma[gap][:, ~gap] @ np.linalg.inv(sigma[~gap][:, ~gap])
        assert_close(
            filled[row, gap],
            model.location_[gap] + gain @ (Z[row] - model.location_)[~gap],
        )
        assert_close(
            std[row, gap] ** 2, np.diag(sigma[gap][:, gap] - gain @ sigma[~gap][:, gap])
        )
    assert np.array_equal(filled[~gaps], Z[:8][~gaps])
    assert not std[~gaps].any()


@every_structure
def test_samples_have_the_fitted_law(rng, name):
    model = build(name, True)[0].fit(oracles.curves(rng, 40, 10))
    draws = model.sample(20_000, random_state=1)
    # Five standard errors.
    assert_close(oracles.covariance(draws), model.covariance_.to_dense(), 0.05)
    assert_close(draws.mean(axis=0), model.location_, 0.05)


@every_structure
def test_constant_columns_are_left_out(rng, name):
    Z = oracles.curves(rng, 40, 12)
    Z[:, 11] = 0.1 + 1e-17 * rng.standard_normal(40)
    full = build(name, True)[0].fit(Z)
    reduced = build(name, True)[0].fit(Z[:, :11])
    # The constant column still takes part in the choice of factors.
    if "factors" not in name:
        assert full.score(Z) == pytest.approx(reduced.score(Z[:, :11]))
    assert_close(full.sample(3)[:, 11], [0.1] * 3)
    assert not full.covariance_.to_dense()[11].any()


@every_structure
@pytest.mark.parametrize("standardize", [True, False])
def test_as_the_noise_of_inverse_regression(rng, name, standardize):
    X, Y = oracles.spectra(rng, 20, 30, 2)
    estimator, dense = build(name, standardize)
    model = cm.InverseRegression(estimator, cv=False).fit(X, Y)
    parameters = oracles.inverse_parameters(X, Y, dense)
    coef, features, residual = oracles.forward(*parameters)
    assert_close(model.coef_, coef)
    assert_close(model.noise_covariance_.to_dense(), parameters[2])
    assert_close(model.residual_covariance_, residual)
    assert_close(model.feature_covariance_.solve(X.T), linalg.solve(features, X.T))
    assert_close(
        model.feature_covariance_.condition(20)[0].to_dense(),
        oracles.conditional(features, 20)[0],
    )


@pytest.mark.parametrize(("p", "k"), [(1, 0), (127, 1), (129, 2), (300, 7), (300, 40)])
def test_block_inverses_across_tiles(rng, p, k):
    Z = oracles.curves(rng, 80, p)
    precision = (
        cm.BandedPrecision(k, 0, standardize=False).fit(Z).covariance_.solve(np.eye(p))
    )
    assert_close(precision, oracles.block_inverses(oracles.covariance(Z), k))


def test_a_singular_block_asks_for_a_ridge(rng):
    for estimator in (cm.BandedPrecision(8, 0), cm.DualMLECovariance(2, 0)):
        with pytest.raises(np.linalg.LinAlgError, match="`ridge`"):
            estimator.fit(oracles.curves(rng, 5, 20))


@pytest.mark.parametrize("estimator", [LedoitWolf(), EmpiricalCovariance()])
def test_any_scikit_learn_covariance(rng, estimator):
    Z = oracles.curves(rng, 60, 12)
    model = cm.ConditionalMean(estimator).fit(Z[:, :9], Z[:, 9:])
    assert_close(
        model.coef_, oracles.conditional(clone(estimator).fit(Z).covariance_, 9)[0]
    )


@pytest.mark.parametrize(("k", "a"), [(1, 5), (2, 0.8), (9, 0.11), (5, 1.5), (5, 20)])
def test_blockwise_tapering(rng, k, a):
    Z = oracles.curves(rng, 30, 70)
    p0 = 50
    X = Z[:, :p0].copy()
    Y = Z[:, p0:]
    scale = Z.std(axis=0)
    model = cm.BlockwiseTapering(
        k, a, 0.5, standardize=False, fit_intercept=False, cv=False
    ).fit(X, Y)
    assert_close(
        model.coef_, oracles.blockwise(oracles.covariance(Z, False), p0, k, a, 0.5)
    )
    assert model.window_ == slice(p0 - min(2 * int(a * k * np.log(k)), p0), p0)
    X[:, : max(model.window_.start - 1, 0)] = np.nan  # never read
    model = cm.BlockwiseTapering(k, a, 0.5, cv=False).fit(X, Y)
    assert_close(
        model.coef_,
        oracles.blockwise(np.corrcoef(Z.T), p0, k, a, 0.5)
        * scale[p0:, None]
        / scale[:p0],
    )
    assert_close(model.predict(X), Z[:, :p0] @ model.coef_.T + model.intercept_)


@pytest.mark.parametrize("n", [100, 300])
def test_a_few_factors_of_a_large_matrix(rng, n):
    Z = oracles.curves(rng, n, 110, 0.95)
    expected = oracles.factors_plus(
        oracles.covariance(Z), 5, lambda A: oracles.taper(A, 5), 0.1
    )[0]
    assert_close(
        cm.TaperedCovariance(5, 0.1, n_factors=5, standardize=False)
        .fit(Z)
        .covariance_.to_dense(),
        expected,
    )


@pytest.mark.filterwarnings("ignore:No candidate beats")
@pytest.mark.parametrize(
    ("n", "p", "p0"),
    [(90, 20, 14), (30, 20, 14), (20, 60, 58), (20, 60, 30), (20, 60, 8)],
)
@pytest.mark.parametrize("ridges", [[0.3], 0.3])
def test_each_route_to_ridge_regression(rng, n, p, p0, ridges):
    """A full band, tall rows, and wide rows with few responses, many, or few
    covariates; in a grid and alone.
    """
    Z = oracles.curves(rng, n, p)
    model = cm.ConditionalMean(
        cm.RidgeCovariance(ridges, standardize=False), cv=3, scoring="loglik"
    )
    model.fit(Z[:, :p0], Z[:, p0:])
    residuals, densities = oracles.held_out(
        Z, p0, KFold(3).split(Z), lambda S: oracles.conditional(loaded(S, 0.3), p0)
    )
    assert_close(model.cv_residuals_, residuals)
    assert model.best_score_ == pytest.approx(densities.mean())
