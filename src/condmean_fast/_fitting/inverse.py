"""Fitting an inverse regression, whose members share the regression on targets."""

from dataclasses import replace

from .._data.dataset import Dataset
from .._data.moments import Needs
from .._families.inverse.regression import regress_on_targets
from .._typing import ArrayLike
from .._validation import check_row_count
from .fit import Fit
from .plan import Plan
from .regression import fit_regression


def fit_inverse_regression(plan: Plan, data: Dataset, groups: ArrayLike) -> Fit:
    check_row_count("X", data.n_rows, 2, "a regression")
    if data.n_responses >= data.n_rows - 1 > 1 and data.n_responses > data.n_covariates:
        raise ValueError(
            f"`y` has {data.n_responses} columns and `X` only {data.n_covariates}, but "
            "inverse regression needs more rows than targets, and has "
            f"{data.n_rows}. Are X and y swapped? X holds the many features."
        )
    fit = fit_regression(plan, data, groups)
    if not plan.blends:
        return fit
    moments = data.moments(Needs(n_targets=data.n_responses), plan.center)
    return replace(fit, target_regression=regress_on_targets(moments)[0])
