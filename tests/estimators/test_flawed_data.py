"""The defaults on data with ordinary flaws."""

import numpy as np
import oracles
import pytest
from oracles import assert_close

import condmean_fast as cm

pytestmark = pytest.mark.filterwarnings("ignore:No candidate beats")


def within(bounds, values):
    return (bounds[0] <= values) & (values <= bounds[1])


def mixtures(rng, n, n_features=80, noise=0.05):
    """Spectra of six substances, of which two are assayed."""
    amounts = rng.standard_normal((n, 6))
    offsets = np.linspace(0, 1, n_features) - np.linspace(0.1, 0.9, 6)[:, None]
    X = amounts @ np.exp(-((offsets / 0.12) ** 2))
    X += noise * rng.standard_normal(X.shape)
    return X, amounts[:, 2:4] + 0.1 * rng.standard_normal((n, 2))


@pytest.mark.parametrize("make", [cm.ConditionalMean, cm.InverseRegression])
def test_one_wild_cell_changes_little(rng, make):
    X, Y = mixtures(rng, 900)
    clean = 1 - make().fit(X[:400], Y[:400]).score(X[400:], Y[400:])
    X[123, 30] = 9999
    model = make().fit(X[:400], Y[:400])
    predicted, std = model.predict(X[400:], return_std=True)
    assert 1 - model.score(X[400:], Y[400:]) < 1.3 * clean
    assert np.median(std) < 1.3 * np.std(predicted - Y[400:])
    assert model.cv_novelty_.argmin() == 123


def test_one_wild_cell_does_not_choose_a_covariance(rng):
    Z = oracles.curves(rng, 600, 60, 0.9)
    clean = cm.BandedPrecision().fit(Z).best_params_
    Z[123, 30] = 9999
    params = cm.BandedPrecision().fit(Z).best_params_
    assert params["k"] >= clean["k"] and params["ridge"] <= 0.01


@pytest.mark.parametrize("jitter", [0, 0.01])
@pytest.mark.parametrize("make", [cm.ConditionalMean, cm.InverseRegression])
def test_repeated_scans_need_no_groups(rng, make, jitter):
    covered = []
    for _ in range(6):
        X, Y = mixtures(rng, 340, noise=0.3)
        scans = np.tile(X[:40], (3, 1)) + jitter * rng.standard_normal((120, 80))
        model = make().fit(scans, np.tile(Y[:40], (3, 1)))
        covered.append(within(model.predict_interval(X[40:], 0.9), Y[40:]).mean())
    assert 0.85 < np.mean(covered) < 0.96


def test_sorted_rows_have_the_held_out_error_of_shuffled_ones(rng):
    ratios = []
    for _ in range(6):
        X, Y = mixtures(rng, 100)
        X = X + 0.4 * X**2
        y = np.exp(Y[:, 0] / 2)
        order = np.argsort(y)
        fits = [cm.InverseRegression().fit(X[at], y[at]) for at in (order, slice(None))]
        ratios.append(fits[0].cv_residuals_.std() / fits[1].cv_residuals_.std())
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)


def test_responses_that_were_constant_in_training_keep_the_guarantee(rng):
    Z = oracles.curves(rng, 2060, 110)
    X = Z[:, :10]
    Y = rng.poisson(np.exp(Z[:, 10:] / 2 - 4))
    model = cm.ConditionalMean().fit(X[:60], Y[:60]).calibrate(X[60:1060], Y[60:1060])
    X = X[1060:]
    Y = Y[1060:]
    band = model.predict_interval(X, 0.9, simultaneous=True)
    assert within(band, Y).all(axis=1).mean() > 0.86
    region = model.predict_region(X, 0.9)
    assert within(region.bounds(), Y)[region.contains(Y)].all()


@pytest.mark.parametrize("limit", [0.1, 0.3, 0.7])
def test_bounds_hold_values_that_tie_at_a_detection_limit(rng, limit):
    X = rng.standard_normal((2100, 10))
    Y = np.where(rng.random((2100, 80)) < 0.05, rng.uniform(5, 14, (2100, 80)), limit)
    model = cm.BlockwiseTapering().fit(X[:100], Y[:100])
    model.calibrate(X[100:1100], Y[100:1100])
    covered = within(model.predict_interval(X[1100:], 0.9), Y[1100:])
    assert covered.mean(axis=0).min() > 0.84


