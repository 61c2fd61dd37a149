"""Draws of a covariance matrix from its inverse-Wishart posterior."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from .._kernels import kernels
from .._memory import BATCH_BYTES, slices
from .._parallel import imap, threads_instead_of_blas, with_progress
from .._random import fill_normals, seeded
from .._typing import Array
from ..linalg.entries import correlations, reweigh, to_dense
from ..moments.moments import Moments, Reach

Result = TypeVar("Result")


class Sampler(ABC):
    """IW(Ψ, p + `spare` degrees of freedom). Draws are made on the scale of Ψ's correlations.

    Each block of draws has its own generator, so neither threads nor the size of a batch change a draw.
    """

    name: str
    block: int

    def __init__(self, scale_band: Array, spare: float, live: Array, reach: Reach, seed: tuple[int, ...]) -> None:
        self.order, self.spare, self.seed = len(scale_band), spare, seed
        self.width, self.needs_roots = min(reach.lags + 1, self.order), reach.is_dense
        self.scale = np.sqrt(scale_band[None, :, 0] * live)
        self._prepare(correlations(scale_band[None], self.scale))

    @abstractmethod
    def _prepare(self, correlation: Array) -> None: ...

    @abstractmethod
    def _draw(self, generators: list[np.random.Generator], bands: Array) -> Array | None:
        """Fill `bands` with one block for each generator, and return the draws' roots if they are needed."""

    def draws(self, part: slice) -> Moments:
        """The draws of `part`, which starts a block, as if they were samples' moments."""
        blocks = range(part.start // self.block, -(-part.stop // self.block))
        generators = [seeded(*self.seed, block) for block in blocks]
        bands, size = np.empty((len(blocks) * self.block, self.order, self.width)), part.stop - part.start
        roots, bands = self._draw(generators, bands), bands[:size]
        reweigh(bands, scale=np.broadcast_to(self.scale, bands.shape[:2]), out=bands)
        rows = None if roots is None else roots[:size].mT * self.scale
        return Moments.of_band(bands, np.full(size, float(self.order)), rows)

    def map(
        self, function: Callable[[Moments], Result], n_draws: int, n_threads: int = 1, progress: bool = False
    ) -> Iterator[Result]:
        """Apply `function` to the draws, in batches of bounded size, in order."""
        draw_bytes = 8 * self.order * (self.width + 4 + self.order * (self.name == "exact"))
        parts = slices(n_draws, max(min(BATCH_BYTES // draw_bytes, 256) // self.block, 1) * self.block)
        results = imap(lambda part: function(self.draws(part)), parts, n_threads)
        return iter(with_progress(results, len(parts), "Draws", progress))


class ExactSampler(Sampler):
    """Bartlett's decomposition and a triangular solve, in O(p³) a draw."""

    name = "exact"

    def _prepare(self, correlation: Array) -> None:
        self.block = max(min(2**16 // self.order**2, 64), 1)
        try:
            with threads_instead_of_blas():  # whose thread count would change the last digits
                self._root = np.linalg.cholesky(to_dense(correlation)[0])
        except np.linalg.LinAlgError:
            raise _singular() from None

    def _draw(self, generators: list[np.random.Generator], bands: Array) -> Array | None:
        p = self.order
        normals, chi_squares = np.empty((len(bands), p * (p - 1) // 2 + 1)), np.empty((len(bands), p))
        for rng, part in zip(generators, slices(len(bands), self.block), strict=True):
            fill_normals(rng, normals[part])
            chi_squares[part] = rng.chisquare(self.spare + np.arange(1, p + 1), (self.block, p))
        roots = np.zeros((len(bands) if self.needs_roots else 1, p, p))
        with threads_instead_of_blas():
            kernels.exact_draws(self._root, normals, chi_squares, np.empty((p, p)), roots, bands)
        return roots if self.needs_roots else None


class WindowedSampler(Sampler):
    """Each variable regressed on the window before it, in O(p window²) a draw.

    Every run of window + 1 neighbours has exactly the inverse-Wishart law.
    """

    name = "windowed"
    block = 8  # the widest vector

    def _prepare(self, correlation: Array) -> None:
        self._band = correlation[0]

    def _draw(self, generators: list[np.random.Generator], bands: Array) -> None:
        size = self._band.shape[1]
        step = max(2**16 // size**2, 4)  # columns whose factors stay in cache
        factor, states = np.zeros((size, size)), np.zeros((len(generators), self.block, size * (size + 3)))
        factors, normals = np.empty((step, size, size)), np.empty((step, size - 1, self.block))
        for columns in slices(self.order, step):
            count = columns.stop - columns.start
            if not kernels.window_factors(self._band, columns.start, factor, factors[:count]):
                raise _singular()
            degrees = self.spare + 1 + np.minimum(np.arange(columns.start, columns.stop), size - 1)
            for rng, state, part in zip(generators, states, slices(len(bands), self.block), strict=True):
                fill_normals(rng, normals[:count])
                chi_squares = rng.chisquare(
                    degrees[:, None] if degrees[0] < degrees[-1] else degrees[0], (count, self.block)
                )
                kernels.windowed_draws(factors[:count], columns.start, normals, chi_squares, state, bands[part])


def _singular() -> Exception:
    return np.linalg.LinAlgError("The posterior's scale matrix is singular to rounding. Pass a larger `prior_scale`.")
