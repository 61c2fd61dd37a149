"""Draws and imputations from a fitted Gaussian."""

import numpy as np

from .._batches import rows_in_cache, slices
from .._kernels import kernels
from .._linalg.structure import Structure
from .._memory import require_floats
from .._parallel import fill_ranges
from .._random import normals, seeded
from .._typing import Array


def sample(
    mean: Array, covariance: Structure, n: int, rng: np.random.Generator
) -> Array:
    """Rows (n, p). The result does not depend on the number of threads."""
    p = len(mean)
    require_floats(n * p, "The sample", "Draw it in parts.")
    out = np.empty((n, p))
    step = rows_in_cache(p)
    rows_per_task = 16 * step
    # Where threads can share the rows, each task has its own generator.
    seed = int(rng.integers(2**63)) if n > rows_per_task else None

    def draw(start: int, stop: int) -> bool:
        source = rng if seed is None else seeded(seed, start)
        for part in slices(stop - start, step):
            rows = out[start:stop][part]
            columns = covariance.colorize(normals(source, 1, p, len(rows)))
            kernels.gather_columns(columns.mT, None, None, rows[None])
            rows += mean
        return True

    fill_ranges(draw, n, rows_per_task)
    return out


def impute(
    mean: Array, covariance: Structure, rows: Array, gaps: Array, with_std: bool
) -> tuple[Array, Array]:
    """The rows with conditional means in their gaps, and the deviations of those.

    Rows with the same gaps share one factorisation.
    """
    filled = rows.copy()
    std = np.zeros(rows.shape if with_std else 0)
    no_noise = np.zeros(covariance.shape)
    patterns: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(gaps.any(axis=1)).tolist():
        patterns.setdefault(gaps[row].tobytes(), []).append(row)
    for members in patterns.values():
        observed = ~gaps[members[0]]
        centred = (rows[members] - mean) * observed
        given = covariance.given(observed, no_noise)
        means = given.means(centred.T[None])
        filled[members] = np.where(observed, rows[members], means[0].T + mean)
        if with_std:
            std[members] = np.sqrt(np.maximum(given.variance()[0], 0)) * ~observed
    return filled, std
