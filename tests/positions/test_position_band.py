"""Covariances by position, beside dense ones that are masked by distance."""

import pickle

import dask.array as da
import numpy as np
import oracles
import pytest
from oracles import assert_close
from scipy import linalg, sparse

import condmean_fast as cm

P = 170


@pytest.fixture
def Z(rng):
    return oracles.curves(rng, 40, P) + 3


def test_band_and_taper(Z, places):
    at, apart, k = places
    S = oracles.covariance(Z)
    band = cm.banded_covariance(Z, k, positions=at)
    tapered = S * oracles.gaspari_cohn(apart / k)
    assert_close(band.to_dense(), S * (apart <= k))
    assert_close(band.taper(k).to_sparse().toarray(), tapered)
    assert_close(
        cm.tapered_covariance(Z, k, positions=at, ddof=1) @ Z.T, tapered @ Z.T * 40 / 39
    )
    triangle = cm.tapered_covariance(Z, k, positions=at, taper=lambda x: 1 - x)
    assert_close(triangle.to_dense(), S * np.maximum(1 - apart / k, 0))
    assert_close(pickle.loads(pickle.dumps(band)).diagonal(), np.diag(S))


@pytest.mark.parametrize("form", ["F", "float32", "int16", "weights", "chunks", "dask"])
def test_every_form_of_input(rng, places, form):
    at, apart, k = places
    Z = rng.integers(-50, 50, (300, P)) + 1000
    weights = rng.integers(0, 3, 300)
    options = {"positions": at}
    if form == "chunks":
        first = cm.BandMoments(k, **options).update(Z[:7]).update(Z[7:200])
        band = first.merge(cm.BandMoments(k, **options).update(Z[200:])).covariance()
    elif form in ("weights", "dask"):
        given = da.from_array(Z, (110, 60)) if form == "dask" else Z
        band = cm.banded_covariance(given, k, sample_weight=weights, **options)
        Z = Z.repeat(weights, axis=0)
    else:
        given = np.asfortranarray(Z) if form == "F" else Z.astype(form)
        band = cm.banded_covariance(given, k, **options)
    assert_close(band.to_dense(), oracles.covariance(Z) * (apart <= k))


@pytest.mark.parametrize("k", [3, 150])
def test_many_strips_equal_a_band_of_fixed_width(rng, k):
    Z = np.round(oracles.curves(rng, 9, 40_000) * 64) / 64
    mixed = rng.permutation(40_000)
    x = rng.standard_normal(40_000)
    expected = cm.banded_covariance(Z, k) @ x
    band = cm.banded_covariance(Z[:, mixed] + 2.0**40, k, positions=mixed)
    assert_close(band @ x[mixed], expected[mixed])
    assert band.nbytes <= 8 * 40_000 * (k + 1) + 16 * 40_001


def test_algebra(rng, Z, places):
    at, apart, k = places
    hard = oracles.covariance(Z) * (apart <= k)
    band = cm.banded_covariance(Z, k, positions=at)
    assert band.min_eigenvalue() == pytest.approx(linalg.eigvalsh(hard)[0], abs=1e-11)
    with pytest.raises(np.linalg.LinAlgError, match="adjust"):
        band.add_diagonal(-band.diagonal().min()).cholesky()
    added = rng.random(P)
    cov = band.adjust(0.1).add_diagonal(added)
    dense = oracles.adjust(hard, 0.1) + np.diag(added)
    factor = cov.cholesky()
    for B in (Z[0], Z[:3].T, Z.T):
        assert_close(cov @ B, dense @ B)
        assert_close(cov.solve(B), linalg.solve(dense, B))
        assert_close(factor.whiten(factor.colorize(B)), B)
    root = cov.colorize(np.eye(P))
    assert_close(root @ root.T, dense)
    assert factor.logdet == pytest.approx(np.linalg.slogdet(dense)[1])
    assert_close(factor.inverse_band().to_dense(), linalg.inv(dense) * (apart <= k))
    scale = np.sqrt(np.diag(dense))
    assert_close(cov.correlation().to_dense(), dense / np.outer(scale, scale))
    for keep in (rng.random(P) < 0.5, rng.permutation(P)[:60], [5]):
        assert_close(cov.subset(keep).to_dense(), dense[keep][:, keep])
        weights = oracles.gaspari_cohn(apart / k)[keep][:, keep]
        assert_close(
            cov.subset(keep).taper(k).to_dense(), dense[keep][:, keep] * weights
        )


def test_the_least_eigenvalue_where_they_cluster_at_zero(rng, places):
    at, _, k = places
    cov = cm.tapered_covariance(rng.standard_normal((3, P)), k, positions=at)
    least = linalg.eigvalsh(cov.to_dense())[0]
    assert cov.min_eigenvalue() == pytest.approx(least, abs=1e-12)


@pytest.mark.parametrize("name", ["line", "wide line", "segments", "lags", "subset"])
def test_completion_keeps_the_band_and_has_a_sparse_inverse(rng, Z, name):
    if name in ("lags", "subset"):
        band = cm.banded_covariance(Z, 5)
        is_near = oracles.lags(P) <= 5
    else:
        arguments, apart, k = oracles.geometry(name, rng, P)
        band = cm.banded_covariance(Z, k, positions=cm.Positions(**arguments))
        is_near = apart <= k
    if name == "subset":
        keep = rng.random(P) < 0.6
        band = band.subset(keep)
        is_near = is_near[keep][:, keep]
        Z = Z[:, keep]
    full = band.complete(0.1).to_dense()
    loaded = oracles.covariance(Z) + 0.1 * np.eye(len(full))
    assert_close(full * is_near, loaded * is_near)
    assert_close(linalg.inv(full) * is_near, linalg.inv(full))


