"""Type aliases."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
# Anything that `np.asarray` reads, a DataFrame, or where the docs say so a Dask array.
ArrayLike: TypeAlias = Any
Seed: TypeAlias = "int | np.random.Generator | np.random.RandomState | None"
Taper: TypeAlias = str | Callable[[Any], Any]
