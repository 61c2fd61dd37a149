"""Choosing and blending candidates, and residuals that had no say in the choice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._memory import BATCH_BYTES, require_floats
from .._typing import Array
from ..models.model import MeanOnly, Model
from .blend import blend_weights
from .held_out import CrossValidation


@dataclass(frozen=True)
class Selection:
    """The outcome of a search. Held-out values are in the order of `rows`, each tested row once."""

    scores: Array  # of each candidate; higher is better
    weights: dict[int, float]  # of the chosen candidates, heaviest first
    best: int
    beats_mean: bool  # True unless that was checked and found false
    rows: Array
    residuals: Array
    distances: Array | None  # under the candidate that each fold chose, or for a blend under the heaviest one


def select(
    validation: CrossValidation,
    models: Sequence[Model],
    families: Array,
    scoring: str,
    *,
    with_distances: bool,
    against_mean: bool = False,
    log_densities: Callable[[CrossValidation, Sequence[Model]], Array] | None = None,
    fixed_weights: Sequence[float] | None = None,
) -> Selection:
    """Pick the best of each family, numbered in `families`, and blend those; under "loglik" pick one of all.

    `log_densities` replaces the plug-in density of each held-out row (rows, candidates) by another.
    """
    folds, q = validation.folds, models[0].n_responses
    final = {"residual", "distance"} if with_distances else {"residual"}
    wanted = {"loglik"} if scoring == "loglik" and log_densities is None else set()
    if wanted and with_distances:
        wanted.add("distance")  # the density has done most of that work
    if len(models) == 1:
        wanted |= final
    elif len(models) * len(folds.rows) * q <= BATCH_BYTES:
        wanted |= {"residual"}
    results = validation.evaluate([*models, *[MeanOnly(q)] * against_mean], wanted)
    null_loss = results.pop()["loss"].mean() if against_mean else np.inf

    row_scores = 1 - np.column_stack([result["loss"] for result in results])
    beats_mean = bool(row_scores.mean(axis=0).max() > 1 - null_loss + 1e-12 or null_loss == 0)
    if scoring == "loglik":
        families = families if fixed_weights else np.zeros_like(families)
        if log_densities is None:
            row_scores = np.column_stack([result["loglik"] for result in results])
        else:
            row_scores = log_densities(validation, models)

    # Row f of `totals` leaves out fold f, and the last row leaves out none.
    totals = _leave_each_out(folds.totals(row_scores))
    groups = [np.flatnonzero(families == family) for family in np.unique(families)]
    winners = np.column_stack([group[_first_best(totals[:, group])] for group in groups])

    def complete(candidates: Array, names: set[str]) -> None:
        missing = [i for i in candidates if not names <= results[i].keys()]
        for i, result in zip(missing, validation.evaluate([models[i] for i in missing], names), strict=True):
            results[i] |= result

    used, places = np.unique(winners, return_inverse=True)
    places = places.reshape(winners.shape)
    complete(used, final if len(groups) == 1 else {"residual"})
    residuals = np.stack([results[i]["residual"] for i in used], axis=1)
    weights = np.zeros((len(totals), len(used)))
    if len(groups) == 1 or fixed_weights is not None:
        np.put_along_axis(weights, places, np.array(fixed_weights or [1.0]), axis=1)
    else:
        scaled = residuals * np.sqrt(validation.loss_weights(q))
        grams = _leave_each_out(folds.totals(scaled @ scaled.mT))
        for weight, place, gram in zip(weights, places, grams, strict=True):
            weight[place] = blend_weights(gram[np.ix_(place, place)], len(folds.rows))

    chosen = {int(used[i]): float(weights[-1, i]) for i in np.argsort(-weights[-1], kind="stable") if weights[-1, i]}
    row_weights = np.repeat(weights[:-1], folds.sizes, axis=0)
    rows, first = np.unique(folds.rows, return_index=True)
    distances = None
    if with_distances and len(groups) == 1:
        each = np.column_stack([results[i]["distance"] for i in used])
        distances = each[first, row_weights[first].argmax(axis=1)]
    elif with_distances:
        heaviest = next(iter(chosen))
        complete(np.array([heaviest]), {"distance"})
        distances = results[heaviest]["distance"][first]
    blended = np.einsum("nc,ncq->nq", row_weights, residuals)[first]
    return Selection(
        row_scores.mean(axis=0), chosen, int(_first_best(totals[-1:])[0]), beats_mean, rows, blended, distances
    )


def select_per_response(validation: CrossValidation, models: Sequence[Model]) -> tuple[Selection, Array]:
    """Let each response pick its own candidate. Also returns those picks, (q,)."""
    folds, q = validation.folds, models[0].n_responses
    require_floats(3 * len(models) * len(folds.rows) * q, "Tuning each response", "Fit fewer responses at a time.")
    results = validation.evaluate(models, {"residual"})
    residuals = np.stack([result["residual"] for result in results], axis=1)
    picks = _leave_each_out(folds.totals(residuals**2)).argmin(axis=1)
    nested = np.take_along_axis(residuals, np.repeat(picks[:-1], folds.sizes, axis=0)[:, None], axis=1)[:, 0]
    scores = 1 - np.array([result["loss"].mean() for result in results])
    (rows, first), best = np.unique(folds.rows, return_index=True), int(scores.argmax())
    return Selection(scores, {best: 1.0}, best, True, rows, nested[first], None), picks[-1]


def _leave_each_out(per_fold: Array) -> Array:
    """Sums over all folds but one, for each in turn, and then over all. A single fold has only itself to go by."""
    if len(per_fold) == 1:
        return np.concatenate([per_fold, per_fold])
    # Adding what lies before and after a fold, unlike subtracting it, is safe when its value is huge.
    zero = np.zeros_like(per_fold[:1])
    before = np.cumsum(np.concatenate([zero, per_fold]), axis=0)
    after = np.concatenate([np.cumsum(per_fold[:0:-1], axis=0)[::-1], zero, zero])
    return before + after


def _first_best(scores: Array) -> Array:
    """The first candidate within rounding of the best in each row, so that ties do not depend on the units."""
    best = scores.max(axis=1, keepdims=True)
    return (scores >= best - 1e-11 * np.abs(best)).argmax(axis=1)
