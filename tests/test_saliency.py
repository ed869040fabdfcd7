import io
import tracemalloc

import numpy as np
import pytest
import timm
import torch
import torchvision
import toys
from torch import nn
from toys import noise

import xailab as xl
from xailab.methods.mapping import method_names
from xailab.models.balanced import Balanced
from xailab.models.classifiers.preprocess import Preprocess

RED, GREEN = (6, 40, 18, 52), (44, 8, 56, 20)


def squares():
    picture = np.full((64, 64, 3), 60, np.uint8)
    for (x0, y0, x1, y1), colour in ((RED, (255, 0, 0)), (GREEN, (0, 255, 0))):
        picture[y0:y1, x0:x1] = colour
    return picture


def colour_counter():
    """Its three logits are the amounts of pure red, green and blue."""
    conv, head = nn.Conv2d(3, 3, 4, 4, bias=False), nn.Linear(3, 3, bias=False)
    conv.weight.data = (2 * torch.eye(3) - 1)[..., None, None].repeat(1, 1, 4, 4)
    head.weight.data = 5 * torch.eye(3)
    return nn.Sequential(
        nn.Sequential(conv, nn.ReLU()), nn.AdaptiveAvgPool2d(1), nn.Flatten(), head
    )


def classifier(source=None):
    preprocess = Preprocess((64, 64), [0] * 3, [1] * 3)
    return xl.load_classifier(source or colour_counter(), preprocess=preprocess)


def black_box():
    module = colour_counter()
    return classifier(lambda inputs: module(inputs).detach().numpy())


def peaks_in(saliency, box, slack=0):
    y, x = np.unravel_index(saliency.argmax(), saliency.shape)
    near = saliency[
        max(0, box[1] - slack) : box[3] + slack, max(0, box[0] - slack) : box[2] + slack
    ]
    return saliency[y, x] > 0 and near.max() == saliency[y, x] > np.median(saliency)


BLIND = ("random", "centred", "centred-wide", "noise", "eigencam")


@pytest.mark.parametrize("method", [name for name in method_names() if name not in BLIND])
def test_every_method_tells_two_classes_apart(method):
    red, green = xl.saliency(classifier(), squares(), [0, 1], method).maps
    assert peaks_in(red, RED, 2) and peaks_in(green, GREEN, 2)


def test_auto_records_its_choice_and_needs_no_gradients():
    assert xl.saliency(classifier(), squares()).settings["chosen"] == ["refined-gradients"]
    found = xl.saliency(black_box(), squares(), [0, 1])
    assert found.settings["chosen"] == ["regions"]
    assert peaks_in(found.maps[0], RED) and peaks_in(found.maps[1], GREEN)


def test_auto_falls_back_where_gradients_are_cut():
    module = colour_counter()
    module[3].register_forward_pre_hook(lambda _, inputs: inputs[0].detach())
    found = xl.saliency(classifier(module), squares(), 1)
    assert found.settings["chosen"] == ["regions"] and peaks_in(found.maps[0], GREEN)


@pytest.mark.parametrize("budget", [16, 32, 100])
def test_auto_keeps_to_its_budget(budget):
    module, costs = colour_counter(), []
    model = classifier(module)
    xl.saliency(model, squares())
    module.register_forward_hook(
        lambda _, __, out: costs.append(len(out) * (1 + 1.3 * out.requires_grad))
    )
    xl.saliency(model, squares(), budget=budget)
    assert 0.85 * budget < sum(costs) <= budget
    costs.clear()
    xl.saliency(classifier(lambda inputs: module(inputs).detach()), squares(), budget=budget)
    assert 0.85 * budget < sum(costs) <= budget


@pytest.mark.parametrize("method", ["auto", "regions", "rise", "occlusion"])
def test_a_score_that_ignores_the_picture_gets_a_blank_map(method):
    module = colour_counter()
    module[3].weight.data *= 0
    assert xl.saliency(classifier(module), squares(), 0, method, 32).blank.all()


