import numpy as np
import pandas as pd
import pytest
import torch
import toys
from distributed import Client
from torch import nn

import xailab as xl
from xailab.datasets import Sign, Signs
from xailab.metrics.maps import box_metrics, centred_map
from xailab.models.classifiers.preprocess import Preprocess

SIGNS = xl.datasets.drawn_signs("test")


def test_rows_equal_the_definitions(tmp_path):
    model = toys.tiny_classifier()
    rows = xl.evaluate_cam(model, SIGNS.sample(9), tmp_path).rows.set_index(["map", "image"])
    for sign in SIGNS.sample(9):
        x = model.inputs(sign)
        found = xl.shapley_cam(model, x)
        m, c = found.maps[0], int(found.targets[0])
        y, kept, deleted = (
            model.predict(x * torch.as_tensor(mask))[0, c] for mask in (1.0, m, 1 - m)
        )
        again = xl.shapley_cam(model, x * torch.tensor(m), c).maps[0]
        coherency = (np.corrcoef(m.ravel(), again.ravel())[0, 1] + 1) / 2
        drop = max(0, y - kept) / y
        x0, y0, x1, y1 = sign.box
        row, column = divmod(int(m.argmax()), 64)
        inside = (m[y0:y1, x0:x1] > 0.5).sum()
        expected = {
            "average drop": drop,
            "coherency": coherency,
            "complexity": m.mean(),
            "ADCC": 3 / (1 / coherency + 1 / (1 - m.mean()) + 1 / (1 - drop)),
            "increase in confidence": kept > y,
            "drop in deletion": max(0, y - deleted) / y,
            "pointing game": y0 <= row < y1 and x0 <= column < x1,
            "IoU": inside / ((m > 0.5).sum() + (x1 - x0) * (y1 - y0) - inside),
            "share in box": m[y0:y1, x0:x1].sum() / m.sum(),
        }
        actual = rows.loc["Shapley-CAM", sign.key][list(expected)].astype(float)
        np.testing.assert_allclose(actual, np.array(list(expected.values()), float), atol=1e-3)


def colour_world(brightness=255):
    """Four classes, each a coloured square on black, and a model that counts each colour."""
    colours = np.array([(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1)])
    conv, head = nn.Conv2d(3, 4, 4, 4, bias=False), nn.Linear(4, 4, bias=False)
    filters = torch.tensor([(1.0, -1, -1), (-1, 1, -1), (-1, -1, 1), (0.3, 0.3, 0.3)])
    conv.weight.data, head.weight.data = filters[..., None, None].repeat(1, 1, 4, 4), torch.eye(4)
    module = nn.Sequential(
        nn.Sequential(conv, nn.ReLU()), nn.AdaptiveAvgPool2d(1), nn.Flatten(), head
    )
    signs = []
    for index in range(70):
        image = np.zeros((32, 32, 3), np.uint8)
        image[8:24, 8:24] = brightness * colours[index % 4]
        signs.append(Sign(f"{index:02}", image, index % 4, (8, 8, 24, 24)))
    model = xl.load_classifier(module, preprocess=Preprocess((32, 32), [0] * 3, [1] * 3))
    return model, Signs("colours", tuple(signs), tuple("rgbw"))


def test_fixed_maps_fail_the_tests_that_a_faithful_one_passes(tmp_path):
    model, signs = colour_world()
    table = xl.evaluate_cam(model, signs[:32], tmp_path).table
    faithful, fixed = table["Shapley-CAM"], table["Centred, sigma 0.2"]
    assert faithful["accuracy"] == faithful["pointing game"] == fixed["pointing game"] == 1
    assert (faithful["grid pointing game"], fixed["grid pointing game"]) == (1, 0.25)
    assert fixed["similarity after randomising"] == pytest.approx(1)
    assert faithful["similarity after randomising"] < 0.9
    assert table.loc["coherency", "Random baseline"] == pytest.approx(0.5, abs=0.05)


def test_blank_maps_are_counted(tmp_path):
    model, signs = colour_world(brightness=0)
    scores = xl.evaluate_cam(model, signs[:8], tmp_path).table["Shapley-CAM"]
    assert scores["blank"] == 1
    assert scores["coherency"] == scores["pointing game"] == scores["grid pointing game"] == 0
    assert scores.notna().all()


def test_resumes_counts_its_passes_and_refuses_other_weights(tmp_path):
    (model, signs), seen = colour_world(), []
    xl.shapley_cam(model, signs[0])
    model.module.register_forward_hook(lambda module, arguments, output: seen.append(len(output)))
    whole = xl.evaluate_cam(model, signs, tmp_path)
    # x and randomised weights; for each of four maps 15 for the curves, 8 for ROAD and 2 masks;
    # then a mosaic for every four.
    assert 102 * 70 + 18 <= sum(seen) <= 102 * 70 + 27
    min((tmp_path / "pieces").iterdir(), key=lambda file: file.stat().st_size).unlink()
    seen.clear()
    pd.testing.assert_frame_equal(xl.evaluate_cam(model, signs, tmp_path).rows, whole.rows)
    assert sum(seen) < 102 * 7
    pd.testing.assert_frame_equal(xl.load(tmp_path).rows, whole.rows)
    model.module[3].weight.data *= 2
    with pytest.raises(xl.RunMismatchError, match="model weights"):
        xl.evaluate_cam(model, signs, tmp_path)


def test_a_cluster_gives_the_same_rows(tmp_path):
    model, signs = colour_world()
    with Client(
        processes=False, n_workers=1, threads_per_worker=2, dashboard_address=None
    ) as client:
        there = xl.evaluate_cam(model, signs, tmp_path / "there", client=client)
    pd.testing.assert_frame_equal(there.rows, xl.evaluate_cam(model, signs, tmp_path / "here").rows)


def test_a_map_of_a_crop_lands_on_its_part_of_the_picture():
    saliency = np.zeros((10, 10), np.float32)
    saliency[:5, :5] = 1
    scores = box_metrics(saliency, (30, 0, 50, 20), (40, 100), seen=(30, 0, 70, 40))
    assert scores == pytest.approx({"pointing game": 1, "IoU": 1, "share in box": 1}, abs=0.06)


def test_the_wide_gaussian_scores_as_published_on_gtsrb(data):
    blob = centred_map(torch.Size((224, 224)), 0.35).numpy()
    signs = [(sign.box, sign.image.shape) for sign in xl.datasets.gtsrb("test").sample(500)]
    scores = pd.DataFrame(
        box_metrics(blob, box, shape, (0, 0, shape[1], shape[0])) for box, shape in signs
    )
    assert scores.mean()[["pointing game", "IoU"]].tolist() == pytest.approx([1, 0.8], abs=0.015)


def test_background_checks_of_a_model_that_sees_only_the_box():
    model, signs = colour_world()
    assert xl.swapped_background_accuracy(model, signs).tolist() == [1, 1, 0]
    border = torch.ones(32, 32, dtype=torch.bool)
    border[8:24, 8:24] = False
    model.module.register_forward_pre_hook(lambda module, inputs: inputs[0].masked_fill(border, 0))
    shares = xl.background_check(model, signs[:4]).mean()
    assert (shares["masking game"], shares["area"]) == pytest.approx((1, 0.25))
    assert shares["Shapley-CAM"] > 0.85
