"""Correlations among nearby variants of a PLINK file, in memory and through Dask.

Pass the path of a .bed file. Without one, it writes a small simulated file.
"""

import argparse
import tempfile
from pathlib import Path

import dask.array as da
import numpy as np
from bed_reader import open_bed, to_bed

import condmean_fast as cm

MISSING = -127  # how bed-reader marks a missing call in int8
WINDOW = 50_000  # base pairs


def simulate(path, n=500, p=3000):
    """Each haplotype copies its last allele nine times in ten, and 1% of calls fail."""
    rng = np.random.default_rng(0)
    alleles = np.cumsum(rng.random((2, n, p)) < 0.1, axis=2) + rng.integers(
        2, size=(2, n, 1)
    )
    calls = np.where(rng.random((n, p)) < 0.01, MISSING, (alleles % 2).sum(axis=0))
    places = {
        "chromosome": np.repeat(["1", "2"], p // 2),
        "bp_position": np.tile(np.cumsum(rng.integers(1, 2000, p // 2)), 2),
    }
    to_bed(path, calls.astype(np.int8), properties=places)


def lazy_calls(path, shape, variants_per_chunk=1024):
    """A Dask array that reads some variants at a time, for a file of any size."""

    def read(block_info):
        start, stop = block_info[None]["array-location"][1]
        bed = open_bed(path, iid_count=shape[0], sid_count=shape[1])
        return bed.read(np.s_[:, start:stop], dtype="int8")

    chunks = da.core.normalize_chunks((-1, variants_per_chunk), shape)
    return da.map_blocks(read, chunks=chunks, meta=np.empty((0, 0), np.int8))


def report(path):
    bed = open_bed(path)
    at = cm.Positions(bed.bp_position, segments=bed.chromosome)
    for name, calls in (
        ("Dask", lazy_calls(path, bed.shape)),
        ("Memory", bed.read(dtype="int8")),
    ):
        ld = cm.banded_covariance(
            calls, WINDOW, positions=at, missing=MISSING
        ).correlation()
        scores = ld.to_sparse().power(2).sum(axis=1)
        print(f"{name}: mean LD score {scores.mean():.6f}, from {ld}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bed", nargs="?", type=Path)
    given = parser.parse_args().bed
    with tempfile.TemporaryDirectory() as folder:
        if given is None:
            given = Path(folder) / "simulated.bed"
            simulate(given)
        report(given)
