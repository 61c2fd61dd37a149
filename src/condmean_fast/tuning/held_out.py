"""Each candidate's results on the rows that it was not fitted to."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from operator import or_

import numpy as np

from .._lazy import lazy
from .._memory import BATCH_BYTES, require_floats, slices
from .._parallel import imap, thread_count, threads_instead_of_blas, with_progress, without_blas_threads
from .._typing import Array
from ..linalg.dense import gathered, reciprocal
from ..linalg.operator import Scores
from ..linalg.structure import Law
from ..models.model import Model
from ..moments.folds import FoldBatch, Folds
from ..moments.moments import Moments, Reach
from ..moments.table import Table

# One candidate's results by name: "loss", "loglik" and "distance" for each held-out row, "residual" for each response.
Results = dict[str, Array]


def joint_reach(models: Sequence[Model]) -> Reach:
    return models[0].reach if len(models) == 1 else reduce(or_, {model.reach for model in models})


class CrossValidation:
    """The folds of one table, on which any models with the same responses and within this reach can be tried."""

    def __init__(self, table: Table, whole: Moments, folds: Folds, models: Sequence[Model], progress: bool) -> None:
        self.table, self.whole, self.folds, self.progress = table, whole, folds, progress
        self.needs = joint_reach(models)
        self._gathers = self.needs.at(table.n_rows, table.n_columns)
        self._only_batch: FoldBatch | None = None
        # They turn a row's squared errors into their mean relative to each response's variance.
        variance = whole.variance[0, -models[0].n_responses :]
        self.loss_weights = reciprocal(variance) / max(np.count_nonzero(variance), 1)

        # A fold holds about ten bands at once, and a few copies of the rows if it needs them.
        floats = 6 * self._gathers.floats(0, table.n_columns) + 4 * self._gathers.floats(table.n_rows, table.n_columns)
        n_folds_at_once = min(thread_count(), len(folds)) if floats > BATCH_BYTES and table.in_memory else 1
        require_floats(n_folds_at_once * floats, "The search", "Pass a smaller `k`, allow fewer threads, or cv=False.")

    @lazy
    def _parts(self) -> list[slice]:
        return self.folds.batches(self.table, self._gathers)

    def _batch(self, part: slice) -> FoldBatch:
        return self.folds.batch(self.table, self.whole, self._gathers, part)

    @property
    def repeats_decompositions(self) -> bool:
        """Whether each call of `evaluate` has to decompose every fold again."""
        return self.needs.is_dense and len(self._parts) > 1

    def evaluate(self, models: Sequence[Model], wanted: set[str]) -> list[Results]:
        results = [self._closed_form(model, wanted) for model in models]
        rest = [model for model, result in zip(models, results, strict=True) if result is None]
        computed = iter(self._over_batches(partial(self._on_batch, rest, wanted)) if rest else [])
        return [result or next(computed) for result in results]

    def _over_batches(self, function: Callable[[FoldBatch], list[Results]]) -> list[Results]:
        """Join what `function` gives for each batch of folds."""
        if len(self._parts) == 1:
            # The batch keeps its decompositions for the next call.
            self._only_batch = self._only_batch or self._batch(self._parts[0])
            is_small = self.table.n_rows * self.table.n_columns < BATCH_BYTES // 8
            with without_blas_threads(is_small and self.needs.is_dense):
                return function(self._only_batch)
        with threads_instead_of_blas() as n_threads:
            n_workers = n_threads if self.table.in_memory else 1
            parts = imap(lambda part: function(self._batch(part)), self._parts, n_workers)
            return _joined(list(with_progress(parts, len(self._parts), "Folds", self.progress)), axis=0)

    def _closed_form(self, model: Model, wanted: set[str]) -> Results | None:
        if not (self.folds.leaves_one_out and self.table.in_memory) or "loglik" in wanted:
            return None
        if (found := model.leave_one_out(self.table, self.whole, "distance" in wanted)) is None:
            return None
        residuals, distances = found
        results = {"loss": residuals**2 @ self.loss_weights, "residual": residuals, "distance": distances}
        order = slice(None) if self.folds.is_in_order else self.folds.rows
        return {
            name: values[order] for name, values in results.items() if name in {"loss", *wanted} and values is not None
        }

    def _on_batch(self, models: Sequence[Model], wanted: set[str], batch: FoldBatch) -> list[Results]:
        def laws_of(group: Sequence[Model]) -> Iterator[Law]:
            return imap(lambda model: model.law(batch.moments), group, n_threads=1)

        def assess(laws: Iterable[Law], width: int) -> list[Results]:
            mean = batch.moments.mean[:, -width:]
            constant = None if self.whole.all_vary else self.whole.variance[0, -width:] == 0
            on_rows = partial(_assess, laws, wanted, mean, constant, self.loss_weights)
            results = _joined(list(self.table.tail(width).map_rows(on_rows, batch.test)), axis=1)
            return [{name: batch.unpadded(values) for name, values in result.items()} for result in results]

        show = self.progress and len(self._parts) == 1
        if self.table.reads_at_once(batch.test):
            # Each law is dropped before the next is made, so they all reuse memory that is in cache.
            return assess(with_progress(laws_of(models), len(models), "Candidates", show), self.table.n_columns)
        # Otherwise candidates share each pass over the test rows, as many as fit in memory together.
        size = 8 * BATCH_BYTES // (len(batch.test) * self._gathers.floats(0, self.table.n_columns))
        groups, results = slices(len(models), size), []
        for group in with_progress(groups, len(groups), "Candidates", show):
            laws = list(laws_of(models[group]))
            results += assess(laws, max(law.n_columns for law in laws))
        return results


def _assess(
    laws: Iterable[Law], wanted: set[str], mean: Array, constant: Array | None, loss_weights: Array, rows: Array
) -> list[Results]:
    columns = gathered(rows.mT, mean)
    if constant is not None:
        columns[:, constant] = 0
    results, scores = [], Scores()
    for law in laws:
        errors = law.errors(columns, scores)
        result = {"loss": loss_weights @ errors**2}
        if "residual" in wanted:
            result["residual"] = errors.mT
        if "loglik" in wanted:
            result["loglik"] = law.residual.log_density(errors)
        if "distance" in wanted:
            result["distance"] = law.distance(columns, errors)
        results.append(result)
    return results


def _joined(parts: list[list[Results]], axis: int) -> list[Results]:
    if len(parts) == 1:
        return parts[0]
    return [
        {name: np.concatenate([piece[name] for piece in pieces], axis=axis) for name in pieces[0]}
        for pieces in zip(*parts, strict=True)
    ]
