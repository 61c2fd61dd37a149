"""Choosing and blending candidates, and residuals that had no say in the choice.

A candidate is one grid point of one family. They are numbered through all the families.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._batches import is_worth_keeping
from .._typing import Array
from .blend import blend_weights
from .cross_validation import Results, Trial
from .plan import Plan


class Choice(NamedTuple):
    """One member of a blend."""

    weight: float
    family: int
    index: int  # type: ignore[assignment]  # in that family's grid


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each tested row once, in order, under the model that the other folds chose."""

    rows: Array
    residuals: Array  # (rows, q)
    distances: Array | None = None  # under the fold's residual covariance
    misfits: Array | None = None


@dataclass(frozen=True, eq=False)
class Selection:
    """The outcome of a search."""

    scores: Array  # of each candidate; higher is better
    best: int
    choices: Sequence[Choice]  # heaviest first
    held_out: HeldOut
    least_loss: float  # of any candidate


def select(
    trials: Sequence[Trial],
    plan: Plan,
    log_densities: Array | None = None,
) -> Selection:
    """Blend the best of each family or, under "loglik", pick the best of all.

    `log_densities` (held-out rows, candidates) replaces the models' own densities.
    """
    folds = trials[0].folds
    families = np.repeat(np.arange(len(trials)), [len(t.family.grid) for t in trials])
    blends = plan.blends
    final = {"residuals"}
    if not blends and trials[0].family.shapes_regions:
        final.add("distances")
    extra = {"misfits"} if plan.with_misfits else set()

    by_density = plan.scoring == "loglik" and log_densities is None
    first = _first_pass(trials, by_density, final | extra)
    results = [r for t in trials for r in t.held_out(range(len(t.family.grid)), first)]
    losses = np.column_stack([result["loss"] for result in results])
    if by_density:
        log_densities = np.column_stack([result["log_density"] for result in results])
    scores = 1 - losses if log_densities is None else log_densities

    # Row f of `totals` leaves out fold f, and the last row leaves out none.
    totals = leave_each_out(folds.totals(scores))
    groups = families if blends else np.zeros_like(families)
    winners = _winners(totals, groups)
    used, places = np.unique(winners, return_inverse=True)
    places = places.reshape(winners.shape)
    kept = _completed(trials, results, used, final if blends else final | extra)
    residuals = np.stack([result["residuals"] for result in kept], axis=1)
    weights = _weights(trials[0], residuals, places, plan.weights)

    order = np.argsort(-weights[-1], kind="stable")[: np.count_nonzero(weights[-1])]
    choices = [Choice(float(weights[-1, i]), *_locate(trials, used[i])) for i in order]
    row_weights = folds.spread(weights[:-1])
    rows, first_places = folds.tested()

    def chosen(name: str) -> Array | None:
        if name not in final | extra:
            return None
        if blends:
            return _completed(trials, results, used[order[:1]], {name})[0][name][
                first_places
            ]
        values = np.column_stack([result[name] for result in kept])
        return values[np.arange(len(values)), row_weights.argmax(axis=1)][first_places]

    nested = np.einsum("nc,ncq->nq", row_weights, residuals)
    return Selection(
        scores=scores.mean(axis=0),
        best=int(first_best(totals[-1:])[0]),
        choices=choices,
        held_out=HeldOut(
            rows, nested[first_places], chosen("distances"), chosen("misfits")
        ),
        least_loss=float(losses.mean(axis=0).min()),
    )


def loss_of_the_mean(trial: Trial) -> float:
    """The held-out loss that any model has to beat."""
    folds = trial.folds
    q = trial.family.n_responses
    errors = np.asarray(trial.data.y) - trial.moments.mean[0, -q:]
    offsets = folds.spread(folds.training_means(errors)) * trial.moments.centered
    return float(np.mean((errors[folds.rows] - offsets) ** 2 @ trial.loss_weights))


def _first_pass(trials: Sequence[Trial], by_density: bool, final: set[str]) -> set[str]:
    """What to keep of every candidate. The rest is computed again for the winners."""
    measures = {"loss"}
    if by_density:
        # The two share most of their work.
        measures |= {"log_density"} | (final & {"distances"})
    count = sum(len(trial.family.grid) for trial in trials)
    if count == 1:
        return measures | final
    data = trials[0].data
    q = trials[0].family.n_responses
    if not is_worth_keeping(count * len(trials[0].folds.rows) * q):
        return measures
    # Distances among a few responses cost less than decomposing the rows again.
    are_cheap = count * q * q < data.n_columns * min(data.n_rows, data.n_columns)
    if are_cheap and trials[0].family.joint_needs.is_dense:
        measures |= final & {"distances"}
    return measures | {"residuals"}


def _locate(trials: Sequence[Trial], candidate: int) -> tuple[int, int]:
    """The candidate's family, and its index in that family's grid."""
    starts = np.cumsum([0] + [len(trial.family.grid) for trial in trials])
    family = int(starts.searchsorted(candidate, side="right")) - 1
    return family, int(candidate - starts[family])


def _completed(
    trials: Sequence[Trial],
    results: Sequence[Results],
    candidates: Iterable[int],
    measures: set[str],
) -> list[Results]:
    """The results of some candidates, with any measures that they still lack."""
    found = {_locate(trials, i): results[i] for i in candidates}
    for family, trial in enumerate(trials):
        lacking = [
            index
            for (owner, index), result in found.items()
            if owner == family and not measures <= result.keys()
        ]
        for index, more in zip(lacking, trial.held_out(lacking, measures), strict=True):
            found[family, index] = found[family, index] | more
    return list(found.values())


def _winners(totals: Array, groups: Array) -> Array:
    """For each row of scores, the best candidate of each group."""
    members = [np.flatnonzero(groups == group) for group in range(groups[-1] + 1)]
    return np.column_stack([group[first_best(totals[:, group])] for group in members])


def _weights(
    trial: Trial, residuals: Array, places: Array, fixed: Sequence[float] | None
) -> Array:
    """The weights of c candidates, without each fold in turn and then with all.

    `residuals` has shape (rows, c, q), and each row of `places` lists the winners.
    """
    weights = np.zeros((len(places), residuals.shape[1]))
    if places.shape[1] == 1 or fixed is not None:
        np.put_along_axis(weights, places, np.array(fixed or [1.0]), axis=1)
        return weights
    scaled = residuals * np.sqrt(trial.loss_weights)
    grams = leave_each_out(trial.folds.totals(scaled @ scaled.mT))
    for weight, place, gram in zip(weights, places, grams, strict=True):
        weight[place] = blend_weights(gram[np.ix_(place, place)], len(residuals))
    return weights


def leave_each_out(per_fold: Array) -> Array:
    """Sums over all folds but one, for each in turn, and then over all.

    A single fold has only itself to go by.
    """
    if len(per_fold) == 1:
        return np.concatenate([per_fold, per_fold])
    # Adding what lies before and after a fold, unlike subtracting it, is safe when its
    # value is huge.
    zero = np.zeros_like(per_fold[:1])
    before = np.cumsum(np.concatenate([zero, per_fold]), axis=0)
    after = np.concatenate([np.cumsum(per_fold[:0:-1], axis=0)[::-1], zero, zero])
    return before + after


def first_best(scores: Array) -> Array:
    """In each row, the first score within rounding of the best.

    So ties do not depend on the data's units.
    """
    best = scores.max(axis=1, keepdims=True)
    return (scores >= best - 1e-11 * np.abs(best)).argmax(axis=1)
