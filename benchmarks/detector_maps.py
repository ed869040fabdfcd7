"""A detection's pixel map against D-RISE and shap-bpt, on 30 pedestrians and 10 cars.

KITTI names a folder with at least ten cars that DETR finds. Everything runs on one thread in
bfloat16. The settings of `auto` were chosen on Penn-Fudan's Penn photos, so its Fudan ones count.
"""

import os
from collections import defaultdict
from functools import partial

import cv2
import map_peers
import numpy as np
import pandas as pd
import torch
from common import cached, map_table, report
from transformers import AutoImageProcessor, AutoModelForObjectDetection

import xailab as xl
from xailab.models.detectors.loading import DEFAULT_DETECTOR
from xailab.models.detectors.quality import Subject
from xailab.models.detectors.target import DetectionTarget

SIZE, CALLS = 256, 128
FILL = np.array([124, 116, 104], np.uint8)


def busiest_frames(objects, detector, count):
    """(name, picture, subjects), until `count` found objects are reached; the fullest first."""
    frames = defaultdict(list)
    for one in objects:
        frames[one.source].append(one)
    for members in sorted(frames.values(), key=len, reverse=True):
        scale = SIZE / min(members[0].image.shape[:2])
        picture = cv2.resize(members[0].image, None, None, scale, scale, cv2.INTER_AREA)
        scaled = ((np.array([one.box, *one.others]) * scale).tolist() for one in members)
        subjects = [Subject(tuple(own), None, tuple(map(tuple, rest))) for own, *rest in scaled]
        shown = detector.reference(picture)
        found = [one for one in subjects if one.cause_of_miss(shown) is None][:count]
        if found:
            yield members[0].source.stem, picture, found
        if not (count := count - len(found)):
            return


def cases():
    people = xl.datasets.penn_fudan()
    people = people.only(one for one in people if one.key.startswith("Fudan"))
    cars = xl.datasets.kitti(os.environ["KITTI"], label="Car")
    model = AutoModelForObjectDetection.from_pretrained(DEFAULT_DETECTOR).eval()
    stock = map_peers.StockDetr(model, AutoImageProcessor.from_pretrained(DEFAULT_DETECTOR), SIZE)
    for label, objects, count in (("person", people, 30), ("car", cars, 10)):
        detector = xl.load_detector(label=label, size=SIZE, precision="bfloat16")
        for name, picture, subjects in busiest_frames(objects, detector, count):
            boxes = [one.box for one in subjects]
            work = partial(map_peers.d_rise, stock, picture, boxes, label, FILL)
            d_rise = cached(f"detector/D-RISE/{name}", lambda work=work: {"maps": work()})
            for place, subject in enumerate(subjects):
                own = {"map": d_rise["maps"][place], "seconds": d_rise["seconds"]}
                yield f"{name}-{place}", detector, picture, subject, own


def rows_of(name, detector, picture, subject, d_rise):
    given = {"images": picture, "targets": subject.box, "others": subject.rivals}
    quality = DetectionTarget(detector, subject, "best")

    def ours(method):
        return xl.saliency(detector, **given, method=method, progress=False).maps[0]

    def through(masks):
        return quality([np.where(mask[..., None], picture, FILL) for mask in masks])

    makers = {
        "auto": lambda: {"map": ours("auto")},
        "blob": lambda: {"map": ours("centred")},
        "ODAM": lambda: {"map": ours("odam")},
        "D-RISE": lambda: d_rise,
        "shap-bpt": lambda: {"map": map_peers.shap_bpt(through, picture, CALLS)},
    }
    drawn = {
        method: cached(f"detector/maps/{method}/{name}", make) for method, make in makers.items()
    }

    def scores():
        maps = [one["map"] for one in drawn.values()]
        asked = given | {"targets": [subject.box] * len(maps)}
        return dict(xl.cam_metrics(detector, maps, **asked, metrics=["gap", "ROAD"]))

    table = pd.DataFrame(cached(f"detector/scores/{name}", scores))
    times = [float(one["seconds"]) for one in drawn.values()]
    return table.assign(
        case=name, method=list(drawn), seconds=times, label=detector.settings["label"]
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    rows = pd.concat(rows_of(*case) for case in cases())
    groups = {"all": rows, **dict(iter(rows.groupby("label")))}
    tables = {label: map_table(some) for label, some in groups.items()}
    report("detector_maps", pd.concat(tables, names=["objects"]))
