import os

import dask.array as da
import numpy as np
import oracles
import pytest
from dask.distributed import Client
from oracles import assert_close
from sklearn.base import clone

import condmean_fast as cm

CHUNKS = [(13, -1), (-1, 11), (25, 17), (60, 2)]


@pytest.mark.parametrize("chunks", CHUNKS)
@pytest.mark.parametrize("k", [0, 5, 60])
def test_band_functions(rng, chunks, k):
    Z = oracles.curves(rng, 60, 40) + 1e4
    weights = rng.integers(0, 3, 60) * (np.arange(60) > 13)
    lazy = da.from_array(Z, chunks)
    assert_close(
        cm.BandMoments(k).update(lazy).covariance().to_dense(),
        oracles.band(oracles.covariance(Z), k),
    )
    expected = oracles.taper(oracles.covariance(Z.repeat(weights, axis=0)), k + 1)
    assert_close(
        cm.tapered_covariance(lazy, k + 1, sample_weight=weights).to_dense(), expected
    )


@pytest.mark.parametrize("chunks", CHUNKS[1:3])
@pytest.mark.parametrize(
    "model",
    [
        cm.ConditionalMean(
            [cm.TaperedCovariance([2, 5], 0.2), cm.BandedPrecision(2, 0.1)], cv=3
        ),
        cm.BlockwiseTapering([2, 4], 2, 0.2, cv=3),
        cm.InverseRegression("diagonal", cv=3),
        cm.InverseRegression(cm.BandedPrecision(3, 0.1), cv=3),
        cm.PosteriorRegressor(
            cm.BlockwiseTapering(3, 2, 0.2, cv=3), n_draws=20, random_state=0
        ),
    ],
)
def test_tuning_calibration_and_lazy_predictions(rng, chunks, model):
    Z = oracles.curves(rng, 60, 40)
    X = Z[:, :37]
    Y = Z[:, 37:]
    lazy = da.from_array(Z, chunks)
    fitted = clone(model).fit(lazy[:, :37], lazy[:, 37:])
    expected = clone(model).fit(X, Y)
    assert_close(fitted.cv_residuals_, expected.cv_residuals_)
    assert isinstance(fitted.predict(lazy[:, :37]), da.Array)
    assert_close(fitted.predict(lazy[:, :37]).compute(), expected.predict(X))
    fitted.calibrate(lazy[:, :37], lazy[:, 37:])
    assert_close(
        fitted.predict_interval(lazy[:, :37]),
        expected.calibrate(X, Y).predict_interval(X),
    )


def test_covariance_estimators_and_novelty(rng):
    Z = oracles.curves(rng, 60, 20)
    lazy = da.from_array(Z, (25, 7))
    model = cm.BandedPrecision([1, 3], 0.1, cv=3)
    assert_close(clone(model).fit(lazy).mahalanobis(lazy), model.fit(Z).mahalanobis(Z))
    inverse = cm.InverseRegression("diagonal", cv=3).fit(lazy[:, 1:], Z[:, 0])
    assert_close(inverse.novelty(lazy[:, 1:]), inverse.novelty(Z[:, 1:]))


@pytest.mark.parametrize(
    "model",
    [
        cm.ConditionalMean(cm.TaperedCovariance(3, 0.1, n_factors=[1, 2]), cv=2),
        cm.ConditionalMean(cm.RidgeCovariance([1, 0.1], target="root"), cv=2),
        cm.InverseRegression(cm.RidgeCovariance(), cv=2),
    ],
)
def test_tall_arrays_need_no_rows_for_factors_and_ridge(rng, model):
    Z = oracles.curves(rng, 40, 10)
    lazy = da.from_array(Z, (25, 6))
    assert_close(
        clone(model).fit(lazy[:, :8], lazy[:, 8:]).coef_,
        clone(model).fit(Z[:, :8], Z[:, 8:]).coef_,
    )


@pytest.mark.parametrize("nonlinear", [False, True])
@pytest.mark.parametrize("make", [cm.ConditionalMean, cm.InverseRegression])
@pytest.mark.parametrize(("n", "p"), [(2000, 40), (80, 300), (60, 4100)])
def test_auto_is_as_good_as_in_memory(rng, make, nonlinear, n, p):
    Z = oracles.curves(rng, n + 300, p, 0.9)
    Z += 2 * rng.standard_normal((n + 300, 1))
    lazy = da.from_array(Z[:n], (n // 2, p // 2))
    X = Z[n:, :-2]
    Y = Z[n:, -2:]
    model = make(nonlinear=nonlinear).fit(lazy[:, :-2], lazy[:, -2:])
    expected = make(nonlinear=nonlinear).fit(Z[:n, :-2], Z[:n, -2:])
    assert model.score(X, Y) > expected.score(X, Y) - 0.03
    assert_close(model.predict(da.from_array(X, 200)).compute(), model.predict(X))
    assert model.predict_region(X, 0.9).contains(Y).mean() > 0.78


def test_refusals(rng):
    Z = oracles.curves(rng, 19, 10)
    lazy = da.from_array(Z, (7, 4))
    for model in (
        cm.ConditionalMean(cm.TaperedCovariance(3, 0.1, n_factors=1)),
        cm.baselines.ReducedRank(),
    ):
        with pytest.raises(
            ValueError, match="Dask array, but this model needs all the rows"
        ):
            model.fit(lazy[:, :8], lazy[:, 8:])
    with pytest.raises(ValueError, match="unknown size"):
        cm.banded_covariance(lazy[lazy[:, 0] > 0], 2)
    Z[17, 6] = np.nan
    with pytest.raises(ValueError, match="NaN at row 17, column 6"):
        cm.banded_covariance(da.from_array(Z, (7, 4)), 2)


def test_a_cluster_survives_the_loss_of_a_worker(rng, tmp_path):
    Z = oracles.curves(rng, 200, 60)
    marker = tmp_path / "lost"

    def die_once(chunk, block_id):
        if block_id == (2, 1) and not marker.exists():
            marker.touch()
            os._exit(1)
        return chunk

    lazy = da.from_array(Z, (50, 25)).map_blocks(die_once, meta=np.empty((0, 0)))
    model = cm.ConditionalMean(cm.TaperedCovariance([2, 5], 0.2), cv=3)
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ):
        fitted = clone(model).fit(lazy[:, :55], lazy[:, 55:])
        predicted = fitted.predict(lazy[:, :55]).compute()
    assert marker.exists()
    assert_close(fitted.cv_residuals_, model.fit(Z[:, :55], Z[:, 55:]).cv_residuals_)
    assert_close(predicted, model.predict(Z[:, :55]))
