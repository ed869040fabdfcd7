import re
from pathlib import Path

import jupytext
import nbformat
import pytest

import xailab as xl
from tools.notebooks import declared_parameters, profile_parameters, run_notebook
from tools.sweep import Sweep
from xailab.body.segment import Segmenting
from xailab.methods.hiding import Masking
from xailab.shapley.estimation import Sampling

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.py"))
PROFILES = sorted(file.stem for file in (ROOT / "notebooks/profiles").glob("*.yaml"))


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    monkeypatch.chdir(ROOT)


@pytest.mark.parametrize("script", NOTEBOOKS, ids=lambda path: path.stem)
def test_each_notebook_is_in_sync_and_has_no_outputs(script):
    text, notebook = jupytext.read(script), nbformat.read(script.with_suffix(".ipynb"), 4)
    assert [c.source for c in notebook.cells] == [c.source for c in text.cells], "run make sync"
    assert not any(cell.get("outputs") for cell in notebook.cells)
    assert declared_parameters(script.with_suffix(".ipynb"))


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("script", NOTEBOOKS, ids=lambda path: path.stem)
def test_each_profiles_parameters_are_valid(script, profile):
    from xailab.datasets.named import PEDESTRIANS, SIGNS
    from xailab.methods.cam import Cam

    given = profile_parameters(profile, script)
    assert set(given) <= set(declared_parameters(script.with_suffix(".ipynb")))
    assert given.get("data", "samples") in PEDESTRIANS | SIGNS
    xl.Recipe.named(**given.get("recipe", {}))
    Cam(**given.get("cam", {}))
    budget = given.get("budget") or given.get("samples") or given.get("max_samples", 8)
    for level in given.get("levels", [given.get("level")]):
        for fill in given.get("fills", [given.get("fill", "inpaint")]):
            for method in given.get("methods", [given.get("method", "auto")]):
                Segmenting(level, given.get("segmenter"))
                Masking(fill, given.get("margin", "auto"), given.get("match", "best"))
                Sampling(method, budget)


TOY = """
# %% tags=["parameters"]
x = 1
name = ""
figures = None
# %%
import pathlib
with open(pathlib.Path(figures).parents[1] / "log", "a") as log:
    log.write(f"{x} ")
summary = f"measure,value\\ninverse,{1 / x}\\nlength,{len(name)}"
pathlib.Path(figures, "toy-summary.csv").write_text(summary)
"""


@pytest.fixture
def toy(tmp_path):
    notebook = jupytext.reads(TOY, "py:percent")
    notebook.metadata["kernelspec"] = {"name": "python3", "language": "python", "display_name": ""}
    nbformat.write(notebook, path := tmp_path / "toy.ipynb")
    return path


def sweep_of(toy, text):
    (file := toy.with_suffix(".yaml")).write_text(
        f"notebook: {toy}\nout: {toy.parent / 'out'}\n{text}"
    )
    return Sweep.read(file)


def test_a_sweep_survives_a_failure_and_skips_what_is_done(toy):
    fixed = """fixed: {name: '"; raise SystemExit #'}\n"""
    table = sweep_of(toy, fixed + "grid: {x: [0, 2]}").run()
    assert table["failure"][0] == "division by zero"
    assert table["value"][1:].tolist() == [0.5, 21]
    assert sweep_of(toy, fixed + "grid: {x: [2, 1e-1]}").run()["value"].tolist() == [
        0.5,
        21,
        10,
        21,
    ]
    assert (toy.parent / "out/log").read_text() == "0 2 0.1 "
    with pytest.raises(xl.RunMismatchError, match="fixed name"):
        sweep_of(toy, "grid: {x: [2]}").run()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("grid: {nam: [1]}", "Did you mean 'name'"),
        ("grid: {x: [1], x: [2]}", "twice"),
        ("grid: {x: []}", "points"),
        ("gird: {}", "'grid'"),
    ],
)
def test_a_bad_sweep_file_names_the_cause(toy, text, cause):
    with pytest.raises(ValueError, match=cause):
        sweep_of(toy, text)


def test_an_unknown_parameter_is_an_error(toy, tmp_path):
    with pytest.raises(ValueError, match="'y' is not a known parameter"):
        run_notebook(toy, {"y": 1}, tmp_path, tmp_path)


PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if page.exists() and "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_python_in_the_manual_runs(page, tmp_path, monkeypatch, request):
    text = page.read_text()
    if "<!-- needs data -->" in text:
        request.getfixturevalue("data")
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(block, page.name, "exec"), names)
    assert "xl" in names
