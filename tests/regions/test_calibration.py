import numpy as np
import oracles
import pytest
from oracles import assert_close
from scipy import stats
from sklearn.base import clone

import condmean_fast as cm
from condmean_fast._fitting.residual_shape import shape_of


def within(bounds, values):
    return (bounds[0] <= values) & (values <= bounds[1])


@pytest.fixture
def rows(rng):
    Z = oracles.curves(rng, 100, 14, 0.8)
    return Z[:, :10], Z[:, 10:]


@pytest.mark.filterwarnings("ignore:No candidate beats")
@pytest.mark.parametrize(
    ("model", "p0", "q"),
    [
        (cm.BlockwiseTapering([2, 5], 2, [0.1, 0.5]), 20, 30),
        (
            cm.ConditionalMean(
                [cm.BandedPrecision([1, 3], 0.1), cm.RidgeCovariance(1)]
            ),
            20,
            5,
        ),
        (
            cm.ConditionalMean(
                [cm.BandedPrecision(1, 0.1), cm.TaperedCovariance(3, 0.3)], cv="loo"
            ),
            5,
            1000,
        ),
        (cm.InverseRegression("diagonal"), 40, 3),
        (cm.baselines.LeastSquares(), 8, 100),
    ],
)
def test_every_kind_of_region_covers_what_it_claims(rng, model, p0, q):
    covered = []
    for _ in range(40):
        Z = oracles.curves(rng, 150, p0 + q, 0.8)
        X = Z[50:, :p0]
        Y = Z[50:, p0:]
        model.fit(Z[:50, :p0], Z[:50, p0:])
        covered.append(
            [
                model.predict_region(X, 0.8).contains(Y).mean(),
                within(model.predict_interval(X, 0.8), Y).mean(),
                within(model.predict_interval(X, 0.8, simultaneous=True), Y)
                .all(axis=1)
                .mean(),
                within(
                    model.predict_interval(X, 0.8, contrasts=np.ones(q)), Y.sum(axis=1)
                ).mean(),
            ]
        )
    # The standard error is 0.011, and folds that train on fewer rows err on the wide
    # side.
    assert np.all(
        (np.mean(covered, axis=0) > 0.765) & (np.mean(covered, axis=0) < 0.87)
    ), np.mean(covered, axis=0)


@pytest.mark.parametrize("cv", [False, 5])
@pytest.mark.parametrize(("level", "rank"), [(0.28, 7), (0.5, 13), (0.96, 24)])
def test_split_conformal_uses_the_exact_rank(rows, cv, level, rank):
    X, Y = rows
    model = cm.BlockwiseTapering(3, 2, 0.2, cv=cv).fit(X[24:], Y[24:])
    X = X[:24]
    Y = Y[:24]
    nudged = Y + 1e-9 * (model.predict(X) - Y)
    for arguments in ({"X": X, "y": Y}, {"residuals": Y - model.predict(X)}):
        assert model.calibrate(**arguments) is model
        assert model.predict_region(X, level).contains(Y).sum() == rank
        assert (
            within(model.predict_interval(X, level), nudged).sum(axis=0) == rank
        ).all()
        assert (
            within(model.predict_interval(X, level, simultaneous=True), nudged)
            .all(axis=1)
            .sum()
            == rank
        )


def test_intervals_are_quantiles_of_the_held_out_residuals(rows):
    X, Y = rows
    model = cm.ConditionalMean().fit(X, Y)
    contrasts = np.array([[1, 1, 1, 1], [1, -1, 0, 0]])
    scaled = model.cv_residuals_ / model._fit.validation.calibration.scales[:, None]
    expected = np.quantile(np.abs(scaled @ contrasts.T), 0.9, axis=0, method="weibull")
    lower, upper = model.predict_interval(X, 0.9, contrasts=contrasts)
    assert_close((upper + lower) / 2, model.predict(X) @ contrasts.T)
    # One scale for each row serves every contrast, and the std too.
    scales = (upper - lower) / 2 / expected
    assert_close(scales[:, 0], scales[:, 1])
    assert_close(
        model.predict(X, return_std=True)[1],
        scales[:, :1] * np.sqrt(np.mean(scaled**2, axis=0)),
    )
    before = model.predict_interval(X)
    assert_close(
        model.calibrate(residuals=100 * Y).fit(X, Y).predict_interval(X), before
    )


