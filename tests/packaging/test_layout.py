import ast
from pathlib import Path

import condmean_fast

ROOT = Path(condmean_fast.__file__).parent
LAYERS = [{"linalg"}, {"moments"}, {"models"}, {"posterior", "tuning", "regions"}, {"estimators"}, {"baselines"}]


def imported_folders(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level != 1:
            yield node.module.split(".")[0]
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)


def test_each_folder_imports_only_from_those_above_it():
    for depth, folders in enumerate(LAYERS):
        forbidden = set().union(*LAYERS[depth:]) | ({"sklearn"} if depth < 4 else set())
        for folder in folders:
            assert (ROOT / folder / "__init__.py").exists()
            for path in (ROOT / folder).glob("*.py"):
                assert not forbidden & set(imported_folders(path)), path


def test_the_backend_loads_nothing_heavy(python):
    code = """
import sys, condmean_fast as cm
cm.conditional_operator(cm.banded_covariance([[1, 2], [3, 5]], 1).adjust(1), 1)
print([name for name in ("sklearn", "pandas", "dask", "matplotlib", "tqdm", "scipy.stats") if name in sys.modules])
"""
    assert python("-c", code).strip() == "[]"


def test_types_are_shipped():
    assert (ROOT / "py.typed").exists()
    assert (ROOT / "_kernels" / "portable.pyi").exists()
