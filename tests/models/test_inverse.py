import numpy as np
import oracles
import pytest
from oracles import assert_close
from scipy import linalg, stats
from sklearn.model_selection import KFold

import condmean_fast as cm


def paper(**options):
    return cm.InverseRegression("diagonal", **{"debias": False, "cv": False} | options)


@pytest.mark.parametrize(
    ("d", "n_targets"), [(1, 1), (7, 3), (1030, 2), (530, 4), (300, 5), (270, 9)]
)
def test_parameters_predictions_and_closed_form_folds(rng, d, n_targets):
    X, Y = oracles.spectra(rng, 35, d, n_targets)
    model = paper(cv="loo").fit(X, Y)
    parameters = oracles.inverse_parameters(X, Y)
    coef, features, residual = oracles.forward(*parameters)
    fitted = (
        model.inverse_coef_,
        model.target_covariance_,
        model.noise_covariance_,
        model.feature_covariance_,
    )
    for ours, expected in zip(fitted, (*parameters, features), strict=True):
        assert_close(np.asarray(ours), expected)
    assert_close(model.residual_covariance_, residual)
    for form in oracles.layouts(X).values():
        assert_close(
            model.predict(form), (X - X.mean(axis=0)) @ coef.T + Y.mean(axis=0)
        )
    for i in (0, 17, 34):
        rest = np.arange(35) != i
        assert_close(
            model.cv_residuals_[i],
            Y[i] - paper().fit(X[rest], Y[rest]).predict(X[i : i + 1])[0],
        )


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_closed_form_equals_refits_on_awkward_columns(rng, fit_intercept):
    X, Y = oracles.spectra(rng, 25, 9, 2)
    # dead, and alive in one row only
    X[:, 2] = 0
    X[:, 5] = np.arange(25) == 7
    Y = np.column_stack([Y, 5 * fit_intercept - Y.sum(axis=1), np.zeros(25)])
    model = paper(cv="loo", fit_intercept=fit_intercept).fit(X, Y)
    for train, test in KFold(25).split(X):
        refit = paper(fit_intercept=fit_intercept).fit(X[train], Y[train])
        assert_close(model.cv_residuals_[test], Y[test] - refit.predict(X[test]), 1e-8)
    assert_close(
        model.coef_[:2], paper(fit_intercept=fit_intercept).fit(X, Y[:, :2]).coef_, 1e-8
    )
    assert not model.coef_[:, 2].any()


def test_a_noise_free_feature_is_trusted(rng):
    X, Y = oracles.spectra(rng, 30, 5, 1)
    X[:, 0] = 3 * Y[:, 0]
    assert_close(cm.InverseRegression("diagonal").fit(X, Y).predict(X), Y, 1e-6)


def test_agrees_with_xllim():
    case = oracles.peer("xLLiM-gllim")
    rows = case["inputs"]
    # The peer adds 1e-8 to its variances.
    assert_close(
        paper().fit(rows["Y_train"], rows["T_train"]).predict(rows["Y_test"]),
        case["outputs"]["T_pred"],
        1e-6,
    )


def test_the_papers_prediction_region(rng):
    X, Y = oracles.spectra(rng, 40, 9, 3)
    parameters = oracles.inverse_parameters(X, Y)
    theta = oracles.forward_variation(*parameters, 39, False)
    residual = oracles.forward(*parameters)[2]
    region = paper().fit(X, Y).predict_region(X[:4], 0.9, method="plugin")
    for i, x in enumerate(X[:4] - X.mean(axis=0)):
        pick = np.kron(np.eye(3), x)
        shape = (pick @ theta @ pick.T + residual) * stats.chi2.ppf(0.9, 3)
        edge = linalg.cholesky(shape, lower=True) @ [0.6, 0.0, 0.8]
        assert list(
            region[i].contains(region.center[i] + np.outer([0.999, 1.001], edge))
        ) == [True, False]
        assert_close(region[i].bounds()[1] - region[i].center, np.sqrt(np.diag(shape)))
        assert region.log_volume[i] == pytest.approx(
            np.log(4 / 3 * np.pi) + np.linalg.slogdet(shape)[1] / 2
        )


def test_debiasing(rng):
    X, Y, _ = cm.datasets.make_inverse_regression(
        260, 4000, 2, snr=50, random_state=rng
    )
    X, Y, X_new, Y_new = X[:60], Y[:60], X[60:], Y[60:]
    plain = paper(cv="loo").fit(X, Y)
    model = paper(debias="auto", cv="loo").fit(X, Y)
    gain = linalg.lstsq(np.column_stack([np.ones(60), Y - plain.cv_residuals_]), Y)[0]
    assert_close(model.predict(X_new), gain[0] + plain.predict(X_new) @ gain[1:])
    assert_close(model.forward_coef_, plain.coef_)

    slopes, targets, noise = oracles.inverse_parameters(X[:, :300], Y)
    estimated = slopes.T @ linalg.solve(noise, slopes)
    c = 59 / 55
    signal = estimated - c * 300 * linalg.inv(59 * targets)
    assert linalg.eigvalsh(signal)[0] > 0
    expected = (
        targets
        @ signal
        @ linalg.solve(
            signal @ targets @ signal + c * estimated, linalg.solve(noise, slopes).T
        )
    )
    assert_close(paper(debias=True).fit(X[:, :300], Y).coef_, expected)
    for debiased in (model, paper(debias="auto").fit(X, Y)):
        assert np.var(debiased.predict(X_new) - Y_new) < 0.5 * np.var(
            plain.predict(X_new) - Y_new
        )


@pytest.mark.parametrize("noise", ["diagonal", "auto"])
def test_novelty(rng, noise):
    X, Y = oracles.spectra(rng, 1300, 60, 2)
    model = cm.InverseRegression(noise).fit(X[:299], Y[:299])
    assert 0.05 < np.mean(model.novelty(X[299:]) <= 0.1) < 0.15
    assert_close(model.novelty(X[299:, ::-1]), np.full(1001, 1 / 300))


@pytest.mark.parametrize("shape", [(9, 2), (2, 9), (3, 3)])
def test_invert_regression_is_its_own_inverse(rng, shape):
    slopes = rng.standard_normal(shape)
    inputs = np.eye(shape[1]) + 0.3
    noise = rng.uniform(1, 2, shape[0])
    for given in (noise, np.diag(noise), cm.SymmetricBand([noise])):
        there = cm.invert_regression(slopes, inputs, given)
        expected = (
            *oracles.forward(slopes, inputs, np.diag(noise)),
            slopes,
            inputs,
            np.diag(noise),
        )
        for ours, dense in zip(
            (*there, *cm.invert_regression(*there)), expected, strict=True
        ):
            assert_close(np.asarray(ours), dense)
    with pytest.raises(
        ValueError, match="`noise_covariance` must be symmetric and positive definite"
    ):
        cm.invert_regression(slopes, inputs, -noise)


def test_inversion_stays_compact_in_both_directions(rng):
    noise = rng.uniform(1, 2, 300_000)
    back = cm.invert_regression(
        *cm.invert_regression(rng.standard_normal((300_000, 2)) / 100, np.eye(2), noise)
    )
    assert_close(back[2].diagonal(), noise)


def test_too_few_rows_for_the_targets(rng):
    with pytest.raises(ValueError, match="at least 7 training rows"):
        paper().fit(*oracles.spectra(rng, 6, 10, 5))
