"""Shapley-CAM on Swin-T at batch 32, against a plain forward pass and pytorch-grad-cam."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import torch
from common import report, seconds
from pytorch_grad_cam import ShapleyCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputReST
from skimage import data

import xailab as xl

BATCH = 32
ROUNDS = 2


class ChannelsFirst(torch.nn.Module):
    """The peer needs (B, C, H, W), and fails on Swin when it is given a reshape function."""

    def __init__(self, layer):
        super().__init__()
        self.layer, self.tap = layer, torch.nn.Identity()

    def forward(self, x):
        # The peer detaches activations and gradients in place, so neither may be a view.
        return (self.tap(self.layer(x).permute(0, 3, 1, 2) * 1) * 1).permute(0, 2, 3, 1)


def peer_cam(swin):
    """pytorch-grad-cam's maps, as a function of inputs and classes. It changes `swin`."""
    swin.norm = ChannelsFirst(swin.norm)
    cam = ShapleyCAM(swin, [swin.norm.tap])
    return lambda inputs, targets: cam(inputs, list(map(ClassifierOutputReST, targets)))


def measure(case):
    """The least seconds, this process's peak memory in MB, and the maps."""
    model, rng = xl.load_classifier(device="cpu"), np.random.default_rng(0)
    photos = [data.astronaut(), data.chelsea(), data.coffee(), data.camera()] * (BATCH // 4)
    inputs = model.inputs([photo[rng.integers(120) :, rng.integers(120) :] for photo in photos])
    targets = model.predict(inputs, batch_size=4).argmax(1).tolist()

    @torch.inference_mode()
    def forward(size):
        return [model.module(batch) for batch in inputs.split(size)] and None

    if case == "pytorch-grad-cam":
        peer = peer_cam(model.module)
    action = {
        "forward pass": lambda: forward(BATCH),
        "forward pass in batches of 8": lambda: forward(8),
        "pytorch-grad-cam": lambda: peer(inputs, targets),
        "xailab": lambda: xl.shapley_cam(model, inputs, targets).maps,
        "xailab, bfloat16": lambda: (
            xl.shapley_cam(model, inputs, targets, precision="bfloat16").maps
        ),
    }[case]
    maps = action()
    least = min(seconds(action) for _ in range(ROUNDS))
    return least, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, maps


if __name__ == "__main__":
    cases = [
        "forward pass",
        "forward pass in batches of 8",
        "pytorch-grad-cam",
        "xailab",
        "xailab, bfloat16",
    ]
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        results = dict(zip(cases, pool.map(measure, cases), strict=True))
    peer_seconds, _, peer_maps = results["pytorch-grad-cam"]
    rows = {
        case: {
            "s": least,
            "times faster than the peer": peer_seconds / least,
            "peak MB": memory,
            "mean map gap": np.nan if maps is None else np.abs(maps - peer_maps).mean(),
            "largest map gap": np.nan if maps is None else np.abs(maps - peer_maps).max(),
        }
        for case, (least, memory, maps) in results.items()
    }
    report("shapley-cam", pd.DataFrame.from_dict(rows, orient="index"))
