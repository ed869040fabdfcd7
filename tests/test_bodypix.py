import json
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

import xailab as xl
from xailab.body.bodypix.graph import Graph
from xailab.body.bodypix.network import load_bodypix, upsample
from xailab.body.bodypix.segment import MIN_HEIGHT
from xailab.body.parts import BANDS, PARTS, name_at
from xailab.images.boxes import window

bodypix = partial(xl.segment_body, segmenter="bodypix")


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


def resized_from_corner(pixels, size):
    """TensorFlow's plain bilinear resize, which samples at i * scale, not at pixel centres."""
    rows, columns = (
        torch.arange(new) * (old / new) / (old - 1) * 2 - 1
        for old, new in zip(pixels.shape[1:], size, strict=True)
    )
    grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)
    return F.grid_sample(pixels[None], grid[None], padding_mode="border", align_corners=True)[0]


def as_google_runs_it(network, picture):
    """Part ids of all people at once, at resolution 0.5 and threshold 0.7; 24 is the background."""
    height, width = picture.shape[:2]
    size = network.side(height / 2), network.side(width / 2)
    pad_x = max(0, round((size[1] / size[0] * height - width) / 2))
    pad_y = max(0, round((size[0] / size[1] * width - height) / 2))
    pixels = F.pad(torch.tensor(picture).permute(2, 0, 1).float(), (pad_x, pad_x, pad_y, pad_y))
    heads = network.heads(resized_from_corner(pixels, size))
    scores = upsample(torch.cat([heads.person, heads.parts]), size).sigmoid()
    scores = upsample(scores, pixels.shape[1:])[:, pad_y : pad_y + height, pad_x : pad_x + width]
    return torch.where(scores[0] > 0.7, scores[1:].argmax(0), 24).numpy()


def test_agrees_with_googles_reference(data):
    folder = data / "bodypix/reference"
    ours = as_google_runs_it(load_bodypix(), xl.read_image(folder / "three_people.jpg"))
    theirs = np.array(Image.open(folder / "three_people_colored_segmentation.png"))[..., 0]
    assert (ours == theirs).mean() >= 0.97


def test_masks_of_penn_fudans_100_biggest(data):
    people = xl.datasets.penn_fudan().biggest(100)
    scores = [overlap(bodypix(p.image, p.box).labels >= 0, p.mask) for p in people]
    assert np.mean(scores) >= 0.83


@pytest.mark.parametrize("checkpoint", ["float/050", "quant2/075/model-stride8.json"])
def test_other_checkpoints_find_the_same_person(data, checkpoint):
    person = xl.datasets.penn_fudan()[0]
    regions = xl.segment_body(
        person.image, person.box, bodypix=data / "bodypix/mobilenet" / checkpoint
    )
    assert overlap(regions.labels >= 0, person.mask) > 0.7


def test_overlapping_neighbours_are_mostly_left_visible(data):
    shares = []
    for person in xl.datasets.penn_fudan().biggest(250):
        everyone = np.array(Image.open(person.mask_source[0])) > 0
        in_box = (
            everyone[window(person.box, everyone.shape)]
            & ~person.mask[window(person.box, everyone.shape)]
        )
        if in_box.sum() > 0.3 * person.mask.sum():
            parts = bodypix(person.image, person.box).labels >= 0
            shares.append(
                [parts[window(person.box, parts.shape)][in_box].mean(), parts[person.mask].mean()]
            )
    # With no instance step, over 90% of these neighbours' pixels count as the chosen person's.
    theirs, own = np.median(shares, axis=0)
    assert theirs < 0.5
    assert own > 0.85


def test_an_empty_box_is_an_error(data):
    with pytest.raises(xl.SegmentationError, match="no person"):
        bodypix(np.full((300, 300, 3), 128, np.uint8), (100, 50, 180, 250))


def test_a_small_pedestrian_gets_bands_and_the_result_says_so():
    image = np.zeros((200, 60, 3), np.uint8)
    result = xl.explain_detection(
        lambda picture: None, image, (20, 10, 40, 9 + MIN_HEIGHT), segmenter="bodypix"
    )
    assert result.regions.names == BANDS
    assert "horizontal bands" in repr(result)


def test_the_levels():
    players = [{name_at(part, level) for part in PARTS} for level in range(4)]
    assert list(map(len, players)) == [24, 14, 10, 6]
    assert players[3] == {"face", "torso", "left arm", "right arm", "left leg", "right leg"}
    assert name_at("left foot", 2) == "left lower leg"


def test_the_resnet_operations(tmp_path):
    def sides(*values):
        return {"list": {"i": list(map(str, values))}}

    pooling = {
        "ksize": sides(1, 3, 3, 1),
        "strides": sides(1, 2, 2, 1),
        "padding": {"s": "U0FNRQ=="},
    }
    nodes = [
        {"name": "x", "op": "Placeholder"},
        {"name": "padded", "op": "Pad", "input": ["x", "margins"]},
        {"name": "pooled", "op": "MaxPool", "input": ["padded"], "attr": pooling},
        {"name": "positive", "op": "Relu", "input": ["pooled"]},
        {"name": "sum", "op": "Add", "input": ["positive", "pooled"]},
    ]
    weights = [
        {"paths": ["w.bin"], "weights": [{"name": "margins", "shape": [4, 2], "dtype": "int32"}]}
    ]
    (tmp_path / "w.bin").write_bytes(np.array([0, 0, 0, 0, 1, 0, 0, 0], np.int32).tobytes())
    (tmp_path / "m.json").write_text(
        json.dumps({"modelTopology": {"node": nodes}, "weightsManifest": weights})
    )
    (result,) = Graph(tmp_path / "m.json")(torch.tensor([[[[3.0, -2, -1]]]]), ["sum"])
    assert result.flatten().tolist() == [6, -1]
