"""Credible intervals from batches of draws."""

import math
from collections.abc import Iterable

import numpy as np

from ..._memory import require_floats
from ..._typing import Array


def equal_tails(
    batches: Iterable[Array], n_draws: int, level: float
) -> tuple[Array, Array]:
    """Interpolated quantiles over the first axis of all batches.

    Only the draws in each tail are kept.
    """
    position = (1 - level) / 2 * (n_draws - 1)
    below = math.floor(position)
    share = position - below
    keep = min(below + 2, n_draws)

    def tails(pending: list[Array]) -> Array:
        ordered = np.sort(np.concatenate(pending, axis=-1))
        if ordered.shape[-1] <= 2 * keep:
            return ordered
        return np.concatenate([ordered[..., :keep], ordered[..., -keep:]], axis=-1)

    pending: list[Array] = []
    for batch in batches:
        size = 12 * keep * batch[0].size
        require_floats(size, "The interval", "Use fewer draws or a higher level.")
        pending.append(np.moveaxis(batch, 0, -1).copy())
        if sum(part.shape[-1] for part in pending) >= 4 * keep:
            pending = [tails(pending)]
    ordered = tails(pending)
    lower = (1 - share) * ordered[..., below] + share * ordered[..., keep - 1]
    upper = (1 - share) * ordered[..., -1 - below] + share * ordered[..., -keep]
    return lower, upper
