import pickle

import numpy as np
import oracles
import pytest
from oracles import assert_close
from scipy import linalg
from scipy.sparse.linalg import aslinearoperator, cg, eigsh

import condmean_fast as cm

# Either side of each change of kernel, and matrices shorter than a vector or than their
# band.
SHAPES = [(1, 0), (2, 1), (3, 2), (13, 12), (250, 199), (250, 201)]
SHAPES += [
    (150, k) for k in (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 15, 16, 23, 24, 32, 64, 65)
]


def random_band(rng, p, k, definite=True):
    dense = oracles.band(oracles.covariance(oracles.curves(rng, 20, p)), k)
    dense = oracles.adjust(dense, 0.5) if definite else dense
    return cm.SymmetricBand.from_dense(dense, k), dense


@pytest.mark.parametrize(("p", "k"), SHAPES)
def test_products_solves_and_inverses(rng, p, k):
    cov, dense = random_band(rng, p, k)
    chol = cov.cholesky()
    lower = linalg.cholesky(dense, lower=True)
    inverse = linalg.inv(dense)
    assert_close(cov.to_dense(), dense, 0)
    assert_close(cov.to_sparse().toarray(), dense, 0)
    assert_close(chol.ab, linalg.cholesky_banded(cov.ab, lower=True))
    assert chol.logdet == pytest.approx(np.linalg.slogdet(dense)[1])
    assert_close(chol.inverse_band().to_dense(), oracles.band(inverse, k))
    for start, stop in ((0, p), (p // 3, p // 2 + 1), (p - 1, p)):
        assert_close(chol.inverse_block(start, stop), inverse[start:stop, start:stop])
    for shape in ((p,), (p, 1), (p, 3), (p, 8), (p, 37), (p, 0)):
        B = rng.standard_normal(shape)
        assert_close(cov @ B, dense @ B)
        assert_close(B.T @ cov, B.T @ dense)
        assert_close(chol.solve(B), inverse @ B)
        assert_close(lower @ chol.whiten(B), B)
        assert_close(chol.colorize(B), lower @ B)


def test_operands_in_any_layout(rng):
    (cov, dense) = random_band(rng, 40, 3)
    B = rng.integers(-5, 5, (40, 9))
    for form in (
        *oracles.layouts(B).values(),
        *oracles.layouts(B.astype(float)).values(),
    ):
        assert_close(cov.cholesky().solve(form), linalg.solve(dense, B))
        assert_close(cov @ form, dense @ B)


@pytest.mark.parametrize(("p", "k"), [*SHAPES, (1500, 1), (1500, 9), (1500, 30)])
def test_least_eigenvalue(rng, p, k):
    cov, dense = random_band(rng, p, k, definite=False)
    values = linalg.eigvals_banded(cov.ab, lower=True)
    assert cov.min_eigenvalue() == pytest.approx(
        values[0], abs=1e-12 * np.abs(values).max()
    )
    for eps in (0.0, 0.3, 50.0):
        assert_close(
            cov.adjust(eps).to_dense(),
            dense + max(eps - values[0], 0) * np.eye(p),
            1e-12,
        )


@pytest.mark.parametrize("seed", range(60))
def test_least_eigenvalue_of_hard_matrices(seed):
    rng = np.random.default_rng(seed)
    p = int(rng.integers(2, 900))
    k = int(rng.integers(1, 14))
    scale = 10.0 ** rng.choice([-150, -8, 0, 8, 150])
    k = min(k, p - 1)
    ab = (
        [
            np.repeat(rng.standard_normal((k + 1, 1)), p, axis=1),  # Toeplitz
            # periodic, so with near ties.
            np.tile(rng.standard_normal((k + 1, 7)), p)[:, :p],
            # A new record at every step.
            rng.standard_normal((k + 1, 1)) * np.linspace(1, 2, p),
            rng.standard_normal((k + 1, p)) * (rng.random((k + 1, p)) < 0.05),
            rng.standard_normal((k + 1, p)) * 10 ** rng.uniform(-8, 0, p),
            np.ones((k + 1, p)),
        ][seed % 6]
        * (np.arange(p) + np.arange(k + 1)[:, None] < p)
    )
    values = linalg.eigvals_banded(ab, lower=True)
    found = cm.SymmetricBand(ab * scale).min_eigenvalue() / scale
    assert found == pytest.approx(values[0], abs=1e-12 * np.abs(values).max())


def test_least_eigenvalue_without_a_localised_eigenvector():
    p = 20_000
    ab = np.array([np.full(p, 2.0), np.r_[np.full(p - 1, -1.0), 0]])
    assert cm.SymmetricBand(ab).min_eigenvalue() == pytest.approx(
        4 * np.sin(np.pi / (2 * p + 2)) ** 2, abs=1e-13
    )


@pytest.mark.parametrize(
    ("p", "k", "p0"),
    [(2, 1, 1), (30, 0, 9), (30, 4, 2), (30, 4, 29), (900, 3, 880), (90, 40, 60)],
)
def test_conditional_operator(rng, p, k, p0):
    cov, dense = random_band(rng, p, k, definite=False)
    expected = oracles.conditional(oracles.adjust(dense, 0.05), p0)[0]
    op = cm.conditional_operator(cov, p0, eps=0.05)
    x = rng.standard_normal((p0, 2))
    y = rng.standard_normal(p - p0)
    assert_close(op.to_dense(), expected)
    assert_close(op.to_sparse().toarray(), expected)
    assert_close(op @ x, expected @ x)
    assert_close(y @ op, y @ expected)
    for window in (0, 1, 5, p):
        start = max(p0 - window, 0)
        expected = np.zeros((p - p0, p0))
        if window:
            expected[:, start:] = linalg.solve(
                oracles.adjust(dense[start:p0, start:p0], 0.5), dense[start:p0, p0:]
            ).T
        assert_close(
            cm.conditional_operator(cov, p0, window=window, eps=0.5).to_dense(),
            expected,
        )


def test_the_operator_needs_only_the_covariates_to_be_definite():
    assert_close(
        cm.conditional_operator(cm.SymmetricBand([[1, 1], [3, 0]]), 1).to_dense(),
        [[3.0]],
    )


def test_scipy_takes_matrices_and_operators(rng):
    (cov, dense) = random_band(rng, 60, 3)
    b = rng.standard_normal(60)
    assert_close(cg(cov, b, rtol=1e-12)[0], linalg.solve(dense, b), 1e-9)
    assert eigsh(cov, k=1)[0][0] == pytest.approx(linalg.eigvalsh(dense)[-1])
    assert_close(
        aslinearoperator(cm.conditional_operator(cov, 50)).T @ b[:10],
        oracles.conditional(dense, 50)[0].T @ b[:10],
    )


def test_a_band_is_immutable_and_takes_the_upper_form(rng):
    cov, dense = random_band(rng, 9, 2)
    upper = np.array([np.r_[np.zeros(d), np.diag(dense, d)] for d in (2, 1, 0)])
    copy = cm.SymmetricBand(upper, lower=False)
    with pytest.raises(ValueError, match="lower=False"):
        cm.SymmetricBand(upper)
    upper[:] = 0
    assert_close(np.asarray(copy), dense, 0)
    assert_close(copy.taper(2).to_dense(), oracles.taper(dense, 2))
    for matrix in (cov, pickle.loads(pickle.dumps(cov))):
        with pytest.raises(ValueError, match="read-only"):
            matrix.ab[0, 0] = 1


def test_large_matrices_are_not_densified_by_accident():
    with pytest.raises(ValueError, match="compact form"):
        np.asarray(cm.SymmetricBand(np.ones((1, 12_000))))
    with pytest.raises(MemoryError, match="GB"):
        cm.SymmetricBand(np.ones((1, 3_000_000))).to_dense()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda cov: cm.SymmetricBand([[1, np.nan]]),
            "`ab` contains NaN at row 0, column 1",
        ),
        (lambda cov: cm.SymmetricBand([1, 2]), "shape"),
        (lambda cov: cm.SymmetricBand.from_dense([[1, 2], [3, 4]], 1), "not symmetric"),
        (
            lambda cov: cm.SymmetricBand([[1, 1], [2, 0]]).cholesky(),
            "pivot 2 of 2.*adjust",
        ),
        (lambda cov: cov @ np.ones(4), "3 rows"),
        (lambda cov: cov.cholesky().solve([1, np.inf, 1]), "`B` contains infinity"),
        (lambda cov: cov.cholesky().inverse_block(2, 2), "`stop`"),
        (lambda cov: cov.adjust(-1), "`eps`"),
        (
            lambda cov: cm.conditional_operator(cov, 3),
            "`p0` must be an integer from 1 to 2",
        ),
        (lambda cov: cm.conditional_operator(cov, 0), "`p0`"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(cm.SymmetricBand([[2, 2, 2], [1, 1, 0]]))
