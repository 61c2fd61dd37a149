"""Conditioning on any variables, and the estimators with positions."""

import pickle

import dask.array as da
import numpy as np
import oracles
import pytest
from oracles import assert_close
from scipy import linalg, stats
from sklearn.base import clone
from sklearn.model_selection import KFold, LeaveOneOut

import condmean_fast as cm

P = 170
SHUFFLED = np.random.default_rng(0).permutation(P) * 1.5


@pytest.fixture
def Z(rng):
    return oracles.curves(rng, 40, P) * rng.uniform(0.5, 2, P) + 3


def check_conditioning(rng, cov):
    dense = cov.to_dense()
    seen = rng.permutation(P)[:100]
    hidden = np.setdiff1d(np.arange(P), seen)
    for noise in (0, 0.3, rng.random(100) * (rng.random(100) < 0.5)):
        block = dense[np.ix_(seen, seen)] + noise * np.eye(100)
        coef = linalg.solve(block, dense[np.ix_(seen, hidden)]).T
        operator = cm.conditional_operator(cov, observed=seen, noise=noise)
        assert_close(operator @ np.eye(100), coef, 1e-8)
        assert_close(operator.to_dense(), coef, 1e-8)
        left = np.diag(dense[hidden][:, hidden] - coef @ dense[np.ix_(seen, hidden)])
        assert_close(operator.residual_variance(), left, 1e-8)

    coef, residual = oracles.conditional(dense, 120)
    assert_close(
        cm.conditional_operator(cov, 120).residual_variance(), np.diag(residual), 1e-8
    )
    operator, found = cov.condition(120)
    assert_close(operator.to_dense(), coef, 1e-8)
    assert_close(found.to_dense(), residual, 1e-8)
    assert_close(found.solve(residual), np.eye(50), 1e-8)
    assert found.logdet == pytest.approx(np.linalg.slogdet(residual)[1])
    root = found.colorize(np.eye(50))
    assert_close(root @ root.T, residual, 1e-8)


@pytest.mark.parametrize(
    "estimator",
    [
        cm.TaperedCovariance(6, 0.1),
        cm.BandedCovariance(0, 0.1, n_factors=2),
        cm.BandedPrecision(4, 0.1),
        cm.RidgeCovariance(0.2),
        cm.RidgeCovariance(0.2, target="factors"),
        cm.DualMLECovariance(3, 0.2),
        cm.BandedPrecision(9, 0.1, positions=SHUFFLED),
        cm.TaperedCovariance(9, 0.1, n_factors=2, positions=SHUFFLED),
    ],
)
def test_every_structure_conditions_on_any_subset(rng, Z, estimator):
    check_conditioning(rng, clone(estimator).fit(Z).covariance_)


def test_every_geometry_conditions_on_any_subset(rng, Z, places):
    at, apart, k = places
    model = cm.TaperedCovariance(k, 0.2, positions=at).fit(Z)
    scale = Z.std(axis=0)
    adjusted = oracles.adjust(np.corrcoef(Z.T) * oracles.gaspari_cohn(apart / k), 0.2)
    expected = adjusted / adjusted[0, 0] * np.outer(scale, scale)
    assert isinstance(model.covariance_, cm.PositionBand)
    assert_close(model.covariance_.to_dense(), expected)
    check_conditioning(rng, model.covariance_)
    seen = rng.random(P) < 0.5
    filled = model.impute(np.where(seen, Z, np.nan))
    operator = cm.conditional_operator(model.covariance_, observed=seen)
    means = (Z - model.location_)[:, seen] @ operator.to_dense().T
    assert_close(filled[:, ~seen], model.location_[~seen] + means)


