"""Fitting a regressor: cross-validate, select, blend, debias and calibrate."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._data.dataset import Dataset
from .._data.moments import Moments
from .._families.base import ErrorModel, Params, Predictor
from .._families.linear_map import LinearMap
from .._linalg.operator import Operators
from .._typing import Array, ArrayLike
from .._validation import TooFewRows, check_row_count, is_auto
from .calibration import Calibration, CrossValidated, SplitConformal
from .cross_validation import Trial
from .debias import debias
from .plan import Plan, Seen, Tuning, Unfinished, add_chunk
from .residual_shape import leverage_odds
from .search import Choice, HeldOut, Selection, loss_of_the_mean, select


class Member(NamedTuple):
    """One model of a blend."""

    weight: float
    family: int  # its place in the plan
    params: Params
    source: Any  # as in the plan's entry


@dataclass(frozen=True, eq=False)
class Fit:
    """All that a fitted regressor knows."""

    seen: Seen
    tuning: Tuning
    members: Sequence[Member]  # heaviest first
    map: LinearMap
    error_model: ErrorModel  # of the heaviest member
    before_debiasing: LinearMap | None = None
    held_out: HeldOut | None = None
    cross_validated: CrossValidated | None = None
    conformal: SplitConformal | None = None

    @property
    def calibration(self) -> Calibration | None:
        return self.conformal or self.cross_validated


def fit_regression(plan: Plan, data: Dataset, groups: ArrayLike = None) -> Fit:
    """Tune the plan's families on held-out rows, and fit the chosen ones to all."""
    check_row_count("X", data.n_rows, 2, "a regression")
    if plan.cv is False:
        moments = [
            data.window(family.window).gather(family.joint_needs, plan.center)
            for family in plan.families
        ]
        return _fit_fixed(plan, Seen.of(data, mergeable(plan, moments[0])), moments)

    folds, cv = plan.make_folds(data, groups)
    trials = [
        Trial.of(family, data, plan.center, folds, plan.progress)
        for family in plan.families
    ]
    selection = select(trials, plan)
    predictors = [trials[c.family].predictor(c.index) for c in selection.choices]
    fit = assemble(plan, trials, cv, selection, predictors)
    return _debiased(fit, plan, trials[0]) if plan.debias else fit


def extend_regression(
    plan: Plan, data: Dataset, earlier: Seen | None
) -> Fit | Unfinished:
    """Add a chunk of rows to a plan whose one candidate needs only moments."""
    (family,) = plan.families
    seen = add_chunk(
        earlier, data.window(family.window), family.joint_needs, plan.center
    )
    assert seen.moments is not None
    try:
        check_row_count("X", seen.moments.n_rows.item(), 2, "a regression")
        return _fit_fixed(plan, seen, [seen.moments])
    except (TooFewRows, np.linalg.LinAlgError) as error:
        return Unfinished(seen, str(error))


def recalibrated(fit: Fit, residuals: Array) -> Fit:
    """The fit with the quantiles of fresh residuals."""
    conformal = SplitConformal(residuals, fit.cross_validated, fit.error_model.residual)
    return replace(fit, conformal=conformal)


def assemble(
    plan: Plan,
    trials: Sequence[Trial],
    cv: Any,
    selection: Selection,
    predictors: Sequence[Predictor],
) -> Fit:
    """The calibrated fit of a search, from the final predictor of each choice."""
    if plan.advice:
        _warn_unless_better_than_mean(selection, trials[0], plan.advice)
    moments = [trial.moments for trial in trials]
    seen = Seen.of(trials[0].data, mergeable(plan, moments[0]))
    tuning = Tuning(plan.candidates, selection.best, cv, selection.scores)
    fit = blend(plan, seen, tuning, selection.choices, predictors, moments)

    held_out = selection.held_out
    # Of the families' windows, the widest has every column that the blend reads.
    data = max((trial.data for trial in trials), key=lambda read: read.n_columns)
    calibration = CrossValidated(
        held_out.residuals,
        _leverage_odds(fit.map, data, held_out),
        None if held_out.distances is None else fit.error_model.residual,
        held_out.distances,
    )
    return replace(fit, held_out=held_out, cross_validated=calibration)


