import numpy as np
import oracles
import pytest
from oracles import assert_close
from scipy import special, stats
from sklearn.covariance import LedoitWolf
from sklearn.model_selection import KFold

import condmean_fast as cm

P0 = 12
RAW = {"fit_intercept": False, "cv": False}


def dense_draws(rng, Z, size):
    n, p = Z.shape
    return stats.invwishart(n + p + 2, Z.T @ Z + np.eye(p)).rvs(size, random_state=rng)


def tapering(S, k=4):
    return oracles.conditional(oracles.adjust(oracles.taper(S, k), 0.5), P0)


@pytest.fixture
def Z(rng):
    Z = oracles.curves(rng, 30, 16)
    return Z - Z.mean(axis=0)


@pytest.mark.parametrize(
    ("regressor", "post_process"),
    [
        (
            cm.ConditionalMean(cm.TaperedCovariance(4, 0.5, standardize=False), **RAW),
            lambda S: tapering(S)[0],
        ),
        (
            cm.BlockwiseTapering(4, 0.6, 0.5, standardize=False, **RAW),
            lambda S: oracles.blockwise(S, P0, 4, 0.6, 0.5),
        ),
        (
            cm.ConditionalMean(cm.RidgeCovariance(0.5, standardize=False), **RAW),
            lambda S: oracles.conditional(S + 0.5 * np.eye(16), P0)[0],
        ),
    ],
)
def test_the_operators_posterior_equals_dense_draws(rng, Z, regressor, post_process):
    expected = np.array([post_process(draw) for draw in dense_draws(rng, Z, 2000)])
    model = cm.PosteriorRegressor(
        regressor, n_draws=2000, prior_scale=1.0, random_state=0
    ).fit(Z[:, :P0], Z[:, P0:])
    # 4.7 standard errors.
    assert np.all(
        np.abs(model.coef_ - expected.mean(axis=0)) <= 0.15 * expected.std(axis=0)
    )
    draws = np.array([draw.to_dense() for draw in model.iter_draws()])
    assert_close(model.coef_, draws.mean(axis=0))
    assert_close(model.coef_interval(0.8), np.quantile(draws, [0.1, 0.9], axis=0))
    assert_close(draws.std(axis=0), expected.std(axis=0), 0.1)


def test_the_posterior_predictive(rng, Z, monkeypatch):
    laws = [tapering(draw) for draw in dense_draws(rng, Z, 2000)]
    x = 3 * Z[:2, :P0]
    variance = np.var([x @ coef.T for coef, _ in laws], axis=0) + np.mean(
        [np.diag(nu) for _, nu in laws], axis=0
    )
    regressor = cm.ConditionalMean(
        cm.TaperedCovariance(4, 0.5, standardize=False), **RAW
    )
    model = cm.PosteriorRegressor(
        regressor, n_draws=2000, prior_scale=1.0, random_state=0
    )
    upper = model.fit(Z[:, :P0], Z[:, P0:]).predict_interval(x, 0.9, method="plugin")[1]
    assert_close(
        upper - model.predict(x), stats.norm.ppf(0.95) * np.sqrt(variance), 0.05
    )
    # So that no draws are kept.
    monkeypatch.setattr("condmean_fast._batches.BATCH_FLOATS", 1)
    assert_close(
        model.fit(Z[:, :P0], Z[:, P0:]).predict_interval(x, 0.9, method="plugin")[1],
        upper,
    )


