import csv
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toys

import xailab as xl
from xailab.runs import files

FORMAT_1 = Path(__file__).parent / "saved/format-1"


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


def test_files_of_format_1_open_whole():
    explanation, study = xl.load(FORMAT_1 / "explanation.npz"), xl.load(FORMAT_1 / "study")
    for values in (explanation.values, study.summary()["mean"], study.explanation("p1").values):
        np.testing.assert_allclose(values, toys.WEIGHTS)
    assert xl.load(FORMAT_1 / "convergence").errors["true error"].min() < 1e-9
    assert xl.load(FORMAT_1 / "evaluation").table.loc["pointing game", "Centred, sigma 0.2"] == 1
    saliency, model = xl.load(FORMAT_1 / "saliency.npz"), xl.load(FORMAT_1 / "classifier")
    again = xl.shapley_cam(model, saliency.pictures, saliency.targets)
    np.testing.assert_allclose(again.maps, saliency.maps, atol=1e-2)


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
