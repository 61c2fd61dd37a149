"""Fitting, tuning and using a covariance estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from .._kernels import kernels
from .._memory import require_floats, rows_in_cache, slices
from .._parallel import fill_ranges
from .._random import normals, seeded
from .._typing import Array, ArrayLike, Seed
from .._validation import as_flag, as_generator, as_integer, check_finite, check_row_count, is_dask
from ..linalg.dense import gathered
from ..linalg.public_matrix import publish
from ..linalg.structure import Structure
from ..models.model import Conditioning
from ..models.regularisers import Standardizable
from ..moments.moments import Moments
from ..moments.table import make_table
from ..tuning.grids import Parameter, Params, Pilot, expand, is_fixed
from ..tuning.held_out import joint_reach
from ..tuning.splits import check_cv
from .base import Candidate, Estimator


class GaussianModel(Estimator):
    """A fitted mean and structured covariance."""

    location_: Array
    _structure: Structure

    def _over_rows(self, method: str, Z: ArrayLike) -> Array:
        self._check_fitted()
        table = make_table(Z=self._read("Z", Z, reset=False))
        function, location = getattr(self._structure, method), self.location_[None]
        return table.per_row(lambda rows: function(gathered(rows.T[None], location))[0])

    def mahalanobis(self, Z: ArrayLike) -> Array:
        """Squared distances (n,) of rows (n, p) from the mean, in time linear in p."""
        return self._over_rows("mahalanobis", Z)

    def score_samples(self, Z: ArrayLike) -> Array:
        """The Gaussian log density (n,) of each row (n, p), in time linear in p."""
        return self._over_rows("log_density", Z)

    def score(self, Z: ArrayLike, y: None = None) -> float:
        """The mean log density of rows (n, p)."""
        return float(self.score_samples(Z).mean())

    def sample(self, n: int = 1, random_state: Seed = None) -> Array:
        """Draw rows (n, p) from the fitted Gaussian, in time linear in p."""
        self._check_fitted()
        n, p = as_integer("n", n, 1), len(self.location_)
        require_floats(n * p, "The sample", "Draw it in parts.")
        rng, out, step = as_generator(random_state), np.empty((n, p)), rows_in_cache(p)
        # Threads take runs of 16 steps, each with its own generator.
        seed = int(rng.integers(2**63)) if n > 16 * step else None

        def draw(start: int, stop: int) -> bool:
            source = rng if seed is None else seeded(seed, start)
            for part in slices(stop - start, step):
                columns = self._structure.colorize(normals(source, 1, p, part.stop - part.start))
                kernels.gather_columns(columns.mT, None, None, out[None, start:stop][:, part])
                out[start:stop][part] += self.location_
            return True

        fill_ranges(draw, n, 16 * step)
        return out

    def impute(self, Z: ArrayLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Replace each NaN by its conditional mean given the rest of its row.

        The time is linear in p for each distinct pattern of gaps.

        Parameters
        ----------
        Z : array of shape (n, p)
            Rows with NaN in any places.
        return_std : bool, default=False
            Also return the model's conditional standard deviations, which are 0 where `Z` is observed.

        Returns
        -------
        filled : array of shape (n, p)
        std : array of shape (n, p), if `return_std`
        """
        self._check_fitted()
        rows, return_std = self._read("Z", Z, reset=False), as_flag("return_std", return_std)
        if is_dask(rows):
            raise ValueError("`Z` is a Dask array, which `impute` does not take. Use `map_blocks` on chunks of rows.")
        filled = rows.astype(np.float64, order="C")
        gaps = np.isnan(filled)
        filled[gaps] = 0
        check_finite("Z", filled)
        std = np.zeros(filled.shape if return_std else 0)
        patterns: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(gaps.any(axis=1)).tolist():
            patterns.setdefault(gaps[row].tobytes(), []).append(row)
        for members in patterns.values():
            observed = ~gaps[members[0]]
            centred = (filled[members] - self.location_) * observed
            mean, variance = self._structure.fill(centred.T[None], observed, return_std)
            filled[members] = np.where(observed, filled[members], mean[0].T + self.location_)
            if variance is not None:
                std[members] = np.sqrt(np.maximum(variance[0], 0)) * ~observed
        return (filled, std) if return_std else filled


