"""Each adapter against its library's own results, and acceleration against the plain model."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import toys
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torchvision.models import detection
from transformers import AutoImageProcessor

import xailab as xl
from xailab.images.masking import Masker
from xailab.models.detectors.network import Accelerated
from xailab.models.incremental import kernels
from xailab.models.incremental.nodes import Rect
from xailab.models.incremental.tracing import Incremental

pytestmark = pytest.mark.filterwarnings("error:Running the detector in full")
DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    ),
]


def test_detr_equals_the_stock_pipeline_and_keeps_faint_candidates(detr, camera):
    processor = AutoImageProcessor.from_pretrained("facebook/detr-resnet-50")
    size = {"shortest_edge": 256, "longest_edge": 427}
    image = camera.image[:, :400]
    with torch.no_grad():
        output = detr.module(
            **processor(images=image, size=size, return_tensors="pt").to(detr.module.device)
        )
    (stock,) = processor.post_process_object_detection(output, 0.5, [image.shape[:2]])
    ours = detr(image)
    people = stock["labels"] == 1
    assert people.any()
    np.testing.assert_allclose(
        ours.boxes[ours.scores > 0.5], stock["boxes"][people].cpu(), atol=0.05
    )
    np.testing.assert_allclose(
        ours.scores[ours.scores > 0.5], stock["scores"][people].cpu(), atol=1e-4
    )
    assert len(ours.scores) == 100


def test_a_class_by_name(detr, camera):
    assert xl.load_detector(detr.module, label="Car", size=256)(camera.image).scores.max() < 0.5
    with pytest.raises(ValueError, match="no class named 'unicorn'"):
        xl.load_detector(detr.module, label="unicorn")


@pytest.mark.parametrize(("precision", "slack"), [("float32", 1e-3), ("bfloat16", 0.15)])
def test_accelerated_detr_gives_the_same_q(detr, camera, precision, slack):
    regions = xl.at_level(camera.regions, 3)
    presences = np.random.default_rng(0).choice([0, 0.5, 1, 1], (5, len(regions)))
    fast, plain = (
        xl.DetectionGame(
            xl.load_detector(detr.module, size=256, **options), camera.image, camera.box, regions
        )
        for options in ({"precision": precision}, {"accelerate": False})
    )
    np.testing.assert_allclose(fast(presences), plain(presences), atol=slack)
    fast, plain = (game.variant(camera.regions, "image-noise") for game in (fast, plain))
    assert fast(np.full(fast.n_players, 0.6)) == pytest.approx(
        plain(np.full(fast.n_players, 0.6)), abs=slack
    )


def torchvision_model(name, **options):
    torch.manual_seed(0)
    sizes = {} if name.startswith("ssd") else {"min_size": 128, "max_size": 256}
    few = {"rpn_post_nms_top_n_test": 50} if "rcnn" in name else {}
    model = getattr(detection, name)(
        weights=None, weights_backbone=None, num_classes=2, **sizes, **few, **options
    )
    # Random batch norms have no statistics yet, and without them activations blow up or vanish.
    for part in model.modules():
        if isinstance(part, nn.BatchNorm2d):
            part.momentum = None
    with torch.no_grad():
        model.backbone.train()(toys.noise(2, 3, 160, 160))
    return model.eval()


MODELS = [
    "retinanet_resnet50_fpn",
    "fasterrcnn_resnet50_fpn",
    "fcos_resnet50_fpn",
    "ssdlite320_mobilenet_v3_large",
]


@pytest.mark.parametrize("name", MODELS)
def test_torchvision_candidates_hold_the_librarys_best_despite_its_threshold(name):
    model, (image, _) = torchvision_model(name), toys.scene()
    owner, setting = (model.roi_heads if "rcnn" in name else model), "score_thresh"
    setattr(owner, setting, 0.0)
    model.topk_candidates = model.detections_per_img = 10_000
    with torch.no_grad():
        (stock,) = model([torch.tensor(image).permute(2, 0, 1) / 255])
    setattr(owner, setting, 0.9999)
    ours = xl.load_detector(model)(image)
    best = int((stock["labels"] == 1).nonzero()[0])
    same = np.abs(ours.boxes - stock["boxes"][best].numpy()).sum(1).argmin()
    np.testing.assert_allclose(ours.boxes[same], stock["boxes"][best], atol=0.01)
    assert ours.scores[same] == pytest.approx(float(stock["scores"][best]), rel=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", MODELS)
def test_accelerated_torchvision_gives_the_same_outputs_and_leaves_the_model(name, device):
    model = torchvision_model(name).to(device).train()
    before = {key: value.clone() for key, value in model.state_dict().items()}
    detector, (image, _) = xl.load_detector(model), toys.scene()
    masker = Masker(
        image, xl.grid_regions(image, (40, 50, 60, 70), rows=2, columns=1), "image-noise", 0
    )
    presences = np.array([[0, 1], [0.5, 0]], np.float32)
    fast = Accelerated(detector, masker)
    with detector.running():
        inputs = [detector.prepare(masker(presence)) for presence in presences]
        plain = detector.forward(torch.cat([one.pixels for one in inputs]), inputs[0])
        quick = fast.outputs(presences)
    for ours, theirs in zip(quick, plain, strict=True):
        assert (ours - theirs).norm() < 1e-3 * theirs.norm()
    assert len(fast(presences)) == 2
    assert all(part.training for part in model.modules())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_a_model_that_fails_the_self_check_runs_in_full():
    model, (image, regions) = torchvision_model("retinanet_resnet50_fpn"), toys.scene()
    calls = []

    def drift(module, arguments, output):
        calls.append(1)
        return {name: maps + len(calls) for name, maps in output.items()}

    model.backbone.register_forward_hook(drift)
    with pytest.warns(RuntimeWarning, match="disagrees"):
        xl.DetectionGame(model, image, toys.BOX, regions)(np.ones(3))


class Awkward(nn.Module):
    """Local layers, and the things that must not be taken for local ones."""

    def __init__(self, kernel, stride, padding, dilation, twist):
        super().__init__()
        self.first = nn.Conv2d(3, 4, kernel, stride, padding, dilation)
        self.norm, self.second = nn.BatchNorm2d(4), nn.Conv2d(4, 4, 3, padding=1, groups=2)
        nn.init.normal_(self.norm.running_mean), nn.init.normal_(self.norm.weight)
        self.twist = twist

    def forward(self, x):
        x = self.norm(self.first(x))
        y = self.second(TWISTS[self.twist](x))
        y += F.avg_pool2d(y, 3, 1, 1)
        return [x, F.max_pool2d(y.relu_(), 3, 2, 1), F.interpolate(y, scale_factor=2) * 2]


def written_through_a_view(x):
    x[:, 0].zero_()
    return x


TWISTS = {
    "none": lambda x: x,
    "in place": lambda x: F.silu(x, inplace=True),
    "squeeze and excite": lambda x: x * x.mean((2, 3), keepdim=True).sigmoid(),
    "global scale": lambda x: x / x.abs().amax((1, 2, 3), keepdim=True),
    "shift": lambda x: x.roll(3, 3),
    "view": written_through_a_view,
    "reversed": lambda x: 1 - x,
    "dropout": lambda x: F.dropout(x, training=False).relu(),
    "bilinear": lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"),
}
edges = st.lists(st.integers(0, 24), min_size=2, max_size=2, unique=True).map(sorted)


@pytest.mark.parametrize("twist", TWISTS)
@given(st.integers(1, 5), st.integers(1, 3), st.integers(0, 3), st.integers(1, 2), edges, edges)
def test_incremental_equals_the_plain_model(
    twist, kernel, stride, padding, dilation, rows, columns
):
    torch.manual_seed(0)
    model, base = Awkward(kernel, stride, padding, dilation, twist).eval(), toys.noise(1, 3, 24, 24)
    rect = Rect(*rows, *columns)
    with torch.no_grad():
        fast = Incremental(model, base, rect, torch.float32)
        for count in (1, 3, 1):
            inputs = base.repeat(count, 1, 1, 1)
            rect.of(inputs).normal_()
            torch.testing.assert_close(fast(rect.of(inputs)), model(inputs), atol=1e-4, rtol=1e-4)


def test_only_the_reachable_rectangle_is_convolved(monkeypatch):
    seen = []
    monkeypatch.setattr(kernels, "suits_onednn", lambda tensor: False)
    model = nn.Sequential(
        nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 4, 3, 2, 1)
    )
    base = toys.noise(1, 3, 100, 100)
    with torch.no_grad():
        fast, plain = (
            Incremental(model.eval(), base, Rect(40, 50, 40, 50), torch.float32),
            model(base),
        )
        spy = SimpleNamespace(
            conv2d=lambda x, *rest: seen.append(x.shape[-1]) or F.conv2d(x, *rest)
        )
        monkeypatch.setattr(kernels, "F", spy)
        torch.testing.assert_close(fast(base[..., 40:50, 40:50]), plain)
    assert seen == [14, 15]


def test_ultralytics_gets_bgr_and_a_low_threshold():
    class Yolo:
        names = {0: "bicycle", 1: "person"}  # noqa: RUF012

        def predict(self, images, conf=0.25, classes=None, verbose=True):
            scores = [0.2 * toys.redness(image[..., ::-1])[1:2] for image in images]
            kept = [score[(score > conf) & (classes == [1])] for score in scores]
            return [
                SimpleNamespace(boxes=SimpleNamespace(xyxy=[toys.BOX] * len(s), conf=s))
                for s in kept
            ]

    assert toys.explain(Yolo()).values.tolist() == pytest.approx([0, 0.2, 0])


def test_a_pickle_is_not_loaded(tmp_path):
    (file := tmp_path / "weights.pt").write_bytes(b"")
    for load in (xl.load_detector, xl.load_classifier):
        with pytest.raises(ValueError, match="pickle"):
            load(file)