@pytest.mark.parametrize(("n", "q"), [(60, 4), (25, 60)])
def test_each_residual_is_scored_under_a_shape_that_did_not_see_it(rng, n, q):
    residuals = oracles.curves(rng, n, q, 0.9) - 1
    shape, distances = shape_of(residuals)
    moments = oracles.covariance(residuals, False)
    weight = 1 - shape.multiply(np.eye(q)[None])[0, 0, 1] / moments[0, 1]
    for i, row in enumerate(residuals):
        others = oracles.covariance(np.delete(residuals, i, axis=0), False)
        expected = row @ np.linalg.solve(
            (1 - weight) * others + weight * np.diag(np.diag(others)), row
        )
        # The diagonal's share is removed to first order.
        assert distances[i] == pytest.approx(expected, rel=0.05)


def test_plugin_regions_are_the_models_own(rows):
    X, Y = rows
    model = cm.ConditionalMean(
        cm.TaperedCovariance(4, 0.2, standardize=False), cv=False
    ).fit(X, Y)
    residual = oracles.conditional(
        oracles.adjust(oracles.taper(oracles.covariance(np.hstack(rows)), 4), 0.2), 10
    )[1]
    errors = Y - model.predict(X)
    region = model.predict_region(X, 0.5, method="plugin")
    assert np.array_equal(
        region.contains(Y),
        np.sum(errors @ np.linalg.inv(residual) * errors, 1) <= stats.chi2.median(4),
    )
    upper = model.predict_interval(X, 0.9, method="plugin", contrasts=np.ones(4))[1]
    assert_close(
        upper,
        model.predict(X).sum(axis=1) + stats.norm.ppf(0.95) * np.sqrt(residual.sum()),
    )
    outline = region[3].plot(responses=(1, 3)).lines[0].get_xydata()
    assert_close(outline.max(axis=0), region[3].bounds()[1][[1, 3]], 1e-3)


@pytest.mark.parametrize("method", ["calibrated", "plugin"])
def test_indexing_and_a_single_response(rows, method):
    X, Y = rows
    for y in (Y, Y[:, 0]):
        region = (
            cm.InverseRegression("diagonal")
            .fit(X, y)
            .predict_region(X, 0.6, method=method)
        )
        assert region.center.shape == region.bounds()[0].shape == y.shape
        for pick in (5, -1, slice(3, 9), [4, 2], np.arange(100) < 3):
            assert np.array_equal(
                region[pick].contains(y[pick]), region.contains(y)[pick]
            )
            assert_close(region[pick].log_volume, region.log_volume[pick])
            assert_close(region[pick].bounds()[1], region.bounds()[1][pick])
    assert_close(np.exp(region.log_volume), np.diff(region.bounds(), axis=0)[0])


@pytest.mark.parametrize(
    "model",
    [
        cm.ConditionalMean(),
        cm.BlockwiseTapering(standardize=False),
        cm.InverseRegression(),
    ],
)
def test_constant_and_collinear_responses(rows, model):
    X, Y = rows
    Y = np.column_stack([Y, 100 - Y.sum(axis=1), np.full(100, 0.1)])
    region = clone(model).fit(X, Y).predict_region(X, 0.9)
    assert region.contains(Y).mean() > 0.85
    assert not region.contains(Y + np.eye(6)[5] * 1e-6).any()
    assert np.all(np.array(region.bounds())[:, :, 5] == 0.1)
    assert np.isfinite(region.log_volume).all()


def test_errors_name_the_remedy(rows):
    X, Y = rows
    model = cm.BlockwiseTapering(3, 2, 0.2, cv=False).fit(X, Y)
    for call, message in (
        (lambda: model.predict_region(X), "calibrate.*plugin"),
        (lambda: model.predict(X, return_std=True), "calibrate.*plugin"),
        (lambda: model.predict_interval(X, 95), "between 0 and 1"),
        (lambda: model.predict_interval(X, method="bayes"), "`method`"),
        (lambda: model.calibrate(X), "either"),
        (lambda: model.calibrate(X, Y[:5]), "100 rows"),
        (lambda: model.calibrate(residuals=Y[:, :2]), r"\(n, 4\)"),
        (lambda: model.calibrate(X[:18], Y[:18]).predict_region(X), "at least 19"),
        (lambda: model.predict_interval(X, 0.5, contrasts=[1, 1]), "`contrasts`"),
        (
            lambda: model.predict_region(X, 0.5).contains(Y[:5]),
            "shape of the predictions",
        ),
        (lambda: model.predict_region(X, 0.5).plot(), r"region\[i\]"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
