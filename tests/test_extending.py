"""A new map, metric, fill or score needs nothing inside the package."""

import numpy as np
import pytest
import torch
import toys

import xailab as xl


def activity(activations, gradients):
    return activations.abs().sum(1)


def black(picture, labels, window, rng):
    return np.zeros_like(picture[window])


def test_a_cam_and_a_metric_from_outside_reach_the_tables_and_the_explorer(tmp_path, monkeypatch):
    monkeypatch.setitem(xl.CAMS, "activity", activity)
    monkeypatch.setitem(xl.METRICS, "top row", lambda batch: batch.maps[:, 0].mean(1))
    model, signs = toys.tiny_classifier(), xl.datasets.drawn_signs("test").sample(4)
    found = xl.shapley_cam(model, signs, method=activity, layer="layers.3")
    with torch.no_grad():
        coarse = model.module.layers(model.module.patch_embed(model.inputs(signs))).abs().sum(3)
    assert (
        found.maps[:, ::63, ::63].reshape(4, -1).argmax(1) == coarse.flatten(1).argmax(1).numpy()
    ).all()
    table = xl.evaluate_cam(model, signs, tmp_path, method="activity", layer="layers.3").table
    assert table.loc["top row", "activity"] == pytest.approx(found.maps[:, 0].mean(), abs=1e-5)
    assert "top row" in xl.cam_metrics(model, found)
    assert "activity" in xl.explore(xl.shapley_cam(model, signs), model).panes[0].method.options


def test_a_fill_from_outside_reaches_studies_and_the_explorer(tmp_path, monkeypatch):
    result = toys.explain(fill=black)
    np.testing.assert_allclose(result.values, toys.WEIGHTS)
    with pytest.raises(ValueError, match=r"xl\.FILLS"):
        xl.smallest_sets(result, toys.additive)
    monkeypatch.setitem(xl.FILLS, "black", black)
    assert xl.explore(result, toys.additive).fill.value == "black"
    curves = xl.run_convergence(
        toys.additive, toys.crowd(1), tmp_path, fills=["black"], max_samples=8
    )
    assert set(curves.table["fill"]) == {"black"}


def test_a_users_own_score(tmp_path):
    def red(image):
        return torch.tensor(toys.redness(image) @ [1.0, 3, -2])

    image, regions = toys.scene()
    result = xl.explain_score(red, image, regions=regions, fill="image-noise")
    np.testing.assert_allclose(result.values, [1, 3, -2])
    result.save(tmp_path / "red")
    explorer = xl.explore(xl.load(tmp_path / "red"), red)
    explorer.parts.set_presence("torso", 0.5)
    assert "red = 0.500" in explorer.reading.value
    with pytest.raises(ValueError, match="one number"):
        xl.explain_score(toys.redness, image)
