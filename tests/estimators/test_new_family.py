"""The recipe of docs/architecture.md gives a new family every feature."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import oracles
import pytest
from oracles import assert_close
from scipy import stats
from sklearn.model_selection import KFold

import condmean_fast as cm

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"
RECIPE = {"__name__": "__main__"}
exec(
    re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.S)[1], RECIPE
)
Triangular = RECIPE["Triangular"]
TriangularCovariance = RECIPE["TriangularCovariance"]


def dense(S, k):
    return S * np.maximum(1 - oracles.lags(len(S)) / k, 0)


@pytest.fixture
def Z(rng):
    return oracles.curves(rng, 400, 20, 0.8)


def test_it_fits_and_tunes(Z):
    model = TriangularCovariance([2, 9], cv=4).fit(Z)
    for k, score in zip((2, 9), model.cv_results_["mean_test_score"], strict=True):
        densities = []
        for train, test in KFold(4).split(Z):
            sigma = dense(oracles.covariance(Z[train]), k)
            densities.extend(
                stats.multivariate_normal(Z[train].mean(axis=0), sigma).logpdf(Z[test])
            )
        assert score == pytest.approx(np.mean(densities))
    assert model.bandwidth_ == 8
    assert_close(model.covariance_.to_dense(), dense(oracles.covariance(Z), 9))


def test_it_blends_and_gives_regions(Z):
    X = Z[:, :15]
    Y = Z[:, 15:]
    members = [TriangularCovariance(), cm.RidgeCovariance(1.0)]
    model = cm.ConditionalMean(members).fit(X[:100], Y[:100])
    assert TriangularCovariance in {type(member) for _, member in model.components_}
    frozen = cm.ConditionalMean(model.components_, cv=False).fit(X[:100], Y[:100])
    assert_close(frozen.coef_, model.coef_)
    assert 0.7 < model.predict_region(X[100:], 0.8).contains(Y[100:]).mean() < 0.9


def test_it_serves_as_noise(rng):
    X, Y = oracles.spectra(rng, 30, 12, 2)
    model = cm.InverseRegression(TriangularCovariance(3), cv=False).fit(X, Y)
    parameters = oracles.inverse_parameters(X, Y, lambda S: dense(S, 3))
    assert_close(model.coef_, oracles.forward(*parameters)[0])


def test_it_streams(Z):
    model = cm.ConditionalMean(TriangularCovariance(4))
    for chunk in np.array_split(Z, 3):
        model.partial_fit(chunk[:, :15], chunk[:, 15:])
    assert_close(
        model.coef_, oracles.conditional(dense(oracles.covariance(Z), 4), 15)[0]
    )
    assert not hasattr(TriangularCovariance(), "partial_fit")


def test_it_has_posteriors(Z):
    sigma = dense(oracles.covariance(Z), 4)
    options = {"n_draws": 400, "random_state": 0}
    posterior = cm.PosteriorCovariance(TriangularCovariance(4), **options).fit(Z)
    # Five Monte Carlo errors.
    assert_close(posterior.covariance_.to_dense(), sigma, 0.02)
    regressor = cm.ConditionalMean(TriangularCovariance(4))
    posterior = cm.PosteriorRegressor(regressor, **options).fit(Z[:, :15], Z[:, 15:])
    lower, upper = posterior.coef_interval()
    coef = oracles.conditional(sigma, 15)[0]
    assert lower[0, -1] < coef[0, -1] < upper[0, -1]


def test_a_family_cannot_read_more_than_it_needs(Z):
    @dataclass(frozen=True, eq=False)
    class Careless(Triangular):
        def path(self, sample):
            sample.gram()
            yield from super().path(sample)

    class CarelessCovariance(TriangularCovariance):
        def _family(self, grid):
            return Careless(grid)

    with pytest.raises(TypeError, match=r"Needs\(gram=True\)"):
        CarelessCovariance(3).partial_fit(Z)
