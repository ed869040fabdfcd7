"""Classifiers as people have them: every kind of output, preprocessing and wrapper."""

import copy

import numpy as np
import pytest
import timm
import torch
import toys
import transformers
from skimage import data
from torch import nn
from torchvision.transforms import v2

import xailab as xl

PHOTO = np.ascontiguousarray(data.chelsea()[::5, ::5][:56, :80])


def prepare(image):
    return (torch.tensor(np.array(image)).permute(2, 0, 1) / 255 - 0.45) / 0.25


class Net(nn.Module):
    def __init__(self, classes=4, finish=lambda logits: logits, channels=3):
        super().__init__()
        torch.manual_seed(0)
        self.body = nn.Sequential(
            nn.Conv2d(channels, 8, 3, 2, 1), nn.ReLU(), nn.Conv2d(8, 8, 3, 2, 1)
        )
        self.head, self.finish = nn.Linear(8, classes), finish
        nn.init.normal_(self.head.weight, std=4)

    def forward(self, x):
        return self.finish(self.head(self.body(x).mean((2, 3))))


def loaded(model, **options):
    return xl.load_classifier(model, **{"preprocess": prepare} | options)


def assert_same(first, second):
    assert first.maps.any()
    np.testing.assert_allclose(first.maps, second.maps, atol=1e-4)
    np.testing.assert_allclose(first.probabilities, second.probabilities, atol=1e-5)


@pytest.mark.parametrize(
    ("finish", "kind"),
    [
        (lambda z: z.softmax(1), "softmax"),
        (nn.LogSoftmax(1), "softmax"),
        (torch.sigmoid, "sigmoid"),
        (lambda z: (z, z.new_zeros(len(z), 2, 2)), "softmax"),
        (lambda z: (z.new_zeros(len(z), 9), z), "softmax"),
        (lambda z: {"scores": z.softmax(-1), "note": "x"}, "softmax"),
        (lambda z: z[..., None, None], "softmax"),
    ],
)
def test_the_logits_are_found_behind_any_ending(finish, kind):
    found, plain = loaded(Net(finish=finish)), loaded(Net(), output=kind)
    assert_same(*(xl.shapley_cam(one, PHOTO, range(4)) for one in (found, plain)))
    logits = Net()(prepare(PHOTO)[None]).detach()
    expected = logits.softmax(1) if kind == "softmax" else logits.sigmoid()
    np.testing.assert_allclose(found.predict(PHOTO), expected, atol=1e-6)


@pytest.mark.parametrize("finish", [lambda z: z, torch.sigmoid, lambda z: z[:, 0]])
def test_one_logit_is_a_no_and_a_yes(finish):
    yes = Net(1)(prepare(PHOTO)[None]).sigmoid().item()
    model = loaded(Net(1, finish))
    np.testing.assert_allclose(
        xl.shapley_cam(model, PHOTO, "yes").probabilities, [[1 - yes, yes]], atol=1e-6
    )
    assert xl.explain_classification(model, PHOTO, True, budget=4).full == pytest.approx(yes)


def test_hugging_face_says_when_labels_are_independent():
    options = {"hidden_sizes": [8], "depths": [1], "problem_type": "multi_label_classification"}
    net = transformers.ResNetForImageClassification(
        transformers.ResNetConfig(num_labels=4, **options)
    )
    expected = net.eval()(prepare(PHOTO)[None]).logits.sigmoid().detach()
    np.testing.assert_allclose(loaded(net).predict(PHOTO), expected, atol=1e-6)
    with pytest.raises(ValueError, match="indices"):
        xl.shapley_cam(loaded(net), PHOTO, [[1, 0, 0, 1]])


@pytest.mark.parametrize(
    ("finish", "kind"), [(nn.Identity(), None), (nn.Softmax(1), None), (nn.Sigmoid(), "sigmoid")]
)
def test_a_plain_function_gets_the_methods_without_gradients(finish, kind):
    net = Net(finish=finish)
    function = loaded(lambda batch: net(batch).detach().numpy())
    results = [
        xl.explain_classification(one, PHOTO, budget=8)
        for one in (function, loaded(Net(), output=kind))
    ]
    assert results[0].full == pytest.approx(results[1].full, abs=1e-5)
    assert results[0].hidden == pytest.approx(results[1].hidden, abs=1e-5)
    with pytest.raises(ValueError, match=r"plain function.*xl\.saliency"):
        xl.shapley_cam(function, PHOTO)


def standardised(image):
    pixels = prepare(image)
    return (pixels - pixels.mean()) / (pixels.std() + 1e-6)


@pytest.mark.parametrize(
    "preprocess",
    [
        lambda image: prepare(image).flip(0),
        lambda image: prepare(image).mean(0)[None],
        standardised,
    ],
)
def test_the_users_own_picture_is_under_the_map(preprocess):
    model = loaded(Net(channels=len(preprocess(PHOTO))), preprocess=preprocess)
    found = xl.shapley_cam(model, PHOTO)
    np.testing.assert_array_equal(found.pictures[0], PHOTO)
    torch.testing.assert_close(
        model.inputs_of(found.pictures), model.inputs(PHOTO), atol=1e-4, rtol=0
    )


def test_a_crop_is_found_whatever_happens_to_the_colours():
    model = loaded(Net(), preprocess=lambda image: standardised(v2.CenterCrop((40, 48))(image)))
    np.testing.assert_array_equal(xl.shapley_cam(model, PHOTO).pictures[0], PHOTO[8:48, 16:64])


