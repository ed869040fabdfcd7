import gc

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
import torchvision
import toys
from pytorch_grad_cam import GradCAM, HiResCAM, ShapleyCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputReST, ClassifierOutputTarget
from torch import nn
from toys import noise, tiny_swin

import xailab as xl


class ChannelsFirst(nn.Module):
    """Shows a Swin layer's output to the peer as (B, C, H, W)."""

    def __init__(self, layer):
        super().__init__()
        self.layer, self.tap = layer, nn.Identity()

    def forward(self, x):
        # The peer detaches activations and gradients in place, so neither may be a view.
        return (self.tap(self.layer(x).permute(0, 3, 1, 2) * 1) * 1).permute(0, 2, 3, 1)


def resnet():
    torch.manual_seed(0)
    return torchvision.models.resnet18(num_classes=6).eval()


def real_swin():
    return xl.load_classifier(device="cpu").module


@pytest.mark.parametrize(
    ("make", "layer", "side"),
    [
        (resnet, "layer4", 96),
        (resnet, "layer2", 96),
        (real_swin, "norm", 224),
        (real_swin, "layers.3.blocks.0.norm1", 224),
    ],
)
def test_equals_pytorch_grad_cam(make, layer, side):
    model, inputs, targets = make(), noise(2, 3, side, side), [1, 4]
    ours = xl.shapley_cam(model, inputs, targets, layer=layer).maps
    tap = model.get_submodule(layer)
    if make is real_swin:
        model.set_submodule(layer, wrapped := ChannelsFirst(tap))
        tap = wrapped.tap
    theirs = ShapleyCAM(model, [tap])(inputs, [ClassifierOutputReST(one) for one in targets])
    assert ours.any()
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize(("method", "peer"), [("gradcam", GradCAM), ("hirescam", HiResCAM)])
def test_first_order_methods_equal_the_peers(method, peer):
    model, inputs = resnet(), noise(1, 3, 96, 96)
    ours = xl.shapley_cam(model, inputs, 2, method=method, layer="layer3").maps
    np.testing.assert_allclose(
        ours, peer(model, [model.layer3])(inputs, [ClassifierOutputTarget(2)]), atol=1e-4
    )


def stretched(maps):
    return (maps - maps.min()) / (maps.max() - maps.min())


@pytest.mark.parametrize("variant", ["mean", "hires", "elementwise"])
def test_equals_the_closed_form_at_swins_final_norm(variant):
    model, inputs = tiny_swin(size=(128, 128)), noise(1, 3, 128, 128)
    with torch.no_grad():
        features, z, head = model.forward_features(inputs)[0], model(inputs)[0], model.head.fc
        p, c = z.softmax(0), int(z.argmax())
        second_order = 0.5 * (p.diag() - p.outer(p)) @ (z - head.bias)
        products = features * (head.weight.T @ (2 * torch.eye(6)[c] - p + second_order) / 16)
        coarse = products.relu().sum(2) if variant == "elementwise" else products.sum(2).relu()
    assert second_order.abs().max() > 0.05
    expected = stretched(F.interpolate(stretched(coarse)[None, None], (128, 128), mode="bilinear"))
    found = xl.shapley_cam(model, inputs, variant=variant)
    assert found.settings["layer"] == "norm"
    np.testing.assert_allclose(found.maps[0], expected[0, 0], atol=1e-4)


def vit(**options):
    torch.manual_seed(0)
    options = {
        "img_size": (64, 96),
        "embed_dim": 24,
        "depth": 2,
        "num_heads": 2,
        "num_classes": 6,
    } | options
    model = timm.models.VisionTransformer(**options).eval()
    nn.init.normal_(model.head.weight, std=0.4)
    return model


@pytest.mark.parametrize("utility", ["rest", "probability"])
@pytest.mark.parametrize(
    ("make", "layer"),
    [(lambda: tiny_swin(size=(64, 96)), "layers.3.blocks.0.norm1"), (vit, "blocks.1.norm1")],
)
def test_finite_differences_agree_with_autograd_even_through_fused_attention(make, layer, utility):
    def maps(**options):
        return xl.shapley_cam(
            make(), noise(2, 3, 64, 96), layer=layer, utility=utility, variant="hires", **options
        ).maps

    np.testing.assert_allclose(maps(hessian="finite-differences"), maps(), atol=5e-3)
    assert np.abs(maps(method="hirescam") - maps()).max() > 0.015


@pytest.mark.parametrize("sign", [1, -1])
def test_constant_and_negative_maps_are_zeros(sign):
    model = nn.Sequential(
        nn.Conv2d(3, 4, 8, 8), nn.Softplus(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)
    )
    nn.init.constant_(model[4].weight, sign)
    inputs = torch.ones(1, 3, 32, 32) if sign > 0 else noise(1, 3, 32, 32)
    found = xl.shapley_cam(model, inputs, 0, layer="1")
    assert found.blank.all()
    assert (found.maps == 0).all()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
def test_frozen_parameters_and_autograd_modes_change_nothing(mode):
    expected = xl.shapley_cam(tiny_swin(), noise(2, 3, 64, 64), layer="layers.1").maps
    model = tiny_swin().requires_grad_(False)
    with mode():
        np.testing.assert_array_equal(
            xl.shapley_cam(model, noise(2, 3, 64, 64), layer="layers.1").maps, expected
        )


