"""Each adapter against its library's own results, and acceleration against the plain model."""

import numpy as np
import pytest
import torch
import toys
import transformers
from torch import nn
from torchvision.models import detection
from torchvision.transforms.v2.functional import resize
from transformers import AutoImageProcessor

import xailab as xl
from xailab.images.masking import Masker
from xailab.methods.hiding import Masking
from xailab.models.detectors import patches
from xailab.models.detectors.network import Accelerated

pytestmark = pytest.mark.filterwarnings("error:Running the detector in full")
DEVICES = ["cpu", pytest.param("cuda", marks=toys.needs_gpu)]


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
    noisy = Masking("image-noise", 0.03)
    fast, plain = (game.variant(camera.regions, noisy) for game in (fast, plain))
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

    def differs_when_traced(module, arguments, output):
        is_traced = type(arguments[0]) is not torch.Tensor
        return {name: maps + is_traced for name, maps in output.items()}

    presences = np.array([[1, 1, 1], [0, 1, 0]])
    plain = xl.load_detector(model, accelerate=False)
    expected = xl.DetectionGame(plain, image, toys.BOX, regions)(presences)
    model.backbone.register_forward_hook(differs_when_traced)
    with pytest.warns(RuntimeWarning, match="disagrees"):
        result = xl.explain_detection(model, image, toys.BOX, regions=regions, margin=0.03)
    assert expected[0] != expected[1] and not result.settings["accelerated"]
    np.testing.assert_allclose(result.estimate.samples().lookup(presences), expected, rtol=1e-4)


def test_size_is_the_short_side_and_the_caption_gives_the_real_input(detr):
    frame = np.zeros((375, 1242, 3), np.uint8)
    model = torchvision_model("retinanet_resnet50_fpn")
    for detector in (detr, xl.load_detector(model, size=256)):
        assert detector.input_size(frame) == [pytest.approx(848, abs=1), 256]
    regions = xl.grid_regions(frame, toys.BOX, rows=1, columns=1)
    result = xl.explain_detection(detr, frame, toys.BOX, regions=regions)
    assert "847 x 256 px" in result.plot().get_supxlabel() and result.settings["accelerated"]


def test_boxes_are_shares_of_the_padded_canvas(detr, camera):
    padded = AutoImageProcessor.from_pretrained(
        detr.settings["name"], pad_size={"height": 512, "width": 384}
    )
    detector = xl.load_detector(detr.module, size=256, processor=padded)
    shares = [torch.zeros(1, 1, 92), torch.tensor([[[1 / 3, 0.25, 1 / 3, 0.25]]])]
    (found,) = detector.decode(shares, detector.prepare(camera.image))
    np.testing.assert_allclose(found.boxes, [[128, 128, 384, 384]], atol=0.01)


def test_rt_detr_takes_any_size_and_is_accelerated():
    torch.manual_seed(0)
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=8,
        hidden_sizes=[8, 16, 16, 16],
        depths=[1] * 4,
        layer_type="basic",
        out_indices=[2, 3, 4],
    )
    config = transformers.RTDetrConfig(
        backbone_config=backbone,
        encoder_in_channels=[16] * 3,
        num_labels=1,
        num_queries=20,
        decoder_layers=1,
    )
    model = transformers.RTDetrForObjectDetection(config)
    for part in model.modules():
        if isinstance(part, nn.Conv2d):
            nn.init.kaiming_normal_(part.weight)
    detector = xl.load_detector(model, size=200, processor=transformers.RTDetrImageProcessor())
    result = toys.explain(detector)
    assert (result.settings["input"], result.settings["accelerated"]) == ([192, 192], True)
    outputs = [toys.noise(1, 20, 1), toys.noise(1, 20, 4, seed=1)]
    assert detector.disagreement([one.flip(1) for one in outputs], outputs) == 0
    assert detector.disagreement([one + 0.01 for one in outputs], outputs) > 1e-3


def test_acceleration_holds_where_bytes_are_resized_through_floats_as_on_a_gpu(
    detr, camera, monkeypatch
):
    def as_on_a_gpu(pixels, size, antialias):
        return resize(pixels.float(), size, antialias=antialias).round().to(pixels.dtype)

    monkeypatch.setattr(patches, "resize", as_on_a_gpu)
    image, regions = (
        camera.image[:, :470],
        xl.grid_regions(camera.image[:, :470], camera.box, rows=2),
    )
    plain = xl.load_detector(detr.module, size=256, accelerate=False)
    fast, full = (xl.DetectionGame(one, image, camera.box, regions) for one in (detr, plain))
    np.testing.assert_allclose(fast(1 - np.eye(8)[:2]), full(1 - np.eye(8)[:2]), atol=1e-4)


def test_the_users_precision_flags_work_and_are_kept(detr, camera, monkeypatch):
    expected, seen = detr(camera.image).scores, []
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    watch = detr.module.register_forward_hook(
        lambda *_: seen.append(torch.backends.cudnn.deterministic)
    )
    with watch, torch.backends.flags(fp32_precision="ieee"):
        np.testing.assert_array_equal(detr(camera.image).scores, expected)
    assert seen == [True]


def test_weights_cannot_change_under_a_live_game():
    model, (image, regions) = torchvision_model("retinanet_resnet50_fpn"), toys.scene()
    game = xl.DetectionGame(model, image, toys.BOX, regions)
    model.head.classification_head.cls_logits.bias.data += 1
    with pytest.raises(ValueError, match="weights have changed"):
        game(np.ones(3))


def test_a_folder_with_missing_weights_or_only_a_pickle_is_refused(tmp_path):
    config = transformers.ResNetConfig(hidden_sizes=[8] * 4, depths=[1] * 4)
    transformers.ResNetModel(config).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="no weights for classifier"):
        xl.load_classifier(tmp_path)
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(OSError, match="no pickles"):
        xl.load_classifier(tmp_path)


@pytest.mark.parametrize("name", ["yolov8n.yaml", "yolov8n-seg.yaml", "yolov10n.yaml"])
def test_ultralytics_reports_a_faint_class_behind_a_stronger_one(name):
    from distributed.protocol import pickle
    from ultralytics import YOLO

    yolo = YOLO(name)
    head = yolo.model.model[-1]
    for branch in (*head.cv3, *getattr(head, "one2one_cv3", ())):
        branch[-1].weight.data.zero_()
        branch[-1].bias.data.fill_(-20)[:2] = torch.tensor([0.1, 0.6]).logit()
    detector, red = (
        xl.load_detector(yolo, label=0, size=64),
        np.full((100, 300, 3), (255, 0, 0), np.uint8),
    )
    assert detector(red).scores.max() == pytest.approx(0.1, abs=1e-3)
    seen = []
    with detector._model.predictor.model.register_forward_pre_hook(lambda _, x: seen.append(x[0])):
        detector(red)
    assert (seen[0].shape[2:], seen[0][0, :, 32, 96].tolist()) == ((64, 192), [1, 0, 0])
    assert pickle.loads(pickle.dumps(detector))(red).scores.max() == pytest.approx(0.1, abs=1e-3)


def test_a_pickle_is_not_loaded(tmp_path):
    (file := tmp_path / "weights.pt").write_bytes(b"")
    for load in (xl.load_detector, xl.load_classifier):
        with pytest.raises(ValueError, match="pickle"):
            load(file)
