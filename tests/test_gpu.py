"""Each path on a GPU against the CPU. The imitated one shows misplaced tensors, not rounding."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
import toys
from imitation import ImitatedGpu
from test_detectors import torchvision_model
from test_finetune import SIGNS, TINY

import xailab as xl

pytestmark = pytest.mark.filterwarnings("error:Running the detector in full", "ignore:.*CUDA")


def imitated(work):
    with ImitatedGpu() as gpu:
        found = work("cuda")
    assert gpu.calls > 100
    return found


def real(work):
    before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    found = work("cuda")
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > before + 100
    return found


@pytest.fixture(params=[imitated, pytest.param(real, marks=toys.needs_gpu)])
def on_both(request, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return lambda work: (request.param(work), work("cpu"))


def classifier(device):
    model = toys.tiny_classifier()
    model.module.to(device)
    return model


@pytest.mark.parametrize(
    "slip",
    [lambda x: x + torch.ones(2), lambda x: x[:1].numpy(), lambda x: torch.ones(3)[x.long()]],
)
def test_the_imitation_refuses_what_cuda_does(slip):
    with ImitatedGpu():
        slip(torch.ones(2).cuda().cpu())
        with pytest.raises((RuntimeError, TypeError), match="cuda:0"):
            slip(torch.ones(2).cuda() * 2)


@pytest.mark.parametrize("method", ["auto", *xl.CAMS, *xl.MAPS])
def test_a_classifiers_maps(on_both, method):
    budget = 16 if method in ("rise", "occlusion", "integrated-gradients") else None
    found, expected = on_both(
        lambda device: xl.saliency(classifier(device), SIGNS[:2], None, method, budget).maps
    )
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_classifiers_games_metrics_and_study(on_both, tmp_path):
    def work(device):
        model, signs = classifier(device), SIGNS.sample(6)
        metrics = [*xl.METRICS, "grid pointing game", "similarity after randomising"]
        return pd.concat(
            [
                xl.explain_classification(model, signs[0].image, budget=8).values,
                pd.Series(xl.sampled_cam(model, signs[0], budget=8).maps.ravel()),
                xl.evaluate_cam(model, signs, tmp_path / device, metrics=metrics).table.iloc[:, 0],
                xl.run_study(model, signs, tmp_path / device / "study").kinds["effect"],
            ]
        )

    np.testing.assert_allclose(*on_both(work), atol=1e-3)


@pytest.mark.parametrize("recipe", ["plain", "guided"])
def test_fine_tuning(on_both, tmp_path, recipe):
    def work(device):
        options = TINY | {"device": device, "epochs": 0.4, "recipe": recipe}
        return xl.finetune(SIGNS, tmp_path / device, **options).predict(SIGNS[:4])

    np.testing.assert_allclose(*on_both(work), atol=1e-3)


@pytest.mark.parametrize("name", ["detr", "retinanet_resnet50_fpn", "fasterrcnn_resnet50_fpn"])
def test_a_detectors_accelerated_game_and_its_gradient_map(on_both, detr, camera, name):
    image, regions = camera.image, xl.at_level(camera.regions, 3)

    def work(device):
        module = copy.deepcopy(detr.module) if name == "detr" else torchvision_model(name)
        detector = xl.load_detector(module.to(device), size=128)
        box = detector(image).boxes[detector(image).scores.argmax()]
        game = xl.DetectionGame(detector, image, box, regions)
        odam = xl.saliency(detector, image, box, "odam").maps
        return np.append(game(1 - np.eye(game.n_players)[:2]), odam)

    np.testing.assert_allclose(*on_both(work), atol=2e-3)
