"""Moments of rows with gaps that merge exactly.

A gap takes its column's mean, which moves with every chunk. So with u for the centred
values and m for the indicator of being observed, each pair keeps the sums of u u, u m,
m u and m m.
"""

from dataclasses import dataclass

import numpy as np

from .._batches import batches
from .._kernels import kernels
from .._linalg.dense import reciprocal
from .._linalg.pairs import Pairs
from .._linalg.permuted import Order
from .._typing import Array
from .._validation import is_dask
from .dataset import Dataset
from .gaps import centred, find_gaps


@dataclass(frozen=True, eq=False)
class GapSums:
    pairs: Pairs  # without padding
    order: Order
    weight: Array  # of all the rows
    counts: Array  # (p,), the weight of each variable's observed values
    mean: Array  # (p,)
    sums: Array  # (2, 2, pairs): u or m of the pair's column, times u or m of its row

    @classmethod
    def of(cls, data: Dataset, pairs: Pairs, order: Order) -> "GapSums":
        assert data.missing is not None
        weights = np.ones(data.n_rows) if data.weights is None else data.weights
        mean, counts = data.observed_means(None, data.weights, None)
        sums = np.zeros((2, 2, pairs.size))
        ones = np.ones(data.n_columns)
        sums[0, 0] = data.pair_sums(pairs, order, mean, ones, None, data.weights, None)
        if (counts == weights.sum()).all():
            sums[1, 1] = weights.sum()
            return cls(pairs, order, weights.sum(keepdims=True), counts, mean, sums)
        for part in batches(data.n_rows, data.n_columns, at_least=64):
            block = data.X[part].compute() if is_dask(data.X) else data.X[part]
            both = centred(block, mean, data.missing), ~find_gaps(block, data.missing)
            roots = np.sqrt(weights[part])
            u, m = (np.multiply(order.inward(x).T, roots, order="C") for x in both)
            kernels.add_pair_dots(pairs, u, m, sums[0, 1])
            kernels.add_pair_dots(pairs, m, u, sums[1, 0])
            kernels.add_pair_dots(pairs, m, m, sums[1, 1])
        return cls(pairs, order, weights.sum(keepdims=True), counts, mean, sums)

    def merged(self, other: "GapSums") -> "GapSums":
        counts = self.counts + other.counts
        mean = self.mean + (other.mean - self.mean) * other.counts * reciprocal(counts)
        sums = self._about(mean) + other._about(mean)
        weight = self.weight + other.weight
        return GapSums(self.pairs, self.order, weight, counts, mean, sums)

    def covariances(self) -> Array:
        """Shape (1, pairs)."""
        scale = self.order.inward(reciprocal(np.sqrt(self.counts))[None])
        return self.pairs.scaled(self.sums[0, :1], scale)

    def _about(self, mean: Array) -> Array:
        """Each u moves by the change of its mean, times m."""
        moves = (self.mean - mean)[self.order.variables]
        rows, columns = self.pairs.coordinates()
        sums = self.sums.copy()
        sums[0] += moves[columns] * sums[1]
        sums[:, 0] += moves[rows] * sums[:, 1]
        return sums
