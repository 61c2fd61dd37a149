"""Fitting a covariance, which maximises the held-out log density."""

from dataclasses import dataclass

import numpy as np

from .._data.dataset import Dataset
from .._data.moments import Moments
from .._families.covariance import Conditioning, CovarianceFamily
from .._lazy import lazy
from .._linalg.public_matrix import StructuredMatrix, publish
from .._linalg.structure import Structure
from .._typing import Array, ArrayLike
from .._validation import TooFewRows, check_row_count, is_auto
from .cross_validation import Trial
from .plan import Entry, Plan, Seen, Tuning, Unfinished, add_chunk
from .regression import mergeable


@dataclass(frozen=True, eq=False)
class CovarianceFit:
    """All that a fitted covariance estimator knows."""

    seen: Seen
    tuning: Tuning
    location: Array  # (p,)
    structure: Structure  # a stack of one
    shift: float

    @lazy
    def matrix(self) -> StructuredMatrix:
        return publish(self.structure)


def fit_covariance(
    family: CovarianceFamily,
    data: Dataset,
    groups: ArrayLike,
    *,
    center: bool,
    cv: object,
    progress: bool,
) -> CovarianceFit:
    """Tune the family on held-out rows, and fit the best grid point to all."""
    check_row_count("Z", data.n_rows, 2, "a covariance")
    density = Conditioning.of(family, data.n_columns)
    plan = Plan([Entry(density, {})], center, cv)
    if cv is False or (is_auto(cv) and len(family.grid) == 1):
        plan.require_fixed()
        moments = data.gather(family.joint_needs, center)
        tuning = Tuning(family.grid)
    else:
        folds, cv = plan.make_folds(data, groups)
        trial = Trial.of(density, data, center, folds, progress)
        results = trial.held_out(range(len(family.grid)), {"log_density"})
        scores = np.array([result["log_density"].mean() for result in results])
        moments = trial.moments
        tuning = Tuning(family.grid, int(scores.argmax()), cv, scores)
    return _fit_best(family, Seen.of(data, mergeable(plan, moments)), tuning, moments)


def extend_covariance(
    family: CovarianceFamily, data: Dataset, earlier: Seen | None, center: bool
) -> CovarianceFit | Unfinished:
    """Add a chunk of rows to a family whose one grid point needs only moments."""
    seen = add_chunk(earlier, data, family.joint_needs, center)
    assert seen.moments is not None
    try:
        check_row_count("Z", seen.moments.n_rows.item(), 2, "a covariance")
        return _fit_best(family, seen, Tuning(family.grid), seen.moments)
    except (TooFewRows, np.linalg.LinAlgError) as error:
        return Unfinished(seen, str(error))


def _fit_best(
    family: CovarianceFamily, seen: Seen, tuning: Tuning, moments: Moments
) -> CovarianceFit:
    structure, shift = next(family.at([tuning.best]).covariances(moments))
    location = moments.mean[0].copy()
    return CovarianceFit(
        seen, tuning, location, structure, np.asarray(shift, float).item()
    )
