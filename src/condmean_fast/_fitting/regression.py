"""Fitting a regressor: cross-validate, select, blend, debias and calibrate."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.dataset import Dataset
from .._data.folds import Folds
from .._data.moments import Moments
from .._families.base import Family, Predictor
from .._families.fitted_map import FittedMap
from .._typing import Array, ArrayLike
from .._validation import TooFewRows, as_doubles, check_row_count, is_auto
from .advice import warn_of_misuse
from .calibration import CrossValidated, lone_exceptions
from .candidates import Choice, map_families
from .cross_validation import Trial
from .debias import debias
from .fit import Fit, Member, Validation
from .novelty import fit_novelty
from .outliers import shrinkage
from .plan import Plan, Seen, Tuning, Unfinished, add_chunk, mergeable
from .racing import prepare_trials
from .residual_shape import leverage_odds
from .scale import fit_scale
from .search import HeldOut, Selection, select


def fit_regression(plan: Plan, data: Dataset, groups: ArrayLike = None) -> Fit:
    """Tune the plan's families on held-out rows, and fit the chosen ones to all."""
    check_row_count("X", data.n_rows, 2, "a regression")
    if plan.cv is False:
        return _fit_without_search(plan, data, groups)
    folds, cv = plan.make_folds(data, groups)
    plan, trials = prepare_trials(plan, data, folds)
    selection = select(trials, plan)

    def final(choice: Choice) -> Predictor:
        return trials[choice.family].predictor(choice.point)

    predictors = map_families(final, selection.choices, data)
    return assemble(plan, data, folds, cv, trials, selection, predictors)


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
        return _fit_fixed(plan, seen, [family.fit(seen.moments, 0)], [seen.moments])
    except (TooFewRows, np.linalg.LinAlgError) as error:
        return Unfinished(seen, str(error))


def assemble(
    plan: Plan,
    data: Dataset,
    folds: Folds,
    cv: Any,
    trials: Sequence[Trial],
    selection: Selection,
    predictors: Sequence[Predictor],
) -> Fit:
    """The calibrated fit of a search, from the final predictor of each choice."""
    # Of the families' windows, the widest has every column that the blend reads.
    widest = max(trials, key=lambda trial: (trial.data.n_columns, trial.data.n_rows))
    warn_of_misuse(plan, selection, widest)
    moments = [trial.moments for trial in trials]
    seen = Seen.of(data, mergeable(plan, moments[0]))
    tuning = Tuning(plan.candidates, selection.best, cv, selection.scores)
    fit = blend(plan, seen, tuning, selection.choices, predictors, moments)

    held_out = HeldOut.of(folds, selection.residuals, selection.distances)
    responses = as_doubles("y", data.y)[held_out.rows]
    if plan.debias:
        fit, held_out = _debiased(fit, held_out, responses, widest, plan)
    validation = _validation(fit, data, folds, held_out, responses, widest)
    return replace(fit, validation=validation)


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
        maps.append(
            FittedMap.through(predictor.operator, moments[family], predictor.kernel)
        )
    average = FittedMap.blend([member.weight for member in members], maps)
    # No member's errors are those of a blend. But one that does not resample has
    # nothing else to shape the regions of `calibrate`.
    has_model = not plan.blends or tuning.cv is False
    return Fit(
        seen,
        tuning,
        members,
        average,
        predictors[0].error_model() if has_model else None,
    )


