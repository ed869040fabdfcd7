"""Finding the layer and its grid in each family of models."""

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from test_cam import resnet, vit
from torch import nn
from toys import noise, tiny_swin

import xailab as xl


def hugging_face(kind, **options):
    config = getattr(transformers, f"{kind}Config")(num_labels=6, **options)
    return getattr(transformers, f"{kind}ForImageClassification")(config)


SMALL = {"depths": [1, 1, 1, 1]}
FAMILIES = {
    "timm swin": (lambda: tiny_swin(size=(128, 256)), "norm"),
    "torchvision swin": (
        lambda: torchvision.models.SwinTransformer(
            [4, 4], 12, [1] * 4, [1] * 4, [2, 2], num_classes=6
        ),
        "norm",
    ),
    "hf swin": (
        lambda: hugging_face("Swin", embed_dim=12, num_heads=[1] * 4, window_size=2, **SMALL),
        "swin.layernorm",
    ),
    "timm vit": (lambda: vit(img_size=(128, 256), depth=1), "blocks.0.norm1"),
    "registers": (
        lambda: vit(img_size=(128, 256), depth=1, reg_tokens=4, patch_size=32),
        "blocks.0.norm1",
    ),
    "hf vit": (
        lambda: hugging_face(
            "ViT", image_size=(128, 256), hidden_size=24, num_hidden_layers=1, num_attention_heads=2
        ),
        "layernorm_before",
    ),
    "torchvision resnet": (resnet, "layer4"),
    "timm resnet": (lambda: timm.create_model("resnet18", zero_init_last=False), "layer4"),
    "hf resnet": (lambda: hugging_face("ResNet", hidden_sizes=[16] * 4, **SMALL), "stages.3"),
    "timm convnext": (lambda: timm.create_model("convnext_atto"), "stages"),
    "torchvision convnext": (lambda: torchvision.models.convnext_tiny(), "features"),
    "hf convnext": (lambda: hugging_face("ConvNext", hidden_sizes=[16] * 4, **SMALL), "stages.3"),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_finds_the_layer_and_an_off_centre_object_on_a_wide_input(family):
    torch.manual_seed(0)
    make, layer = FAMILIES[family]
    model, inputs = make(), torch.zeros(1, 3, 128, 256)
    # With no biases or positions, a black background has no features at all.
    for name, weight in model.named_parameters():
        if name.endswith("bias") or "pos" in name:
            nn.init.zeros_(weight)
    inputs[..., :64, 192:] = noise(3, 64, 64)
    found = xl.shapley_cam(model, inputs, variant="elementwise")
    assert found.settings["layer"].endswith(layer)
    row, column = np.unravel_index(found.maps[0].argmax(), (128, 256))
    assert (row < 80, column >= 176) == (True, True)


def test_torchvisions_vit():
    model = torchvision.models.VisionTransformer(64, 16, 2, 2, 24, 24, num_classes=6)
    nn.init.normal_(model.heads.head.weight)
    found = xl.shapley_cam(model, noise(1, 3, 64, 64))
    assert found.settings["layer"] == "encoder.layers.encoder_layer_1.ln_1"
    assert found.maps.max() == 1


@pytest.mark.parametrize(
    ("layer", "cause"), [("norm", "no gradient"), ("head", "grid"), ("block.1", "exist")]
)
def test_a_useless_layer_is_an_error_that_names_one_that_works(layer, cause):
    with pytest.raises(ValueError, match=f"{cause}.*works is 'blocks.1.norm1'"):
        xl.shapley_cam(vit(), noise(1, 3, 64, 96), layer=layer)


def test_a_hugging_face_folder(camera, tmp_path):
    hugging_face("ResNet", hidden_sizes=[16] * 4, **SMALL).save_pretrained(tmp_path)
    transformers.ViTImageProcessor(size={"height": 64, "width": 96}).save_pretrained(tmp_path)
    found = xl.shapley_cam(xl.load_classifier(tmp_path), camera.image, "LABEL_2")
    assert found.maps.shape == (1, 64, 96)
    assert found.pictures.mean() == pytest.approx(camera.image.mean(), abs=1)