def test_without_signal_inverse_regression_predicts_about_the_mean(rng):
    scores = []
    for _ in range(10):
        X = rng.standard_normal((330, 50))
        Y = rng.standard_normal((330, 10))
        scores.append(cm.InverseRegression().fit(X[:30], Y[:30]).score(X[30:], Y[30:]))
    assert np.mean(scores) > -0.1


@pytest.mark.parametrize("flaw", ["strong sample", "rounded shares", "no noise"])
def test_inverse_regression_always_fits(rng, flaw):
    Y = (100 * rng.dirichlet([2, 2, 2], 40)).round(4)
    if flaw == "strong sample":
        Y[3] *= 100
    noise = {"strong sample": 1e-4, "rounded shares": 1, "no noise": 0}[flaw]
    X = Y @ rng.random((3, 50)) + rng.normal(0, noise, (40, 50))
    assert cm.InverseRegression().fit(X, Y).score(X, Y) > 0.99


def test_a_candidate_that_fails_is_skipped(rng):
    X, Y = np.hsplit(oracles.curves(rng, 10, 30), [25])
    model = cm.ConditionalMean(cm.BandedPrecision([1, 20], 0), cv=5).fit(X, Y)
    assert model.best_params_["k"] == 1
    assert model.cv_results_["mean_test_score"][1] == -np.inf


def test_a_frozen_blend_is_still_debiased(rng):
    X, Y = mixtures(rng, 560, 1500, noise=8)
    model = cm.InverseRegression().fit(X[:60], Y[:60])
    frozen = cm.InverseRegression(model.components_, cv=False).fit(X[:60], Y[:60])
    assert frozen.score(X[60:], Y[60:]) > model.score(X[60:], Y[60:]) - 0.02


def test_a_tuned_posterior_covers_with_few_rows(rng):
    noise = rng.standard_normal((50, 602))
    Z = (noise[:, 2:] + 0.3 * noise[:, 1:-1] + 0.2 * noise[:, :-2]) / np.sqrt(1.13)
    model = cm.PosteriorCovariance(cm.BandedCovariance(), n_draws=300, random_state=0)
    bounds = [band.ab[1, :-1] for band in model.fit(Z).covariance_interval(0.95)]
    assert 0.88 < within(bounds, 0.36 / 1.13).mean() < 0.99


def test_the_tuned_taper_keeps_strong_correlations(rng):
    Z = oracles.curves(rng, 400, 30, 0.5).repeat(8, axis=1)
    Z += 0.05 * rng.standard_normal(Z.shape)
    model = cm.TaperedCovariance().fit(Z)
    assert (model.covariance_.ab[1, ::8] / model.covariance_.ab[0, ::8]).min() > 0.88
    refit = cm.TaperedCovariance(**model.best_params_).fit(Z)
    assert_close(refit.covariance_.ab, model.covariance_.ab)


def test_a_tiny_ridge_imputes_as_the_dense_formula_does(rng):
    Z = oracles.curves(rng, 14, 9)
    model = cm.RidgeCovariance(1e-12, standardize=False).fit(Z)
    coef, _ = oracles.conditional(oracles.covariance(Z) + 1e-12 * np.eye(9), 6)
    row = np.where(np.arange(9) < 6, Z[:1], np.nan)
    expected = Z.mean(0)[6:] + coef @ (Z[0] - Z.mean(0))[:6]
    assert_close(model.impute(row)[0, 6:], expected, 1e-9)


def test_plugin_intervals_are_centred_on_the_predictions(rng):
    X, Y = mixtures(rng, 40, 900, noise=3)
    model = cm.InverseRegression("diagonal").fit(X, Y)
    bounds = model.predict_interval(X, method="plugin")
    assert_close(np.mean(bounds, axis=0), model.predict(X))


def test_chunks_equal_a_fit_that_does_not_resample(rng):
    X, Y = mixtures(rng, 60, noise=1)
    chunks = cm.InverseRegression("diagonal").partial_fit(X[:25], Y[:25])
    whole = cm.InverseRegression("diagonal", cv=False).fit(X, Y)
    assert_close(chunks.partial_fit(X[25:], Y[25:]).coef_, whole.coef_)
