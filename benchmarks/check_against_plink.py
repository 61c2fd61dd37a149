"""Compare windowed correlations with those of `plink1.9 --r`, on complete calls."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import to_bed
from cases.common import curves

import condmean_fast as cm

p = 3000
G = (curves(2 * 400, p) > 2.5).reshape(2, 400, p).sum(axis=0, dtype=np.int8)
bp = np.cumsum(np.random.default_rng(0).integers(1, 1000, p))
with tempfile.TemporaryDirectory() as folder:
    stem = Path(folder) / "calls"
    places = {"chromosome": ["1"] * p, "bp_position": bp}
    to_bed(stem.with_suffix(".bed"), G, properties=places)
    window = [
        "--ld-window-r2",
        "0",
        "--ld-window-kb",
        "50",
        "--ld-window",
        str(p),
        "--keep-allele-order",
    ]
    command = ["plink1.9", "--bfile", stem, "--r", *window, "--out", stem]
    subprocess.run(command, check=True, capture_output=True)
    theirs = pd.read_csv(stem.with_suffix(".ld"), sep=r"\s+")

ours = cm.banded_covariance(G, 50_000, positions=bp).correlation().to_dense()
gap = np.abs(
    ours[bp.searchsorted(theirs.BP_A), bp.searchsorted(theirs.BP_B)] - theirs.R
)
n_pairs = (bp.searchsorted(bp + 50_000, "right") - np.arange(p) - 1).sum()
print(
    f"{len(theirs):,} pairs of our {n_pairs:,}, which differ by at most {gap.max():.1e}"
)
assert len(theirs) == n_pairs and gap.max() < 1e-5  # plink prints six digits
