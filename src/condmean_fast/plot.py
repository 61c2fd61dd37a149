"""Plots of bands, operators, searches and regions.

Each draws on `ax`, or on new axes, and returns them. They need matplotlib, which the
`plot` extra installs.
"""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from ._fitting.region import new_axes
from ._linalg.public_band import SymmetricBand
from ._linalg.public_neighbours import PositionBand
from ._linalg.public_operator import ConditionalOperator
from ._typing import Array, ArrayLike
from ._validation import as_floats, as_integer, check_choice

__all__ = ["band", "coverage", "forecast", "operator", "tuning_curve"]

_MOST_PIXELS = 2000


def band(cov: SymmetricBand | PositionBand, ax: Any = None) -> Any:
    """A band as an image of lag against position, in O(p bandwidth).

    Over 2,000 columns are averaged in runs. With positions on a line or a ring, the
    axes are position and distance, and segments follow each other. In more dimensions
    it is a map of each variable's mean covariance with its neighbours.

    Examples
    --------
    >>> import condmean_fast as cm
    >>> cm.plot.band(cm.SymmetricBand([[2, 2, 2], [1, 1, 0]])).get_ylabel()
    'Lag'
    """
    if isinstance(cov, PositionBand):
        is_flat = cov.positions.coords.shape[1] == 1
        return _by_distance(cov, ax) if is_flat else _as_map(cov, ax)
    if not isinstance(cov, SymmetricBand):
        raise TypeError(
            f"`cov` must be a SymmetricBand, not {type(cov).__name__}. See "
            "`SymmetricBand.from_dense`."
        )
    width, p = cov.ab.shape
    starts = np.arange(0, p, -(-p // _MOST_PIXELS))
    counts = np.clip(
        p - np.arange(width)[:, None] - starts, 0, np.diff(starts, append=p)
    )
    means = np.ma.masked_where(
        counts == 0, np.add.reduceat(cov.ab, starts, axis=1) / np.maximum(counts, 1)
    )
    return _image(
        means, (-0.5, p - 0.5, width - 0.5, -0.5), "Variable", "Lag", "Covariance", ax
    )


def _by_distance(cov: PositionBand, ax: Any) -> Any:
    points = cov.positions._sorted
    pairs = cov._sorted.pairs
    along = points.coords[:, 0].copy()
    edges = np.flatnonzero(np.diff(points.segments)) + 1
    for edge in edges:
        along[edge:] += along[:edge].max()
    where = np.repeat(along, np.diff(pairs.starts)), points.distances(pairs, points)
    bins = min(len(np.unique(along)), 400), min(len(np.unique(where[1][:10_000])), 60)
    counts, across, down = np.histogram2d(*where, bins)
    sums = np.histogram2d(*where, bins, weights=cov._sorted.values[0])[0]
    means = np.ma.masked_where(counts == 0, sums / np.maximum(counts, 1))
    extent = (across[0], across[-1], down[-1], down[0])
    return _image(means.T, extent, "Position", "Distance", "Covariance", ax)


def _as_map(cov: PositionBand, ax: Any) -> Any:
    matrix = cov.to_sparse()
    n_others = np.maximum(np.diff(matrix.indptr) - 1, 1)
    means = (matrix.sum(axis=1) - cov.diagonal()) / n_others
    coords = cov.positions.coords
    places = coords.T[:2]
    labels = ("First coordinate", "Second coordinate")
    if cov.positions._is_on_sphere:
        x, y, z = coords.T
        places = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
        labels = ("Longitude", "Latitude")
    ax = new_axes() if ax is None else ax
    dots = ax.scatter(*places, c=means, s=np.clip(3e4 / len(means), 1, 36))
    ax.figure.colorbar(dots, ax=ax, label="Mean covariance with neighbours")
    ax.set(xlabel=labels[0], ylabel=labels[1])
    return ax


def operator(
    op: ConditionalOperator,
    ax: Any = None,
    *,
    n_responses: int = 20,
    n_covariates: int = 40,
) -> Any:
    """The corner of an operator that joins the last covariates to the first responses.

    It costs `n_covariates` products with the operator.
    """
    if not isinstance(op, ConditionalOperator):
        raise TypeError(
            f"`op` must be a ConditionalOperator, not {type(op).__name__}. Pass "
            "`model.operator_`."
        )
    q, p0 = op.shape
    rows = min(as_integer("n_responses", n_responses, 1), q)
    columns = min(as_integer("n_covariates", n_covariates, 1), p0)
    corner = (op @ np.eye(p0, columns, columns - p0))[:rows]
    extent = (p0 - columns - 0.5, p0 - 0.5, rows - 0.5, -0.5)
    return _image(corner, extent, "Covariate", "Response", "Coefficient", ax)


def _image(
    values: Array,
    extent: tuple[float, ...],
    across: str,
    down: str,
    label: str,
    ax: Any,
) -> Any:
    ax = ax or new_axes()
    limit = np.abs(values).max() or 1
    image = ax.imshow(
        values,
        cmap="RdBu_r",
        vmin=-limit,
        vmax=limit,
        extent=extent,
        aspect="auto",
        interpolation="none",
    )
    ax.figure.colorbar(image, ax=ax, label=label)
    ax.locator_params(integer=True)
    ax.set(xlabel=across, ylabel=down)
    return ax


def tuning_curve(model: Any, parameter: str = "k", ax: Any = None) -> Any:
    """A fitted search's best held-out score at each value of `parameter`.

    Each structure gets its own line.
    """
    if not hasattr(model, "cv_results_"):
        raise ValueError(
            "`model` has no `cv_results_`. Fit it with a `cv` and a parameter to "
            "search."
        )
    grid = model.cv_results_["params"]
    scores = model.cv_results_["mean_test_score"]
    check_choice(
        "parameter",
        parameter,
        sorted({name for row in grid for name in row if isinstance(row[name], Real)}),
    )
    curves: dict[str, dict[float, float]] = {}
    for params, score in zip(grid, scores, strict=True):
        if parameter in params:
            structure = params.get("covariance") or params.get("noise") or ""
            curve = curves.setdefault(
                structure + " with factors" * bool(params.get("n_factors")), {}
            )
            curve[params[parameter]] = max(score, curve.get(params[parameter], -np.inf))
    ax = ax or new_axes()
    for structure, curve in curves.items():
        ax.plot(
            *zip(*sorted(curve.items()), strict=True), "o-", label=structure.strip()
        )
    values = [value for curve in curves.values() for value in curve]
    ax.set(
        xlabel=parameter,
        ylabel="Held-out score",
        xscale="log" if max(values) > 20 * min(values) > 0 else "linear",
    )
    if len(curves) > 1:
        ax.legend()
    return ax


def forecast(
    model: Any, x: ArrayLike, y: ArrayLike = None, ax: Any = None, *, level: float = 0.9
) -> Any:
    """One curve `x` (p0,) and its forecast, beside the outcome `y` (q,).

    The forecast has pointwise and simultaneous bands.
    """
    row = (
        x.to_frame().T
        if hasattr(x, "to_frame")
        else x
        if np.ndim(x) == 2
        else np.reshape(x, (1, -1))
    )
    if len(row) != 1:
        raise ValueError(f"`x` must be one row, but has {len(row)}.")
    known = np.ravel(row)
    predicted = np.ravel(model.predict(row))
    later = len(known) + np.arange(len(predicted))
    ax = ax or new_axes()
    ax.plot(known, color="black", label="Observed")
    for simultaneous, alpha, name in (
        (True, 0.15, "simultaneous"),
        (False, 0.3, "pointwise"),
    ):
        lower, upper = map(
            np.ravel, model.predict_interval(row, level, simultaneous=simultaneous)
        )
        ax.fill_between(
            later,
            lower,
            upper,
            color="C0",
            alpha=alpha,
            linewidth=0,
            label=f"{100 * level:g}% {name}",
        )
    ax.plot(later, predicted, color="C0", label="Forecast")
    if y is not None:
        outcome = as_floats("y", y).ravel()
        if outcome.shape != predicted.shape:
            raise ValueError(
                f"`y` must hold the {len(predicted)} responses of one row, but has "
                f"{len(outcome)}."
            )
        ax.plot(later, outcome, ".", color="black", label="Outcome")
    ax.set(xlabel="Position")
    ax.legend()
    return ax


def coverage(
    model: Any,
    X: ArrayLike,
    Y: ArrayLike,
    ax: Any = None,
    *,
    levels: Sequence[float] = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95),
    method: str = "calibrated",
) -> Any:
    """Nominal against actual coverage, on fresh rows `X` (n, p0) and `Y` (n, q)."""
    observed = as_floats("Y", Y)
    joint = [
        model.predict_region(X, level, method=method).contains(observed).mean()
        for level in levels
    ]
    pointwise = []
    for level in levels:
        lower, upper = model.predict_interval(X, level, method=method)
        values = observed.reshape(lower.shape)
        pointwise.append(np.mean((lower <= values) & (values <= upper)))
    ax = ax or new_axes()
    ax.plot([min(levels), 1], [min(levels), 1], ":", color="grey")
    ax.plot(levels, joint, "o-", label=f"Regions, {method}")
    ax.plot(levels, pointwise, "s--", label=f"Intervals, {method}")
    ax.set(xlabel="Nominal coverage", ylabel="Actual coverage")
    ax.legend()
    return ax
