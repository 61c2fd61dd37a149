"""Bands that are wide enough to go through BLAS in panels."""

import numpy as np
import oracles
import pytest
from oracles import assert_close
from scipy import linalg

import condmean_fast as cm


@pytest.mark.parametrize(("p", "k"), [(500, 127), (500, 200), (700, 510), (240, 239)])
def test_algebra(rng, p, k):
    Z = oracles.curves(rng, 60, p)
    hard = oracles.band(oracles.covariance(Z), k)
    band = cm.banded_covariance(Z, k)
    assert band.min_eigenvalue() == pytest.approx(linalg.eigvalsh(hard)[0], abs=1e-10)
    with pytest.raises(np.linalg.LinAlgError, match="pivot"):
        band.add_diagonal(-0.1).cholesky()
    dense = oracles.adjust(hard, 0.5)
    cov = band.adjust(0.5)
    factor = cov.cholesky()
    assert_close(factor.ab, linalg.cholesky_banded(cov.ab, lower=True))
    assert_close(factor.solve(Z.T), linalg.solve(dense, Z.T))
    inverse = linalg.inv(dense)
    assert_close(factor.inverse_band().to_dense(), oracles.band(inverse, k))
    assert_close(factor.inverse_block(5, 30), inverse[5:30, 5:30])
    operator = cm.conditional_operator(cov, p - 9)
    coef, residual = oracles.conditional(dense, p - 9)
    assert_close(operator.to_dense(), coef)
    assert_close(operator.residual_variance(), np.diag(residual))
    completed = band.complete(0.5)
    assert_close(oracles.band(completed.to_dense(), k), hard + 0.5 * np.eye(p))
    assert_close(completed.diagonal(), np.diag(hard) + 0.5)
