"""The quicker kernels against PyTorch's own, and two lanes against one."""

import threading

import numpy as np
import pytest
import torch
import toys
from hypothesis import given
from hypothesis import strategies as st
from test_detectors import torchvision_model
from torch import nn

import xailab as xl
from xailab.models.incremental.dense import DenseLayers
from xailab.models.incremental.lanes import Lanes, batches, lanes_for

pytestmark = pytest.mark.filterwarnings("error:Running the detector in full")


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("bias", [False, True])
def test_a_linear_layer_is_right_for_any_later_shape(bias):
    torch.manual_seed(0)
    layer, dense = nn.Linear(64, 128, bias), DenseLayers(torch.float32)
    with torch.no_grad():
        for x in (torch.randn(2, 9, 64), torch.randn(5, 64)):
            with dense.mode():
                found = layer(x)
            torch.testing.assert_close(found, layer(x))


@given(st.integers(1, 40), st.integers(1, 2000), st.integers(1, 2))
def test_batches_hold_each_input_once_and_in_order(count, side, lanes):
    shares = batches(count, torch.empty(1, 0, side, side), lanes)
    assert np.concatenate(shares).tolist() == list(range(count))
    assert min(map(len, shares)) > 0


def test_a_failure_waits_for_the_other_lane_and_restores_the_thread_count(threads):
    threads(4)
    both, counts = threading.Barrier(2, timeout=30), []

    def work(fails):
        both.wait()
        if fails:
            raise KeyboardInterrupt
        threading.Event().wait(0.05)
        counts.append(torch.get_num_threads())

    with pytest.raises(KeyboardInterrupt):
        Lanes(2).map(work, [True, False])
    later = threading.Thread(target=lambda: counts.append(torch.get_num_threads()))
    later.start()
    later.join()
    assert counts == [2, 4]


def test_two_lanes_give_the_plain_models_q(detr, camera, threads):
    threads(2)
    assert lanes_for(detr.module) == 2
    regions = xl.at_level(camera.regions, 3)
    presences = np.random.default_rng(1).choice([0, 1, 1], (6, len(regions)))
    fast, plain = (
        xl.DetectionGame(
            xl.load_detector(detr.module, size=320, accelerate=accelerate),
            camera.image,
            camera.box,
            regions,
        )
        for accelerate in (True, False)
    )
    np.testing.assert_allclose(fast(presences), plain(presences), atol=1e-4)


def test_a_model_with_a_hook_or_code_of_its_own_never_leaves_the_callers_thread(threads):
    threads(2)
    model, (image, regions) = torchvision_model("retinanet_resnet50_fpn"), toys.scene()
    assert lanes_for(model) == 2
    seen = set()
    hook = model.backbone.register_forward_hook(lambda *_: seen.add(threading.get_ident()))
    xl.DetectionGame(model, image, toys.BOX, regions)(np.eye(3))
    assert seen == {threading.get_ident()}
    hook.remove()
    model.head.forward = lambda maps: maps
    assert lanes_for(model) == 1
