"""The prior, and the choice of a sampler."""

from dataclasses import dataclass

import numpy as np

from .._memory import require_floats
from .._typing import Array, ArrayLike
from .._validation import as_floats, as_number, check_choice
from ..moments.moments import Moments, Reach
from ..moments.table import Table
from .samplers import ExactSampler, Sampler, WindowedSampler

# Up to this order an exact draw takes well under a millisecond, and at the next about a second.
CHEAP_ORDER = 200
MAX_AUTOMATIC_ORDER = 5000
_WIDEST_WINDOW = 256


@dataclass(frozen=True)
class Prior:
    """IW(diag(scale), p + spare). Any subset of the variables keeps `spare`, so the last columns need no others."""

    spare: float
    scale: Array | None  # None stands for the sample variances

    @classmethod
    def checked(cls, prior_df: float | None, prior_scale: ArrayLike, p: int) -> "Prior":
        spare = 2 if prior_df is None else as_number("prior_df", prior_df, positive=False) - p
        if spare <= -1:
            raise ValueError(
                f"`prior_df` is {prior_df}, which makes the prior improper. It must exceed p - 1 = {p - 1}."
            )
        if prior_scale is None:
            return cls(spare, None)
        scale = as_floats("prior_scale", prior_scale)
        if scale.shape not in ((), (p,)):
            raise ValueError(f"`prior_scale` must be a number or have length p = {p}, but has shape {scale.shape}.")
        if scale.min() <= 0:
            raise ValueError(
                "`prior_scale` has an entry of 0 or less, which makes the prior improper. Pass positive ones."
            )
        return cls(spare, np.broadcast_to(scale.copy(), p))


@dataclass(frozen=True)
class SamplingPlan:
    prior: Prior
    kind: type[Sampler]
    needs: Reach  # what the sampler reads of the data
    yields: Reach  # what the model reads of a draw

    def sampler(self, moments: Moments, seed: tuple[int, ...]) -> Sampler:
        """For the posterior after one sample."""
        count, variance = moments.count.item(), moments.variance[0]
        band = count * moments.band[0]
        band[:, 0] += variance if self.prior.scale is None else self.prior.scale[-len(band) :]
        return self.kind(band, self.prior.spare + count - moments.centered, variance > 0, self.yields, seed)


def plan_sampling(
    choice: str, prior: Prior, table: Table, reach: Reach, center: bool, cheap_order: int = CHEAP_ORDER
) -> SamplingPlan:
    check_choice("sampler", choice, ("auto", "exact", "windowed"))
    p, window = table.n_columns, 4 * (reach.lags + 1)
    if choice == "windowed" and reach.is_dense:
        raise ValueError(
            "sampler='windowed' yields only a band, but this covariance needs the whole of each draw "
            "(factors, ridge or the dual MLE). Pass sampler='exact'."
        )
    if choice == "auto" and p > cheap_order and not reach.is_dense:
        window = _sufficient_window(table, window, center)
        choice = "windowed" if window else choice
    if choice == "windowed":
        require_floats(16 * min(window, p) ** 2, "The windowed sampler", "Pass a smaller `k`.")
        return SamplingPlan(prior, WindowedSampler, Reach(window), reach)
    if choice == "auto" and p > MAX_AUTOMATIC_ORDER:
        raise ValueError(
            f"sampler='auto' needs the exact sampler here, because of long-range correlation or the model, and takes "
            f"it only up to p = {MAX_AUTOMATIC_ORDER}, not {p}. Use BlockwiseTapering, or choose `sampler` yourself."
        )
    require_floats(8 * p * p, "The exact sampler", "Pass sampler='windowed'.")
    return SamplingPlan(prior, ExactSampler, Reach(p - 1), reach)


def _sufficient_window(table: Table, window: int, center: bool) -> int:
    """The least doubling of `window` near and beyond which correlations are at noise level, or 0 if there is none."""
    p, noise = table.n_columns, 2 / table.n_rows
    # A few evenly spaced columns stand for the distant lags.
    step = max(p // 256, 1)
    spaced = table.every(step)
    limit = max(window, min(_WIDEST_WINDOW, p // 8))
    while window <= limit and 2 * window < p:
        if _mean_square_correlation(table, 3 * window // 4, 5 * window // 4, center) < noise and (
            _mean_square_correlation(spaced, window // step + 1, spaced.n_columns, center) < noise
        ):
            return window
        window *= 2
    return 0


def _mean_square_correlation(table: Table, first_lag: int, last_lag: int, center: bool) -> float:
    correlations = table.moments(Reach(last_lag), center).rescaled(True)[0].band[0, :, first_lag:]
    return np.einsum("jd,jd->", correlations, correlations) / max(np.count_nonzero(correlations), 1)
