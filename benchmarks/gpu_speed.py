"""Each headline speed on a GPU, beside its peer on the same GPU.

The weights are random, so nothing is downloaded, and no figure here says how good a map is.
"""

import statistics
import sys
from functools import partial

import map_peers
import numpy as np
import pandas as pd
import timm
import torch
from cam_speed import peer_cam
from common import report, seconds
from detector_speed import CALLS, stock_shap
from skimage import data, transform
from transformers import DetrConfig, DetrForObjectDetection, DetrImageProcessor

import xailab as xl

# A driving frame, and a pedestrian as shares of it: centre, width and height.
FRAME, PERSON = (375, 1242), (0.5, 0.6, 0.04, 0.35)


def median_seconds(action, rounds=3):
    """Each action ends by reading its result, so the GPU has finished."""
    action()
    return statistics.median(seconds(action) for _ in range(rounds))


def random_detr():
    """Its last biases make it see one person, in the middle of any picture."""
    names = dict(enumerate(map(str, range(91)))) | {1: "person"}
    labels = {name: index for index, name in names.items()}
    model = DetrForObjectDetection(DetrConfig(id2label=names, label2id=labels))
    with torch.no_grad():
        model.class_labels_classifier.bias[1] = 7
        model.bbox_predictor.layers[-1].bias.copy_(torch.tensor(PERSON).logit())
    return model.eval().cuda()


def detector_races():
    model, processor = random_detr(), DetrImageProcessor()
    frame = (255 * transform.resize(data.coffee(), FRAME)).astype(np.uint8)
    own, small = (xl.load_detector(model, processor=processor, size=size) for size in (None, 256))
    box = xl.find_people(own, frame)[0]
    options = {"regions": xl.grid_regions(frame, box, rows=7, columns=2), "margin": 0.03}
    game = xl.DetectionGame(own, frame, box, **options)
    plain = xl.load_detector(model, processor=processor, accelerate=False)

    def explained(detector):
        asked = options | {"budget": CALLS, "progress": False}
        return lambda: xl.explain_detection(detector, frame, box, **asked)

    yield "explain_detection", "shap", explained(own), lambda: stock_shap(game, processor)
    yield "explain_detection", "no acceleration", explained(own), explained(plain)
    stock = map_peers.StockDetr(model, processor, 256)
    picture = (255 * transform.resize(frame, (256, 848))).astype(np.uint8)
    box = xl.find_people(small, picture)[0]
    yield (
        "saliency of a detection",
        "D-RISE",
        lambda: xl.saliency(small, picture, box, progress=False),
        lambda: map_peers.d_rise(stock, picture, [box], "person", np.zeros(3, np.uint8)),
    )


def classifier_races():
    module = timm.create_model("swin_tiny_patch4_window7_224").eval().cuda()
    model, inputs = xl.load_classifier(module), torch.randn(32, 3, 224, 224).cuda()
    targets = model.logits(inputs).argmax(1).tolist()

    @torch.inference_mode()
    def forward(size):
        return [module(batch).cpu() for batch in inputs.split(size)]

    def ours():
        return xl.shapley_cam(model, inputs, targets, progress=False)

    yield "shapley_cam", "a forward pass", ours, lambda: forward(32)
    auto = partial(xl.saliency, model, inputs[0], progress=False)
    yield "saliency", "32 passes", auto, lambda: forward(1)
    peer = peer_cam(timm.create_model("swin_tiny_patch4_window7_224").eval().cuda())
    yield "shapley_cam", "pytorch-grad-cam", ours, lambda: peer(inputs, targets)


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit(print("There is no GPU to time."))
    torch.manual_seed(0)
    rows = {
        (name, peer): (median_seconds(ours), median_seconds(theirs, 1 if peer == "D-RISE" else 3))
        for races in (classifier_races, detector_races)
        for name, peer, ours, theirs in races()
    }
    table = pd.DataFrame(rows, ["xailab s", "peer s"]).T.rename_axis(["function", "peer"])
    table["ratio"] = table["peer s"] / table["xailab s"]
    report("gpu_speed", table.assign(GPU=torch.cuda.get_device_name()))
