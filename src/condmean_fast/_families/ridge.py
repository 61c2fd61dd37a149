"""The sample covariance plus a ridge, and the ridge regression that it gives."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._data.dataset import Dataset
from .._data.folds import Folds
from .._data.moments import Moments, Needs, SampleCovariance
from .._lazy import lazy
from .._linalg.gram import Gram
from .._linalg.ridge import Ridges, ridge_regressions
from .._linalg.structure import in_units
from .._typing import Array
from .base import ClosedForm, Params, Predictor
from .covariance import (
    Conditioning,
    CovarianceFamily,
    Regularised,
    as_predictor,
    unshifted_scale,
)


@dataclass(frozen=True, eq=False)
class Ridge(CovarianceFamily):
    """S + `ridge` I."""

    def needs(self, params: Params) -> Needs:
        return Needs(gram=True)

    def path(self, sample: SampleCovariance) -> Iterator[Regularised]:
        gram = sample.gram()
        if len(self.grid) > 1:
            gram = gram.decomposed()
        for params in self.grid:
            yield Regularised(Ridges(gram, params["ridge"]), params["ridge"])


@dataclass(frozen=True, eq=False)
class RidgeRegression(Conditioning):
    """`Ridge` conditioned, which has to decompose only the covariates."""

    def path(self, moments: Moments) -> Iterator[Predictor]:
        sample = moments.covariance(self.covariance.standardize)
        ridges = [params["ridge"] for params in self.grid]
        p0 = moments.mean.shape[1] - self.n_responses
        regressions = ridge_regressions(sample.gram(), p0, ridges)
        for ridge, regression in zip(ridges, regressions, strict=True):
            if sample.scale is not None:
                regression = in_units(regression, unshifted_scale(sample.scale, ridge))
            yield as_predictor(regression, moments)

    def closed_form(
        self, data: Dataset, moments: Moments, folds: Folds
    ) -> ClosedForm | None:
        # Standardising changes every scale in each fold, which no update follows.
        if self.covariance.standardize or not folds.leaves_one_out:
            return None
        data.check_rows_fit(data.n_rows)
        with_rows = data.attach_rows(moments, [None])
        rows = with_rows.covariance(standardize=False).rows()
        return _LeaveOneOut(self, moments, folds, rows)


@dataclass(frozen=True, eq=False)
class _Smoother:
    """The hat matrices H of ridge regressions on some columns."""

    gram: Gram
    centered: bool

    @lazy
    def scores(self) -> Array:
        vectors = self.gram.spectrum.vectors[0]
        if self.gram.is_wide:
            return vectors - self.centered * vectors.mean(axis=1, keepdims=True)
        return vectors @ self.gram.rows[0].T

    @lazy
    def _squares(self) -> Array:
        return self.scores**2

    def complement(self, ridge: float) -> Array:
        """One less each row's leverage, counting the mean's."""
        sums = 1 / (self.gram.spectrum.values[0] + ridge) @ self._squares
        # With few rows 1 - H is tiny, so it is summed from its own terms.
        return (
            ridge * sums if self.gram.is_wide else 1 - self.centered / len(sums) - sums
        )

    def errors(self, responses: Array, projections: Array, ridge: float) -> Array:
        """The training residuals, given `projections = scores @ responses`."""
        loaded = self.gram.spectrum.values[0] + ridge
        fitted = self.scores.T @ (projections / loaded[:, None])
        return ridge * fitted if self.gram.is_wide else responses - fitted


@dataclass(frozen=True, eq=False)
class _LeaveOneOut(ClosedForm):
    family: RidgeRegression
    moments: Moments
    folds: Folds
    rows: Array

    @lazy
    def _head(self) -> _Smoother:
        gram = Gram(self.rows[:, :, : -self.family.n_responses])
        return _Smoother(gram, self.moments.centered)

    @lazy
    def _joint(self) -> _Smoother:
        return _Smoother(Gram(self.rows), self.moments.centered)

    @lazy
    def _projections(self) -> Array:
        return self._head.scores @ self.rows[0, :, -self.family.n_responses :]

    def held_out(self, index: int, measures: set[str]) -> dict[str, Array] | None:
        if "log_density" in measures:
            return None
        n = self.folds.n_rows
        ridge = self.family.grid[index]["ridge"] * (n - 1) / n
        complement = self._head.complement(ridge)
        if not self._head.gram.is_wide and complement.min() < 1e-8:
            return None
        responses = self.rows[0, :, -self.family.n_responses :]
        errors = self._head.errors(responses, self._projections, ridge)
        results = {"residuals": errors * (np.sqrt(n) / complement)[:, None]}
        if "distances" in measures:
            gap = 1 / self._joint.complement(ridge) - 1 / complement
            results["distances"] = np.maximum((n - 1) * gap, 0)
        return {name: values[self.folds.rows] for name, values in results.items()}

    def predictor(self, index: int) -> Predictor:
        return self.family.fit(self.moments, index)