def test_wrapped_compiled_and_checkpointed_models_give_the_plain_map():
    net, inputs = timm.create_model("resnet10t", num_classes=5).eval(), toys.noise(1, 3, 64, 64)
    expected, checkpointed = xl.shapley_cam(net, inputs, [0, 1]), copy.deepcopy(net)
    checkpointed.set_grad_checkpointing()
    compiled = torch.compile(copy.deepcopy(net), backend="eager")
    compiled(inputs)
    for model in (nn.DataParallel(net), compiled, checkpointed):
        assert_same(xl.shapley_cam(model, inputs, [0, 1]), expected)
    assert checkpointed.grad_checkpointing


def test_an_ultralytics_classifier():
    from ultralytics import YOLO

    yolo, inputs = YOLO("yolov8n-cls.yaml"), toys.noise(1, 3, 64, 64)
    expected = yolo.model.eval()(inputs)[0].detach()
    np.testing.assert_allclose(xl.load_classifier(yolo).predict(inputs), expected, rtol=1e-4)


def test_a_model_in_training_drops_what_it_cached():
    class Caching(Net):
        cached = False

        def train(self, mode=True):
            self.cached &= not mode
            return super().train(mode)

        def forward(self, x):
            self.cached |= not self.training
            return super().forward(x)

    xl.shapley_cam(net := Caching(), toys.noise(1, 3, 32, 32))
    assert not net.cached


def test_an_inner_mobilenet_layer_has_its_hessian():
    torch.manual_seed(0)
    net, inputs = (
        timm.create_model("mobilenetv3_small_050", num_classes=5),
        toys.noise(2, 3, 96, 96),
    )
    for part in net.modules():
        part.momentum = 1.0
    net(toys.noise(8, 3, 96, 96))
    found = xl.shapley_cam(net, inputs, layer="blocks.4")
    for name, part in list(net.named_modules()):
        if isinstance(part, nn.Hardsigmoid):
            net.set_submodule(name, nn.Identity())
            net.get_submodule(name).forward = lambda x: (x / 6 + 0.5).clamp(0, 1)
    assert_same(found, xl.shapley_cam(net, inputs, layer="blocks.4"))


class Tokens(nn.Module):
    """Patches as a sequence, which `arrange` lays out in some way."""

    def __init__(self, arrange):
        super().__init__()
        self.patches, self.arrange, self.norm = (
            nn.Conv2d(3, 7, 8, 8, bias=False),
            arrange,
            nn.PReLU(),
        )

    def forward(self, x):
        tokens = self.norm(self.arrange(self.patches(x).flatten(2).mT)).square()
        total = tokens.sum() if len(x) == 1 else None
        return torch.stack([total, -total])[None]


@pytest.mark.parametrize(
    "arrange",
    [lambda t: t.transpose(0, 1), lambda t: t.mT, lambda t: torch.cat([t, 0 * t[:, :3]], 1)],
)
def test_unusual_layouts_are_told_by_the_probe(arrange):
    inputs = torch.zeros(1, 3, 48, 80)
    inputs[..., 8:16, 56:64] = toys.noise(3, 8, 8)
    found = xl.shapley_cam(Tokens(arrange), inputs, 0, layer="norm", method="hirescam")
    assert np.array(divmod(found.maps.argmax(), 80)) // 8 == pytest.approx([1, 7])


def test_reordered_tokens_are_refused():
    order = torch.randperm(60, generator=torch.Generator().manual_seed(0))
    with pytest.raises(ValueError, match="scrambled"):
        xl.shapley_cam(Tokens(lambda t: t[:, order]), toys.noise(1, 3, 48, 80), layer="norm")


def test_rounding_noise_is_blank_and_said_so():
    found = xl.shapley_cam(xl.load_classifier(), PHOTO, layer="layers.3", method="hirescam")
    assert found.blank.all() and "blank" in found.caption(0)


@pytest.mark.parametrize("batch_size", [1, 8])
def test_mixed_sizes_are_named(batch_size):
    with pytest.raises(ValueError, match="different sizes"):
        xl.shapley_cam(loaded(Net()), [PHOTO, PHOTO[:41, :53]], batch_size=batch_size)


def test_maps_of_another_checkpoint_are_refused():
    model = loaded(Net())
    found = xl.shapley_cam(model, PHOTO)
    model.module.head.weight.data *= 1.01
    for use in (lambda: xl.cam_metrics(model, found), lambda: xl.explore(found, model)):
        with pytest.raises(ValueError, match="another model"):
            use()


def test_a_timm_folder_with_a_dict_of_names_and_half_precision(tmp_path):
    net = timm.create_model("test_resnet", num_classes=2)
    timm.models._hub.save_for_hf(
        net, tmp_path, {"label_names": {"1": "dog", "0": "cat"}}, safe_serialization=True
    )
    model = xl.load_classifier(tmp_path)
    assert model.class_names == ("cat", "dog")
    model.module.bfloat16()
    assert xl.shapley_cam(model, PHOTO).settings["computed in"] == "bfloat16"


def test_metrics_of_a_sampled_cam_and_a_comparison_of_evaluations(tmp_path):
    model, signs = toys.tiny_classifier(), xl.datasets.drawn_signs("test").sample(6)
    sampled = xl.sampled_cam(model, signs[0], groups=4)
    assert xl.cam_metrics(model, sampled)["complexity"][0] == pytest.approx(sampled.maps.mean())
    assert len(xl.explore(sampled, model).panes) == 2
    first, second = (
        xl.evaluate_cam(model, signs, tmp_path / m, method=m) for m in ("shapley", "random")
    )
    change = second.table.iloc[:, 0] - first.table.iloc[:, 0]
    assert xl.compare(first, second).loc["ADCC", "difference"] == pytest.approx(change["ADCC"])
