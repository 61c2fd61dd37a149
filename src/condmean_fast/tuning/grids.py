"""Tuning parameters: a number is fixed, a list is searched, and "auto" is a grid that suits the data."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._lazy import lazy
from ..moments.moments import Moments, Reach
from ..moments.table import Table

Params = dict[str, Any]

_BANDWIDTHS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)


@dataclass
class Pilot:
    """What automatic grids may know of the data. The rows are read only for a grid that depends on their scale."""

    table: Table
    center: bool
    n_targets: int = 0
    # From the table's moments to those of the variables whose covariance is regularised.
    variables: Callable[[Moments], Moments] = lambda moments: moments

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    @property
    def n_variables(self) -> int:
        return self.table.n_columns - self.n_targets

    @lazy
    def moments(self) -> Moments:
        return self.table.moments(Reach(n_targets=self.n_targets), self.center)

    @lazy
    def with_gram(self) -> Moments:
        return self.table.moments_for(Reach(n_targets=self.n_targets, gram=True), self.center)

    def unit(self, standardize: bool, n_factors: int = 0) -> float:
        """The mean variance that a regulariser sees, after the factors, to two digits."""
        variance = 1.0 if standardize else float(self.variables(self.moments).variance.mean()) or 1.0
        if n_factors:
            gram = self.variables(self.with_gram).rescaled(standardize)[0].gram
            rest = np.trace(gram.smaller[0]) - np.sum(gram.loadings(n_factors) ** 2)
            variance = max(rest / self.n_variables, 1e-8 * variance)
        return float(f"{variance:.2g}")


@dataclass(frozen=True)
class Parameter:
    """A user's value, the check of a single setting, and the grid for "auto" given the settings before it."""

    name: str
    value: Any
    check: Callable[[str, Any], Any]
    auto: Callable[[Params], Iterable[Any]]

    def settings(self, earlier: Params) -> list[Any]:
        if isinstance(self.value, str) and self.value == "auto":
            return list(self.auto(earlier))
        values = [self.value] if is_fixed(self.value) else list(self.value)
        if not values:
            raise ValueError(f"`{self.name}` is an empty list. Pass a number, a list of numbers, or 'auto'.")
        return [self.check(self.name, value) for value in values]


def is_fixed(value: Any) -> bool:
    if isinstance(value, (int, float, str)):
        return value != "auto"
    return not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0


def expand(parameters: Sequence[Parameter]) -> list[Params]:
    """Every combination, the first parameter varying slowest, so that neighbours can share work."""
    grid: list[Params] = [{}]
    for parameter in parameters:
        grid = [earlier | {parameter.name: value} for earlier in grid for value in parameter.settings(earlier)]
    return grid


def bandwidths(pilot: Pilot, least: int, most: int) -> list[int]:
    """Lags in steps of about √2, up to `most` and to half the rows, beyond which a band is mostly noise."""
    most = max(min(most, max(pilot.n_rows // 2, 4)), least)
    return sorted({min(max(k, least), most) for k in (least, *_BANDWIDTHS)})


def most_factors(pilot: Pilot) -> int:
    return min(pilot.n_rows, pilot.n_variables) // 2


def factor_counts(pilot: Pilot) -> list[int]:
    return [count for count in (0, 1, 2, 3, 5, 8, 12, 20) if count <= most_factors(pilot)]


def multiples(unit: float, factors: Iterable[float]) -> list[float]:
    return [float(f"{unit * factor:.3g}") for factor in factors]


def floors(unit: float) -> list[float]:
    return multiples(unit, (1, 0.3, 0.1, 0.01))


def ridges(unit: float, highest: int, lowest: int, per_decade: int = 1) -> list[float]:
    """Multiples of `unit` between two powers of ten."""
    return multiples(unit, np.logspace(highest, lowest, (highest - lowest) * per_decade + 1))