def blend(
    plan: Plan,
    seen: Seen,
    tuning: Tuning,
    choices: Sequence[Choice],
    predictors: Sequence[Predictor],
    moments: Sequence[Moments],
) -> Fit:
    """The fit that averages the chosen predictors. Each family has its `moments`."""
    members = []
    maps = []
    for (weight, family, index), predictor in zip(choices, predictors, strict=True):
        entry = plan.entries[family]
        members.append(Member(weight, family, entry.family.grid[index], entry.source))
        maps.append(LinearMap.through(predictor.operator, moments[family].mean))
    average = LinearMap.blend([member.weight for member in members], maps)
    return Fit(seen, tuning, members, average, predictors[0].error_model())


def mergeable(plan: Plan, moments: Moments) -> Moments | None:
    """The moments, if `partial_fit` could go on from them."""
    is_single = len(plan.candidates) == 1
    return moments if is_single and not plan.families[0].joint_needs.is_dense else None


def _fit_fixed(plan: Plan, seen: Seen, moments: Sequence[Moments]) -> Fit:
    """Without resampling, from each family's moments."""
    plan.require_fixed()
    weights = plan.weights or [1.0]
    choices = [Choice(weight, family, 0) for family, weight in enumerate(weights)]
    choices.sort(key=lambda choice: -choice.weight)
    predictors = [plan.families[c.family].fit(moments[c.family], 0) for c in choices]
    fit = blend(plan, seen, Tuning(plan.candidates), choices, predictors, moments)
    if not plan.debias:
        return fit

    operator = fit.error_model.debiased_operator() if len(choices) == 1 else None
    if operator is not None:
        debiased = LinearMap.through(operator, moments[0].mean)
        return replace(fit, map=debiased, before_debiasing=fit.map)
    if is_auto(plan.debias):
        return fit
    raise ValueError(
        "`debias=True` without resampling needs noise='diagonal'. Pass a `cv`, or "
        "debias=False."
    )


def _debiased(fit: Fit, plan: Plan, trial: Trial) -> Fit:
    """The fit after regressing the responses on their held-out predictions."""
    assert fit.held_out is not None
    assert fit.cross_validated is not None
    n, q = fit.held_out.residuals.shape
    mean = trial.moments.mean[0, -q:]
    responses = np.asarray(trial.data.y[fit.held_out.rows]) - mean
    variance = trial.moments.variance(last=q)[0]
    result = debias(responses, fit.held_out.residuals, variance, plan.center)
    if result is None and not is_auto(plan.debias):
        raise ValueError(
            f"`debias=True` needs well over {q + 1} held-out rows. Pass more rows, or "
            "'auto'."
        )
    if result is None or (is_auto(plan.debias) and not result.helps):
        return fit
    operator = Operators(q, result.gain @ fit.map.operator.as_corner().corner)
    intercept = mean + result.offset + result.gain @ (fit.map.intercept - mean)
    odds = fit.cross_validated.leverage_odds + q / n
    return replace(
        fit,
        map=LinearMap(operator, intercept),
        before_debiasing=fit.map,
        held_out=replace(fit.held_out, residuals=result.residuals),
        cross_validated=CrossValidated(result.residuals, odds),
    )


def _warn_unless_better_than_mean(
    selection: Selection, trial: Trial, advice: str
) -> None:
    to_beat = loss_of_the_mean(trial)
    if to_beat and selection.least_loss >= to_beat - 1e-12:
        message = f"No candidate beats predicting the mean on held-out rows. {advice}"
        warnings.warn(message, stacklevel=2)


def _leverage_odds(linear_map: LinearMap, data: Dataset, held_out: HeldOut) -> float:
    """How closely the fit follows its own rows, judged by a few dozen of them."""
    q = data.n_responses
    if q < 5:
        return 0.0  # only a region's shape for many responses depends on it
    some = slice(None, None, len(held_out.rows) // 32 + 1)
    rows: Array = data.window(linear_map.operator.n_inputs).take(held_out.rows[some])
    training = rows[:, -q:] - linear_map.apply(rows[:, :-q])
    return leverage_odds(training, held_out.residuals[some])
