"""Make a detector of whatever the user has."""

from __future__ import annotations

import os
from numbers import Integral
from pathlib import Path
from typing import Any

from ...checks import check_count
from .base import Detector
from .functions import FunctionDetector

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
_MAX_SIZE = 4096


def load_detector(
    source: Any = DEFAULT_DETECTOR,
    *,
    label: int | str | None = None,
    size: int | None = None,
    device: str | None = None,
    precision: str = "float32",
    accelerate: bool = True,
    processor: Any = None,
    batch_size: int | None = None,
) -> Detector:
    """A detector from a hub name or folder, a Hugging Face, torchvision or Ultralytics model, or
    a function of an RGB uint8 image that returns (xyxy boxes, scores) or (boxes, scores, labels).

    `label` is the class to explain (by default, people) and `size` the input's short side.
    With `batch_size`, a function takes an (n, H, W, 3) array and returns n results.
    """
    label = int(label) if isinstance(label, Integral) else label
    size = None if size is None else check_count("size", size, 32, _MAX_SIZE)
    given = {
        "label": label,
        "size": size,
        "device": device,
        "processor": processor,
        "batch_size": batch_size,
    }
    given |= {"precision": None if precision == "float32" else precision}

    def allow(kind: str, *names: str) -> None:
        for name in given.keys() - set(names):
            if given[name] is not None:
                raise ValueError(f"{name} does not apply to {kind}.")

    if isinstance(source, Detector):
        allow("a detector that is already loaded")
        return source
    if hasattr(source, "predict") and hasattr(source, "names"):
        from .ultralytics_models import UltralyticsDetector

        allow("an Ultralytics model", "label", "size", "device")
        return UltralyticsDetector(source, label, size, device)
    libraries = {kind.__module__.split(".")[0] for kind in type(source).__mro__}
    is_name = isinstance(source, (str, os.PathLike))
    if not is_name and not libraries & {"transformers", "torchvision"}:
        if not callable(source):
            raise TypeError(
                f"Expected a hub name, a model or a function; got {type(source).__name__}."
            )
        allow("a plain function", "label", "batch_size")
        batch_size = None if batch_size is None else check_count("batch_size", batch_size, 1, 4096)
        return FunctionDetector(source, label, batch_size)

    from ..borrowing import check_precision, choose_device
    from ..hub import from_hub
    from .hugging_face import HuggingFaceDetector
    from .torchvision_models import TorchvisionDetector

    allow("a network", *given.keys() - {"batch_size"})
    check_precision(precision)
    if is_name and Path(source).is_file():
        raise ValueError(
            f"{source} is a file, and may be a pickle. Load it yourself and pass the model."
        )
    module = source
    if is_name:
        module = from_hub("AutoModelForObjectDetection", os.path.expanduser(source))
        module.to(choose_device(device))
    module = module.to(device) if device else module
    if "torchvision" in libraries:
        if not hasattr(module, "transform"):
            raise ValueError(f"{type(module).__name__} is not one of torchvision's detectors.")
        return TorchvisionDetector(module, label, size, precision, accelerate)
    return HuggingFaceDetector(module, processor, label, size, precision, accelerate)
