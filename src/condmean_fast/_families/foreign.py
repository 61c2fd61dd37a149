"""A dense covariance from any function of the rows, such as another package's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .._data.moments import Needs, SampleCovariance
from .._linalg.band import dense_covariances
from .._memory import require_floats
from .._typing import Array
from .base import Params
from .covariance import CovarianceFamily, Regularised


@dataclass(frozen=True, eq=False)
class Foreign(CovarianceFamily):
    """Its grid is one empty point."""

    estimate: Callable[[Array], Array]  # from centred rows (n, p) to a matrix (p, p)
    name: str

    def needs(self, params: Params) -> Needs:
        return Needs(rows=True)

    def path(self, sample: SampleCovariance) -> Iterator[Regularised]:
        m, p, _ = sample.band.shape
        what = f"{self.name}, which is dense,"
        require_floats(5 * m * p * p, what, "Use a structured covariance.")
        samples = zip(sample.rows(), sample.moments.n_rows, strict=True)
        matrices = np.array(
            [self.estimate(rows[:n] * np.sqrt(n)) for rows, n in samples]
        )
        if sample.varies is not None:
            matrices *= sample.varies[:, None] & sample.varies[:, :, None]
        yield Regularised(dense_covariances(matrices))
