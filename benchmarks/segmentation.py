"""Our segmenter and BodyPix against people's own labels, on sets that neither was trained on.

Bands count as wrong parts. The sides need PASCAL-Part's .mat files, each beside its picture, in
the folder pascal_sides of XAILAB_DATA.
"""

import json
from functools import partial

import cv2
import numpy as np
import pandas as pd
from common import data_folder, report, seconds
from PIL import Image
from scipy.io import loadmat

import xailab as xl
from tools.segmenter.people import most_overlapped, neighbours
from xailab.body.parts import BANDS, name_at
from xailab.body.segment import Segmenting
from xailab.images.boxes import bounding_box, window

SEGMENTERS = ("xailab", "bodypix")
CLASSES = ("face", "torso", "upper arm", "lower arm", "upper leg", "lower leg")
HEIGHTS = (96, 64, 48, 32, 24, 20, 16, 12)


def names_of(image, box, segmenter, height=None, others=(), **options):
    """Each pixel's player or "", as an explanation gets them, with the box shrunk to `height`."""
    scale = min(1, height / (box[3] - box[1])) if height else 1
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    segmenting, box = Segmenting(1, segmenter), tuple(np.array(box) * scale)
    try:
        regions = (
            segmenting.segment(small, box, **options)
            if options
            else segmenting.players(small, box, np.array(others) * scale)
        )
    except xl.SegmentationError:
        return np.full(image.shape[:2], "")
    labels = cv2.resize(regions.labels, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return np.array([*regions.names, ""])[labels]


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


def part_overlaps(names, truth):
    """Intersections and unions (2, classes), over the person's area."""
    known, codes = np.unique(names, return_inverse=True)
    kinds = [name_at(name, 2).removeprefix("left ").removeprefix("right ") for name in known]
    ours = np.array([CLASSES.index(one) + 1 if one in CLASSES else 0 for one in kinds])[codes]
    masks = [(ours == index, truth == index) for index in range(1, len(CLASSES) + 1)]
    return np.array([[(a & b).sum(), (a | b).sum()] for a, b in masks]).T / (truth > 0).sum()


def mean_iou(overlaps):
    both, either = np.sum(overlaps, axis=0)
    return (both / either).mean()


def pascal_people():
    folder = data_folder("pascal_parts")
    for row in pd.read_csv(folder / "boxes.csv").itertuples():
        truth = np.asarray(Image.open((folder / row.file).with_suffix(".png")))
        yield xl.read_image(folder / row.file), (row.x0, row.y0, row.x1, row.y1), truth


def pascal(segmenter):
    people = list(pascal_people())
    heights = np.array([box[3] - box[1] for _, box, _ in people])
    overlaps = np.array([part_overlaps(names_of(i, box, segmenter), t) for i, box, t in people])
    return {
        "PASCAL part mIoU": mean_iou(overlaps),
        "PASCAL part mIoU, 48-127 px": mean_iou(overlaps[(heights >= 48) & (heights < 128)]),
    }


def by_height():
    """The same people at each height, with no least height: where do parts stop being right?"""
    people = [one for one in pascal_people() if one[1][3] - one[1][1] >= 128][::3]
    for height in (None, *HEIGHTS):
        maps = [names_of(image, box, "xailab", height, min_height=0) for image, box, _ in people]
        yield {
            "height": height or "own",
            "part mIoU": mean_iou(list(map(part_overlaps, maps, (one[2] for one in people)))),
            "bands or nobody": np.mean([not has_parts(names) for names in maps]),
            "people": len(people),
        }


def has_parts(names):
    return bool(set(np.unique(names)) - {"", *BANDS})


def camvid_people():
    folder = data_folder("camvid")
    labels = json.loads((folder / "pedestrians.json").read_bytes())
    files = {one["id"]: one["file_name"] for one in labels["images"]}
    values = {
        (files[one["image_id"]], *one["bbox"][:2]): one["mask_value"]
        for one in labels["annotations"]
    }
    for person in xl.datasets.pedestrians_named("camvid"):
        mask = np.asarray(Image.open(folder / "masks" / f"{person.source.stem}.png"))
        yield person, mask == values[person.source.name, *person.box[:2]]


def driving(segmenter):
    rows = []
    for person, truth in camvid_people():
        names = names_of(person.image, person.box, segmenter, others=person.others)
        rows.append([overlap(names != "", truth), has_parts(names)])
    return dict(zip(("CamVid body IoU", "CamVid real parts"), np.mean(rows, axis=0), strict=True))


def penn_fudan(segmenter):
    everyone, scores = xl.datasets.penn_fudan(), {}
    for name, height in {"Penn-Fudan body IoU": None, "The same at 48 px": 48}.items():
        masks = [
            (names_of(one.image, one.box, segmenter, height) != "", one.mask)
            for one in everyone.biggest(100)
        ]
        scores[name] = np.mean([overlap(*pair) for pair in masks])
    shares = []
    for one in most_overlapped(everyone):
        inside = window(one.box, one.mask.shape)
        masked = names_of(one.image, one.box, segmenter) != ""
        shares.append(masked[inside][neighbours(one)[inside]].mean())
    return scores | {"Neighbour's pixels masked, median": np.median(shares)}


def people_with_sides():
    """Pictures, boxes, and masks of the left and right limbs."""
    limbs = ("uarm", "larm", "hand", "uleg", "lleg", "foot")
    for file in sorted(data_folder("pascal_sides").glob("*.mat")):
        for thing in np.atleast_1d(loadmat(file, squeeze_me=True)["anno"]["objects"].item()):
            if thing["class"] == "person" and thing["parts"].size:
                parts = {str(one["part_name"]): one["mask"] > 0 for one in thing["parts"].ravel()}
                nothing = np.zeros(thing["mask"].shape, bool)
                left, right = (
                    np.any([parts.get(side + limb, nothing) for limb in limbs], 0) for side in "lr"
                )
                if (left | right).any():
                    image = xl.read_image(file.with_suffix(".jpg"))
                    yield image, bounding_box(thing["mask"] > 0), left & ~right, right & ~left


def sides(segmenter):
    right_side, any_side, mirrored = [], [], []
    for image, box, left, right in people_with_sides():
        names = names_of(image, box, segmenter)
        ours = [np.char.startswith(names, side) for side in ("left", "right")]
        right_side.append(((ours[0] & left) | (ours[1] & right)).sum() / (left | right).sum())
        any_side.append((ours[0] | ours[1])[left | right].mean())
        width = image.shape[1]
        flipped = names_of(
            image[:, ::-1], (width - box[2], box[1], width - box[0], box[3]), segmenter
        )
        if ours[0].any():
            mirrored.append(overlap(ours[0], np.char.startswith(flipped[:, ::-1], "right")))
    return {
        "People with side labels": len(right_side),
        "Limb pixels in a limb of the right side": np.mean(right_side),
        "The same, of those in any limb": np.sum(right_side) / np.sum(any_side),
        "IoU of left with the mirror image's right": np.mean(mirrored),
    }


def speed():
    """Median seconds, taking turns."""
    people, times = xl.datasets.penn_fudan().biggest(100)[::5], []
    for image, box in ((one.image, one.box) for one in people):
        actions = (partial(xl.segment_body, image, box, segmenter=name) for name in SEGMENTERS)
        times.append(list(map(seconds, actions)))
    return np.median(times, axis=0)


if __name__ == "__main__":
    scores = {
        name: pascal(name) | driving(name) | penn_fudan(name) | sides(name) for name in SEGMENTERS
    }
    report("segmentation", pd.DataFrame(scores).rename_axis("measure"))
    report("segmentation-by-height", pd.DataFrame(by_height()).set_index("height"))
    report("segmentation-speed", pd.DataFrame({"s": speed()}, SEGMENTERS).rename_axis("segmenter"))