def test_the_bayesian_criterion(rng, Z):
    regressor = cm.ConditionalMean(
        cm.TaperedCovariance([1, 4], 0.5, standardize=False),
        fit_intercept=False,
        cv=3,
        scoring="loglik",
    )
    model = cm.PosteriorRegressor(regressor, prior_scale=1.0, random_state=0).fit(
        Z[:, :P0], Z[:, P0:]
    )
    expected = np.zeros(2)
    for train, test in KFold(3).split(Z):
        draws = dense_draws(rng, Z[train], 600)
        for i, k in enumerate((1, 4)):
            laws = (tapering(draw, k) for draw in draws)
            densities = [
                stats.multivariate_normal.logpdf(
                    Z[test, P0:] - Z[test, :P0] @ c.T, cov=nu
                )
                for c, nu in laws
            ]
            expected[i] += (
                np.sum(special.logsumexp(densities, axis=0) - np.log(600)) / 30
            )
    assert np.abs(model.cv_results_["mean_test_score"] - expected).max() < 0.05
    assert model.predict_region(Z[:, :P0], 0.9).contains(Z[:, P0:]).mean() > 0.8


@pytest.mark.parametrize(("common", "chosen"), [(0, "windowed"), (3, "exact")])
def test_auto_matches_the_exact_sampler(rng, common, chosen):
    X, Y, _ = cm.datasets.make_bandable(250, 500, random_state=rng)
    Z = np.hstack([X, Y]) + common * rng.standard_normal((250, 1))
    covariance = cm.TaperedCovariance(5, 0.5, standardize=False)
    summaries = []
    for seed, sampler in enumerate(("auto", "exact")):
        model = cm.PosteriorCovariance(
            covariance, n_draws=300, sampler=sampler, random_state=seed
        ).fit(Z)
        # The mean variance carries the shift.
        draws = [
            (draw.diagonal().mean(), *draw.condition(400)[0].to_dense()[0, -3:])
            for draw in model.iter_draws()
        ]
        summaries.append(
            (model.sampler_, np.mean(draws, axis=0), np.std(draws, axis=0))
        )
    (name, mean, spread), (_, exact_mean, exact_spread) = summaries
    assert name == chosen
    # Four standard errors.
    assert np.all(np.abs(mean - exact_mean) < 0.35 * exact_spread)
    assert np.all(np.abs(spread / exact_spread - 1) < 0.3)


def test_default_prior_units_and_constant_columns(rng):
    Z = oracles.curves(rng, 10, 200) * 10 ** rng.uniform(-4, 4, 200)
    Z[:, 7] = 3
    variances = (
        cm.PosteriorCovariance(cm.BandedCovariance(0, 1e-6), random_state=0)
        .fit(Z)
        .covariance_.diagonal()
    )
    assert variances[7] == 0
    assert np.mean(
        np.delete(variances, 7) / np.delete(Z.var(axis=0), 7)
    ) == pytest.approx(1.1, rel=0.02)


@pytest.mark.parametrize(
    ("regressor", "options", "message"),
    [
        (cm.BlockwiseTapering(), {"prior_df": 15}, "improper"),
        (cm.BlockwiseTapering(), {"prior_scale": 0}, "improper"),
        (cm.BlockwiseTapering(), {"prior_scale": [1, 2]}, "length p = 16"),
        (cm.BlockwiseTapering(), {"n_draws": 0}, "`n_draws`"),
        (cm.BlockwiseTapering(), {"sampler": "gibbs"}, "`sampler`"),
        (cm.ConditionalMean(), {}, "blend"),
        (cm.ConditionalMean(LedoitWolf()), {}, "this package's"),
        (cm.InverseRegression(), {}, "`regressor`"),
        (
            cm.ConditionalMean(cm.TaperedCovariance(n_factors=1)),
            {"sampler": "windowed"},
            "only a band",
        ),
    ],
)
def test_bad_settings(Z, regressor, options, message):
    with pytest.raises(ValueError, match=message):
        cm.PosteriorRegressor(regressor, **options).fit(Z[:, :P0], Z[:, P0:])


def test_auto_refuses_an_exact_sampler_that_would_take_hours(rng):
    Z = rng.standard_normal((40, 6000)) + 3 * rng.standard_normal((40, 1))
    with pytest.raises(ValueError, match="only up to p = 5000"):
        cm.PosteriorCovariance(cm.TaperedCovariance(3, 0.5)).fit(Z)
