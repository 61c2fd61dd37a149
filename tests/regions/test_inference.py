import numpy as np
import oracles
import pytest
from oracles import assert_close
from scipy import stats

import condmean_fast as cm


def paper(X, Y):
    return cm.InverseRegression("diagonal", debias=False, cv=False).fit(X, Y)


@pytest.mark.filterwarnings("ignore:The paper's covariance")
@pytest.mark.parametrize("n_targets", [1, 3])
@pytest.mark.parametrize("method", ["plugin", "calibrated"])
def test_the_statistic_uses_the_delta_methods_covariance(rng, n_targets, method):
    X, Y = oracles.spectra(rng, 50, 8, n_targets)
    theta = oracles.forward_variation(
        *oracles.inverse_parameters(X, Y), 49, everything=method == "calibrated"
    )
    model = paper(X, Y)
    gap = rng.normal(0, 0.05, (n_targets, 8))
    statistic = model.coef_region(0.9, method).statistic(model.coef_ + gap)
    assert statistic == pytest.approx(
        gap.ravel() @ np.linalg.solve(theta, gap.ravel()), rel=1e-7
    )
    if method == "plugin":
        upper = model.coef_interval(0.9, method)[1]
        assert_close(
            (upper - model.coef_).ravel(),
            stats.norm.ppf(0.95) * np.sqrt(np.diag(theta)),
        )
        assert model.coef_region(0.9, method).threshold == pytest.approx(
            stats.chi2.ppf(0.9, gap.size)
        )


def test_a_warning_where_the_papers_covariance_is_singular():
    X, Y, _ = cm.datasets.make_inverse_regression(
        20_000, 5, 1, case=3, snr=1, random_state=0
    )
    with pytest.warns(UserWarning, match="nearly singular"):
        paper(X, Y).coef_region(method="plugin")


@pytest.mark.parametrize("n_targets", [1, 3])
@pytest.mark.parametrize(("n", "d"), [(50, 100), (100, 5), (500, 100)])
def test_confidence_intervals_cover(rng, n, d, n_targets):
    covered = []
    features = np.arange(5)
    for _ in range(150):
        X, Y, truth = cm.datasets.make_inverse_regression(
            n, d, n_targets, case=3, random_state=rng
        )
        model = paper(X, Y)
        pairs = (
            (model.residual_covariance_interval(), truth.residual_covariance),
            (
                model.feature_covariance_interval(0.95, features),
                np.asarray(truth.feature_covariance)[:5, :5],
            ),
            (model.coef_interval(), truth.coef),
        )
        covered.append(
            [
                np.mean((lower <= true) & (true <= upper))
                for (lower, upper), true in pairs
            ]
        )
    # 0.95 less three standard errors.
    assert np.all(np.mean(covered, axis=0) > 0.9), np.mean(covered, axis=0)


def test_the_region_for_the_coefficients_covers(rng):
    samples = (
        cm.datasets.make_inverse_regression(80, 12, 2, case=3, random_state=rng)
        for _ in range(200)
    )
    assert (
        0.72
        < np.mean(
            [
                paper(X, Y).coef_region(0.8).contains(truth.coef)
                for X, Y, truth in samples
            ]
        )
        < 0.88
    )


@pytest.mark.parametrize(("d", "n_targets"), [(6, 1), (6, 2), (3, 2), (2, 3)])
def test_the_exact_laws_equal_a_simulation_of_the_slopes(rng, d, n_targets):
    X, Y = oracles.spectra(rng, 15, d, n_targets)
    (slopes, targets, noise) = oracles.inverse_parameters(X, Y)
    model = paper(X, Y)
    errors = (
        np.sqrt(noise)
        @ rng.standard_normal((20_000, *slopes.shape))
        @ np.linalg.inv(np.linalg.cholesky(14 * targets))
    )
    noisy = slopes + errors
    residuals = np.linalg.inv(
        np.linalg.inv(targets) + noisy.mT @ np.linalg.inv(noise) @ noisy
    )
    features = (noise + noisy @ targets @ noisy.mT)[:, :2, :2]
    for law, draws in (
        (model.residual_covariance_law(), residuals),
        (model.feature_covariance_law([0, 1]), features),
    ):
        assert (
            stats.ks_2samp(
                law.rvs(5000, random_state=0)[:, 0, -1], draws[:, 0, -1]
            ).pvalue
            > 1e-3
        )
        assert_close(law.mean(), draws.mean(axis=0), 0.02)  # Monte Carlo error
        assert_close(
            law.quantile([0.2, 0.8]), np.quantile(draws, [0.2, 0.8], axis=0), 0.03
        )


def test_dead_features_and_collinear_targets(rng):
    X, Y = oracles.spectra(rng, 60, 6, 2)
    model = paper(
        np.column_stack([X, np.ones(60)]), np.column_stack([Y, 1 - Y.sum(axis=1)])
    )
    assert_close(model.coef_interval()[0][:2, :6], paper(X, Y).coef_interval()[0], 1e-8)
    assert model.coef_region().contains(model.coef_)
    assert not model.coef_region().contains(model.coef_ + 0.001)
    assert not np.any(model.feature_covariance_interval(0.9, [6]))


def test_inference_needs_one_diagonal_model(rng):
    X, Y = oracles.spectra(rng, 60, 20, 2)
    with pytest.raises(ValueError, match=r"blend|diagonal"):
        cm.InverseRegression(cm.RidgeCovariance(1)).fit(X, Y).coef_interval()
    blend = cm.InverseRegression([(1, "diagonal"), (1, cm.RidgeCovariance(1))]).fit(
        X, Y
    )
    for call in (
        blend.coef_region,
        blend.residual_covariance_law,
        lambda: blend.noise_covariance_,
    ):
        with pytest.raises(ValueError, match=r"blend|diagonal"):
            call()
    with pytest.raises(ValueError, match="`features`"):
        paper(X, Y).feature_covariance_law([20])


def test_a_constant_feature_changes_no_other_interval(rng):
    X, Y = oracles.spectra(rng, 50, 8, 2)
    model = paper(X, Y)
    padded = paper(np.insert(X, 3, 5.0, axis=1), Y)
    assert_close(padded.coef_interval(), np.insert(model.coef_interval(), 3, 0, axis=2))
    assert padded.coef_region().statistic(0.9 * padded.coef_) == pytest.approx(
        model.coef_region().statistic(0.9 * model.coef_)
    )
