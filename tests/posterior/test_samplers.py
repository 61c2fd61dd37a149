import numpy as np
import oracles
import pytest
from oracles import assert_close
from scipy import stats
from threadpoolctl import threadpool_limits

import condmean_fast as cm


def bands(Z, k, n_draws=16, **options):
    covariance = cm.BandedCovariance(k, 1e-9, standardize=False)
    model = cm.PosteriorCovariance(
        covariance, n_draws=n_draws, random_state=0, **options
    ).fit(Z)
    return model, np.array([draw.ab for draw in model.iter_draws()])


@pytest.mark.parametrize(
    ("sampler", "p"), [("exact", 6), ("exact", 100), ("windowed", 6), ("windowed", 830)]
)
def test_neighbours_have_the_inverse_wishart_law(rng, sampler, p):
    """The larger orders cross a panel of the exact sampler and a chunk of the windowed
    one.
    """
    Z = oracles.curves(rng, 15, p)
    scale = rng.uniform(1, 3, p)
    draws = bands(Z, 1, 1500, sampler=sampler, prior_df=p + 4, prior_scale=scale)[1]
    posterior = 15 * oracles.covariance(Z) + np.diag(scale)
    for j in (0, p // 2, p - 2):
        expected = stats.invwishart(4 + 14 + 2, posterior[j : j + 2, j : j + 2]).rvs(
            4000, random_state=rng
        )
        assert stats.ks_2samp(draws[:, 1, j], expected[:, 0, 1]).pvalue > 1e-4
        # The adjustment moves every variance alike, so their differences keep their
        # law.
        differences = (
            draws[:, 0, j] - draws[:, 0, j + 1],
            expected[:, 0, 0] - expected[:, 1, 1],
        )
        assert stats.ks_2samp(*differences).pvalue > 1e-4


@pytest.mark.parametrize("sampler", ["exact", "windowed"])
def test_one_seed_gives_the_same_draws_in_any_threads_and_batches(
    rng, sampler, monkeypatch
):
    Z = oracles.curves(rng, 30, 90)
    with threadpool_limits(1):
        model, expected = bands(Z, 3, 43, sampler=sampler)
    monkeypatch.setattr("condmean_fast._batches.BATCH_FLOATS", 1)
    with threadpool_limits(2):
        again, draws = bands(Z, 3, 43, sampler=sampler)
    assert np.array_equal(draws, expected)
    assert_close(again.covariance_.ab, expected.mean(axis=0), 1e-14)
    for level in (0.1, 0.9, 0.99):
        for fitted in (model, again):
            bounds = [bound.ab for bound in fitted.covariance_interval(level)]
            assert_close(
                bounds,
                np.quantile(expected, [(1 - level) / 2, (1 + level) / 2], axis=0),
            )


def test_agrees_with_bspcov():
    case = oracles.peer("bspcov-bandPPP")
    given = case["arguments"]
    theirs = {name: np.array(value) for name, value in case["outputs"].items()}
    covariance = cm.BandedCovariance(
        given["k"], given["eps"], standardize=False, assume_centered=True
    )
    prior = {
        "prior_df": given["prior"]["nu"],
        "prior_scale": np.diag(given["prior"]["A"]),
    }
    model = cm.PosteriorCovariance(
        covariance, n_draws=20_000, random_state=0, **prior
    ).fit(case["inputs"]["X"])
    ours = (model.covariance_, *model.covariance_interval(0.95))
    # Five Monte Carlo errors of a difference, in posterior standard deviations.
    for matrix, name, limit in zip(
        ours, ("mean", "q025", "q975"), (0.05, 0.2, 0.2), strict=True
    ):
        assert np.all(np.abs(matrix.to_dense() - theirs[name]) <= limit * theirs["sd"])
