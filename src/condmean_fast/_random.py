"""Normal variates in bulk."""

import numpy as np

from ._kernels import kernels
from ._typing import Array


def seeded(*seed: int) -> "np.random.Generator":
    """The generator of one block of draws. SFC64 is the quickest of NumPy's."""
    return np.random.Generator(np.random.SFC64(seed))


def normals(rng: "np.random.Generator", *shape: int) -> Array:
    return fill_normals(rng, np.empty(shape))


def fill_normals(rng: "np.random.Generator", out: Array) -> Array:
    """Fill a contiguous array."""
    with rng.bit_generator.lock:
        kernels.fill_normals(rng.bit_generator.capsule, out.reshape(-1))
    return out