def test_a_model_in_training_is_left_as_it_was_even_after_an_error():
    model, inputs = resnet().train(), noise(2, 3, 64, 64)
    model(inputs).sum().backward()
    model.layer1.eval().requires_grad_(False)

    def state():
        return (
            [(m.training, len(m._forward_hooks), len(m._backward_hooks)) for m in model.modules()],
            [(p.requires_grad, p.grad.sum().item()) for p in model.parameters()],
            [b.sum().item() for b in model.buffers()],
            torch.get_rng_state().tolist(),
        )

    before, first = state(), xl.shapley_cam(model, inputs).maps
    with pytest.raises(ValueError, match="NaN"):
        xl.shapley_cam(model, inputs * torch.nan)
    assert state() == before
    np.testing.assert_array_equal(xl.shapley_cam(model.eval(), inputs).maps, first)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, None])
def test_reduced_precision_gives_a_close_float32_map(dtype):
    inputs, options = noise(1, 3, 128, 128), {} if dtype else {"precision": "bfloat16"}
    maps = xl.shapley_cam(tiny_swin(size=(128, 128)).to(dtype), inputs, 0, **options).maps
    assert maps.dtype == np.float32
    np.testing.assert_allclose(
        maps, xl.shapley_cam(tiny_swin(size=(128, 128)), inputs, 0).maps, atol=0.1
    )


def test_a_picture_for_a_bare_model_asks_for_preprocess(camera):
    with pytest.raises(ValueError, match="preprocess="):
        xl.shapley_cam(tiny_swin(), camera.image)


def test_targets():
    model, inputs = toys.tiny_classifier(list("abcdef")), noise(3, 3, 64, 64)
    assert xl.shapley_cam(model, inputs, "c").targets.tolist() == [2, 2, 2]
    assert xl.shapley_cam(
        model, inputs, torch.tensor([0, 1, 5]), batch_size=2
    ).targets.tolist() == [0, 1, 5]
    for wrong, cause in (([0, 1], "3 images"), (6, "0..5"), (-1, "0..5"), ("z", "named 'z'")):
        with pytest.raises(ValueError, match=cause):
            xl.shapley_cam(model, inputs, wrong)


def test_several_classes_share_one_pass_with_no_graph_before_the_layer():
    model, inputs, passes = tiny_swin(), noise(1, 3, 64, 64), []
    singles = [xl.shapley_cam(model, inputs, target).maps[0] for target in (0, 3, 5)]
    model.layers.register_forward_hook(
        lambda module, arguments, output: passes.append(output.requires_grad)
    )
    np.testing.assert_allclose(xl.shapley_cam(model, inputs, [0, 3, 5]).maps, singles, atol=1e-6)
    assert passes == [False]


def test_200_calls_leave_no_tensors_behind():
    def live_tensors():
        gc.collect()
        return sum(type(one) is torch.Tensor for one in gc.get_objects())

    model, inputs = tiny_swin(), noise(1, 3, 64, 64)
    xl.shapley_cam(model, inputs)
    before = live_tensors()
    for _ in range(200):
        xl.shapley_cam(model, inputs)
    assert live_tensors() <= before


def test_a_hub_model_brings_its_preprocessing_and_names(camera, tmp_path):
    model = xl.load_classifier()
    found = xl.shapley_cam(model, camera.image, "tripod")
    assert found.probabilities[0].argmax() == found.targets[0]
    assert found.maps[0][100:, 100:180].mean() > 2 * found.maps[0][:, :60].mean()
    # timm crops the middle 224 of 248 pixels.
    assert model.window((496, 992, 3)) == pytest.approx((272, 24, 720, 472), abs=4)
    found.save(tmp_path / "maps.npz")
    np.testing.assert_array_equal(xl.load(tmp_path / "maps.npz").maps, found.maps)


@pytest.mark.parametrize("players", ["channels", "positions"])
def test_sampled_coalitions_split_a_linear_head_exactly(players):
    model, inputs = tiny_swin(), noise(1, 3, 64, 64)
    found = xl.sampled_cam(model, inputs, 1, players=players, groups=4, utility="logit")
    with torch.no_grad():
        terms = (model.forward_features(inputs)[0] * model.head.fc.weight[1] / 4).flatten(0, 1)
    expected = terms.sum(1) if players == "positions" else terms.sum(0).view(4, -1).sum(1)
    np.testing.assert_allclose(found.estimate.values, expected, atol=1e-5)


def test_the_masking_game_of_a_known_classifier():
    class Redness(nn.Module):
        def forward(self, x):
            shares = x[:, 0, 10:70, 20:40].reshape(len(x), 3, -1).mean(2) * 255 / 250
            return torch.stack([shares @ torch.tensor([1.0, 3, -2]), 0 * shares[:, 0]], 1)

    model = xl.load_classifier(Redness(), preprocess=torchvision.transforms.functional.to_tensor)
    image, regions = toys.scene()
    result = xl.explain_classification(
        model, image, regions=regions, utility="logit", fill="image-noise"
    )
    np.testing.assert_allclose(result.values, [1, 3, -2], atol=1e-5)


@toys.needs_gpu
def test_cuda_gives_the_cpus_maps():
    on_cpu, on_gpu = (
        xl.shapley_cam(tiny_swin().to(d), noise(2, 3, 64, 64)).maps for d in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-2)
