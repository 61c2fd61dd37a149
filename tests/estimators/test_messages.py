"""Input that must be refused, and what the refusal says."""

import dask.array as da
import numpy as np
import oracles
import pandas as pd
import pytest
from oracles import assert_close

import condmean_fast as cm


@pytest.fixture
def rows(rng):
    return np.hsplit(oracles.curves(rng, 40, 12, 0.8), [9])


@pytest.fixture
def model(rows):
    return cm.ConditionalMean().fit(*rows)


@pytest.mark.parametrize("labels", [np.arange(900, 909), np.arange(9) + 0.5])
def test_labels_of_any_type_must_keep_their_order(rows, labels):
    X = pd.DataFrame(rows[0], columns=labels)
    Y = pd.DataFrame(rows[1], columns=list("abc"))
    swapped = Y[list("cba")]
    model = cm.BlockwiseTapering(3, 2, 0.1).fit(X, Y)
    chunks = cm.BlockwiseTapering(3, 2, 0.1).partial_fit(X, Y).partial_fit(*rows)
    for call in (
        lambda: model.predict(X.iloc[:, ::-1]),
        lambda: model.score(X, swapped),
        lambda: model.predict_region(X, 0.9).contains(swapped),
        lambda: model.calibrate(residuals=swapped),
        lambda: chunks.partial_fit(X, swapped),
        lambda: cm.BandMoments(1).update(Y).update(swapped),
    ):
        with pytest.raises(ValueError, match="order"):
            call()


def test_masks_are_seen_in_any_wrapping(rows, model):
    X, Y = (np.ma.masked_greater(each, 1) for each in rows)

    class Variable:
        def __array__(self, dtype=None, copy=None):
            return X

    lazy_X, lazy_Y = (da.from_array(each, asarray=False) for each in (X, Y))
    for call in (
        lambda: cm.banded_covariance(Variable(), 1),
        lambda: cm.banded_covariance(list(X), 1),
        lambda: model.novelty(lazy_X),
        lambda: model.score(rows[0], lazy_Y),
        lambda: model.calibrate(lazy_X, rows[1]),
        lambda: model.predict_region(rows[0], 0.9).contains(lazy_Y),
    ):
        with pytest.raises(ValueError, match="mask"):
            call()


def test_any_true_byte_counts_as_one():
    flags = np.array([[255, 0], [0, 255]], "u1").view(bool)
    assert_close(cm.banded_covariance(flags, 0).diagonal(), [0.25, 0.25])


def test_weights_cannot_be_taken_for_groups(rows):
    with pytest.raises(TypeError, match="positional"):
        cm.ConditionalMean().fit(*rows, np.ones(40))


def test_a_fit_cannot_be_changed_from_outside(rows):
    ridge = cm.RidgeCovariance([1, 2])
    model = cm.ConditionalMean([ridge, cm.BandedPrecision(1, 0.1)]).fit(*rows)
    before = repr(model.components_)
    ridge.set_params(standardize=False)
    model.set_params(covariance="auto")
    assert repr(model.components_) == before
    with pytest.raises(ValueError, match="read-only"):
        model.cv_residuals_[0] = 0


def test_matvec_acts_on_the_last_axis(rng, rows):
    cov = cm.tapered_covariance(rows[0], 3)
    operator = cm.conditional_operator(cov, 6, eps=0.1)
    batch = rng.standard_normal((9, 9))
    assert_close(cov.matvec(batch), batch @ cov.to_dense())
    assert_close(operator.matvec(batch[:6, :6]), batch[:6, :6] @ operator.to_dense().T)
    assert_close(operator.rmatvec(batch[:3, :3]), batch[:3, :3] @ operator.to_dense())


@pytest.mark.parametrize("size", [1e-160, 1e-170])
def test_values_whose_squares_underflow(rows, size):
    with pytest.raises(ValueError, match="so small"):
        cm.ConditionalMean().fit(rows[0] * size, rows[1])


def test_each_message_names_the_real_cause(rows, model):
    X, Y = rows
    frame = pd.DataFrame(X, columns=list("abcdefghi"), index=np.arange(40) + 100)
    frame.loc[107, "c"] = np.nan
    posterior = cm.PosteriorCovariance(cm.BandedCovariance(1, 0.1), n_draws=10**12)
    for call, message in (
        (lambda: posterior.fit(X), "`n_draws`"),
        (lambda: model.fit(X, Y, groups=["a", None] * 20), "`groups`"),
        (lambda: cm.InverseRegression().fit(X[:2], Y[:2]), "`X`.* rows"),
        (lambda: cm.InverseRegression().fit(Y[:8], X[:8]), "swap"),
        (lambda: model.fit(frame, Y), "107.*'c'"),
        (lambda: model.predict(frame.iloc[0]), "to_frame"),
        (lambda: model.predict_interval(X, [0.5, 0.9]), "one number"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def test_the_advice_for_inference_on_a_blend_works(rows):
    with pytest.raises(ValueError, match=r"noise=.diagonal"):
        cm.InverseRegression().fit(*rows).coef_interval()
    lower, upper = cm.InverseRegression(noise="diagonal").fit(*rows).coef_interval()
    assert (lower < upper).all()
