"""Predict many variables from many others, with calibrated uncertainty and no p × p matrix.

The functions and matrices need only NumPy and SciPy. The estimators load scikit-learn when they are first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .linalg.public_matrix import BandCholesky, StructuredMatrix, SymmetricBand
from .linalg.public_operator import ConditionalOperator
from .models.blockwise import conditional_operator
from .models.inversion import invert_regression
from .moments.covariance import BandMoments, banded_covariance, tapered_covariance

if TYPE_CHECKING:
    from . import baselines as baselines
    from . import datasets as datasets
    from . import plot as plot
    from .estimators.conditional_mean import BlockwiseTapering, ConditionalMean
    from .estimators.covariance import (
        BandedCovariance,
        BandedPrecision,
        DualMLECovariance,
        RidgeCovariance,
        TaperedCovariance,
    )
    from .estimators.inverse import InverseRegression
    from .estimators.posterior import PosteriorCovariance, PosteriorRegressor
    from .regions.region import PredictionRegion

__version__ = "0.1.0"

_LAZY = {
    "BandedCovariance": "estimators.covariance",
    "BandedPrecision": "estimators.covariance",
    "BlockwiseTapering": "estimators.conditional_mean",
    "ConditionalMean": "estimators.conditional_mean",
    "DualMLECovariance": "estimators.covariance",
    "InverseRegression": "estimators.inverse",
    "PosteriorCovariance": "estimators.posterior",
    "PosteriorRegressor": "estimators.posterior",
    "PredictionRegion": "regions.region",
    "RidgeCovariance": "estimators.covariance",
    "TaperedCovariance": "estimators.covariance",
}

__all__ = [
    "BandCholesky",
    "BandMoments",
    "BandedCovariance",
    "BandedPrecision",
    "BlockwiseTapering",
    "ConditionalMean",
    "ConditionalOperator",
    "DualMLECovariance",
    "InverseRegression",
    "PosteriorCovariance",
    "PosteriorRegressor",
    "PredictionRegion",
    "RidgeCovariance",
    "StructuredMatrix",
    "SymmetricBand",
    "TaperedCovariance",
    "banded_covariance",
    "conditional_operator",
    "invert_regression",
    "tapered_covariance",
]


def __getattr__(name: str) -> Any:
    if name in ("baselines", "datasets", "plot"):
        return import_module(f".{name}", __name__)
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f".{_LAZY[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return sorted([*__all__, "baselines", "datasets", "plot"])
