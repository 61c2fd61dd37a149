"""Agreement with R's rrpack at fixed tuning."""

import oracles
import pytest
from oracles import assert_close

from condmean_fast import baselines


def fit(name, estimator, **params):
    case = oracles.peer(f"rrpack-{name}")
    return estimator(fit_intercept=False, cv=False, **params).fit(
        *case["inputs"].values()
    ), case["outputs"]


def test_reduced_rank():
    model, theirs = fit("rrr-rank", baselines.ReducedRank, rank=3)
    assert_close(model.coef_.T, theirs["coef_fixed_rank"])
    model, theirs = fit("rrr-ann", baselines.ReducedRank, rank=8, alpha=3000)
    assert_close(model.coef_.T, theirs["coef"])


@pytest.mark.parametrize(
    ("name", "estimator", "params"),
    [
        ("srrr", baselines.SparseReducedRank, {"alpha": 25}),
        ("sofar", baselines.SOFAR, {"alpha_d": 3, "alpha_a": 10, "alpha_b": 6}),
    ],
)
def test_sparse_factors(name, estimator, params):
    model, theirs = fit(name, estimator, rank=2, **params)
    # A hundred times the solver's tolerance.
    assert_close(model.coef_.T, theirs["coef"], 1e-4)
    assert model.objective_ == pytest.approx(theirs["objective"], rel=1e-6)
