"""Genotype calls and wide bands, each at one size."""

import shutil
import subprocess
import tempfile
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from bed_reader import to_bed
from scipy import linalg
from scipy.sparse.linalg import eigsh
from threadpoolctl import threadpool_info

import condmean_fast as cm

from .common import Limit, curves

MISSING = -127


@lru_cache(maxsize=1)
def calls(n, p, share_missing):
    """In Fortran order, as readers of PLINK files give them."""
    rng = np.random.default_rng(0)
    alleles = rng.integers(0, 256, (2, p, n), np.uint8) < rng.integers(20, 128, (p, 1))
    G = alleles.sum(axis=0, dtype=np.int8)
    G.flat[rng.integers(0, G.size, int(share_missing * G.size))] = MISSING
    return G.T


def float32_band(rows, k, block=128):
    """The band (p, k + 1) of centred rows, by BLAS."""
    n, p = rows.shape
    band = np.empty((p, k + 1), np.float32)
    product = np.zeros((block, block + k), np.float32)
    strides = (4 * (block + k + 1), 4)
    diagonals = np.lib.stride_tricks.as_strided(product, (block, k + 1), strides)
    for j in range(0, p, block):
        left = rows[:, j : j + block]
        right = rows[:, j : j + block + k]
        if right.shape[1] < block + k:
            product[:] = 0
        np.matmul(left.T, right, out=product[: left.shape[1], : right.shape[1]])
        band[j : j + block] = diagonals[: left.shape[1]]
    band /= n
    return band


def by_float32(G, k, has_gaps=False):
    if not has_gaps:
        return float32_band(np.subtract(G, G.mean(0, "f4"), dtype="f4"), k)
    is_seen = G >= 0
    rows = np.multiply(G, is_seen, dtype="f4")
    rows -= rows.sum(axis=0) / is_seen.sum(axis=0, dtype="f4")
    rows *= is_seen
    return float32_band(rows, k)


def plink2_pruning(G, k):
    """It stores no matrix. Independent variants make it compute every pair."""
    folder = tempfile.TemporaryDirectory()
    stem = Path(folder.name) / "calls"
    p = G.shape[1]
    places = {"chromosome": ["1"] * p, "bp_position": np.arange(p) + 1}
    to_bed(stem.with_suffix(".bed"), G, properties=places)
    # These windows hold k pairs for each variant. Steps of one would be far slower.
    windows = [str(k + k // 8), str(k // 4), "0.9"]
    threads = threadpool_info()[0]["num_threads"]
    options = ["--indep-pairwise", *windows, "--threads", str(threads)]

    def run(folder=folder):
        command = ["plink2", "--bfile", stem, *options, "--out", stem]
        subprocess.run(command, check=True, capture_output=True)

    return run


def genotypes():
    for n, p, k in ((2500, 20_000, 200), (2500, 20_000, 1000), (50_000, 2000, 500)):
        for share in (0, 0.01):
            G = calls(n, p, share)
            ours = partial(cm.banded_covariance, G, k, missing=MISSING)
            name = f"Calls, {n:,} × {p:,}, k = {k:,}, {share:.0%} missing"
            yield f"{name}, to float32 BLAS", ours, partial(by_float32, G, k, share > 0)
            if shutil.which("plink2"):
                yield f"{name}, to plink2", ours, plink2_pruning(G, k)


def wide_bands():
    rng = np.random.default_rng(0)
    # Like a chromosome's, these windows hold from a few variants to about a thousand.
    p = 16_000
    at = (
        np.cumsum(np.exp(1.2 * np.sin(np.arange(p) / 400)) * rng.exponential(size=p))
        / 300
    )
    G = (curves(2 * 378, p) > 2.5).reshape(2, 378, p).sum(axis=0, dtype=np.int8)
    widths = at.searchsorted(at + 1, "right") - np.arange(p)

    def masked():
        rows = np.subtract(G, G.mean(0, "f4"), dtype="f4")
        band = float32_band(rows / rows.std(axis=0), widths.max() - 1)
        band *= np.arange(widths.max()) < widths[:, None]
        return band

    def correlations():
        return cm.banded_covariance(G, 1, positions=at).correlation()

    yield (
        "Correlations by distance, 378 × 16,000, to a masked float32 band",
        correlations,
        masked,
    )
    ld = correlations()
    arpack = partial(eigsh, ld.to_sparse(), 1, which="SA", tol=1e-8)
    yield "Their least eigenvalue, to ARPACK", ld.min_eigenvalue, arpack
    shift = 1 - ld.min_eigenvalue()
    padded = masked().astype(float).T
    padded[0] += shift
    yield (
        "Their Cholesky factor, to LAPACK on the padded band",
        lambda: ld.add_diagonal(shift).cholesky(),
        partial(linalg.cholesky_banded, padded, lower=True, check_finite=False),
    )

    Z = curves(1000, 8000)
    single = Z.astype(np.float32)
    for k in (200, 1000):
        yield (
            f"float32 rows, 1,000 × 8,000, k = {k:,}, in doubles, to sgemm",
            partial(cm.banded_covariance, single, k),
            partial(by_float32, single, k),
            Limit(single.nbytes, 8000 * k, 2 * 1000 * k * (8000 - k / 2)),
        )
    band = cm.banded_covariance(Z, 700).add_diagonal(10)
    yield (
        "Cholesky, p = 8,000, k = 700, to LAPACK",
        lambda: cm.SymmetricBand(band.ab).cholesky(),
        partial(linalg.cholesky_banded, band.ab, lower=True, check_finite=False),
        Limit(flops=700**2 * (8000 - 467)),
    )
    Z = curves(12, 700_000)

    def by_lag():
        rows = Z - Z.mean(axis=0)
        return [
            np.einsum("np,np->p", rows[:, d:], rows[:, : 700_000 - d]) / 12
            for d in range(3)
        ]

    yield "12 × 700,000, k = 2", partial(cm.banded_covariance, Z, 2), by_lag
