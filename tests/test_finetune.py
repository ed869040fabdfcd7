import importlib
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import toys

import xailab as xl
from xailab.datasets import Sign
from xailab.runs.tensors import CHECKPOINT_FILE, MODEL_FILE
from xailab.training.augment import training_pictures
from xailab.training.schedule import with_hard_signs

training = importlib.import_module("xailab.training.finetune")
SIGNS = xl.datasets.drawn_signs()
TINY = {
    "pretrained": False,
    "model_options": toys.TINY_SWIN,
    "size": 64,
    "learning_rate": 1e-3,
    "device": "cpu",
}


def test_learns_and_reloads_with_names_and_preprocessing(tmp_path):
    options = TINY | {"epochs": 12, "distort": False, "mosaics": 0.1, "quiet_background": 0.1}
    model, test = xl.finetune(SIGNS, tmp_path, **options), xl.datasets.drawn_signs("test")
    assert (model.predict(test).argmax(1) == [sign.label for sign in test]).mean() > 0.45
    for again in (
        xl.load_classifier(tmp_path, device="cpu"),
        xl.finetune(SIGNS, tmp_path, **options),
    ):
        assert again.class_names == SIGNS.class_names
        np.testing.assert_array_equal(again.predict(test), model.predict(test))
    with pytest.raises(xl.RunMismatchError, match="epochs was 12, now 2"):
        xl.finetune(SIGNS, tmp_path, **options | {"epochs": 2})


@pytest.mark.parametrize("focus", [0, 0.5])
def test_an_interrupted_run_ends_like_an_undisturbed_one(tmp_path, monkeypatch, focus):
    options = TINY | {"epochs": 2, "focus": focus}
    whole, steps = xl.finetune(SIGNS, tmp_path / "whole", **options), []
    undisturbed = math.ceil(2 * len(xl.Recipe().split(SIGNS)[0]) / xl.Recipe().batch_size)

    def interrupt_once(*arguments):
        steps.append(1)
        if len(steps) == 6:
            raise KeyboardInterrupt
        return training_pictures(*arguments)

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "training_pictures", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        xl.finetune(SIGNS, tmp_path / "cut", **options)
    with pytest.raises(FileNotFoundError, match="unfinished"):
        xl.load_classifier(tmp_path / "cut")
    resumed = xl.finetune(SIGNS, tmp_path / "cut", **options)
    torch.testing.assert_close(resumed.module.state_dict(), whole.module.state_dict())
    assert len(steps) == undisturbed + 1


def test_focus_redraws_its_share_from_the_missed_signs():
    errors, batch = np.zeros(100), np.zeros(50_000, int)
    errors[[70, 80]] = 1, 0.5
    counts = np.bincount(with_hard_signs(batch, errors, 0.4, np.random.default_rng(0)))
    assert counts[0] / len(batch) == pytest.approx(0.6, abs=0.01)
    assert counts[70] / counts[80] == pytest.approx(2, rel=0.1)
    assert counts[1:70].min() > 0 and counts[1:70].max() < counts[80] / 20
    np.testing.assert_array_equal(with_hard_signs(batch, errors, 0, None), batch)


def test_a_bad_argument_does_not_block_the_corrected_call(tmp_path):
    with pytest.raises(ValueError, match="no architecture"):
        xl.finetune(SIGNS, tmp_path, **TINY, architecture="swim")
    assert xl.finetune(SIGNS, tmp_path, **TINY, epochs=0.2).class_names == SIGNS.class_names


@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit", "test_efficientnet"])
def test_any_timm_model_trains_and_reloads(tmp_path, architecture):
    options = {"architecture": architecture, "pretrained": False, "size": 64, "epochs": 6}
    model = xl.finetune(SIGNS, tmp_path, **options, learning_rate=2e-3, distort=False)
    # Guessing among six classes would leave the loss at log 6.
    assert model.history["training loss"].iloc[-1] < np.log(6)
    np.testing.assert_array_equal(
        xl.load_classifier(tmp_path).predict(SIGNS[:4]), model.predict(SIGNS[:4])
    )


def test_only_the_guided_recipe_scores_positions_and_it_needs_a_grid(tmp_path):
    assert not xl.Recipe().scores_positions
    with pytest.raises(ValueError, match="Use the plain recipe for test_vit"):
        xl.finetune(SIGNS, tmp_path, recipe="guided", architecture="test_vit", pretrained=False)


def test_an_older_revisions_model_loads_but_its_checkpoint_does_not_go_on(tmp_path, monkeypatch):
    xl.finetune(SIGNS, tmp_path, **TINY, epochs=0.2)
    monkeypatch.setattr(training, "_REVISION", training._REVISION + 1)
    assert xl.finetune(SIGNS, tmp_path, **TINY, epochs=0.2).class_names == SIGNS.class_names
    (tmp_path / MODEL_FILE).rename(tmp_path / CHECKPOINT_FILE)
    with pytest.raises(xl.RunMismatchError, match="revision"):
        xl.finetune(SIGNS, tmp_path, **TINY, epochs=0.2)


def test_no_track_is_on_both_sides_or_shared_with_the_test_split():
    signs = SIGNS.only(replace(sign, overlaps_test=sign.track == "0/3") for sign in SIGNS)
    kept, held_out = ({sign.track for sign in part} for part in xl.Recipe().split(signs))
    assert not kept & held_out
    assert {sign.track for sign in SIGNS} - kept - held_out == {"0/3"}
    assert {track.split("/")[0] for track in held_out} == set("012345")


@pytest.mark.parametrize("flip", [False, True])
def test_only_the_flip_option_mirrors_a_sign_and_boxes_follow(flip):
    image = np.zeros((40, 40, 3), np.uint8)
    image[10:30, 4:16] = 255
    signs, recipe = (
        [Sign("left", image, 0, (4, 10, 16, 30))] * 40,
        xl.Recipe(flip=flip, distort=False),
    )
    pictures, boxes = training_pictures(signs, False, recipe, np.random.default_rng(0))
    mirrored = pictures[:, :, 80:].sum((1, 2, 3)) > pictures[:, :, :80].sum((1, 2, 3))
    assert mirrored.any() == flip
    np.testing.assert_array_equal(pictures[..., 0], boxes)


def test_a_mistyped_option_is_refused(tmp_path):
    with pytest.raises(TypeError, match=r"finetune\(\) has no option 'epoch'"):
        xl.finetune(SIGNS, tmp_path, epoch=1)
