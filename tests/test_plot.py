import matplotlib.pyplot as plt
import numpy as np
import oracles
import pytest
from oracles import assert_close

import condmean_fast as cm


@pytest.fixture
def fitted(rng):
    Z = oracles.curves(rng, 60, 20, 0.8)
    yield cm.ConditionalMean(cm.TaperedCovariance([2, 4], [0.1, 0.5])).fit(Z[:, :15], Z[:, 15:]), Z[:, :15], Z[:, 15:]
    plt.close("all")


def test_images_show_the_entries(fitted):
    model, X, _ = fitted
    cov = cm.banded_covariance(X, 3)
    assert_close(cm.plot.band(cov).images[0].get_array().filled(0), cov.ab)
    assert_close(cm.plot.operator(model.operator_, n_covariates=4).images[0].get_array().data, model.coef_[:, -4:])
    assert cm.plot.band(cm.SymmetricBand(np.ones((1, 10**6)))).images[0].get_array().shape == (1, 2000)


def test_curves_show_the_models_numbers(fitted):
    model, X, Y = fitted
    scores = model.cv_results_["mean_test_score"].reshape(2, 2)
    assert_close(cm.plot.tuning_curve(model).lines[0].get_ydata(), scores.max(axis=1))
    assert_close(cm.plot.forecast(model, X[0], Y[0]).lines[1].get_ydata(), model.predict(X[:1])[0])
    joint = cm.plot.coverage(model, X, Y, levels=[0.5]).lines[1].get_ydata()
    assert_close(joint, [model.predict_region(X, 0.5).contains(Y).mean()])
    with pytest.raises(ValueError, match="`parameter`"):
        cm.plot.tuning_curve(model, "ridge")
