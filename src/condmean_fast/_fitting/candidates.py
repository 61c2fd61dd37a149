"""The held-out results of all the grid points of several families."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from .._data.dataset import Dataset
from .._families.ridge_solver import LARGE_ORDER
from .._parallel import imap, threads_instead_of_blas
from .._typing import Array
from .cross_validation import Results, Trial
from .plan import Plan

Item = TypeVar("Item")
Result = TypeVar("Result")


class Choice(NamedTuple):
    """One member of a blend."""

    weight: float
    family: int
    point: int  # its index in that family's grid


@dataclass(frozen=True, eq=False)
class Candidates:
    """Some grid points, each with its results so far."""

    n_tried: int
    numbers: Array  # their places among all that were tried
    families: Array
    points: Array  # their indices in their families' grids
    results: Sequence[Results]

    def stacked(self, measure: str) -> Array:
        """With the candidates on the second axis."""
        return np.stack([result[measure] for result in self.results], axis=1)

    def among_all(self, scores: Array) -> Array:
        """Their scores in their places, and -inf for those that failed."""
        out = np.full(self.n_tried, -np.inf)
        out[self.numbers] = scores
        return out

    def take(self, places: Array) -> "Candidates":
        return Candidates(
            self.n_tried,
            self.numbers[places],
            self.families[places],
            self.points[places],
            [self.results[place] for place in places],
        )

    def completed(self, trials: Sequence[Trial], measures: set[str]) -> "Candidates":
        """With any of these measures that they still lack."""
        results = list(self.results)
        lacks = np.array([not measures <= result.keys() for result in results])
        for family in np.unique(self.families[lacks]):
            places = np.flatnonzero(lacks & (self.families == family))
            found = trials[family].held_out(self.points[places].tolist(), measures)
            for place, more in zip(places, found, strict=True):
                results[place] = results[place] | more
        return replace(self, results=results)

    def choices(self, weights: Array) -> list[Choice]:
        """Those with any weight, heaviest first."""
        order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        return [
            Choice(float(weights[i]), int(self.families[i]), int(self.points[i]))
            for i in order
        ]


def try_candidates(
    trials: Sequence[Trial], measures: set[str], plan: Plan
) -> Candidates:
    """The grid points that every fold can fit.

    One that fails is skipped, unless none is left or the user fixed the blend.
    """
    tried = map_families(lambda trial: trial.try_all(measures), trials, trials[0].data)
    outcomes = [outcome for family in tried for outcome in family]
    errors = [outcome for outcome in outcomes if isinstance(outcome, Exception)]
    if len(errors) == len(outcomes) or (errors and plan.weights is not None):
        raise errors[0]
    sizes = [len(trial.candidates.grid) for trial in trials]
    families = np.repeat(np.arange(len(trials)), sizes)
    points = np.concatenate([np.arange(size) for size in sizes])
    numbers = np.flatnonzero([isinstance(outcome, dict) for outcome in outcomes])
    results = [outcome for outcome in outcomes if isinstance(outcome, dict)]
    return Candidates(
        len(outcomes), numbers, families[numbers], points[numbers], results
    )


def map_families(
    function: Callable[[Item], Result], items: Sequence[Item], data: Dataset
) -> list[Result]:
    """Work on each family of a search, side by side where that pays.

    Decompositions of moderate order gain little from BLAS's threads. Large ones gain
    fully, and two at once would take twice the memory.
    """
    order = min(data.n_rows, data.x_columns.count)
    if len(items) == 1 or order > LARGE_ORDER or not data.in_memory:
        return [function(item) for item in items]
    is_small = order * data.n_rows * data.x_columns.count < 10**7
    with threads_instead_of_blas() as n_threads:
        return list(imap(function, items, 1 if is_small else n_threads))
