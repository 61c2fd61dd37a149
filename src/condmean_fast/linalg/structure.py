"""What every structured covariance can do, and the one structure that wraps any other."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from .._lazy import lazy
from .._typing import Array
from .dense import column_dots, gathered, log_products, reciprocal
from .operator import Operators, Scores


class Structure(ABC):
    """A stack of m positive definite matrices of order p. Operands are stacks of columns, (m, p, t)."""

    @property
    @abstractmethod
    def diagonal(self) -> Array:
        """(m, p)."""

    @property
    @abstractmethod
    def logdet(self) -> Array:
        """(m,)."""

    @abstractmethod
    def multiply(self, columns: Array) -> Array: ...

    @abstractmethod
    def solve(self, columns: Array) -> Array: ...

    @abstractmethod
    def colorize(self, columns: Array) -> Array:
        """Multiply by a square root, which gives white noise this covariance."""

    @abstractmethod
    def condition(self, p0: int) -> "Law":
        """The law of the later variables given the first p0."""

    @abstractmethod
    def fill(self, columns: Array, observed: Array, with_variance: bool) -> tuple[Array, Array | None]:
        """Means (m, p, t) and variances (m, p) given the entries where `observed` (p,) holds.

        The other entries of `columns` are zero. Results at the observed entries mean nothing.
        """

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """(m, p)."""

    @property
    def constant(self) -> Array | None:
        """Which variables do not vary, (m, p), or None if all do."""
        return None

    @property
    def rank(self) -> Array:
        """How many variables vary, (m,)."""
        m, p = self.shape
        return np.array([p] * m) if self.constant is None else p - self.constant.sum(axis=1)

    def solve_leading(self, columns: Array) -> Array:
        """Solve with the leading block whose order is the length of the columns."""
        p0 = columns.shape[1]
        # Completed by their conditional means, the columns get no weight on the later variables.
        return self.solve(np.concatenate([columns, self.condition(p0).operator.apply(columns)], axis=1))[:, :p0]

    def mahalanobis(self, columns: Array) -> Array:
        """Squared distances, (m, t)."""
        return column_dots(columns, self.solve(columns))

    def log_density(self, columns: Array) -> Array:
        """Gaussian log densities of the variables that vary, (m, t)."""
        return self._log_peak - 0.5 * self.mahalanobis(columns)

    @lazy
    def _log_peak(self) -> Array:
        return -0.5 * (self.logdet + self.rank * math.log(2 * math.pi))[:, None]

    def band_entries(self, scale: Array | None = None) -> Array | None:
        """The entries (m, p, width) times the scales (m, p) of their row and column, if the matrices are banded."""
        return None


class Law:
    """A stack of conditional laws: operators, and residual covariances that are built on first use."""

    def __init__(self, operator: Operators, make_residual: Callable[[], Structure]) -> None:
        self.operator = operator
        self._make_residual = make_residual

    @lazy
    def residual(self) -> Structure:
        residual = self._make_residual()
        del self._make_residual
        return residual

    def detach(self) -> None:
        """Build the residual covariance now, which frees the moments and lets the law be pickled."""
        self.residual  # noqa: B018

    @property
    def n_columns(self) -> int:
        """How many of the last variables the laws read."""
        return self.operator.n_inputs + self.operator.n_outputs

    def errors(self, columns: Array, scores: Scores | None = None) -> Array:
        """Residuals (m, q, t) of centred observations (m, at least n_columns, t)."""
        q = self.operator.n_outputs
        return columns[:, -q:] - self.operator.apply(columns[:, :-q], scores)

    def distance(self, columns: Array, errors: Array) -> Array:
        """How unusual each observation is under its law, (m, t)."""
        return distance_from_center(self.residual, errors)

    def __getstate__(self) -> dict[str, Any]:
        self.detach()
        return self.__dict__


class Scaled(Structure):
    """diag(scale) @ inner @ diag(scale), where `scale` is `units` over the root of each matrix's `divisor`.

    A zero scale marks a constant variable, which `inner` must hold independent of the rest. Solves, determinants and
    distances leave such variables out.
    """

    def __init__(self, inner: Structure, units: Array, divisor: Array | float | None = None) -> None:
        self.inner, self.units, self.divisor = inner, units, divisor

    @lazy
    def scale(self) -> Array:
        return self.units if self.divisor is None else self.units / np.sqrt(self.divisor).reshape(-1, 1)

    @lazy
    def inverse_scale(self) -> Array:
        return reciprocal(self.scale)

    @lazy
    def diagonal(self) -> Array:
        return self.inner.diagonal * self.scale**2

    @property
    def shape(self) -> tuple[int, ...]:
        return self.inner.shape

    @lazy
    def constant(self) -> Array | None:
        return None if np.count_nonzero(self.units) == self.units.size else self.units == 0

    @lazy
    def logdet(self) -> Array:
        scale = self.scale if self.constant is None else np.where(self.constant, self.inner.diagonal**-0.5, self.scale)
        return self.inner.logdet + 2 * log_products(scale)

    def multiply(self, columns: Array) -> Array:
        return gathered(self.inner.multiply(gathered(columns, scales=self.scale)), scales=self.scale)

    def solve(self, columns: Array) -> Array:
        return gathered(self.inner.solve(gathered(columns, scales=self.inverse_scale)), scales=self.inverse_scale)

    def colorize(self, columns: Array) -> Array:
        return gathered(self.inner.colorize(columns), scales=self.scale)

    def mahalanobis(self, columns: Array) -> Array:
        return self.inner.mahalanobis(gathered(columns, scales=self.inverse_scale))

    def condition(self, p0: int) -> Law:
        law, outputs = self.inner.condition(p0), self.units[:, p0:]
        inputs = reciprocal(self.units[:, p0 - law.operator.n_inputs : p0])
        return Law(law.operator.scaled(outputs, inputs), lambda: Scaled(law.residual, outputs, self.divisor))

    def fill(self, columns: Array, observed: Array, with_variance: bool) -> tuple[Array, Array | None]:
        mean, variance = self.inner.fill(columns * self.inverse_scale[:, :, None], observed, with_variance)
        return mean * self.scale[:, :, None], None if variance is None else variance * self.scale**2

    def band_entries(self, scale: Array | None = None) -> Array | None:
        return self.inner.band_entries(self.scale if scale is None else self.scale * scale)


def distance_from_center(shape: Structure, errors: Array) -> Array:
    """Squared Mahalanobis distances (m, t), infinite where a variable that never varied is off its value."""
    distances = shape.mahalanobis(errors)
    if shape.constant is not None:
        distances[((errors != 0) & shape.constant[:, :, None]).any(axis=1)] = np.inf
    return distances
