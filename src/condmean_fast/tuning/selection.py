"""Choosing and blending candidates, and residuals that had no say in the choice."""

from collections.abc import Callable, Collection, Iterable, Sequence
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


@dataclass(frozen=True)
class Search:
    """Pick the best of each family, numbered in `families`, and blend those; under "loglik" pick one of all."""

    models: Sequence[Model]
    families: Sequence[int]
    scoring: str
    with_distances: bool
    against_mean: bool = False
    fixed_weights: Sequence[float] | None = None
    # Replaces the plug-in density of each held-out row (rows, candidates) by another.
    log_densities: Callable[[CrossValidation, Sequence[Model]], Array] | None = None

    def run(self, validation: CrossValidation) -> Selection:
        results = _Results(validation, self.models, self._first_pass(validation), self.against_mean)
        scores = self._row_scores(results)
        mean_scores = scores.sum(axis=0) / len(scores)
        rows, first = validation.folds.tested
        if len(self.models) == 1:
            best, chosen = 0, {0: 1.0}
            residuals, distances = results.each[0]["residual"], results.each[0].get("distance")
        else:
            # Row f of `totals` leaves out fold f, and the last row leaves out none.
            totals = _leave_each_out(validation.folds.totals(scores))
            best = int(_first_best(totals[-1:])[0])
            chosen, residuals, distances = self._nested(results, totals)
        distances = distances[first] if self.with_distances and distances is not None else None
        return Selection(mean_scores, chosen, best, results.beats_mean(), rows, residuals[first], distances)

    @property
    def _final(self) -> set[str]:
        return {"residual", "distance"} if self.with_distances else {"residual"}

    def _first_pass(self, validation: CrossValidation) -> set[str]:
        """What to keep of every candidate. The rest is computed again for the winners alone."""
        wanted = set()
        if self.scoring == "loglik" and self.log_densities is None:
            wanted = {"loglik", "distance"} if self.with_distances else {"loglik"}  # the two share most of their work
        if len(self.models) == 1:
            return wanted | self._final
        q, table = self.models[0].n_responses, validation.table
        if len(self.models) * len(validation.folds.rows) * q > BATCH_BYTES:
            return wanted
        # Distances among a few responses cost less than a second decomposition.
        are_cheap = len(self.models) * q * q < table.n_columns * min(table.n_rows, table.n_columns)
        if self.models[0].shapes_regions and are_cheap and validation.repeats_decompositions:
            return wanted | self._final
        return wanted | {"residual"}

    def _row_scores(self, results: "_Results") -> Array:
        """(held-out rows, candidates)."""
        if self.scoring == "r2":
            return 1 - results.losses
        if self.log_densities is not None:
            return self.log_densities(results.validation, self.models)
        return results.stacked("loglik", range(len(self.models)))

    def _nested(self, results: "_Results", totals: Array) -> tuple[dict[int, float], Array, Array | None]:
        """The final weights, and each fold's residuals and distances under the choice that the other folds make."""
        families = np.array(self.families) * (self.scoring == "r2" or self.fixed_weights is not None)
        groups = [np.flatnonzero(families == family) for family in np.unique(families)]
        winners = np.column_stack([group[_first_best(totals[:, group])] for group in groups])
        used, places = np.unique(winners, return_inverse=True)
        results.complete(used, self._final if len(groups) == 1 else {"residual"})
        residuals = results.stacked("residual", used)
        weights = self._weights(results.validation, residuals, places.reshape(winners.shape))
        final = weights[-1]
        chosen = {int(used[i]): float(final[i]) for i in np.argsort(-final, kind="stable") if final[i]}

        row_weights, distances = np.repeat(weights[:-1], results.validation.folds.sizes, axis=0), None
        if self.with_distances and len(groups) == 1:
            distances = results.stacked("distance", used)[np.arange(len(row_weights)), row_weights.argmax(axis=1)]
        elif self.with_distances:
            distances = results.stacked("distance", [next(iter(chosen))])[:, 0]
        return chosen, np.einsum("nc,ncq->nq", row_weights, residuals), distances

    def _weights(self, validation: CrossValidation, residuals: Array, places: Array) -> Array:
        """From the candidates' residuals (rows, c, q) and each choice's winners among them, to weights (choices, c)."""
        weights = np.zeros((len(places), residuals.shape[1]))
        if places.shape[1] == 1 or self.fixed_weights is not None:
            np.put_along_axis(weights, places, np.array(self.fixed_weights or [1.0]), axis=1)
            return weights
        scaled = residuals * np.sqrt(validation.loss_weights)
        grams = _leave_each_out(validation.folds.totals(scaled @ scaled.mT))
        for weight, place, gram in zip(weights, places, grams, strict=True):
            weight[place] = blend_weights(gram[np.ix_(place, place)], len(residuals))
        return weights


class _Results:
    """Each candidate's held-out results so far."""

    def __init__(self, validation: CrossValidation, models: Sequence[Model], wanted: set[str], with_mean: bool) -> None:
        self.validation, self.models = validation, models
        self.each = validation.evaluate([*models, MeanOnly(models[0].n_responses)] if with_mean else models, wanted)
        self._null_loss = self.each.pop()["loss"].sum() if with_mean else None
        self.losses = np.array([result["loss"] for result in self.each]).T

    def beats_mean(self) -> bool:
        return not self._null_loss or bool(self.losses.sum(axis=0).min() < self._null_loss - 1e-12 * len(self.losses))

    def complete(self, candidates: Iterable[int], names: set[str]) -> None:
        missing = [i for i in candidates if not names <= self.each[i].keys()]
        for i, result in zip(missing, self.validation.evaluate([self.models[i] for i in missing], names), strict=True):
            self.each[i] |= result

    def stacked(self, name: str, candidates: Collection[int]) -> Array:
        """With the candidates on the second axis."""
        self.complete(candidates, {name})
        return np.stack([self.each[i][name] for i in candidates], axis=1)


def select_per_response(validation: CrossValidation, models: Sequence[Model]) -> tuple[Selection, Array]:
    """Let each response pick its own candidate. Also returns those picks, (q,)."""
    folds, q = validation.folds, models[0].n_responses
    require_floats(3 * len(models) * len(folds.rows) * q, "Tuning each response", "Fit fewer responses at a time.")
    results = validation.evaluate(models, {"residual"})
    residuals = np.stack([result["residual"] for result in results], axis=1)
    picks = _leave_each_out(folds.totals(residuals**2)).argmin(axis=1)
    nested = np.take_along_axis(residuals, np.repeat(picks[:-1], folds.sizes, axis=0)[:, None], axis=1)[:, 0]
    scores = 1 - np.array([result["loss"].mean() for result in results])
    (rows, first), best = folds.tested, int(scores.argmax())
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
