"""Each plot shows a known truth where a reader would look for it."""

import matplotlib.pyplot as plt
import numpy as np
import oracles
import pytest
from oracles import assert_close

import condmean_fast as cm


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def brightest(ax):
    """The axes' coordinates of an image's largest value."""
    image = ax.images[0]
    values = image.get_array()
    row, column = np.unravel_index(values.argmax(), values.shape)
    left, right, bottom, top = image.get_extent()
    x = left + (column + 0.5) * (right - left) / values.shape[1]
    return x, top + (row + 0.5) * (bottom - top) / values.shape[0]


def test_a_band_shows_an_entry_at_its_variable_and_lag():
    ab = np.zeros((4, 30))
    ab[2, 17] = 1
    assert brightest(cm.plot.band(cm.SymmetricBand(ab))) == pytest.approx((17, 2))


def test_a_long_band_is_averaged_to_a_screen_of_pixels():
    ab = np.zeros((1, 10**6))
    ab[0, 600_000:600_500] = 1
    ax = cm.plot.band(cm.SymmetricBand(ab))
    assert ax.images[0].get_array().shape == (1, 2000)
    assert 600_000 <= brightest(ax)[0] <= 600_500


def test_an_operator_shows_a_coefficient_at_its_covariate_and_response(rng):
    X = rng.standard_normal((200, 60))
    Y = 0.1 * rng.standard_normal((200, 5))
    Y[:, 3] += X[:, 52]
    model = cm.ConditionalMean(cm.RidgeCovariance(0.1)).fit(X, Y)
    assert brightest(cm.plot.operator(model.operator_)) == pytest.approx((52, 3))


def test_a_tuning_curve_peaks_at_the_true_bandwidth(rng):
    noise = rng.standard_normal((300, 42))
    Z = noise[:, 2:] + 0.6 * noise[:, :-2]
    model = cm.BandedCovariance([0, 1, 2, 20], [0.01, 0.1]).fit(Z)
    k, score = cm.plot.tuning_curve(model).lines[0].get_data()
    assert k[np.argmax(score)] == 2
    with pytest.raises(ValueError, match="`parameter`"):
        cm.plot.tuning_curve(model, "ridge")


def test_a_forecast_continues_its_curve_inside_nested_bands(rng):
    Z = oracles.curves(rng, 200, 20, 0.8)
    model = cm.ConditionalMean().fit(Z[1:, :15], Z[1:, 15:])
    ax = cm.plot.forecast(model, Z[0, :15], Z[0, 15:])
    lines = {line.get_label(): line.get_xydata() for line in ax.lines}
    shown = np.vstack([lines["Observed"], lines["Outcome"]])
    assert_close(shown, np.column_stack([np.arange(20), Z[0]]))
    bands = {band.get_label(): band.get_paths()[0] for band in ax.collections}
    assert bands["90% pointwise"].contains_points(lines["Forecast"][1:-1]).all()
    outer, inner = (
        bands[f"90% {name}"].get_extents() for name in ("simultaneous", "pointwise")
    )
    assert outer.y0 < inner.y0 < inner.y1 < outer.y1


def test_coverage_follows_the_diagonal_until_the_noise_grows(rng):
    Z = oracles.curves(rng, 2000, 20, 0.8)
    X = Z[:, :15]
    Y = Z[:, 15:]
    model = cm.ConditionalMean().fit(X[:1000], Y[:1000])
    for line in cm.plot.coverage(model, X[1000:], Y[1000:]).lines[1:]:
        assert np.abs(line.get_ydata() - line.get_xdata()).max() < 0.07
    noisy = Y[1000:] + 3 * Y.std() * rng.standard_normal((1000, 5))
    for line in cm.plot.coverage(model, X[1000:], noisy).lines[1:]:
        assert (line.get_ydata() < line.get_xdata() - 0.2).all()