@pytest.mark.parametrize(
    "make",
    [
        lambda **options: cm.BandedCovariance([1, 4], 0.3, **options),
        lambda **options: cm.TaperedCovariance(
            [2, 6], 0.3, taper="trapezoid", n_factors=1, **options
        ),
        lambda **options: cm.BandedPrecision([1, 4], 0.1, **options),
    ],
)
@pytest.mark.parametrize("cv", [4, "loo"])
def test_column_numbers_as_positions_change_nothing(Z, make, cv):
    Z = Z[:, :30]
    Z[:, 7] = 2
    X = Z[:, :27]
    Y = Z[:, 27:]
    for fit in (
        lambda at: make(positions=at and np.arange(30), cv=cv).fit(Z),
        lambda at: cm.ConditionalMean(
            make(), positions=at and np.arange(30), cv=cv, scoring="loglik"
        ).fit(X, Y),
        lambda at: cm.InverseRegression(
            make(positions=at and np.arange(27)), cv=cv
        ).fit(X, Y),
    ):
        scores = [fit(at).cv_results_["mean_test_score"] for at in (True, None)]
        assert_close(*scores, 1e-8)


@pytest.mark.parametrize("splitter", [KFold(4), LeaveOneOut()])
def test_held_out_densities_equal_refits(Z, places, splitter):
    at, apart, k = places
    Z = Z[:12]
    radii = [k / 3, k]
    model = cm.TaperedCovariance(
        radii, 0.5, positions=at, standardize=False, cv=splitter
    )
    for radius, score in zip(
        radii, model.fit(Z).cv_results_["mean_test_score"], strict=True
    ):
        densities = []
        for train, test in splitter.split(Z):
            tapered = oracles.covariance(Z[train]) * oracles.gaspari_cohn(
                apart / radius
            )
            law = stats.multivariate_normal(
                Z[train].mean(0), oracles.adjust(tapered, 0.5)
            )
            densities.extend(np.atleast_1d(law.logpdf(Z[test])))
        assert score == pytest.approx(np.mean(densities))


@pytest.mark.parametrize("d", [1, 2])
def test_the_default_predicts_interleaved_responses(rng, d):
    coords = rng.random((200, d))
    apart = np.linalg.norm(coords[:, None] - coords, axis=2)
    sigma = np.exp(-apart / (0.03 if d == 1 else 0.15))
    Z = rng.multivariate_normal(np.zeros(200), sigma, 600, method="cholesky")
    X = Z[:, :150]
    Y = Z[:, 150:]
    model = cm.ConditionalMean(positions=coords).fit(X[:100], Y[:100])
    best = 1 - np.diag(oracles.conditional(sigma, 150)[1]).mean()
    assert model.score(X[100:], Y[100:]) > best - 0.07
    assert_close(model.predict(X), X @ model.coef_.T + model.intercept_)
    lower, upper = pickle.loads(pickle.dumps(model)).predict_interval(X[100:], 0.9)
    assert 0.87 < np.mean((lower <= Y[100:]) & (Y[100:] <= upper)) < 0.94
    frozen = cm.ConditionalMean(model.components_, cv=False).fit(X[:100], Y[:100])
    assert_close(frozen.predict(X), model.predict(X), 1e-8)
    X[3, 17] = np.nan
    with pytest.raises(ValueError, match="NaN at row 3, column 17"):
        model.predict(X)


@pytest.mark.filterwarnings("ignore:No candidate beats")
def test_chunks_and_dask_equal_one_fit(Z):
    X = Z[:, :120]
    Y = Z[:, 120:]
    model = cm.ConditionalMean(cm.BandedPrecision(9, 0.1), positions=SHUFFLED, cv=3)
    whole = clone(model).fit(X, Y)
    chunks = clone(model).partial_fit(X[:9], Y[:9]).partial_fit(X[9:], Y[9:])
    assert_close(chunks.coef_, whole.coef_)
    lazy = clone(model).fit(da.from_array(X, (25, 70)), Y)
    assert_close(lazy.cv_residuals_, whole.cv_residuals_)
    joint = cm.BandedPrecision(9, 0.1, positions=SHUFFLED).fit(Z).covariance_
    residual = oracles.conditional(joint.to_dense(), 120)[1]
    lower, upper = whole.predict_interval(X[:1], 0.9, method="plugin")
    assert_close(
        (upper - lower)[0] / 2, stats.norm.ppf(0.95) * np.sqrt(np.diag(residual))
    )
    assert whole.predict_region(X, 0.9, method="plugin").contains(Y).any()


