"""Means, quantiles and predictive laws from batches of post-processed draws."""

import math
from collections.abc import Iterable
from functools import reduce

import numpy as np

from .._memory import require_floats
from .._typing import Array
from ..linalg.entries import from_dense, widened
from ..linalg.operator import Operators, weighted_sum
from ..linalg.structure import Structure


def as_corners(operators: Operators) -> Operators:
    """The same maps without a low-rank term, so that they can be added and compared entry by entry."""
    return Operators(operators.n_outputs, operators.dense(operators.n_inputs)) if operators.low_rank else operators


def operator_total(batches: Iterable[Operators]) -> Operators:
    sums = (Operators(batch.n_outputs, batch.corner.sum(axis=0, keepdims=True)) for batch in batches)
    return reduce(lambda left, right: weighted_sum([1, 1], [left, right]), sums)


def padded_corners(batch: Operators, shape: tuple[int, ...]) -> Array:
    """The batch's corners, with zeros up to `shape` (rows, columns)."""
    _, n_rows, n_columns = batch.corner.shape
    return np.pad(batch.corner, ((0, 0), (0, shape[0] - n_rows), (shape[1] - n_columns, 0)))


def band_total(structure: Structure) -> Array:
    """The sum of a stack as one band, (1, p, width), which is full if the matrices are not banded."""
    entries = structure.band_entries()
    if entries is None:
        m, p = structure.shape
        require_floats(4 * m * p * p, "The posterior mean of a covariance that is not banded", "Use fewer responses.")
        return from_dense(structure.multiply(np.tile(np.eye(p), (m, 1, 1))).sum(axis=0, keepdims=True), p)
    return entries.sum(axis=0, keepdims=True)


def equal_tails(batches: Iterable[Array], n_draws: int, level: float) -> tuple[Array, Array]:
    """Interpolated quantiles over the first axis of all batches. Only the draws in each tail are kept."""
    position = (1 - level) / 2 * (n_draws - 1)
    keep = min(math.floor(position) + 2, n_draws)

    def tails(pending: list[Array]) -> Array:
        ordered = np.sort(np.concatenate(pending, axis=-1))
        return (
            ordered
            if ordered.shape[-1] <= 2 * keep
            else np.concatenate([ordered[..., :keep], ordered[..., -keep:]], -1)
        )

    pending: list[Array] = []
    for batch in batches:
        require_floats(12 * keep * batch[0].size, "The interval", "Use fewer draws or a higher level.")
        pending.append(np.moveaxis(batch, 0, -1).copy())
        if sum(part.shape[-1] for part in pending) >= 4 * keep:
            pending = [tails(pending)]
    ordered, below, share = tails(pending), math.floor(position), position % 1
    lower = (1 - share) * ordered[..., below] + share * ordered[..., keep - 1]
    upper = (1 - share) * ordered[..., -1 - below] + share * ordered[..., -keep]
    return lower, upper


def predictive_covariances(batches: Iterable[Operators], mean: Operators, residual: Array, covariates: Array) -> Array:
    """Bands (t, q, width): the mean residual covariance plus that of each row's prediction over the draws."""
    n_rows, t = mean.corner.shape[1], len(covariates)
    width = max(residual.shape[2], n_rows)
    require_floats(4 * t * residual.shape[1] * width, "The posterior predictive", "Predict fewer rows at a time.")
    scatter, count = np.zeros((t, n_rows, n_rows)), 0
    for batch in batches:
        gaps = padded_corners(batch, mean.corner.shape[1:]) - mean.corner
        deviations = (covariates @ gaps.reshape(-1, gaps.shape[2]).T).reshape(t, len(gaps), n_rows)
        scatter += deviations.mT @ deviations
        count += len(gaps)
    bands = np.repeat(widened(residual, width), t, axis=0)
    bands[:, :n_rows] += from_dense(scatter / count, width)
    return bands
