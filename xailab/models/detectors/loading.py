"""Make a detector of whatever the user has."""

from __future__ import annotations

import os
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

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
    precision: Literal["float32", "bfloat16"] = "float32",
    accelerate: bool = True,
    processor: Any = None,
    batch_size: int | None = None,
) -> Detector:
    """Wrap a detector, so that it gives the raw scores of one class.

    Parameters
    ----------
    source : name, folder, model or function
        A Hugging Face name or folder; a Hugging Face, torchvision or Ultralytics model; or a
        function from an RGB uint8 array to (xyxy boxes, scores) or (boxes, scores, labels).
    label : int or str, optional
        The class to explain. By default people.
    size : int, optional
        The short side of the network's input. Smaller is faster, and misses more small people.
    device : str, optional
        A model object otherwise stays where it is.
    precision : {"float32", "bfloat16"}
        bfloat16 is faster where the hardware has it, and can move q by 0.1 or more.
    accelerate : bool
        False runs the whole network on every call.
    processor : optional
        For a Hugging Face model whose own cannot be loaded by its name.
    batch_size : int, optional
        For a function that takes an (n, H, W, 3) array and returns n results.

    Returns
    -------
    Detector

    Examples
    --------
    >>> xl.load_detector(lambda picture: ([box], [0.9]))(photo).scores
    array([0.9])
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
