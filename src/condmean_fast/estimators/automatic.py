"""The lists of estimators that "auto" stands for."""

from typing import Any

from ..tuning.grids import Pilot
from .covariance import BandedCovariance, BandedPrecision, RidgeCovariance, TaperedCovariance


def covariances(pilot: Pilot) -> list[Any]:
    return [TaperedCovariance(), TaperedCovariance(n_factors="auto"), BandedPrecision(), RidgeCovariance()]


def noises(pilot: Pilot) -> list[Any]:
    return ["diagonal", BandedCovariance(k=0, n_factors="auto"), BandedPrecision(), RidgeCovariance()]
