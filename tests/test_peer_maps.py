"""Each method that another library has gives that library's map."""

import numpy as np
import pytest
import pytorch_grad_cam as peer
import torch
import torchvision
import toys
from captum.attr import IntegratedGradients, Occlusion
from hypothesis import given
from hypothesis import strategies as st
from pytorch_grad_cam.ablation_layer import AblationLayerVit
from pytorch_grad_cam.metrics.road import NoisyLinearImputer, ROADCombined
from pytorch_grad_cam.utils.model_targets import (
    ClassifierOutputSoftmaxTarget,
    ClassifierOutputTarget,
)
from pytorch_grad_cam.utils.svd_on_activations import get_2d_projection_with_sign_correction
from toys import noise
from xaitk_saliency.impls.gen_classifier_conf_sal.rise_scoring import RISEScoring
from xaitk_saliency.impls.perturb_image.rise import RISEGrid

import xailab as xl
from xailab.metrics.imputation import imputed

INPUTS = noise(2, 3, 64, 64)


def resnet():
    torch.manual_seed(0)
    model = torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1] * 4, 6).eval()
    # The peer's Ablation-CAM divides by the logit, and so inverts the map of a negative one.
    model.fc.bias.data += 5
    return model


def stretched(maps):
    maps = np.clip(np.asarray(maps), 0, None)
    maps = maps - maps.min((-2, -1), keepdims=True)
    return maps / maps.max((-2, -1), keepdims=True)


@pytest.mark.parametrize(
    "name",
    ["GradCAM", "HiResCAM", "GradCAMPlusPlus", "XGradCAM", "LayerCAM", "ScoreCAM", "AblationCAM"],
)
def test_cams(name):
    model, method = resnet(), name.lower().replace("plusplus", "++")
    ours = xl.saliency(model, INPUTS, [1, 4], method, layer="layer2").maps
    targets = [ClassifierOutputTarget(1), ClassifierOutputTarget(4)]
    assert ours.any()
    np.testing.assert_allclose(
        ours, getattr(peer, name)(model, [model.layer2])(INPUTS, targets), atol=1e-3
    )


def test_finer_cam():
    model = resnet()
    ours = xl.saliency(model, INPUTS, 2, "finercam", layer="layer2").maps
    np.testing.assert_allclose(
        ours, peer.FinerCAM(model, [model.layer2])(INPUTS, target_idx=2), atol=1e-3
    )


def test_eigen_cam_with_the_peers_rule_for_the_sign():
    class Signed(peer.EigenCAM):
        def get_cam_image(self, inputs, layer, targets, activations, *rest):
            return get_2d_projection_with_sign_correction(activations)

    model = resnet()
    ours = xl.saliency(model, INPUTS, method="eigencam", layer="layer2").maps
    np.testing.assert_allclose(ours, Signed(model, [model.layer2])(INPUTS, None), atol=1e-3)


def test_ablation_cam_on_signed_activations():
    model = toys.tiny_swin(size=(128, 128))
    model.head.fc.bias.data += 20
    inputs = noise(1, 3, 128, 128)
    ours = xl.saliency(model, inputs, 3, "ablationcam").maps
    # In a batch, the peer pushes each further channel further down.
    theirs = peer.AblationCAM(
        model, [model.norm], lambda x: x.permute(0, 3, 1, 2), AblationLayerVit(), 1
    )
    np.testing.assert_allclose(ours, theirs(inputs, [ClassifierOutputTarget(3)]), atol=1e-3)


def test_ablation_cam_runs_earlier_layers_only_to_set_up_and_leaves_no_trace():
    model, seen = resnet(), []
    xl.shapley_cam(model, INPUTS[:1])
    model.layer1[0].conv1.register_forward_hook(
        lambda module, arguments, output: seen.append(len(output))
    )
    xl.saliency(model, INPUTS[:1], method="ablationcam")
    assert sum(seen) <= 17
    assert not any("forward" in vars(module) for module in model.modules())


def test_integrated_gradients():
    model = toys.tiny_swin()
    theirs = IntegratedGradients(model).attribute(INPUTS, target=2, n_steps=10).sum(1)
    ours = xl.saliency(model, INPUTS, 2, "integrated-gradients", 10).maps
    np.testing.assert_allclose(ours, stretched(theirs), atol=1e-3)


def test_occlusion():
    model = toys.tiny_swin()
    method = Occlusion(lambda inputs: model(inputs).softmax(1))
    theirs = method.attribute(INPUTS[:1], (3, 32, 32), (3, 16, 16), target=2)[:, 0].relu()
    ours = xl.saliency(model, INPUTS[:1], 2, "occlusion", 9).maps
    np.testing.assert_allclose(ours, theirs / theirs.max(), atol=1e-3)


def test_rise_agrees_as_well_as_two_runs_of_the_peer_do():
    def corner(inputs):
        return inputs[:, 0, 4:12, 16:24].mean((1, 2))[:, None] * torch.tensor([[8.0, -8]])

    inputs, theirs = torch.ones(1, 3, 28, 28), []
    for seed in (0, 1):
        masks = RISEGrid(2000, 7, 0.5, seed, threads=0)(np.zeros((28, 28)))
        scores = corner(inputs * torch.tensor(masks)[:, None] - 0.5).softmax(1)[:, :1].numpy()
        theirs.append(RISEScoring(0.5)(np.zeros(1), scores, masks).ravel())
    ours = xl.saliency(lambda batch: corner(batch - 0.5), inputs, 0, "rise").maps.ravel()
    agreement = np.corrcoef([ours, *theirs])
    assert agreement[0, 1] > agreement[1, 2] - 0.01 > 0.9


@given(st.integers(0, 99), st.integers(5, 70), st.integers(5, 70), st.floats(0.05, 0.95))
def test_imputation_solves_the_peers_equations(seed, height, width, share):
    pixels = noise(2, height, width, seed=seed)
    smooth = torch.nn.functional.interpolate(
        noise(1, 1, 4, 4, seed=seed), (height, width), mode="bicubic"
    )
    known = smooth[0, 0] > smooth.quantile(share)
    theirs = NoisyLinearImputer(noise=0)(pixels, known.float())
    np.testing.assert_allclose(imputed(pixels.numpy(), known.numpy()), theirs, atol=0.02)


def test_road(monkeypatch):
    model, signs = toys.tiny_classifier(), xl.datasets.drawn_signs("test").sample(4)
    found = xl.saliency(model, signs)
    # The two break ties differently, and draw different noise.
    ranks = found.maps.reshape(4, -1).argsort().argsort().reshape(found.maps.shape)
    maps, targets = np.float32(ranks / 4096), [*map(ClassifierOutputSoftmaxTarget, found.targets)]
    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)
    monkeypatch.setattr("xailab.metrics.table.NOISE", 0)
    theirs = ROADCombined([20, 40, 60, 80])(model.inputs(signs), maps, targets, model.module)
    assert np.abs(theirs).max() > 0.05
    np.testing.assert_allclose(
        xl.cam_metrics(model, maps, signs, metrics=["ROAD"])["ROAD"], theirs, atol=0.005
    )