def _validation(
    fit: Fit,
    data: Dataset,
    folds: Folds,
    held_out: HeldOut,
    responses: Array,
    trial: Trial,
) -> Validation:
    """Learn each row's scale, and calibrate the residuals over it."""
    data = data.window(fit.map.n_inputs)
    variance = trial.moments.variance(last=data.n_columns)[0]
    novelty = fit_novelty(data, variance, fit.map.operator, folds)
    scale, scales = fit_scale(
        responses,
        held_out.residuals,
        novelty.held_out,
        held_out.folds,
        variance[-data.n_responses :],
    )
    residuals = held_out.residuals / scales[:, None]
    distances = held_out.distances
    complements = trial.closed_form.complements if trial.closed_form else None
    calibration = CrossValidated(
        residuals,
        row_weights=shrinkage(residuals**2 @ trial.loss_weights),
        scales=scales,
        complements=None if complements is None else complements[held_out.rows],
        exceptions=lone_exceptions(responses),
        leverage_odds=_leverage_odds(fit.map, data, held_out),
        shape=None if distances is None else fit.residual,
        distances=None if distances is None else distances / scales**2,
    )
    return Validation(held_out.residuals, novelty, scale, calibration)


def _fit_without_search(plan: Plan, data: Dataset, groups: ArrayLike) -> Fit:
    plan.require_fixed()
    if plan.debias and plan.weights is not None:
        # A frozen blend stands for a fit that was debiased, which takes held-out rows.
        return fit_regression(replace(plan, cv="auto"), data, groups)
    fitted = [_fit_alone(family, data, plan.center) for family in plan.families]
    predictors, moments = zip(*fitted, strict=True)
    seen = Seen.of(data, mergeable(plan, moments[0]))
    return _fit_fixed(plan, seen, predictors, moments)


def _fit_alone(
    family: Family, data: Dataset, center: bool
) -> tuple[Predictor, Moments]:
    data = data.window(family.window)
    if solved := family.closed_form(data, center, None):
        return solved.predictor(0), solved.moments
    moments = data.gather(family.joint_needs, center)
    return family.fit(moments, 0), moments


def _fit_fixed(
    plan: Plan, seen: Seen, predictors: Sequence[Predictor], moments: Sequence[Moments]
) -> Fit:
    """Without resampling, from each family's predictor and moments."""
    weights = plan.weights or [1.0]
    choices = [Choice(weight, family, 0) for family, weight in enumerate(weights)]
    choices.sort(key=lambda choice: -choice.weight)
    predictors = [predictors[choice.family] for choice in choices]
    fit = blend(plan, seen, Tuning(plan.candidates), choices, predictors, moments)
    if not plan.debias:
        return fit

    assert fit.error_model is not None
    operator = fit.error_model.debiased_operator()
    if operator is not None:
        debiased = FittedMap.through(operator, moments[0])
        return replace(fit, map=debiased, before_debiasing=fit.map)
    if is_auto(plan.debias):
        return fit
    raise ValueError(
        "`debias=True` without resampling needs noise='diagonal'. Pass a `cv`, or "
        "debias=False."
    )


def _debiased(
    fit: Fit, held_out: HeldOut, responses: Array, trial: Trial, plan: Plan
) -> tuple[Fit, HeldOut]:
    """After regressing the responses on their held-out predictions."""
    q = responses.shape[1]
    mean = trial.moments.mean[0, -q:]
    always = not is_auto(plan.debias)
    result = debias(
        responses - mean, held_out.residuals, trial.loss_weights, plan.center, always
    )
    if result is None and always:
        raise ValueError(
            f"`debias=True` needs well over {q + 1} held-out rows. Pass more rows, or "
            "'auto'."
        )
    if result is None:
        return fit, held_out
    debiased = fit.map.followed_by(
        result.gain, mean + result.offset - result.gain @ mean
    )
    return (
        replace(fit, map=debiased, before_debiasing=fit.map),
        replace(held_out, residuals=result.residuals),
    )


def _leverage_odds(fitted: FittedMap, data: Dataset, held_out: HeldOut) -> float:
    """How closely the fit follows its own rows, judged by a few dozen of them."""
    q = data.n_responses
    if q < 5:
        return 0.0  # only a region's shape for many responses depends on it
    some = slice(None, None, len(held_out.rows) // 32 + 1)
    rows = data.take(held_out.rows[some])
    training = rows[:, -q:] - fitted.apply(rows[:, :-q])
    return leverage_odds(training, held_out.residuals[some])
