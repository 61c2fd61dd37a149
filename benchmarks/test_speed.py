"""The cases under pytest-benchmark, each grouped with its baselines, in C order on one
thread.
"""

from functools import lru_cache

import numpy as np
import pytest
from cases import FIXED_SUITES, SIZED_SUITES, SIZES
from cases.common import Limit
from threadpoolctl import threadpool_limits


@lru_cache(maxsize=1)
def calls_of(suite, shape):
    cases = suite(*shape, np.asarray) if shape else suite()
    return {
        name: [call for call in calls if not isinstance(call, Limit)]
        for name, *calls in cases
    }


def parameters():
    runs = [
        (suite, SIZES["tiny"], size, shape)
        for suite in SIZED_SUITES
        for size, shape in SIZES.items()
    ]
    for suite, smallest, size, shape in runs + [
        (suite, (), "fixed", ()) for suite in FIXED_SUITES
    ]:
        for name, calls in calls_of(suite, smallest).items():
            for route in range(len(calls)):
                yield pytest.param(
                    suite,
                    shape,
                    name,
                    route,
                    id=f"{name}-{size}-{f'baseline{route}' if route else 'ours'}",
                )


@pytest.mark.parametrize(("suite", "shape", "name", "route"), list(parameters()))
def test_speed(benchmark, suite, shape, name, route):
    if name not in calls_of(suite, shape):
        pytest.skip("not timed at this size")
    call = calls_of(suite, shape)[name][route]
    benchmark.group = f"{name} {shape}"
    benchmark.extra_info["counts_times"] = getattr(call, "times", 1)
    with threadpool_limits(1):
        benchmark(call)
