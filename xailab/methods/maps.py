"""Pixel maps of any model: the front doors."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from ..checks import check_count
from ..datasets.records import Record
from ..models.classifiers.classifier import Classifier, as_batch, joined
from ..models.classifiers.loading import load_classifier
from ..models.classifiers.scores import OutputScore
from ..models.classifiers.target import target_rows
from ..models.detectors.base import Detector
from ..models.target import Target
from .cam import Cam
from .cams import Combine
from .mapping import Mapping, OwnMethod, class_maps, picture_maps
from .picture_cases import picture_cases, source_settings
from .saliency import Saliency, as_saliency

Method = Literal[
    "auto", "shapley", "gradcam", "hirescam", "odam", "gradcam++", "xgradcam", "layercam",
    "finercam", "eigencam", "scorecam", "ablationcam", "refined-gradients", "regions",
    "balanced-gradients", "integrated-gradients", "occlusion", "rise", "d-rise", "centred", "noise",
]  # fmt: skip
_MAX_BATCH = 4096


def saliency(
    model: Any,
    images: Any,
    targets: Any = None,
    method: Method | OwnMethod | list[Any] = "auto",
    budget: int | None = None,
    *,
    layer: str | None = None,
    others: ArrayLike | None = None,
    precision: Literal["float32", "bfloat16"] = "float32",
    seed: int = 0,
    batch_size: int = 8,
    progress: bool = True,
) -> Any:
    """Map the pixels that a classifier, a detector or any other model relies on.

    "auto" ranks the pixels so that keeping the top ones keeps the score and hiding them loses it.
    It refines balanced gradients where a model has them, and ranks superpixels from calls alone on
    detectors and plain functions. docs/maps.md has each method's formula and paper.

    Parameters
    ----------
    model : Detector, Target, or anything that `load_classifier` takes
    images : picture, sequence of pictures, or normalised tensor
        Paths, arrays, PIL images or a reader's records. A detector's pictures have one size.
    targets : classes, function or boxes, optional
        For a classifier, indices or names: one for all images, one for each, several for a single
        image, or a row for each image; by default the predicted class. Or a function from the
        model's output to one number. For a detector, boxes (x0, y0, x1, y1) in the same forms,
        found or missed; by default a record's own box, or the biggest detection.
    method : str, function or list of them
        A function gets `(model, inputs, class)` for one picture, or `(detector, picture, box)`,
        and returns a map. The CAMs of a list share their passes.
    budget : int, optional
        For "auto", forward passes' time (32) or detector calls (128), from 16 to 2,048. It is also
        RISE's masks (2,000), occlusion's squares (169) and integrated gradients' steps (50).
    layer : str, optional
        For the CAMs. By default the last grid of features that reaches the score.
    others : (n, 4) array, optional
        Boxes of the picture's other objects of the class. A detection counts for the best fit.
    precision : {"float32", "bfloat16"}
        For a classifier. A detector has its own, from `load_detector`.
    seed : int
    batch_size : int
        The images in one pass of a CAM.
    progress : bool

    Returns
    -------
    Saliency
        Or, for a list of methods, a dict of them by title.

    Examples
    --------
    >>> xl.saliency(classifier, photo).settings["chosen"]
    ['refined-gradients']
    >>> xl.saliency(detector, photo, box).maps.shape == (1, *photo.shape[:2])
    True
    >>> list(xl.saliency(classifier, photo, method=["gradcam", "layercam"]))
    ['Grad-CAM', 'Layer-CAM']
    """
    is_several = isinstance(method, (list, tuple))
    methods: Any = method if is_several else [method]
    mappings = Mapping.several(methods, budget=budget, layer=layer, precision=precision, seed=seed)
    if isinstance(model, (Detector, Target)):
        if precision != "float32":
            raise ValueError("A detector's precision is set by load_detector.")
        results = _of_pictures(mappings, model, images, targets, others, progress)
    elif others is not None:
        raise ValueError("others applies to a detector. Wrap the model with xl.load_detector.")
    else:
        results = _of_classes(mappings, model, images, targets, batch_size, progress)
    return {one.title: one for one in results} if is_several else results[0]


def shapley_cam(
    model: Any,
    images: Any,
    targets: Any = None,
    *,
    method: str | Combine = "shapley",
    variant: Literal["mean", "hires", "elementwise"] | None = None,
    utility: Literal["rest", "logit", "probability"] | None = None,
    layer: str | None = None,
    hessian: Literal["autograd", "finite-differences"] = "autograd",
    precision: Literal["float32", "bfloat16"] = "float32",
    seed: int = 0,
    batch_size: int = 8,
    progress: bool = True,
) -> Saliency:
    """Shapley-CAM (Cai, arXiv 2501.06261), at the cost of one forward pass.

    With A a layer's output, U the utility and H its Hessian in A, the weights are
    W = grad U - H A / 2, and the map is ReLU(sum over channels k of mean(W_k) A_k).

    Parameters
    ----------
    model : Classifier, or anything that `load_classifier` takes
    images, targets
        As in `saliency`.
    method : str or function
        Another entry of `CAMS`, or a function from a layer's activations and gradients to maps.
    variant : {"mean", "hires", "elementwise"}, optional
        Weigh whole channels (the paper's), each entry, or each entry with its own ReLU.
    utility : {"rest", "logit", "probability"}, optional
        By default "rest", the logit plus the log-probability. Other CAMs take the logit.
    layer : str, optional
        One of `usable_layers`. By default the last grid of features that reaches the logits.
    hessian : {"autograd", "finite-differences"}
    precision : {"float32", "bfloat16"}
    seed : int
        For the method "random".
    batch_size : int
    progress : bool

    Returns
    -------
    Saliency

    Examples
    --------
    >>> xl.shapley_cam(classifier, photo, [0, 1]).maps.shape
    (2, 64, 64)
    """
    cam = Cam(method, variant, utility, layer, hessian, precision, seed)
    return _of_classes([Mapping(cam)], model, images, targets, batch_size, progress)[0]


def scored_model(model: Any, targets: Any) -> tuple[Classifier, Any]:
    """The model and its classes. A function of the output becomes the model's only class."""
    classifier = load_classifier(model)
    return (OutputScore(classifier, targets), None) if callable(targets) else (classifier, targets)


def _of_classes(
    mappings: Sequence[Mapping],
    model: Any,
    images: Any,
    targets: Any,
    batch_size: int,
    progress: bool,
) -> list[Saliency]:
    batch_size = check_count("batch_size", batch_size, 1, _MAX_BATCH)
    (classifier, targets), items = scored_model(model, targets), as_batch(images)
    first = classifier.inputs(items[:1])
    settings = [one.settings(classifier, first) for one in mappings]
    if targets is not None and classifier.class_names is None and not mappings[0].cam:
        # A model with one logit shows its two classes only once it has run.
        classifier.logits(first)
    wanted = target_rows(classifier, targets, len(items))
    batch_size = batch_size if all(one.cam for one in mappings) else 1
    parts, starts = [], range(0, len(items), batch_size)
    for start in tqdm(starts, mappings[0].title, disable=not progress, delay=2, leave=False):
        inputs, pictures = classifier.inputs_and_pictures(items[start : start + batch_size])
        rows = None if wanted is None else wanted[start : start + batch_size]
        maps, logits, chosen = class_maps(mappings, classifier, inputs, rows, start)
        parts.append((logits, chosen, pictures, *maps))
    settings = [one | {"images": [_name(item) for item in items]} for one in settings]
    logits, chosen, pictures, *maps = map(joined, zip(*parts, strict=True))
    return [
        as_saliency(classifier, some, logits, chosen, pictures, one.title, about | _chosen(one))
        for one, some, about in zip(mappings, maps, settings, strict=True)
    ]


def _of_pictures(
    mappings: Sequence[Mapping],
    model: Detector | Target,
    images: Any,
    targets: Any,
    others: ArrayLike | None,
    progress: bool,
) -> list[Saliency]:
    asked = picture_cases(model, images, targets, others)
    count, title = asked.scores.size, mappings[0].title
    cases = tqdm(asked.cases(), title, count, disable=not progress, delay=2, leave=False)
    drawn, layers = [], dict[str, None]()
    for case in cases:
        drawn.append(picture_maps(mappings, case))
        for one in filter(None, (mapping.cam for mapping in mappings)):
            layers[case.network.model.layer(case.network.inputs, one.layer).name] = None
    maps, used = zip(*drawn, strict=True), {"layer": ", ".join(layers)}
    image_indices, places = np.indices(asked.scores.shape).reshape(2, -1)
    source = source_settings(model)
    return [
        Saliency(
            maps=torch.stack(some).numpy(),
            targets=places,
            image_indices=image_indices,
            pictures=asked.pictures,
            probabilities=asked.scores,
            class_names=asked.names,
            title=one.detection_title if asked.subjects else one.title,
            settings=one.settings() | (used if one.cam else _chosen(one)) | source,
            subjects=asked.subjects,
            misses=asked.misses,
        )
        for one, some in zip(mappings, maps, strict=True)
    ]


def _name(item: Any) -> str:
    if isinstance(item, Record):
        return item.key
    return Path(item).name if isinstance(item, (str, Path)) else ""


def _chosen(mapping: Mapping) -> dict[str, list[str]]:
    return {"chosen": sorted(mapping.chosen)} if mapping.method == "auto" else {}
