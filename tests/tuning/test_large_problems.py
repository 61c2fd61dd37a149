"""Races, screens and samples must find what the whole search would."""

import numpy as np
import oracles
import pytest

import condmean_fast as cm


def test_a_race_finds_the_winner_of_the_whole_grid(rng):
    Z = oracles.curves(rng, 150, 9000, 0.9)
    raced = cm.BandedPrecision().fit(Z)
    ridges = [10.0**-power for power in range(8)]
    whole = cm.BandedPrecision([0, 1, 2, 3, 4, 6, 8], ridges, cv=raced.cv_).fit(Z)
    assert len(raced.cv_results_["params"]) < len(whole.cv_results_["params"])
    assert raced.best_params_["k"] == whole.best_params_["k"]
    assert raced.score(Z) == pytest.approx(whole.score(Z), rel=1e-3)


@pytest.mark.parametrize(("n", "p"), [(200, 30), (40, 200)])
@pytest.mark.parametrize("noise", [0.01, 3])
def test_the_screen_keeps_the_best_ridge(rng, n, p, noise):
    X = oracles.curves(rng, n, p, 0.95)
    y = X.mean(axis=1) * 5 + noise * rng.standard_normal(n)
    screened = cm.ConditionalMean(cm.RidgeCovariance(), cv=10).fit(X, y)
    ridges = np.logspace(1, -7, 17).tolist()
    whole = cm.ConditionalMean(cm.RidgeCovariance(ridges), cv=10).fit(X, y)
    assert 1 - screened.best_score_ < 1.02 * (1 - whole.best_score_)


def test_as_many_rows_as_columns_do_not_make_the_fit_interpolate(rng):
    amounts = rng.standard_normal((2400, 8))
    X = amounts @ rng.standard_normal((8, 1900)) + 8 * rng.standard_normal((2400, 1900))
    y = amounts[:, 0] + 0.2 * rng.standard_normal(2400)
    errors = [
        1 - cm.InverseRegression().fit(X[:n], y[:n]).score(X[1900:], y[1900:])
        for n in (500, 1900)
    ]
    assert errors[1] < errors[0]


def test_more_rows_than_the_sample_reveal_a_dense_signal(rng):
    X = rng.standard_normal((2900, 1300))
    y = X @ rng.standard_normal(1300) + rng.standard_normal(2900)
    model = cm.ConditionalMean().fit(X[:2600], y[:2600])
    assert model.score(X[2600:], y[2600:]) > 0.98
    assert len(model.cv_residuals_) <= 1500
