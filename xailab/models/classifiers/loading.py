"""Make a classifier of whatever the user has."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import torch
from PIL import Image

from ...checks import name_of
from ...runs.tensors import CHECKPOINT_FILE, MODEL_FILE, read_tensors
from ..borrowing import choose_device
from ..hub import from_hub
from .classifier import Classifier
from .outputs import FunctionModule
from .preprocess import Preprocess

DEFAULT_CLASSIFIER = "timm/swin_tiny_patch4_window7_224.ms_in1k"


def load_classifier(
    source: Any = DEFAULT_CLASSIFIER,
    *,
    preprocess: Callable[[Image.Image], Any] | None = None,
    class_names: Sequence[str] | None = None,
    output: Literal["softmax", "sigmoid"] | None = None,
    device: str | None = None,
) -> Classifier:
    """Wrap a classifier with its preprocessing and class names.

    Parameters
    ----------
    source : name, folder, module or function
        A timm or Hugging Face name or folder, a folder that `finetune` wrote, a PyTorch module, or
        a function from a normalised batch to scores. A function gets the methods with no gradient.
    preprocess : function, optional
        From a PIL image to a normalised tensor. Without one, a bare model takes only tensors.
    class_names : sequence of str, optional
    output : {"softmax", "sigmoid"}, optional
        Whether the classes compete, or each is a label of its own. It is needed only for logits of
        several labels: one logit, a final softmax or sigmoid, and Hugging Face's `problem_type`
        speak for themselves.
    device : str, optional
        A module otherwise stays where it is.

    Returns
    -------
    Classifier

    Examples
    --------
    >>> xl.load_classifier(classifier, class_names="abcdef").class_index("c")
    2
    """
    if isinstance(source, Classifier):
        if preprocess is None and class_names is None and output is None and device is None:
            return source
        loaded = source
    elif hasattr(source, "predictor") and isinstance(
        getattr(source, "model", None), torch.nn.Module
    ):
        # Calling an Ultralytics wrapper predicts, and its train() starts a training run.
        inner = source.model
        loaded = Classifier(inner, getattr(inner, "transforms", None), _in_order(inner.names))
    elif isinstance(source, torch.nn.Module):
        loaded = Classifier(source, class_names=_config_names(source))
    elif callable(source):
        loaded = Classifier(FunctionModule(source), name=name_of(source))
    elif isinstance(source, (str, Path)):
        with torch.inference_mode(False):
            loaded = _load(source)
            loaded.module.eval().to(choose_device(device))
    else:
        raise TypeError(
            f"Expected a hub name, a folder, a module or a function; got {type(source).__name__}."
        )
    return Classifier(
        loaded.module.to(device) if device else loaded.module,
        preprocess or loaded.preprocess,
        loaded.given_names if class_names is None else class_names,
        loaded.name,
        loaded.history,
        output or loaded.output,
    )


def _load(source: str | Path) -> Classifier:
    folder = Path(source).expanduser()
    if folder.is_dir() and not (folder / "config.json").exists():
        return _load_finetuned(folder / MODEL_FILE)
    if folder.suffix == ".safetensors":
        return _load_finetuned(folder)
    if folder.is_file():
        raise ValueError(f"{source} may be a pickle. Build the model yourself and pass the module.")
    if not folder.is_dir() and isinstance(source, Path):
        raise FileNotFoundError(f"The folder {source} does not exist.")
    if folder.is_dir() and "architecture" in json.loads((folder / "config.json").read_bytes()):
        return _load_timm(f"local-dir:{folder}", str(source))
    name = str(source)
    if not folder.is_dir() and (
        name.startswith(("timm/", "hf-hub:", "hf_hub:")) or "/" not in name
    ):
        return _load_timm(name.removeprefix("timm/"), name)
    from transformers import AutoImageProcessor

    module = from_hub("AutoModelForImageClassification", str(folder) if folder.is_dir() else name)
    return Classifier(
        module, AutoImageProcessor.from_pretrained(module.name_or_path), _config_names(module), name
    )


def _load_finetuned(path: Path) -> Classifier:
    import timm

    if not path.exists():
        unfinished = (path.parent / CHECKPOINT_FILE).exists()
        advice = " Training is unfinished: call finetune again to resume." if unfinished else ""
        raise FileNotFoundError(f"{path} does not exist.{advice}")
    tensors, about = read_tensors(path)
    with torch.random.fork_rng():
        module = timm.create_model(about["architecture"], **about["options"])
    module.load_state_dict(tensors)
    return Classifier(
        module,
        Preprocess(**about["preprocess"]),
        about["class_names"],
        f"fine-tuned {about['architecture']}",
        pd.DataFrame(about["history"]),
    )


def _load_timm(architecture: str, name: str) -> Classifier:
    import timm.data

    with torch.random.fork_rng():
        module: Any = timm.create_model(architecture, pretrained=True)
    names = module.pretrained_cfg.get("label_names")
    names = _in_order(names) if isinstance(names, Mapping) else names
    if not names and (subset := timm.data.infer_imagenet_subset(module)):
        descriptions = timm.data.ImageNetInfo(subset).label_descriptions()
        names = [description.split(",")[0] for description in descriptions]
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    return Classifier(module, transform, names, name)


def _config_names(module: torch.nn.Module) -> list[str] | None:
    labels = getattr(getattr(module, "config", None), "id2label", None)
    return _in_order(labels) if labels else None


def _in_order(names: Mapping[Any, str]) -> list[str]:
    return [names[index] for index in sorted(names, key=int)]
