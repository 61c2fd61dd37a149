import numpy as np
import oracles
import pytest
from oracles import assert_close
from scipy import linalg

from condmean_fast.datasets import make_bandable, make_inverse_regression


@pytest.mark.parametrize(("p", "floor"), [(5, 0.01), (30, 0.5)])
def test_bandable_rows_have_the_papers_covariance(p, floor):
    X, Y, truth = make_bandable(8000, p, min_eigenvalue=floor, random_state=0)
    sigma = oracles.adjust(
        linalg.toeplitz(np.r_[0, 0.6 * np.arange(1, p) ** -1.1]), floor
    )
    assert_close(truth.covariance, sigma)
    assert_close(truth.coef, oracles.conditional(sigma, X.shape[1])[0])
    assert_close(truth.residual_covariance, oracles.conditional(sigma, X.shape[1])[1])
    # 4.5 standard errors.
    assert_close(oracles.covariance(np.hstack([X, Y]), center=False), sigma, 0.07)


def test_the_least_eigenvalue_of_a_large_design():
    covariance = make_bandable(1, 2100)[2].covariance
    assert linalg.eigvalsh(covariance, subset_by_index=[0, 0])[0] == pytest.approx(
        0.5, abs=1e-7
    )


@pytest.mark.parametrize("case", [1, 2, 3])
def test_inverse_regression_rows_follow_their_parameters(case):
    X, Y, truth = make_inverse_regression(
        20_000, 30, 3, case=case, snr=7.5, random_state=np.random.RandomState(0)
    )
    assert np.count_nonzero(truth.inverse_coef) == (90 if case == 3 else 9)
    explained = truth.coef @ truth.feature_covariance.to_dense() @ truth.coef.T
    assert np.trace(explained) / np.trace(truth.residual_covariance) == pytest.approx(
        7.5
    )
    assert_close(
        oracles.covariance(Y - X @ truth.coef.T), truth.residual_covariance, 0.05
    )
    assert_close(oracles.covariance(Y), truth.target_covariance, 0.05)
