import importlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import toys

import xailab as xl
from xailab.datasets import Sign
from xailab.runs.tensors import CHECKPOINT_FILE, read_tensors, write_tensors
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

    def interrupt_once(*arguments):
        steps.append(1)
        if len(steps) == 6:
            raise KeyboardInterrupt
        return training_pictures(*arguments)

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "training_pictures", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        xl.finetune(SIGNS, tmp_path / "cut", **options)
    if not focus:
        # Checkpoints of format 1 need not hold the signs' errors.
        tensors, state = read_tensors(file := tmp_path / "cut" / CHECKPOINT_FILE)
        del state["errors"]
        write_tensors(file, "checkpoint", tensors, state)
    with pytest.raises(FileNotFoundError, match="unfinished"):
        xl.load_classifier(tmp_path / "cut")
    resumed = xl.finetune(SIGNS, tmp_path / "cut", **options)
    torch.testing.assert_close(resumed.module.state_dict(), whole.module.state_dict())
    assert len(steps) < 12


def test_focus_redraws_its_share_from_the_missed_signs():
    errors, batch = np.zeros(100), np.arange(50_000) % 50
    errors[70] = 1
    drawn = with_hard_signs(batch, errors, 0.5, np.random.default_rng(0))
    # Each of the 99 other signs keeps a weight of 0.003.
    assert (drawn == 70).mean() == pytest.approx(0.5 / 1.3, abs=0.01)
    np.testing.assert_array_equal(with_hard_signs(batch, errors, 0, None), batch)


def test_a_recipe_without_focus_names_what_a_format_1_folder_names():
    folder = Path(__file__).parent / "saved/format-1/classifier"
    saved = json.loads((folder / "run.json").read_text())["content"]["recipe"]
    assert xl.Recipe(**saved).identity() == saved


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
    with pytest.raises(TypeError, match="epoch"):
        xl.finetune(SIGNS, tmp_path, epoch=1)