def test_a_posterior_on_a_line_equals_that_of_the_sorted_columns(Z):
    order = np.argsort(SHUFFLED)
    options = {"n_draws": 30, "random_state": 0}
    scale = np.linspace(1, 2, P)
    placed = cm.BandedCovariance(4.5, 0.1, positions=SHUFFLED)
    model = cm.PosteriorCovariance(placed, prior_scale=scale, **options).fit(Z)
    expected = cm.PosteriorCovariance(
        cm.BandedCovariance(3, 0.1), prior_scale=scale[order], **options
    ).fit(Z[:, order])
    for found, band in zip(
        (model.covariance_, *model.covariance_interval(), next(model.iter_draws())),
        (
            expected.covariance_,
            *expected.covariance_interval(),
            next(expected.iter_draws()),
        ),
        strict=True,
    ):
        assert_close(found.subset(order).to_dense(), band.to_dense())
    assert model.score(Z) == pytest.approx(expected.score(Z[:, order]))


def test_a_warning_when_y_does_not_continue_x(rng):
    Z = oracles.curves(rng, 300, 200, 0.9)
    is_hidden = np.arange(200) % 4 == 1
    with pytest.warns(UserWarning, match="does not follow.*`positions`"):
        cm.ConditionalMean().fit(Z[:, ~is_hidden], Z[:, is_hidden])


def test_plots_use_the_coordinates(Z, places):
    at, _, k = places
    ax = cm.plot.band(cm.banded_covariance(Z, k, positions=at))
    assert ax.get_xlabel() in ("Position", "First coordinate", "Longitude")
    if ax.get_xlabel() == "Position":
        assert 0.8 * k < max(ax.get_ylim()) <= k
    ax.figure.clear()


def test_bad_input(Z):
    X = Z[:, :120]
    Y = Z[:, 120:]
    plane = np.column_stack([SHUFFLED, SHUFFLED])
    cov = cm.banded_covariance(Z, 2).adjust(0.1)
    tapered = cm.TaperedCovariance(5, 0.1, positions=plane)
    regressor = cm.ConditionalMean(tapered)
    for call, message in (
        (
            lambda: cm.conditional_operator(cov, observed=np.zeros(P, bool)),
            "no variable",
        ),
        (
            lambda: cm.conditional_operator(cov, observed=np.ones(P, bool)),
            "every variable",
        ),
        (lambda: cm.conditional_operator(cov, observed=[P]), "integers below"),
        (lambda: cm.conditional_operator(cov, 3, observed=[1]), "either"),
        (lambda: cm.conditional_operator(cov, observed=[1], noise=-1), "`noise`"),
        (lambda: cm.conditional_operator(cov, observed=[1], window=2), "`window`"),
        (
            lambda: cm.ConditionalMean(positions=SHUFFLED[:120]).fit(X, Y),
            "and then `y`",
        ),
        (lambda: cm.BandedPrecision(positions=plane).fit(Z), "one dimension"),
        (lambda: cm.PosteriorCovariance(tapered).fit(Z), "one dimension"),
        (lambda: cm.PosteriorRegressor(regressor).fit(X, Y), "`positions`"),
        (lambda: cm.ConditionalMean(tapered, positions=SHUFFLED).fit(X, Y), "once"),
        (
            lambda: cm.ConditionalMean(cm.DualMLECovariance(), positions=plane).fit(
                X, Y
            ),
            "cannot take `positions`",
        ),
    ):
        with pytest.raises(ValueError, match=message):
            call()
