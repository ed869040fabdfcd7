"""Does a map peak on the one thing that a model reads?

Each 128 px GTSRB sign gets one of eight 14 px tags in a random corner, and the tag is its class.
A picture with a second tag shows whether the maps of two classes differ.
"""

import cv2
import numpy as np
import pandas as pd
from common import HERE, report

import xailab as xl
from xailab.datasets import Sign, Signs

SIDE, TAG, INSET, CLASSES, TESTED = 128, 14, 4, 8, 100
MODELS = {"ResNet-18": {"architecture": "resnet18.a1_in1k", "learning_rate": 3e-3}, "Swin-T": {}}
RECIPE = {"size": SIDE, "epochs": 1, "rotation": 0, "zoom": (1, 1), "distort": False}
TAGS = np.random.default_rng(0).integers(2, size=(CLASSES, 2, 2, 3)).repeat(7, 1).repeat(7, 2) * 255


def plant(picture, label, corner):
    x, y = (SIDE - INSET - TAG if far else INSET for far in divmod(corner, 2))
    picture[y : y + TAG, x : x + TAG] = TAGS[label]
    return x, y, x + TAG, y + TAG


def tagged(split, count):
    rng, signs = np.random.default_rng(count), []
    for sign in xl.datasets.gtsrb(split).sample(count):
        picture, label = cv2.resize(sign.image, (SIDE, SIDE)), int(rng.integers(CLASSES))
        signs.append(
            Sign(sign.key, picture, label, plant(picture, label, rng.integers(4)), sign.track)
        )
    return Signs("tagged GTSRB", tuple(signs), tuple(f"tag {label}" for label in range(CLASSES)))


def peaks_on(saliency, box):
    y, x = np.unravel_index(saliency.argmax(), saliency.shape)
    return box[0] <= x < box[2] and box[1] <= y < box[3]


def two_tags(model, signs, method):
    """How often each of two tags' classes peaks on its own tag."""
    hits = []
    for index, sign in enumerate(signs):
        picture, labels = sign.image.copy(), [sign.label, (sign.label + 1 + index % 7) % CLASSES]
        corner = 2 * (sign.box[0] > INSET) + (sign.box[1] > INSET)
        boxes = sign.box, plant(picture, labels[1], (corner + 1 + index % 3) % 4)
        found = xl.saliency(model, picture, labels, method, progress=False)
        hits += map(peaks_on, found.maps, boxes)
    return np.mean(hits)


if __name__ == "__main__":
    tables, test = {}, tagged("test", TESTED)
    for name, settings in MODELS.items():
        folder = HERE / "cache" / "tag" / name
        model = xl.finetune(tagged("train", 1600), folder / "model", **RECIPE | settings)
        methods, metrics = (
            {"Auto": "auto", "Shapley-CAM": "shapley"},
            ["similarity after randomising"],
        )
        options = {"methods": [*methods.values()], "metrics": metrics, "precision": "bfloat16"}
        table = xl.evaluate_cam(model, test, folder / "scores", **options).table.T
        table["two tags"] = pd.Series(
            {title: two_tags(model, test[:15], one) for title, one in methods.items()}
        )
        tables[name] = table[["accuracy", "pointing game", *metrics, "two tags"]]
    report("planted_tag", pd.concat(tables, names=["model", "map"]))
