import io

import numpy as np
import pytest
import torch
import toys
from test_detectors import MODELS, torchvision_model

import xailab as xl
from xailab.datasets import Pedestrian, Pedestrians

HEAD = np.s_[10:30, 20:40]


def needs_the_head(image, most=0.95):
    return [toys.BOX], [most * (image[HEAD][..., 0] > 200).mean() ** 2]


def head_share(saliency):
    """Of the top pixels that would just fill the head."""
    return (saliency[HEAD] >= np.sort(saliency, None)[-400]).mean()


@pytest.mark.parametrize(
    ("method", "budget"), [("auto", None), ("occlusion", None), ("d-rise", 500)]
)
def test_maps_find_the_part_that_a_detector_needs(method, budget):
    found = xl.saliency(xl.load_detector(needs_the_head), toys.scene()[0], None, method, budget)
    assert found.maps.shape == (1, 80, 60) and head_share(found.maps[0]) > 0.65


def test_a_miss_is_mapped_within_the_calls_and_saved(tmp_path):
    calls = toys.Counting(lambda image: needs_the_head(image, 0.2))
    detector = xl.load_detector(calls)
    xl.saliency(detector, toys.scene()[0], toys.BOX).save(tmp_path / "map")
    found = xl.load(tmp_path / "map")
    assert len(calls.seen) <= 128 and head_share(found.maps[0]) > 0.65
    assert found.caption(0) == "detection (q = 0.20), missed: low score"
    curves = xl.cam_curves(detector, found)
    assert curves["share"].tolist() == [0, 0.05, 0.1, 0.2, 0.35, 0.6, 1]
    assert curves.iloc[[0, -1], 2:].to_numpy().ravel() == pytest.approx([0, 0.2, 0.2, 0], abs=0.01)
    found.plot(curves).savefig(io.BytesIO())
    with pytest.raises(ValueError, match="another model"):
        xl.cam_metrics(xl.load_detector(toys.additive), found)


def test_a_neighbours_box_earns_no_map():
    beside = (26, 10, 46, 70)
    found = xl.saliency(xl.load_detector(needs_the_head), toys.scene()[0], [toys.BOX, beside])
    assert (found.blank.tolist(), found.misses) == ([False, True], (None, "no candidate"))


def test_a_target_of_whole_pictures():
    class Redness(xl.Target):
        quantity, settings = "redness", {"model": {"name": "redness"}}

        def __call__(self, pictures):
            return np.array([toys.redness(picture)[0] for picture in pictures])

    found = xl.saliency(Redness(), toys.scene()[0])
    assert head_share(found.maps[0]) > 0.65
    assert xl.cam_metrics(Redness(), found)["gap"][0] > 0.3


def test_a_detectors_methods_are_scored_beside_a_blob_on_the_box(tmp_path):
    people = Pedestrians(
        "toys", tuple(Pedestrian(f"p{n}", toys.scene(n)[0], toys.BOX) for n in range(5))
    )
    evaluation = xl.evaluate_cam(needs_the_head, people, tmp_path, metrics=["gap"])
    assert evaluation.table.loc["pointing game", "Centred, sigma 0.2"] == 1
    assert evaluation.differences().loc[("gap", "Auto"), "low"] > 0.3
    xl.load(tmp_path).plot().savefig(io.BytesIO())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "gradcam"}, "plain function"),
        ({"targets": "person"}, "are boxes"),
        ({"precision": "bfloat16"}, "load_detector"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        xl.saliency(xl.load_detector(needs_the_head), toys.scene()[0], **options)


def test_odam_on_detr_equals_the_gradient_taken_by_hand(detr, camera):
    found, seen = xl.saliency(detr, camera.image, camera.box, "odam"), []
    layer = detr.module.get_submodule(found.settings["layer"])
    with layer.register_forward_hook(lambda module, arguments, output: seen.append(output)):
        pixels = detr.prepare(camera.image).pixels.requires_grad_()
        scores = detr.module(pixel_values=pixels).logits[0].softmax(1)[:, 1]
    query = xl.images.boxes.dice(detr(camera.image).boxes, camera.box) * scores.detach().numpy()
    (gradient,) = torch.autograd.grad(scores[query.argmax()].logit(), seen[0])
    coarse = (gradient * seen[0]).sum(1, keepdim=True).relu().detach()
    expected = torch.nn.functional.interpolate(coarse, camera.image.shape[:2], mode="bilinear")
    assert coarse.shape[2:] == (8, 8) and found.title == "ODAM"
    assert np.corrcoef(found.maps.ravel(), expected.ravel())[0, 1] > 0.999


def check_cams_lie_near_their_boxes(detector, picture):
    """A convolutional detector's gradient reaches only the surroundings of its candidate."""
    boxes, scores = detector(picture)
    boxes = boxes.clip(0, picture.shape[1::-1] * 2)
    sides = boxes[:, 2:] - boxes[:, :2]
    for is_on_side in (boxes[:, 2] < 130, boxes[:, 0] > 380):
        box = boxes[(scores * is_on_side * (sides.min(1) > 8)).argmax()]
        (saliency,) = xl.saliency(detector, picture, box, "layercam").maps
        x = saliency.sum(0) @ np.arange(picture.shape[1]) / saliency.sum()
        assert abs(x - box[::2].mean()) < 90


WIDE = np.random.default_rng(0).integers(0, 256, (128, 512, 3), np.uint8)


@pytest.mark.parametrize("name", MODELS[:3])
def test_cams_of_torchvision_detections(name):
    model = torchvision_model(name)
    if "fcos" in name:
        # Untrained, its boxes have no size.
        model.head.regression_head.bbox_reg.bias.data += 2
    check_cams_lie_near_their_boxes(xl.load_detector(model, size=96), WIDE)


@pytest.mark.parametrize("name", ["yolov8n.yaml", "yolov10n.yaml"])
def test_cams_of_ultralytics_detections(name):
    from ultralytics import YOLO

    torch.manual_seed(0)
    yolo = YOLO(name)
    for part in yolo.model.modules():
        part.momentum = 1.0
    with torch.no_grad():
        yolo.model.train()(torch.rand(2, 3, 128, 512))
    check_cams_lie_near_their_boxes(xl.load_detector(yolo, label=0, size=128), WIDE)
