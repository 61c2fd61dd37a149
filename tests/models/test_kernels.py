"""`nonlinear=True`."""

import numpy as np
import oracles
import pytest
from oracles import assert_close
from scipy.spatial import distance
from sklearn.model_selection import KFold

import condmean_fast as cm
from condmean_fast._estimators.automatic import MaternMember


def curved(rng, n):
    X = oracles.curves(rng, n, 12, 0.95)
    level = X.mean(axis=1) / 3
    signal = np.column_stack([level**2, np.cos(2 * level)])
    return X, signal + 0.1 * rng.standard_normal((n, 2))


def test_a_member_is_kernel_ridge_regression_with_an_intercept(rng):
    X, Y = curved(rng, 40)
    gaps = distance.pdist(X / X.std(axis=0))
    scaled = np.sqrt(3) * distance.squareform(gaps) / (2 * np.median(gaps))
    kernel = (1 + scaled) * np.exp(-scaled)
    unit = 1 - kernel.mean()

    def predictions(train):
        n = len(train)
        system = np.ones((n + 1, n + 1))
        system[:n, :n] = kernel[np.ix_(train, train)] + 0.01 * unit * n * np.eye(n)
        system[n, n] = 0
        solution = np.linalg.solve(system, np.vstack([Y[train], [0, 0]]))
        return kernel[:, train] @ solution[:n] + solution[n]

    model = cm.ConditionalMean([MaternMember("identity", 2, 0.01)], cv=5).fit(X, Y)
    assert_close(model.predict(X), predictions(np.arange(40)), 1e-6)
    for train, test in KFold(5).split(X):
        assert_close(model.cv_residuals_[test], (Y - predictions(train))[test], 1e-6)


@pytest.mark.parametrize("make", [cm.ConditionalMean, cm.InverseRegression])
@pytest.mark.parametrize("n", [200, 1400], ids=["exact", "landmarks"])
def test_a_curved_signal_is_found_and_covered(rng, make, n):
    X, Y = curved(rng, n + 1000)
    model = make(nonlinear=True).fit(X[:n], Y[:n])
    assert model.score(X[n:], Y[n:]) > 0.7
    assert make().fit(X[:n], Y[:n]).score(X[n:], Y[n:]) < 0.4
    assert 0.84 < model.predict_region(X[n:], 0.9).contains(Y[n:]).mean() < 0.96
    assert not hasattr(model, "coef_")
    frozen = make(model.components_, cv=False).fit(X[:n], Y[:n])
    assert frozen.score(X[n:], Y[n:]) > model.score(X[n:], Y[n:]) - 0.03


def test_far_from_the_training_rows_the_linear_members_take_over(rng):
    X, Y = curved(rng, 60)
    ridge = cm.RidgeCovariance(0.1)
    blend = [(0.3, ridge), (0.7, MaternMember("root", 2, 0.01))]
    model = cm.ConditionalMean(blend).fit(X, Y)
    far = X[:5] + 1000
    assert_close(
        model.predict(far), cm.ConditionalMean(ridge).fit(X, Y).predict(far), 1e-6
    )


def test_recentring_shifts_every_prediction(rng):
    X, Y = curved(rng, 100)
    model = cm.ConditionalMean(nonlinear=True).fit(X[:60], Y[:60])
    before = model.predict(X)
    model.calibrate(X[60:], before[60:] + 3, recenter=True)
    assert_close(model.predict(X), before + 3)
