"""The price of a detector call and of a whole explanation, against the stock pipelines."""

import subprocess
import sys

import numpy as np
import pandas as pd
import shap
import torch
from common import HERE, report, seconds
from torchvision.models import detection
from transformers import AutoImageProcessor

import xailab as xl
from xailab.images.boxes import dice

CALLS = 4
SHAP_CALLS = 24
DETECTOR = xl.load_detector(device="cpu")
PROCESSOR = AutoImageProcessor.from_pretrained(DETECTOR.settings["name"])


@torch.inference_mode()
def stock_detr(game, presence):
    """q through Hugging Face's own processor, model and post-processing."""
    picture = game.masker(presence)
    output = DETECTOR.module(**PROCESSOR(images=picture, return_tensors="pt"))
    (found,) = PROCESSOR.post_process_object_detection(output, -1, [picture.shape[:2]])
    return (dice(found["boxes"], game.box) * output.logits[0].softmax(-1)[:, 1].numpy()).max()


def game_of(detector, person):
    regions = xl.segment_body(person.image, person.box)
    return xl.DetectionGame(detector, person.image, person.box, regions)


def per_call(person, detector, stock, calls=CALLS):
    """Median seconds and all outcomes of both, taken in turns after one call to warm up."""
    game = game_of(detector, person)
    times, outcomes = [], []
    for presence in np.random.default_rng(0).random((calls + 1, game.n_players)) < 0.5:
        times.append(
            [
                seconds(lambda p=presence: outcomes.append(stock(game, p))),
                seconds(lambda p=presence: outcomes.append(game(p)[0])),
            ]
        )
    theirs, ours = np.median(times[1:], axis=0)
    return {"stock s": theirs, "xailab s": ours}, np.reshape(outcomes, (-1, 2))


def detr_calls(people):
    reduced = xl.load_detector(DETECTOR.module, precision="bfloat16")
    for data, person in people:
        times, outcomes = per_call(person, DETECTOR, stock_detr)
        reduced_times, reduced_outcomes = per_call(person, reduced, lambda game, presence: 0)
        yield {
            "data": data,
            "pedestrian": person.key,
            **times,
            "ratio": times["stock s"] / times["xailab s"],
            "largest q gap": np.abs(np.diff(outcomes)).max(),
            "bfloat16 ratio": times["stock s"] / reduced_times["xailab s"],
            "bfloat16 largest q gap": np.abs(reduced_outcomes[:, 1] - outcomes[:, 0]).max(),
        }


def torchvision_calls(people):
    for name in ("retinanet_resnet50_fpn", "fasterrcnn_resnet50_fpn"):
        torch.manual_seed(0)
        model = getattr(detection, name)(weights=None, weights_backbone=None).eval()

        @torch.inference_mode()
        def stock(game, presence, model=model):
            return len(model([torch.tensor(game.masker(presence)).permute(2, 0, 1) / 255]))

        for data, person in people:
            times, _ = per_call(person, xl.load_detector(model), stock, calls=2)
            yield {
                "model": name,
                "data": data,
                **times,
                "ratio": times["stock s"] / times["xailab s"],
            }


def shap_calls_for_equal_error(calls):
    """Interpolated on the held-out games, from the output of estimators.py."""
    errors = pd.read_csv(HERE / "results/estimator-error.csv", index_col=[0, 1]).loc["held-out"]
    theirs = errors.loc["shap"][::-1]
    budgets = np.log(theirs.index.astype(int))
    return np.exp(np.interp(np.log(errors.loc["auto", str(calls)]), np.log(theirs), budgets))


def end_to_end(people, calls=64):
    """Ours in full. shap's time is linear in its calls, so it is scaled up from a short run."""
    for data, person in people:
        ours = seconds(
            lambda p=person: xl.explain_detection(DETECTOR, p.image, p.box, budget=calls)
        )
        game = game_of(DETECTOR, person)
        explainer = shap.KernelExplainer(
            lambda rows, game=game: np.array([stock_detr(game, row) for row in rows]),
            np.zeros((1, game.n_players)),
        )
        short = seconds(
            lambda e=explainer, game=game: e.shap_values(
                np.ones(game.n_players), nsamples=SHAP_CALLS - 1, l1_reg=False, silent=True
            )
        )
        needed = shap_calls_for_equal_error(calls)
        theirs = short / SHAP_CALLS * needed
        yield {
            "data": data,
            "calls": calls,
            "xailab s": ours,
            "shap calls": needed,
            "shap s": theirs,
            "ratio": theirs / ours,
        }


def cold_start(person):
    code = (
        "import sys, xailab as xl; xl.explain_detection(xl.load_detector(), sys.argv[1], "
        "sys.argv[2:])"
    )
    command = [sys.executable, "-c", code, person.source, *map(str, person.box)]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True))


if __name__ == "__main__":
    big = [("Penn-Fudan", one) for one in xl.datasets.penn_fudan().biggest(100)[5::15]]
    far = [("KITTI", one) for one in xl.datasets.kitti().biggest(4)]
    table = pd.DataFrame(detr_calls(big + far)).set_index(["data", "pedestrian"])
    report("detr-call", table)
    report("end-to-end", pd.DataFrame(end_to_end([big[3], far[1]])).set_index("data"))
    report("torchvision-call", pd.DataFrame(torchvision_calls([big[3], far[1]])).set_index("model"))
    report(
        "cold-start", pd.DataFrame({"s": [cold_start(big[3][1])]}, ["default call, new process"])
    )