def test_the_new_methods_of_a_fixed_band(Z):
    Z[:, 4] = 1
    band = cm.banded_covariance(Z, 3)
    dense = band.to_dense()
    assert_close(band.add_diagonal(2).to_dense(), dense + 2 * np.eye(P))
    scale = np.sqrt(np.where(np.arange(P) == 4, 1, np.diag(dense)))
    expected = dense / np.outer(scale, scale)
    expected[4, 4] = 1
    assert_close(band.correlation().to_dense(), expected)
    again = cm.SymmetricBand.from_sparse(sparse.coo_matrix(dense))
    assert_close(again.ab, band.ab)
    assert band.nbytes == 8 * 4 * P


@pytest.mark.parametrize(
    "kind", [sparse.csr_array, sparse.coo_array, sparse.csc_matrix]
)
def test_sparse_operands_on_either_side(rng, Z, kind, monkeypatch):
    H = kind(rng.standard_normal((6, P)) * (rng.random((6, P)) < 0.05))
    band = cm.banded_covariance(Z, 3)
    matrices = [band, band.subset(rng.permutation(P)), band.complete(0.1)]
    expected = [H @ each.to_dense() for each in matrices]
    monkeypatch.delattr(cm.StructuredMatrix.__base__, "to_dense")
    for matrix, product in zip(matrices, expected, strict=True):
        for found in (H @ matrix, (matrix @ H.T).T):
            assert sparse.issparse(found) == (matrix is not matrices[2])
            assert_close(sparse.csr_array(found).toarray(), product)


@pytest.mark.parametrize("name", [n for n in oracles.GEOMETRIES if n != "sphere"])
def test_cross_covariance(rng, name):
    arguments, apart, k = oracles.geometry(name, rng, P)
    Z = oracles.curves(rng, 300, P) + 3
    sides = [slice(0, 150), slice(150, P)]
    at = [
        cm.Positions(
            **{key: x[side] if np.ndim(x) else x for key, x in arguments.items()}
        )
        for side in sides
    ]
    S = np.cov(Z.T)[:150, 150:]
    A = Z[:, :150]
    B = Z[:, 150:]
    cross = cm.cross_covariance(A, B, k, positions=at, ddof=1)
    expected = S * oracles.gaspari_cohn(apart[:150, 150:] / k)
    assert_close(cross.to_dense(), expected)
    assert_close(cross @ B[:37].T, expected @ B[:37].T)
    assert_close(A[:3] @ cross, A[:3] @ expected)
    hard = cm.cross_covariance(A, B, k, positions=at, taper=None, ddof=1)
    assert_close(hard.to_sparse().toarray(), S * (apart[:150, 150:] <= k))


def test_cross_covariance_without_positions_or_neighbours(Z):
    assert_close(
        cm.cross_covariance(Z, Z, 6).to_dense(), oracles.taper(oracles.covariance(Z), 6)
    )
    far = cm.cross_covariance(Z[:, :2], Z[:, 2:3], 1, positions=([0, 1], [9]))
    assert (far @ [1] == 0).all()


def test_a_factor_that_cannot_fit_is_refused_at_once(rng, monkeypatch):
    at = cm.Positions(rng.random((40_000, 3)))
    cov = cm.tapered_covariance(rng.standard_normal((3, 40_000)), 0.03, positions=at)
    monkeypatch.setattr("condmean_fast._memory.memory_limit", lambda: 2e8)
    with pytest.raises(MemoryError, match="iterative solver"):
        cov.solve(np.ones(40_000))


def test_bad_input(Z):
    line = np.arange(P)
    ring = cm.Positions(line, period=P)
    band = cm.banded_covariance(Z, 3, positions=ring)
    moments = cm.BandMoments(3, positions=line)
    for call, message in (
        (lambda: cm.banded_covariance(Z, 3, positions=line[1:]), "169 entries"),
        (lambda: cm.Positions([0, np.nan]), "`positions` contains NaN"),
        (lambda: cm.Positions(np.zeros((5, 4))), "up to 3"),
        (lambda: cm.Positions(line, period=0), "`period`"),
        (lambda: cm.Positions([0, 1], segments=["a", None]), "`segments`"),
        (lambda: cm.Positions.on_sphere([100], [0]), "beyond ±90"),
        (lambda: cm.tapered_covariance(Z, 86, positions=ring), "half the period"),
        (lambda: cm.banded_covariance(Z * np.nan, 3, positions=ring), "NaN at row 0"),
        (lambda: band.complete(0.1), "one dimension"),
        (lambda: band.subset([]), "names no variable"),
        (lambda: band.subset([1, 1]), "twice"),
        (lambda: band.add_diagonal([1, 2]), "`d`"),
        (lambda: moments.merge(cm.BandMoments(3)), "other `positions`"),
        (lambda: cm.cross_covariance(Z, Z, 3, positions=line), "a pair"),
        (lambda: cm.cross_covariance(Z, Z, 3, positions=(line, ring)), "`period`"),
        (lambda: cm.SymmetricBand.from_sparse(sparse.eye_array(3, k=1)), "symmetric"),
        (lambda: cm.BandedPrecision().fit(cm.banded_covariance(Z, 3)), "`complete`"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
