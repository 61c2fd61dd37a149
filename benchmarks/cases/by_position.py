"""Neighbours by position, each at one size."""

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import splu
from scipy.spatial.distance import cdist

import condmean_fast as cm

from .common import Repeated, curves

RADIUS = 16
NOISE = 0.25


def gaspari_cohn(share):
    z = np.maximum(2 * share, 1e-9)
    near = np.polyval([-1 / 4, 1 / 2, 5 / 8, -5 / 3, 0, 1], z)
    far = np.polyval([1 / 12, -1 / 2, 5 / 8, 5 / 3, -5, 4], z) - 2 / (3 * z)
    return np.select([z <= 1, z < 2], [near, far])


def kalman_problem(side):
    """Fifty members on a square grid, and one site for every ten states."""
    rng = np.random.default_rng(0)
    grid = np.indices((side, side)).reshape(2, -1).T
    sites = rng.uniform(0, side - 1, (side**2 // 10, 2))
    states = curves(50, side**2)
    images = states[:, sites.round().astype(int) @ [side, 1]]
    misfits = rng.standard_normal(images.T.shape)
    at = cm.Positions(grid), cm.Positions(sites)

    def step():
        among = cm.tapered_covariance(images, RADIUS, positions=at[1])
        across = cm.cross_covariance(states, images, RADIUS, positions=at)
        return across @ among.add_diagonal(NOISE).solve(misfits)

    return step, states, images, misfits, at


def by_position():
    step, states, images, misfits, (grid, sites) = kalman_problem(100)
    across = gaspari_cohn(cdist(grid.coords, sites.coords) / RADIUS)
    among = gaspari_cohn(cdist(sites.coords, sites.coords) / RADIUS)

    def dense_step():
        A = states - states.mean(axis=0)
        B = (images - images.mean(axis=0)) / np.sqrt(50)
        loaded = among * (B.T @ B) + NOISE * np.eye(len(among))
        weights = linalg.solve(loaded, misfits, assume_a="pos") / np.sqrt(50)
        return (across * (A.T @ B)) @ weights

    yield "Localised Kalman step, 10,000 states, to dense NumPy", step, dense_step
    yield (
        "The same at 90,000 states, to nine such steps of ours",
        kalman_problem(300)[0],
        Repeated(step, 9),
    )

    rng = np.random.default_rng(0)
    Z = curves(300, 20_000)
    place = np.cumsum(rng.exponential(size=20_000))
    cov = cm.tapered_covariance(Z, 50, positions=place)
    matrix = cov.add_diagonal(NOISE).to_sparse()
    seen = rng.random(20_000) < 0.7
    values = Z[0, seen]
    yield (
        "Means given 70% of 20,000 variables on a line, to SuperLU",
        lambda: cm.conditional_operator(cov, observed=seen, noise=NOISE) @ values,
        lambda: (
            matrix[~seen][:, seen]
            @ splu(matrix[seen][:, seen].tocsc(), "NATURAL").solve(values)
        ),
    )
