"""Post-processed posteriors: each inverse-Wishart draw goes through the point estimate's own map."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from .._memory import BATCH_BYTES
from .._parallel import threads_instead_of_blas
from .._typing import Array, ArrayLike, Seed
from .._validation import as_flag, as_generator, as_integer, as_level, check_choice
from ..linalg.band import band_covariances
from ..linalg.operator import Operators, weighted_sum
from ..linalg.public_matrix import SymmetricBand
from ..linalg.public_operator import ConditionalOperator, check_implicit_size
from ..linalg.structure import Law
from ..models.model import Model
from ..moments.moments import Moments, Reach
from ..moments.table import Table, make_table
from ..posterior import summaries
from ..posterior.criterion import log_predictive_densities
from ..posterior.plan import CHEAP_ORDER, Prior, SamplingPlan, plan_sampling
from ..regions.plugin import PredictiveLaw
from ..tuning.held_out import CrossValidation
from ..tuning.selection import Search, Selection
from .base import Candidate, Estimator
from .conditional_mean import BlockwiseTapering, ConditionalMean
from .covariance import BandedCovariance, TaperedCovariance
from .covariance_base import CovarianceEstimator, GaussianModel
from .docstrings import shared_docs
from .regressor import Chosen, Regressor


class _Posterior(Estimator):
    n_draws: int
    prior_df: float | None
    prior_scale: ArrayLike
    sampler: str
    random_state: Seed

    def _check_options(self, p: int) -> None:
        check_choice("sampler", self.sampler, ("auto", "exact", "windowed"))
        self._n_draws = as_integer("n_draws", self.n_draws, 1)
        self._prior = Prior.checked(self.prior_df, self.prior_scale, p)
        self._seed = int(as_generator(self.random_state).integers(2**63))

    def _set_sampler(self, plan: SamplingPlan, table: Table, center: bool) -> Moments:
        moments = table.moments(plan.needs, center)
        self._sampler, self.sampler_ = plan.sampler(moments, (self._seed, 0, 0)), plan.kind.name
        return moments

    def _over_draws(self, function: Callable[[Moments], Any]) -> Iterator[Any]:
        """Threaded results for each batch of draws, to be used up at once."""
        with threads_instead_of_blas() as n_threads:
            yield from self._sampler.map(function, self._n_draws, n_threads, as_flag("verbose", self.verbose))


@shared_docs
class PosteriorCovariance(GaussianModel, _Posterior):
    """The post-processed posterior of a banded or tapered covariance (Lee, Lee and Lee).

    Draws are never stored: the seed reproduces them. Each costs O(p k²) when windowed and O(p³) when exact. `score`,
    `mahalanobis`, `sample` and `impute` use the posterior mean.

    Parameters
    ----------
    covariance : TaperedCovariance or BandedCovariance
        Without factors. Its own `cv` tunes the point estimate, and the winner is applied to each draw.
    {posterior_options}

    Attributes
    ----------
    covariance_ : SymmetricBand
        The posterior mean.
    location_ : array of shape (p,)
    sampler_ : {"exact", "windowed"}
    best_params_ : dict

    Examples
    --------
    >>> import condmean_fast as cm
    >>> X, Y, _ = cm.datasets.make_bandable(100, 50, random_state=0)
    >>> posterior = cm.PosteriorCovariance(cm.BandedCovariance(k=2, eps=0.1), n_draws=200, random_state=0).fit(X)
    >>> posterior.covariance_interval(0.9)[0]
    SymmetricBand(shape=(40, 40), bandwidth=2)
    """

    def __init__(
        self,
        covariance: Any,
        *,
        n_draws: int = 1000,
        prior_df: float | None = None,
        prior_scale: ArrayLike = None,
        sampler: str = "auto",
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.covariance, self.n_draws, self.prior_df, self.prior_scale = covariance, n_draws, prior_df, prior_scale
        self.sampler, self.random_state, self.verbose = sampler, random_state, verbose

    def fit(self, Z: ArrayLike, y: None = None, *, groups: ArrayLike = None) -> Self:
        """Tune the point estimate on rows (n, p), then average the post-processed draws."""
        return self._atomically(lambda fresh: fresh._fit(Z, groups))

    def _fit(self, Z: ArrayLike, groups: ArrayLike) -> None:
        if not isinstance(self.covariance, TaperedCovariance | BandedCovariance) or self.covariance._needs_rows():
            raise ValueError(
                "`covariance` must be one TaperedCovariance or BandedCovariance without factors, so that exact and "
                f"windowed draws give a band. A blend or another structure has no such posterior: {self.covariance!r}."
            )
        table = make_table(Z=self._read("Z", Z, reset=True))
        self._check_options(table.n_columns)
        point = clone(self.covariance).fit(table.blocks[0], groups=groups)
        for name in ("location_", "bandwidth_", "best_params_", "best_score_", "cv_", "cv_results_"):
            if hasattr(point, name):
                setattr(self, name, getattr(point, name))
        self._regulariser, center = point._regulariser(point.best_params_), not point.assume_centered
        self._set_sampler(
            plan_sampling(self.sampler, self._prior, table, self._regulariser.reach, center), table, center
        )
        mean: Any = sum(self._over_draws(lambda draws: summaries.band_total(self._regulariser(draws)))) / self._n_draws
        self.covariance_, self._structure = SymmetricBand._own(mean), band_covariances(mean)

    def _bands(self, draws: Moments) -> Array:
        return self._regulariser(draws).band_entries()

    def covariance_interval(self, level: float = 0.95) -> tuple[SymmetricBand, SymmetricBand]:
        """Equal-tailed credible intervals (lower, upper) for each entry, for the cost of drawing again."""
        self._check_fitted()
        lower, upper = summaries.equal_tails(self._over_draws(self._bands), self._n_draws, as_level(level))
        return SymmetricBand(lower.T), SymmetricBand(upper.T)

    def iter_draws(self) -> Iterator[SymmetricBand]:
        """The post-processed draws (p, p) behind `covariance_`, one batch in memory at a time."""
        self._check_fitted()
        return (SymmetricBand(band.T) for bands in self._sampler.map(self._bands, self._n_draws) for band in bands)


@shared_docs
class PosteriorRegressor(Regressor, _Posterior):
    """The post-processed posterior of the conditional mean operator (Lee, Lee and Lee).

    `predict` uses the posterior mean. Default regions are calibrated on the point estimate's held-out residuals, and
    `method="plugin"` gives the Gaussian with the posterior predictive's mean and covariance. A draw costs O(p k²) when
    windowed and O(p³) when exact; for `BlockwiseTapering`, p counts only the window and the responses.

    Parameters
    ----------
    regressor : ConditionalMean or BlockwiseTapering
        A single model, not a blend. It supplies the grid, `cv` and `scoring`: "r2" tunes the point estimate and
        samples once, and "loglik" is the held-out log predictive density, which samples in every fold.
    {posterior_options}

    Attributes
    ----------
    {regressor_attributes}
    sampler_ : {"exact", "windowed"}

    Examples
    --------
    >>> import condmean_fast as cm
    >>> X, Y, _ = cm.datasets.make_bandable(100, 50, random_state=0)
    >>> point = cm.BlockwiseTapering(k=4, a=2, eps=0.1)
    >>> lower, upper = cm.PosteriorRegressor(point, n_draws=200, random_state=0).fit(X, Y).coef_interval(0.9)
    >>> lower.shape
    (10, 40)
    """

    _advice = ConditionalMean._advice

    def __init__(
        self,
        regressor: Any,
        *,
        n_draws: int = 1000,
        prior_df: float | None = None,
        prior_scale: ArrayLike = None,
        sampler: str = "auto",
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.regressor, self.n_draws, self.prior_df, self.prior_scale = regressor, n_draws, prior_df, prior_scale
        self.sampler, self.random_state, self.verbose = sampler, random_state, verbose

    def _fit(self, given: Table, groups: ArrayLike) -> None:
        if not isinstance(self.regressor, ConditionalMean | BlockwiseTapering):
            raise ValueError(f"`regressor` must be a ConditionalMean or a BlockwiseTapering, not {self.regressor!r}.")
        self._check_options(given.n_columns)
        super()._fit(given, groups)

    @property
    def _settings(self) -> Regressor:
        return self.regressor

    def _candidates(self, table: Table, center: bool) -> list[Candidate]:
        candidates = self.regressor._candidates(table, center)
        if candidates[-1].family and (self.regressor.scoring == "r2" or self.regressor._fixed_weights()):
            raise ValueError(
                "A posterior needs a single model, but `regressor` is a blend. Give it one covariance, such as "
                "ConditionalMean(TaperedCovariance()), or scoring='loglik'."
            )
        if not all(isinstance(candidate.source, CovarianceEstimator | None) for candidate in candidates):
            raise ValueError("A posterior needs one of this package's covariance estimators inside `regressor`.")
        return candidates

    def _loo_is_cheap(self, table: Table, models: Sequence[Model]) -> bool:
        return self.regressor.scoring == "r2" and super()._loo_is_cheap(table, models)

    def _sampling(self, table: Table, reach: Reach, center: bool) -> SamplingPlan:
        # The blockwise posterior is the exact marginal on its window, unless there are very many responses.
        cheap_order = 3 * CHEAP_ORDER if table.skipped else CHEAP_ORDER
        return plan_sampling(self.sampler, self._prior, table, reach, center, cheap_order)

    def _search(self, candidates: list[Candidate]) -> Search:
        def log_densities(validation: CrossValidation, models: Sequence[Model]) -> Array:
            table, center = validation.table, validation.whole.centered
            plan = self._sampling(table, validation.needs, center)
            return log_predictive_densities(
                table, validation.folds, models, plan, center, self._n_draws, self._seed, validation.progress
            )

        return replace(super()._search(candidates), log_densities=log_densities)

    def _finish(self, chosen: Chosen, table: Table, whole: Moments, selection: Selection | None) -> None:
        super()._finish(chosen, table, whole, selection)
        self._model = model = chosen[0][1].model
        table = table.for_window(model.window)
        moments = self._set_sampler(self._sampling(table, model.reach, whole.centered), table, whole.centered)

        def summarise(draws: Moments) -> tuple[Operators, Array]:
            law = model.law(draws)
            return summaries.as_corners(law.operator), summaries.band_total(law.residual)

        totals: list[Operators] = []
        kept, residual = [], np.zeros(1)
        for operators, residual_total in self._over_draws(summarise):
            totals, residual = [summaries.operator_total([*totals, operators])], residual + residual_total
            if self._n_draws * totals[0].corner.nbytes <= 8 * BATCH_BYTES:
                kept.append(operators)
        # Draws of the operator are usually small. Large ones are drawn again when they are needed.
        self._kept = kept if sum(len(batch.corner) for batch in kept) == self._n_draws else None
        mean = weighted_sum([1 / self._n_draws], totals)
        self._set_map(mean, moments)
        self._mean = moments.mean[0, -mean.n_outputs - mean.n_inputs : -mean.n_outputs]
        self._residual = residual / self._n_draws * (1 + moments.centered / moments.count.item())
        self._law = Law(mean, lambda: band_covariances(self._residual))
        self._law.detach()

    def _operators(self, draws: Moments) -> Operators:
        return summaries.as_corners(self._model.law(draws).operator)

    def _predictive_law(self, rows: Any) -> PredictiveLaw:
        centers, mean = np.asarray(self._predict(rows)), self._law.operator
        if not mean.n_inputs:
            return PredictiveLaw(centers, self._law.residual)
        covariates = np.asarray(rows[:, -mean.n_inputs :]) - self._mean
        batches = self._kept or self._over_draws(self._operators)
        return PredictiveLaw(
            centers, band_covariances(summaries.predictive_covariances(batches, mean, self._residual, covariates))
        )

    def coef_interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """Equal-tailed credible intervals (lower, upper) for each entry of `coef_` (q, p0), up to 1 GB each."""
        self._check_fitted()
        (q, p0), shape = self.operator_.shape, self._law.operator.corner.shape[1:]
        check_implicit_size((q, p0), "each operator from `iter_draws()`")
        batches = self._kept or self._over_draws(self._operators)
        corners = (summaries.padded_corners(batch, shape) for batch in batches)
        lower, upper = (
            self._like_coef(Operators(q, bound[None]).dense(p0)[0])
            for bound in summaries.equal_tails(corners, self._n_draws, as_level(level))
        )
        return lower, upper

    def iter_draws(self) -> Iterator[ConditionalOperator]:
        """The post-processed draws (q, p0) behind `coef_`, in compact form."""
        self._check_fitted()
        (q, p0), batches = self.operator_.shape, self._kept or self._sampler.map(self._operators, self._n_draws)
        return (ConditionalOperator(Operators(q, corner[None]), p0) for batch in batches for corner in batch.corner)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # on columns whose order means nothing
        return tags
