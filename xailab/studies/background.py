"""Does a classifier use the sign or its background? Two checks that need no CAM."""

from __future__ import annotations

import cv2
import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from ..datasets.records import Sign, Signs
from ..images.boxes import Box, window
from ..images.reading import Picture
from ..images.regions import Regions
from ..methods.classification import ClassificationGame
from ..methods.maps import shapley_cam
from ..metrics.maps import box_metrics
from ..models.classifiers.classifier import Classifier
from ..shapley.estimation import estimate

_CHUNK = 64


def background_check(model: Classifier, signs: Signs, *, progress: bool = True) -> pd.DataFrame:
    """Measure how much of a classifier's evidence lies in each sign's box.

    Parameters
    ----------
    model : Classifier
    signs : Signs
        With boxes.
    progress : bool

    Returns
    -------
    DataFrame
        For each sign, the box's share of the Shapley-CAM map, of the exact masking game between
        the box and the background, and of the picture's area.

    Examples
    --------
    >>> xl.background_check(classifier, signs[:1]).columns.tolist()
    ['Shapley-CAM', 'masking game', 'area']
    """
    rows = {}
    for sign in tqdm(signs, "Signs", disable=not progress, delay=2):
        picture, box = sign.image, _box(sign)
        labels = np.ones(picture.shape[:2], np.int16)
        labels[window(box, picture.shape)] = 0
        saliency = shapley_cam(model, picture)
        regions = Regions(labels, ("sign", "background"))
        values = np.abs(estimate(ClassificationGame(model, picture, regions), 2, "exact").values)
        rows[sign.key] = {
            "Shapley-CAM": box_metrics(
                saliency.maps[0], box, picture.shape, model.window(picture.shape)
            )["share in box"],
            "masking game": values[0] / values.sum(),
            "area": (labels == 0).mean(),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("image")


def swapped_background_accuracy(model: Classifier, signs: Signs, *, seed: int = 0) -> pd.Series:
    """Paste each sign's box over a sign of another class, and classify again.

    Parameters
    ----------
    model : Classifier
    signs : Signs
        With boxes.
    seed : int

    Returns
    -------
    Series
        Accuracy as it is and when pasted, and how often the background's class is predicted.

    Examples
    --------
    >>> len(xl.swapped_background_accuracy(classifier, signs))
    3
    """
    rng, signs = np.random.default_rng(seed), signs.for_classes(model.class_names)
    labels = np.array([sign.label for sign in signs])
    if len(set(labels)) < 2:
        raise ValueError("Swapping backgrounds needs signs of at least two classes.")
    hosts = rng.integers(len(signs), size=len(signs))
    while (alike := labels[hosts] == labels).any():
        hosts[alike] = rng.integers(len(signs), size=alike.sum())
    swapped = np.concatenate(
        [
            model.predict([_pasted(signs[index], signs[hosts[index]]) for index in chunk]).argmax(1)
            for chunk in np.array_split(np.arange(len(signs)), len(signs) // _CHUNK + 1)
        ]
    )
    return pd.Series(
        {
            "right, own background": np.mean(model.predict(signs).argmax(1) == labels),
            "right, swapped background": np.mean(swapped == labels),
            "follows the background": np.mean(swapped == labels[hosts]),
        },
        name="share of images",
    ).rename_axis("prediction")


def _pasted(sign: Sign, host: Sign) -> Picture:
    """The sign's box, pixel for pixel, in the host's picture stretched to fit around it."""
    picture, (x0, y0, x1, y1), (u0, v0, u1, v1) = sign.image, _box(sign), _box(host)
    across, down = (x1 - x0) / (u1 - u0), (y1 - y0) / (v1 - v0)
    fit = np.array([[across, 0, x0 - across * u0], [0, down, y0 - down * v0]])
    pasted = cv2.warpAffine(host.image, fit, picture.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    inside = window((x0, y0, x1, y1), picture.shape)
    pasted[inside] = picture[inside]
    return np.asarray(pasted, np.uint8)


def _box(sign: Sign) -> Box:
    if sign.box is None:
        raise ValueError(f"{sign.key} has no box, so its background is unknown.")
    return sign.box
