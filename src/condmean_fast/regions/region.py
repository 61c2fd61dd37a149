"""Ellipsoids around predictions."""

from typing import Any

import numpy as np
from scipy.special import gammaln

from .._kernels import kernels
from .._memory import in_cached_runs
from .._typing import Array, ArrayLike
from .._validation import as_doubles, as_integer, raise_not_finite
from ..linalg.band import Bands
from ..linalg.structure import Scaled, Structure, distance_from_center
from ..moments.moments import ROUNDING


def errors_of(observed: Array, predicted: Array, out: Array) -> Array:
    """`Y` less its predictions, and exactly zero where a constant response agrees to rounding."""
    if not kernels.subtract_predictions(observed, predicted, 4 * ROUNDING, out):
        raise_not_finite("Y", observed)
    return out


class PredictionRegion:
    """One ellipsoid for each predicted row: the y with (y - center)ᵀ shape⁻¹ (y - center) ≤ radius².

    A regressor's `predict_region` returns it. `region[i]` is the region of one row, and a slice or an index array
    selects several. The shape is structured, so no operation forms a q × q array for many responses.

    Attributes
    ----------
    center : array of shape (n, q)
        Shaped like the predictions.
    level : float
        The nominal coverage.
    """

    def __init__(
        self, centers: Array, shape: Structure, squared_radius: Array | float, level: float, layout: tuple[int, ...]
    ) -> None:
        self._centers, self._shape, self.level = centers, shape, level
        self._squared_radii = np.array(squared_radius, ndmin=1)  # one for all rows, or one for each
        self._is_shared = shape.shape[0] == 1
        # The shape of `center`, and the part of it that counts rows.
        self._layout = layout
        self._row_layout: tuple[int, ...] = (len(centers),)

    @property
    def center(self) -> Array:
        return self._centers.reshape(self._layout)

    @property
    def log_volume(self) -> Array:
        """The logarithm of each region's volume, shape (n,), over the responses that are not constant."""
        half = self._shape.rank / 2
        with np.errstate(divide="ignore"):
            ball = half * np.log(np.pi * np.where(half > 0, self._squared_radii, 1)) - gammaln(half + 1)
        return (np.zeros(len(self)) + ball + self._shape.logdet / 2).reshape(self._row_layout)[()]

    def contains(self, Y: ArrayLike) -> Array:
        """Whether each row of `Y` (n, q) is in its region, shape (n,). One region takes any number of rows."""
        observed, (n, q) = as_doubles("Y", Y), self._centers.shape
        is_one_point = observed.shape == self._layout and not self._row_layout
        if is_one_point or (observed.ndim == 1 and q == 1):
            observed = observed.reshape(-1, q)
        if observed.ndim != 2 or observed.shape[1] != q or n not in (1, len(observed)):
            raise ValueError(f"`Y` must have the shape of the predictions, {self._layout}, but has {np.shape(Y)}.")
        errors = errors_of(observed, self._centers, np.empty(observed.shape))
        if self._is_shared:
            distances = in_cached_runs(lambda run: distance_from_center(self._shape, run.T[None])[0], errors)
        else:
            distances = distance_from_center(self._shape, errors[:, :, None])[:, 0]
        inside = distances <= self._squared_radii * (1 + 1e-12)  # a calibration row on the boundary is inside
        return inside[0] if is_one_point else inside

    def bounds(self) -> tuple[Array, Array]:
        """The lower and upper corners of each region's bounding box, shaped like `center`."""
        radii, variances = self._squared_radii[:, None], self._shape.diagonal
        half_widths = np.sqrt(radii * variances if self._shape.constant is None else widths(radii, variances))
        lower, upper = around(self._centers, half_widths, reuse=False)
        return lower.reshape(self._layout), upper.reshape(self._layout)

    def __len__(self) -> int:
        return len(self._centers)

    def __getitem__(self, rows: Any) -> "PredictionRegion":
        chosen = np.arange(len(self))[rows]
        flat, shape = np.atleast_1d(chosen), self._shape
        if not self._is_shared:
            assert isinstance(shape, Scaled) and isinstance(shape.inner, Bands)
            shape = Scaled(Bands(shape.inner.entries[flat], shape.inner.shift[flat]), shape.scale[flat])
        layout = (*chosen.shape, *self._layout[len(self._row_layout) :])
        radii = self._squared_radii[flat] if len(self._squared_radii) > 1 else self._squared_radii
        region = PredictionRegion(self._centers[flat], shape, radii, self.level, layout)
        region._row_layout = chosen.shape
        return region

    def plot(self, ax: Any = None, *, responses: tuple[int, int] = (0, 1), **style: Any) -> Any:
        """Draw one row's region, projected on two responses, and return the axes. `style` goes to `Axes.plot`."""
        q = self._centers.shape[1]
        if len(self) != 1 or q < 2:
            raise ValueError("`plot` draws one row's region for two or more responses. Call `region[i].plot()`.")
        pair = [as_integer("responses", index, 0, q - 1) for index in responses]
        if len(set(pair)) != 2 or len(pair) != 2:
            raise ValueError(f"`responses` must be two different column numbers, but is {responses!r}.")
        picks = np.zeros((1, q, 2))
        picks[0, pair, [0, 1]] = 1
        values, vectors = np.linalg.eigh(self._shape.multiply(picks)[0, pair] * self._squared_radii[0])
        angles = np.linspace(0, 2 * np.pi, 200)
        outline = vectors * np.sqrt(np.maximum(values, 0)) @ [np.cos(angles), np.sin(angles)]
        ax = ax or new_axes()
        (line,) = ax.plot(*(outline + self._centers[0, pair, None]), **style)
        ax.plot(*self._centers[0, pair], "+", color=line.get_color())
        ax.set(xlabel=f"Response {pair[0]}", ylabel=f"Response {pair[1]}")
        return ax

    def __repr__(self) -> str:
        return f"PredictionRegion(level={self.level}, shape={self._layout})"


def around(centers: Array, half_widths: Array, *, reuse: bool) -> tuple[Array, Array]:
    """centers ∓ half_widths, for one row of those or one each. With `reuse`, the first result overwrites `centers`."""
    lower, upper = centers if reuse else np.empty(centers.shape), np.empty(centers.shape)
    kernels.spread(centers, np.ascontiguousarray(half_widths).reshape(-1, centers.shape[1]), lower, upper)
    return lower, upper


def widths(multiple: Array | float, scale: Array) -> Array:
    """multiple * scale, and zero for a constant response even if the multiple is infinite."""
    return np.where(scale > 0, multiple, 0) * scale


def new_axes() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib. Install the `plot` extra of condmean-fast.") from error
    return pyplot.subplots()[1]