@pytest.mark.parametrize("make", [classifier, black_box])
@pytest.mark.parametrize(
    "target",
    [lambda out: out[:, 1], lambda out: out[1], lambda out: (out * out).sum() - out[0, 0] ** 2],
)
def test_a_function_of_the_output_is_a_target(make, target, tmp_path):
    model = make()
    xl.saliency(model, [squares()] * 2, target).save(tmp_path / "maps")
    found = xl.load(tmp_path / "maps")
    assert all(peaks_in(one, GREEN) for one in found.maps)
    scores = xl.cam_metrics(model, found, targets=target)
    assert scores["gap"].min() > 0.6 * found.probabilities.max()
    with pytest.raises(ValueError, match="pass it again"):
        xl.cam_metrics(model, found)


def test_an_embeddings_similarity_gets_a_cam():
    def like_red(embedding):
        return torch.cosine_similarity(embedding, torch.tensor([[1.0, 0, 0]]))

    assert peaks_in(xl.saliency(classifier(), squares(), like_red, "gradcam").maps[0], RED)


def test_auto_follows_the_weights_and_leaves_the_model_as_it_was():
    model, inputs = toys.tiny_swin().train(), noise(1, 3, 64, 64)
    with torch.inference_mode():
        first = xl.saliency(model, inputs, 0).maps
    np.testing.assert_array_equal(xl.saliency(model, inputs, 0).maps, first)
    assert model.training and all(w.grad is None and w.requires_grad for w in model.parameters())
    for weight in model.parameters():
        weight.data = weight.data.flatten()[torch.randperm(weight.numel())].view(weight.shape)
    assert abs(np.corrcoef(first.ravel(), xl.saliency(model, inputs, 0).maps.ravel())[0, 1]) < 0.4


@pytest.mark.parametrize(
    "make",
    [
        toys.tiny_swin,
        lambda: torchvision.models.VisionTransformer(64, 16, 2, 2, 16, 32, num_classes=6),
        lambda: timm.create_model("test_vit", img_size=64),
        lambda: nn.Sequential(
            nn.Conv2d(3, 4, 8, 8), nn.SiLU(inplace=True), nn.Flatten(), nn.Linear(256, 3)
        ),
    ],
)
def test_balanced_gradients_times_inputs_and_biases_sum_to_the_logit(make):
    """Balanced, a network is linear in its input and its constants."""
    model, inputs = make().eval().double(), noise(1, 3, 64, 64).double().requires_grad_()
    for weight in model.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    for part in model.modules():
        if isinstance(part, nn.LayerNorm):
            part.bias.data *= 0
        if isinstance(part, nn.MultiheadAttention):
            part.in_proj_bias.data *= 0
    names = ("bias", "token", "pos_embed")
    constants = [w for name, w in model.named_parameters() if any(one in name for one in names)]
    constants = [w for w in constants if w.ndim != 2]  # Not the biases inside attention.
    with Balanced():
        logit = model(inputs)[0, 1]
    gradients = torch.autograd.grad(logit, [inputs, *constants], materialize_grads=True)
    total = sum(
        (one * gradient).sum()
        for one, gradient in zip([inputs, *constants], gradients, strict=True)
    )
    assert total.item() == pytest.approx(logit.item()) == model(inputs)[0, 1].item()


def test_the_trunk_is_each_residual_block():
    model = xl.load_classifier(torchvision.models.resnet18().eval())
    names = [layer.name for layer in model.trunk(noise(1, 3, 64, 64))]
    assert names == [
        "relu",
        "maxpool",
        *(f"layer{n}{end}" for n in range(1, 5) for end in (".0", "")),
    ]


