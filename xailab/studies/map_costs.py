"""What each kind of map costs on this machine."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from time import perf_counter
from timeit import repeat
from typing import Any

from ..datasets.records import Record
from ..images.reading import read_image
from ..methods.maps import saliency
from ..models.classifiers.loading import load_classifier
from ..models.detectors.base import Detector


def map_costs(model: Any, image: Any, methods: Sequence[Any], **options: Any) -> dict[str, float]:
    """Time one map by each method, in plain passes through the model.

    Parameters
    ----------
    model : Detector, or anything that `load_classifier` takes
    image : picture or record
    methods : sequence of str or function
    **options
        Those of `saliency`.

    Returns
    -------
    dict
        By the methods' titles.

    Examples
    --------
    >>> list(xl.map_costs(classifier, photo, ["gradcam", "auto"]))
    ['Grad-CAM', 'Auto']
    """
    picture = image.image if isinstance(image, Record) else read_image(image)
    if isinstance(model, Detector):
        plain: Any = partial(model, picture)
    else:
        model = load_classifier(model)
        plain = partial(model.predict, picture, precision=options.get("precision", "float32"))
        # The first map of a model also finds its layers, which is no cost of the method.
        saliency(model, image, method=methods[0], progress=False, **options)
    unit, costs = min(repeat(plain, number=1, repeat=3)), {}
    for method in methods:
        start = perf_counter()
        title = saliency(model, image, method=method, progress=False, **options).title
        costs[title] = (perf_counter() - start) / unit
    return costs
