import doctest
import inspect
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import condmean_fast as cm

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PUBLIC = {
    name: getattr(module, name)
    for module in (cm, cm.baselines, cm.datasets, cm.plot)
    for name in module.__all__
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_run_and_links_resolve(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", text, re.S)),
        {"__name__": "__main__"},
    )
    plt.close("all")
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / link).exists(), link


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_are_documented_and_their_examples_run(name):
    public = PUBLIC[name]
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert name in reference
    assert public.__doc__
    for member, function in inspect.getmembers(public, inspect.isfunction):
        if function.__module__.startswith("condmean_fast") and not member.startswith(
            "_"
        ):
            assert function.__doc__, member
    examples = doctest.DocTestParser().get_doctest(public.__doc__, {}, name, None, 0)
    assert not doctest.DocTestRunner().run(examples).failed


@pytest.mark.parametrize(
    "script",
    sorted(
        set((ROOT / "benchmarks" / "studies").glob("*.py"))
        - {ROOT / "benchmarks/studies/common.py"}
    ),
    ids=lambda path: path.name,
)
def test_studies_run(python, script, tmp_path):
    python(script, "--quick", "--out", tmp_path, PYTHONUTF8="1")
    assert "nan" not in (tmp_path / f"{script.stem}.md").read_text(encoding="utf-8")
    assert (tmp_path / f"{script.stem}.png").stat().st_size > 1000