def test_cams_asked_for_together_share_one_pass():
    model, seen, methods = (
        toys.tiny_classifier(),
        [],
        ["shapley", "gradcam", "layercam", "eigencam"],
    )
    alone = [xl.saliency(model, squares(), [0, 1], method) for method in methods]
    model.module.register_forward_hook(lambda *_: seen.append(1))
    together = xl.saliency(model, squares(), [0, 1], method=methods)
    assert len(seen) == 1
    for one in alone:
        np.testing.assert_allclose(together[one.title].maps, one.maps, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 10**9}, "limit of 2,048"),
        ({"method": "rise", "budget": 10**9}, "limit of 100,000"),
        ({"method": "gradcam", "budget": 32}, "fixed cost"),
        ({"layer": "0"}, "needs no layer"),
        ({"method": "grad-cam"}, "must be one of"),
        ({"others": [RED]}, "load_detector"),
        ({"method": lambda *_: np.ones((3, 64, 64))}, "one map"),
        ({"targets": lambda output: output}, "one number"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        xl.saliency(classifier(), squares(), **options)


@pytest.mark.parametrize("method", ["auto", "regions", "rise"])
def test_memory_is_flat_in_the_budget(method):
    def peak(budget):
        tracemalloc.start()
        xl.saliency(model, squares(), 0, method, budget)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    model = classifier()
    peak(16)
    assert peak(1024) < peak(32) + 8e6


def test_curves_equal_their_definition():
    model, picture = classifier(), squares()
    saliency = np.random.default_rng(0).random((64, 64))
    curves, inputs = xl.cam_curves(model, saliency, picture, 0), model.inputs(picture)
    assert curves["share"].tolist() == [0, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 1]
    ranks = (-saliency).ravel().argsort().argsort().reshape(64, 64)
    for point in curves.itertuples():
        top = torch.tensor(ranks < point.share * 4096)
        expected = model.predict(torch.cat([inputs * top, inputs * ~top]))[:, 0]
        np.testing.assert_allclose([point.insertion, point.deletion], expected, atol=1e-3)
    scores = xl.cam_metrics(model, 7 * saliency - 3, picture, 0).iloc[0]
    assert scores["gap"] == pytest.approx(
        np.trapezoid(curves["insertion"] - curves["deletion"], curves["share"]), abs=1e-6
    )
    assert "ADCC" not in scores
    found = xl.saliency(model, picture)
    found.plot(xl.cam_curves(model, found)).savefig(io.BytesIO())


def test_a_map_of_the_whole_picture_is_cropped_as_the_picture_is():
    crop = torchvision.transforms.Compose(
        [torchvision.transforms.CenterCrop(64), torchvision.transforms.ToTensor()]
    )
    model = xl.load_classifier(colour_counter(), preprocess=crop)
    whole = np.pad(squares(), ((18, 18), (18, 18), (0, 0)))
    scores = [
        xl.cam_metrics(model, one[..., 0] / 255, whole, 0)["gap"][0] for one in (whole, squares())
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3) and scores[0] > 0.3


@pytest.mark.parametrize(
    ("maps", "message"),
    [
        (np.ones((2, 64, 64)), "2 maps for 1"),
        (np.ones((20, 64)), "cannot cover"),
        (np.full((8, 8), np.nan), "NaN"),
    ],
)
def test_bad_maps_are_named(maps, message):
    with pytest.raises(ValueError, match=message):
        xl.cam_metrics(classifier(), maps, squares())


def test_several_methods_are_scored_and_paired_with_the_baselines(tmp_path):
    def greenness(model, inputs, target):
        return inputs[0, 1]

    pictures = [np.roll(squares() * np.uint8([1, 0, 1]), shift, 0) for shift in range(6)]
    options = {"methods": ["auto", "gradcam", greenness], "metrics": ["gap", "ROAD"]}
    evaluation = xl.evaluate_cam(classifier(), pictures, tmp_path, **options)
    table, leads = evaluation.table, xl.load(tmp_path).differences()
    assert table.columns.tolist()[2:] == [
        "greenness",
        "Centred, sigma 0.35",
        "Centred, sigma 0.2",
        "Random baseline",
    ]
    lead = leads.loc["gap", "Auto"]
    assert lead["mean"] == pytest.approx(
        table.loc["gap", "Auto"] - table.loc["gap", "Centred, sigma 0.2"]
    )
    assert 0 < lead["low"] <= lead["mean"] <= lead["high"]
    xl.plots.ranking_figure(evaluation, {"Auto": 32, "Grad-CAM": 1}).savefig(io.BytesIO())
    evaluation.plot().savefig(io.BytesIO())
