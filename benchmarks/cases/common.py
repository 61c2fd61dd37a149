"""Data and markers that the suites share."""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy import signal

K = 9
EPS = 0.5
RAW = {"standardize": False}


class Limit(NamedTuple):
    """What any route must do: read these bytes, fill this many new doubles, and do
    these flops.
    """

    read: int = 0
    written: int = 0
    flops: float = 0


class Repeated(partial):
    """A baseline that does a share of the job, and counts `times` over."""

    def __new__(cls, call, times):
        repeated = super().__new__(cls, call)
        repeated.times = times
        return repeated


@lru_cache(maxsize=2)
def curves(n, p):
    return (
        signal.lfilter(
            [1.0], [1.0, -0.6], np.random.default_rng(0).standard_normal((n, p)), axis=1
        )
        + 2
    )


def n_bytes(form):
    return np.asarray(form).nbytes
