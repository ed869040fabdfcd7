"""A whole explanation of DETR, against a complete run of shap on the stock pipeline.

shap gets the calls at which its error equals ours on the held-out games, so run estimators.py
first. It is handed our parts and masked pictures, and pays nothing for them.
"""

import numpy as np
import pandas as pd
import shap
import torch
from common import HERE, report, seconds
from transformers import AutoImageProcessor

import xailab as xl
from xailab.images.boxes import dice, iou

CALLS = 64


def shap_calls_for_equal_error(calls):
    errors = pd.read_csv(HERE / "results/estimator-error.csv", index_col=[0, 1]).loc["recorded"]
    theirs = errors.loc["shap"][::-1]
    budgets = np.log(theirs.index.astype(int))
    return round(np.exp(np.interp(np.log(errors.loc["auto", str(calls)]), np.log(theirs), budgets)))


def like_the_games(people):
    """The first with 12 parts or more who stands alone, since the stock q knows no neighbours."""
    alone = (one for one in people if not iou(one.others, one.box).any())
    return next(one for one in alone if len(xl.segment_body(one.image, one.box)) >= 12)


def stock_shap(game, processor):
    """shap's values of a game's masked pictures, each run through the stock pipeline."""
    model = game.detector.module

    @torch.inference_mode()
    def stock(presence):
        picture = game.masker(presence)
        output = model(**processor(images=picture, return_tensors="pt").to(model.device))
        (found,) = processor.post_process_object_detection(output, -1, [picture.shape[:2]])
        scores = output.logits[0].softmax(-1)[:, 1].cpu().numpy()
        return (dice(found["boxes"].cpu(), game.box) * scores).max()

    np.random.seed(0)  # noqa: NPY002
    nothing, calls = np.zeros((1, game.n_players)), shap_calls_for_equal_error(CALLS)
    explainer = shap.KernelExplainer(lambda rows: np.array(list(map(stock, rows))), nothing)
    return explainer.shap_values(nothing[0] + 1, nsamples=calls - 2, l1_reg=False, silent=True)


def race(detector, processor, person):
    results = []

    def ours():
        options = {"others": person.others, "budget": CALLS, "progress": False}
        results.append(xl.explain_detection(detector, person.image, person.box, **options))

    own_seconds = seconds(ours)
    game = xl.DetectionGame.of(results[0], detector)
    peer_seconds = seconds(lambda: results.append(stock_shap(game, processor)))
    return {
        "pedestrian": person.key,
        "players": game.n_players,
        "shap calls": shap_calls_for_equal_error(CALLS),
        "xailab s": own_seconds,
        "shap s": peer_seconds,
        "ratio": peer_seconds / own_seconds,
        "largest gap in values": np.abs(results[1] - results[0].values).max(),
    }


if __name__ == "__main__":
    detector = xl.load_detector(device="cpu")
    processor = AutoImageProcessor.from_pretrained(detector.settings["name"])
    people = {
        "KITTI": like_the_games(xl.datasets.kitti()),
        "Penn-Fudan": like_the_games(xl.datasets.penn_fudan().biggest(100)[50:]),
    }
    # Both models are loaded and warm before any clock starts.
    xl.segment_body(people["KITTI"].image, xl.find_people(detector, people["KITTI"].image)[0])
    rows = {name: race(detector, processor, person) for name, person in people.items()}
    report("end-to-end", pd.DataFrame.from_dict(rows, orient="index").rename_axis("data"))
