"""The price of a detector call and of a whole explanation, against the stock pipelines.

The stock DETR spends up to half its time on fresh memory pages, by the whim of glibc's allocator.
So it runs in two processes of its own: as it comes, and tuned to keep its memory.
"""

import itertools
import multiprocessing
import os
import subprocess
import sys
import warnings
from functools import cache, partial
from unittest.mock import patch

import numpy as np
import pandas as pd
import shap
import torch
from common import HERE, report, seconds
from torchvision.models import detection
from transformers import AutoImageProcessor

import xailab as xl
from xailab.images.boxes import dice

SHAP_CALLS = 8
# The fewest coalitions that `auto` asks for at once.
BATCH = 4
ALLOCATORS = {
    "stock": {},
    "tuned stock": dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(2**32)),
}


@cache
def detr():
    detector = xl.load_detector(device="cpu")
    return detector, AutoImageProcessor.from_pretrained(detector.settings["name"])


def game_of(detector, image, box):
    return xl.DetectionGame(detector, image, box, xl.segment_body(image, box))


@torch.inference_mode()
def stock_detr(game, presence):
    """q through Hugging Face's own processor, model and post-processing."""
    (detector, processor), picture = detr(), game.masker(presence)
    output = detector.module(**processor(images=picture, return_tensors="pt"))
    (found,) = processor.post_process_object_detection(output, -1, [picture.shape[:2]])
    return (dice(found["boxes"], game.box) * output.logits[0].softmax(-1)[:, 1].numpy()).max()


def short_shap(image, box):
    """Seconds for each call of a short KernelExplainer run, and its coalitions and their q."""
    game, asked, outcomes = game_of(detr()[0], image, box), [], []

    def model(rows):
        asked.extend(rows)
        outcomes.extend(stock_detr(game, row) for row in rows)
        return np.array(outcomes[-len(rows) :])

    np.random.seed(0)  # noqa: NPY002
    warnings.filterwarnings("ignore", "Linear regression equation is singular")
    # This makes the first call, which warms up.
    explainer = shap.KernelExplainer(model, np.zeros((1, game.n_players)))
    options = {"nsamples": SHAP_CALLS, "l1_reg": False, "silent": True, "gc_collect": False}
    taken = seconds(lambda: explainer.shap_values(np.ones(game.n_players), **options))
    return taken / (len(asked) - 1), np.array(asked[2:]), np.array(outcomes[2:])


def per_call(game, presences, batch):
    """Median seconds for each call, when `batch` are asked for at once."""
    batches = presences.reshape(-1, batch, game.n_players)
    return np.median([seconds(lambda rows=rows: game(rows)) for rows in batches]) / batch


def detr_calls(people):
    detector, workers = detr()[0], {}
    reduced = xl.load_detector(detector.module, precision="bfloat16")
    for name, settings in ALLOCATORS.items():
        with patch.dict(os.environ, settings):
            workers[name] = multiprocessing.get_context("spawn").Pool(1)
    for worker in workers.values():
        worker.apply(ready)
    for data, person in people:
        row = {"data": data, "pedestrian": person.key}
        for name, worker in workers.items():
            row[f"{name} s"], asked, truth = worker.apply(short_shap, (person.image, person.box))
        for name, ours in {"xailab": detector, "bfloat16": reduced}.items():
            game = game_of(ours, person.image, person.box)
            # Half presences are new to the game, which answers nothing twice.
            others = np.random.default_rng(0).choice([0, 0.5, 1], (2, BATCH, game.n_players))
            game(others[0])
            row[f"{name} s"] = per_call(game, asked, BATCH)
            row[f"{name} singly s"] = per_call(game, others[1], 1)
            row[f"{name} largest q gap"] = np.abs(game(asked) - truth).max()
        yield row | {f"{name} ratio": row[f"{name} s"] / row["xailab s"] for name in workers}
    for worker in workers.values():
        worker.terminate()


def ready():
    """Returns once a worker has loaded everything, so that nothing is timed beside that."""
    detr()


def torchvision_calls(people):
    for name in ("retinanet_resnet50_fpn", "fasterrcnn_resnet50_fpn"):
        torch.manual_seed(0)
        model = getattr(detection, name)(weights=None, weights_backbone=None).eval()
        for data, person in people:
            game = game_of(xl.load_detector(model), person.image, person.box)

            @torch.inference_mode()
            def stock(presence, model=model, game=game):
                model([torch.tensor(game.masker(presence)).permute(2, 0, 1) / 255])

            presences = np.random.default_rng(0).random((2, BATCH, game.n_players)) < 0.5
            game(presences[0])
            theirs = np.median([seconds(lambda p=p: stock(p)) for p in presences[1, :3]])
            ours = per_call(game, presences[1], BATCH)
            times = {"stock s": theirs, "xailab s": ours, "ratio": theirs / ours}
            yield {"model": name, "data": data} | times


def shap_calls_for_equal_error(calls):
    """From estimators.py, on held-out games of the default level. It is at most shap's last row."""
    table = pd.read_csv(HERE / "results/estimator-error.csv", index_col=[0, 1])
    errors = table.loc["held-out, over 10 players"]
    theirs = errors.loc["shap"][::-1]
    budgets = np.log(theirs.index.astype(int))
    return np.exp(np.interp(np.log(errors.loc["auto", str(calls)]), np.log(theirs), budgets))


def end_to_end(people, call_times):
    """Ours in full. shap's time is linear in its calls, so it is scaled up from the short run."""
    for (data, person), calls in itertools.product(people, (64, 128)):
        ours = seconds(
            partial(xl.explain_detection, detr()[0], person.image, person.box, budget=calls)
        )
        needed = shap_calls_for_equal_error(calls)
        row = {"data": data, "pedestrian": person.key, "calls": calls, "shap calls": needed}
        row["xailab s"] = ours
        for name in ALLOCATORS:
            theirs = needed * call_times.loc[(data, person.key), f"{name} s"]
            row |= {f"{name} s": theirs, f"{name} ratio": theirs / ours}
        yield row


def cold_start(person):
    code = (
        "import sys, xailab as xl; xl.explain_detection(xl.load_detector(), sys.argv[1], "
        "sys.argv[2:])"
    )
    command = [sys.executable, "-c", code, person.source, *map(str, person.box)]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True))


if __name__ == "__main__":
    big = [("Penn-Fudan", one) for one in xl.datasets.penn_fudan().biggest(100)[10::20]]
    far = [("KITTI", one) for one in xl.datasets.kitti().biggest(4)]
    table = pd.DataFrame(detr_calls(big + far)).set_index(["data", "pedestrian"])
    report("detr-call", table)
    report("end-to-end", pd.DataFrame(end_to_end(big[1::2] + far[1::2], table)).set_index("data"))
    report("torchvision-call", pd.DataFrame(torchvision_calls([big[2], far[1]])).set_index("model"))
    report(
        "cold-start", pd.DataFrame({"s": [cold_start(big[2][1])]}, ["default call, new process"])
    )
