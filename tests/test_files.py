import csv
import io
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import toys
from hypothesis import given
from hypothesis import strategies as st

import xailab as xl
from xailab.runs import files
from xailab.runs.tensors import write_tensors

SAVED = Path(__file__).parent / "saved"


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (path := tmp_path / "result").write_text("old")
    with pytest.raises(KeyboardInterrupt), files.atomic(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_pickles_damage_and_newer_formats_are_refused(tmp_path, monkeypatch):
    np.savez(tmp_path / "pickle.npz", header=np.array([{}], object))
    (tmp_path / "text.npz").write_text("hello")
    for name in ("pickle.npz", "text.npz"):
        with pytest.raises(ValueError, match="not a file that xailab saved"):
            xl.load(tmp_path / name)
    with monkeypatch.context() as patch:
        patch.setattr(files, "FORMAT_VERSION", files.FORMAT_VERSION + 1)
        toys.explain().save(tmp_path / "future.npz")
    with pytest.raises(ValueError, match="Upgrade xailab"):
        xl.load(tmp_path / "future.npz")


@pytest.mark.parametrize("version", range(1, files.FORMAT_VERSION + 1))
def test_files_of_every_format_open_whole(version):
    saved = SAVED / f"format-{version}"
    explanation, study = xl.load(saved / "explanation.npz"), xl.load(saved / "study")
    for values in (explanation.values, study.summary()["mean"], study.explanation("p1").values):
        np.testing.assert_allclose(values, toys.WEIGHTS)
    assert xl.load(saved / "convergence").errors["true error"].min() < 1e-9
    assert xl.load(saved / "evaluation").table.loc["pointing game", "Centred, sigma 0.2"] == 1
    saliency, model = xl.load(saved / "saliency.npz"), xl.load(saved / "classifier")
    again = xl.shapley_cam(model, saliency.pictures, saliency.targets)
    np.testing.assert_allclose(again.maps, saliency.maps, atol=1e-2)
    assert xl.smallest_sets(explanation, toys.additive).loc["keep", "parts"] == ("torso",)
    for result in (
        explanation,
        study,
        saliency,
        *(xl.load(saved / n) for n in ("convergence", "evaluation")),
    ):
        result.plot().savefig(io.BytesIO())
        xl.explore(result)


def test_format_1s_surroundings_are_known_as_added():
    result = xl.load(SAVED / "format-1/surroundings.npz")
    assert (result.regions.without_added().names, result.regions.added) == (toys.NAMES, 4)
    assert xl.smallest_sets(result, toys.additive).loc["keep", "parts"] == ("torso",)


def test_an_older_algorithms_run_is_not_continued(tmp_path):
    shutil.copytree(SAVED / "format-1/study", tmp_path / "run")
    with pytest.raises(xl.RunMismatchError, match="revision"):
        xl.run_study(toys.additive, toys.crowd(4), tmp_path / "run", fill="image-noise", level=3)
    assert xl.load(tmp_path / "run").counts["detected"] == 2


@pytest.mark.parametrize("name", ["model.safetensors", "pieces/0.npz"])
def test_work_without_a_manifest_is_refused_and_untouched(tmp_path, name):
    (file := tmp_path / name).parent.mkdir(exist_ok=True)
    file.write_text("mine")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(xl.RunMismatchError, match=r"no run\.json"):
        xl.finetune(xl.datasets.drawn_signs(), tmp_path)
    assert set(tmp_path.rglob("*")) == before


@given(st.floats(0, 0.99), st.booleans())
def test_a_damaged_file_is_named_or_reads_as_before(tmp_path_factory, place, truncate):
    content = bytearray((SAVED / "format-2/explanation.npz").read_bytes())
    start = int(place * len(content))
    content[start : None if truncate else start + 8] = b"" if truncate else b"\xff" * 8
    (file := tmp_path_factory.mktemp("damaged") / "result.npz").write_bytes(content)
    try:
        np.testing.assert_allclose(xl.load(file).values, toys.WEIGHTS)
    except ValueError as error:
        assert "result.npz is damaged" in str(error)


def test_a_damaged_manifest_is_named(tmp_path):
    (tmp_path / "run.json").write_text('{"kind": "stu')
    with pytest.raises(ValueError, match=r"run\.json is damaged"):
        xl.load(tmp_path)


def test_saved_weights_follow_the_umask(tmp_path):
    write_tensors(tmp_path / "model.safetensors", "classifier", {"a": torch.ones(1)}, {})
    (tmp_path / "plain").touch()
    assert len({file.stat().st_mode for file in tmp_path.iterdir()}) == 1


TRICKY = ("<b>x</b>", "$x_1$ $\\oops{$", "=1+1")


def test_names_stay_text_in_tables_html_and_plots(tmp_path):
    result = toys.explain(names=TRICKY)
    xl.save_table(result.table.assign(**{"@sum": -1.5}), tmp_path / "table.csv")
    header, *rows = csv.reader((tmp_path / "table.csv").read_text().splitlines())
    assert [row[0] for row in rows] == [*TRICKY[:2], "'=1+1"]
    assert (header[-1], rows[0][-1]) == ("'@sum", "-1.5")
    assert "&lt;b&gt;x" in result._repr_html_()

    people = [xl.datasets.Pedestrian(TRICKY[1], result.picture, toys.BOX, regions=result.regions)]
    study = xl.run_study(toys.additive, people, tmp_path / "study")
    sweep = pd.DataFrame({"point": TRICKY, "measure": TRICKY, "value": 1.0})
    model = toys.tiny_classifier([*TRICKY, "d", "e", "f"])
    for figure in (
        result.plot(),
        study.plot(),
        xl.compare(study, study, names=TRICKY[:2]).plot(),
        xl.plots.interaction_matrix(result.interactions()),
        xl.plots.sweep_figure(sweep),
        xl.shapley_cam(model, result.picture, TRICKY).plot(),
    ):
        # Drawing would fail on the broken formula if it were parsed.
        figure.savefig(io.BytesIO())
        texts = figure.findobj(lambda artist: hasattr(artist, "get_text"))
        assert any(TRICKY[1] in text.get_text() for text in texts)


def test_the_colour_bar_is_centred_on_zero():
    relevance = toys.explain().plot().axes[1]
    assert relevance.child_axes[0].get_ylim() == pytest.approx((-0.5, 0.5))


def test_importing_loads_no_heavy_library_and_estimating_no_torch():
    code = (
        "import sys, xailab; assert 'numpy' not in sys.modules;"
        "xailab.estimate(lambda rows: rows.sum(1), 9);"
        "assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_public_name_exists():
    for package in (xl, xl.datasets, xl.plots):
        assert all(getattr(package, name) is not None for name in package.__all__)