class CovarianceEstimator(GaussianModel):
    """A regulariser with its grid. Fitted alone, it maximises the held-out log density."""

    standardize: bool
    assume_centered: bool
    _tuned: tuple[str, ...]

    def _parameters(self, pilot: Pilot) -> Sequence[Parameter]:
        raise NotImplementedError

    def _regulariser(self, params: Params) -> Standardizable:
        raise NotImplementedError

    def _needs_rows(self) -> bool:
        return False

    def _grid(self, pilot: Pilot) -> list[tuple[Params, Standardizable]]:
        as_flag("standardize", self.standardize)
        return [(params, self._regulariser(params)) for params in expand(self._parameters(pilot))]

    def _frozen(self, params: Params) -> Self:
        return clone(self).set_params(**{name: params[name] for name in self._tuned if name in params})

    def _is_mergeable(self) -> bool:
        return all(is_fixed(getattr(self, name)) for name in self._tuned) and not self._needs_rows()

    def fit(self, Z: ArrayLike, y: None = None, *, groups: ArrayLike = None) -> Self:
        """Tune and fit on rows (n, p). `groups` (n,) keeps rows together in the folds."""
        return self._atomically(lambda fresh: fresh._fit(Z, groups))

    def _fit(self, Z: ArrayLike, groups: ArrayLike) -> None:
        check_cv(self.cv)
        table = make_table(Z=self._read("Z", Z, reset=True))
        center = not as_flag("assume_centered", self.assume_centered)
        check_row_count("Z", table.n_rows, 2, "a covariance")
        grid = self._grid(Pilot(table, center))
        candidates = [Candidate(params, Conditioning(regulariser, table.n_columns)) for params, regulariser in grid]
        models = [candidate.model for candidate in candidates]
        whole, best = table.moments_for(joint_reach(models), center), 0
        if self.cv is False or (len(grid) == 1 and isinstance(self.cv, str) and self.cv == "auto"):
            self._require_one(candidates)
            self.cv_ = False
        else:
            results = self._cross_validation(table, whole, models, table.blocks, groups).evaluate(models, {"loglik"})
            scores = np.array([result["loglik"].mean() for result in results])
            best = int(scores.argmax())
            self._record_search(candidates, scores, best)
        self._finish(*grid[best], whole)
        if self._is_mergeable():
            self._moments = whole.bare()

    @available_if(lambda self: self._is_mergeable())
    def partial_fit(self, Z: ArrayLike, y: None = None) -> Self:
        """Add rows (n, p) to the fit. It exists when every parameter is fixed and the model needs no rows."""
        return self._atomically(lambda fresh: fresh._continue(self, Z))

    def _continue(self, earlier: Self, Z: ArrayLike) -> None:
        table = make_table(Z=self._read("Z", Z, reset=not self._adopt_columns(earlier)))
        center = not as_flag("assume_centered", self.assume_centered)
        ((params, regulariser),) = self._grid(Pilot(table, center))
        whole = self._accumulate(earlier, table, regulariser.reach, center)
        with self._when_rows_suffice():
            check_row_count("Z", int(whole.count[0]), 2, "a covariance")
            self._finish(params, regulariser, whole)

    def _finish(self, params: Params, regulariser: Standardizable, whole: Moments) -> None:
        self._structure, shift = regulariser.with_shift(whole)
        self.best_params_ = dict(params)
        self.location_, self.covariance_ = whole.mean[0].copy(), publish(self._structure)
        self.shift_ = np.asarray(shift, dtype=float).item()
        last = len(self.location_) - 1
        self.bandwidth_: Any = min(regulariser.reach.lags, last) if "k" in params else last
