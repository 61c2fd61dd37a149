"""The compiled kernels, in the fastest build that this processor runs."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from .cpu import runnable_variants

variant = os.environ.get("CONDMEAN_FAST_KERNELS") or runnable_variants()[0]
if variant not in runnable_variants():
    raise ImportError(
        f"CONDMEAN_FAST_KERNELS is {variant!r}, but this processor runs only "
        f"{runnable_variants()}."
    )

if TYPE_CHECKING:
    from . import portable as kernels
else:
    kernels = import_module(f".{variant}", __name__)

__all__ = ["kernels", "runnable_variants", "variant"]
