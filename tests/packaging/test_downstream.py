import re
from pathlib import Path

CHECK = """
import numpy as np, downstream
Z = np.asfortranarray(np.random.default_rng(0).standard_normal((50, 30)))
b = np.arange(30.0)
lags = np.abs(np.subtract.outer(np.arange(30), np.arange(30)))
dense = np.cov(Z, rowvar=False, ddof=0) * (lags <= 3) + 2 * np.eye(30)
expected = np.linalg.solve(dense, b)
assert np.allclose(downstream.ridge_solve(Z, 3, 2.0, b), expected, rtol=1e-12)
for arguments in ((Z, 30, 2.0), (Z, 3, -9.0), (Z * np.nan, 3, 2.0)):
    try:
        downstream.ridge_solve(*arguments, b)
    except ValueError as error:
        print(error)
"""


def test_the_documented_extension_compiles_against_the_installed_package(
    python, tmp_path
):
    page = (Path(__file__).parents[2] / "docs" / "embedding.md").read_text(
        encoding="utf-8"
    )
    (tmp_path / "downstream.pyx").write_text(
        re.search(r"```cython\n(.*?)```", page, re.S)[1]
    )
    python("-m", "Cython.Build.Cythonize", "-i", "downstream.pyx", CFLAGS="-O0")
    assert python("-c", CHECK).split() == ["status", "-2", "status", "1", "status", "1"]
