"""Each method against the same one in another library: processor time, and how far the maps differ.

ResNet-18 in float32 on one thread, on one picture. Score-CAM uses its third stage.
"""

import time
from functools import partial

import map_peers
import numpy as np
import pandas as pd
import torch
from common import report
from pytorch_grad_cam.metrics.road import ROADCombined
from pytorch_grad_cam.utils.model_targets import ClassifierOutputSoftmaxTarget
from skimage import data

import xailab as xl

CAMS = ("GradCAM", "GradCAMPlusPlus", "XGradCAM", "LayerCAM", "EigenCAM", "FinerCAM")
MASKS = 200


def timed(action):
    """The least time of up to three runs within a second, and the result."""
    times = []
    while len(times) < 3 and sum(times) < 1:
        start = time.process_time()
        result = action()
        times.append(time.process_time() - start)
    return min(times), np.asarray(result)


def stretched(saliency):
    return (saliency - saliency.min()) / np.ptp(saliency)


if __name__ == "__main__":
    torch.set_num_threads(1)
    model = xl.load_classifier("resnet18.a1_in1k")
    inputs = model.inputs(data.chelsea())
    index = int(xl.shapley_cam(model, inputs).targets[0])

    def ours(method, **options):
        return xl.saliency(model, inputs, index, method, progress=False, **options).maps[0]

    layers = dict.fromkeys(CAMS, "layer4") | {"ScoreCAM": "layer3", "AblationCAM": "layer4"}
    pairs = {
        name: (
            partial(ours, name.lower().replace("plusplus", "++"), layer=layer),
            partial(map_peers.cam, name, layer, model, inputs, index),
        )
        for name, layer in layers.items()
    }
    pairs |= {
        "integrated gradients": (
            partial(ours, "integrated-gradients"),
            partial(map_peers.integrated_gradients, model, inputs, index, 50),
        ),
        "occlusion": (
            partial(ours, "occlusion"),
            partial(map_peers.occlusion, model, inputs, index, 13),
        ),
        "RISE": (
            partial(ours, "rise", budget=MASKS),
            partial(map_peers.rise, model, inputs[0], index, MASKS),
        ),
    }
    rows = {}
    for name, both in pairs.items():
        (own_time, own), (peer_time, peer) = map(timed, both)
        # RISE draws other masks, so the tests compare its maps statistically.
        gap = np.nan if name == "RISE" else np.abs(stretched(own) - stretched(peer)).max()
        rows[name] = own_time, peer_time, gap
    saliency, targets = ours("auto")[None], [ClassifierOutputSoftmaxTarget(index)]
    own_time, own = timed(lambda: xl.cam_metrics(model, saliency, inputs, metrics=["ROAD"]))
    peer_time, peer = timed(
        lambda: ROADCombined([20, 40, 60, 80])(inputs, saliency, targets, model)
    )
    rows["ROAD"] = own_time, peer_time, np.abs(own - peer).max()
    passes = timed(lambda: [model.logits(inputs).numpy() for _ in range(32)])[0]
    rows["auto, against 32 passes"] = timed(partial(ours, "auto"))[0], passes, np.nan
    table = pd.DataFrame.from_dict(rows, "index", columns=["xailab s", "peer s", "largest gap"])
    report("method_speed", table.assign(ratio=table["peer s"] / table["xailab s"]))
