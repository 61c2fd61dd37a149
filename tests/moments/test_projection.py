"""Predictions read rows in place, by rows, by columns or packed, whichever their form
allows.
"""

import numpy as np
import oracles
import pytest
from oracles import assert_close

import condmean_fast as cm


@pytest.mark.parametrize("seed", range(60))
def test_any_shape_layout_and_type(seed):
    rng = np.random.default_rng(seed)
    d = rng.choice([1, 3, 4, 9, 15, 130, 511, 514, 1030])
    q = rng.choice([1, 2, 4, 5, 9, 18])
    X, Y = oracles.spectra(rng, 40, d, q)
    model = cm.InverseRegression("diagonal", debias=False, cv=4).fit(X, Y)
    rows = (
        rng.normal(0, 2, (rng.choice([1, 2, 7, 8, 17, 121, 500]), d)) + X[0]
    ).astype(("f8", "f4", "i2")[seed % 3])
    expected = rows.astype(float) @ model.coef_.T + model.intercept_
    volumes = model.predict_region(rows.astype(float), method="plugin").log_volume
    for form in oracles.layouts(rows).values():
        assert_close(model.predict(form), expected, 1e-12)
        region = model.predict_region(form, method="plugin")
        assert_close(region.center, expected)
        assert_close(region.log_volume, volumes)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    "model",
    [cm.InverseRegression("diagonal"), cm.ConditionalMean(cm.RidgeCovariance(1.0))],
)
def test_a_gap_is_found_in_any_place(rng, model, order):
    X, Y = oracles.spectra(
        rng, 30, 521, 20 if isinstance(model, cm.ConditionalMean) else 3
    )
    model.fit(X, Y)
    for row, column in ((0, 0), (29, 520), (28, 511), (13, 512)):
        rows = X.copy(order)
        rows[row, column] = np.nan
        with pytest.raises(
            ValueError, match=f"`X` contains NaN at row {row}, column {column}"
        ):
            model.predict(rows)


@pytest.mark.parametrize("n_columns", [1, 7, 8, 13, 70])
def test_an_operator_takes_any_number_of_columns(rng, n_columns):
    Z = oracles.curves(rng, 50, 90)
    dense = oracles.adjust(oracles.taper(oracles.covariance(Z), 7), 0.3)
    operator = cm.conditional_operator(cm.tapered_covariance(Z, 7), 70, eps=0.3)
    B = rng.standard_normal((70, n_columns))
    for form in oracles.layouts(B).values():
        assert_close(operator @ form, oracles.conditional(dense, 70)[0] @ B)
    B[68, -1] = np.inf
    with pytest.raises(ValueError, match=f"infinity at row 68, column {n_columns - 1}"):
        operator @ B
