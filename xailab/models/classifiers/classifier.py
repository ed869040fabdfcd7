"""A classifier together with its preprocessing and class names."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image
from tqdm.auto import tqdm

from ...datasets.records import Record
from ...images.boxes import Box
from ...images.reading import Picture, read_image
from ...runs.files import PathLike
from ...runs.fingerprint import digest, weights_digest
from ...runs.tensors import CHECKPOINT_FILE, MODEL_FILE, read_tensors
from ..borrowing import choose_device, computing_in, device_and_dtype, evaluating
from .preprocess import Preprocess, View

DEFAULT_CLASSIFIER = "timm/swin_tiny_patch4_window7_224.ms_in1k"


class Classifier:
    """Call it with a normalised batch for logits; `predict` takes pictures."""

    def __init__(
        self,
        module: torch.nn.Module,
        preprocess: Callable[[Image.Image], Any] | None = None,
        class_names: Sequence[str] | None = None,
        name: str | None = None,
        history: pd.DataFrame | None = None,
    ) -> None:
        self.module = module
        self.preprocess = preprocess
        self.class_names = None if class_names is None else tuple(map(str, class_names))
        self.name = name or type(module).__name__
        self.history = history
        self.view = None if preprocess is None else View(preprocess)

    def __repr__(self) -> str:
        return f"<Classifier {self.name}>"

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        output = self.module(inputs.to(*device_and_dtype(self.module)))
        logits = getattr(output, "logits", output)
        if not isinstance(logits, torch.Tensor) or logits.ndim != 2:
            raise ValueError("The model must return logits of shape (batch, classes).")
        if not logits.isfinite().all():
            raise ValueError("The model returned NaN or infinite logits.")
        if self.class_names is not None and len(self.class_names) != logits.shape[1]:
            raise ValueError(
                f"The model has {logits.shape[1]} classes, but {len(self.class_names)} class_names."
            )
        return logits.float()

    def inputs(self, images: Any) -> torch.Tensor:
        """A normalised batch from one picture, a sequence of them, or such a batch itself."""
        items = as_batch(images)
        if isinstance(items, torch.Tensor):
            return items
        view = self._known_view()
        tensors = [
            view(item.image if isinstance(item, Record) else read_image(item)) for item in items
        ]
        if len({tensor.shape for tensor in tensors}) > 1:
            raise ValueError("preprocess gave inputs of different sizes; explain them one by one.")
        return torch.stack(tensors)

    def inputs_of(self, pictures: Picture) -> torch.Tensor:
        """The inverse of `pictures`."""
        return self._known_view().redo(pictures)

    def window(self, shape: tuple[int, ...]) -> Box:
        """The part of a picture of this shape that the model sees, and so that a map covers."""
        return self._known_view().window(shape)

    def _known_view(self) -> View:
        if self.view is None:
            raise ValueError(
                "This model's preprocessing is unknown. Use load_classifier(model, "
                "preprocess=...), "
                "or pass a normalised tensor."
            )
        return self.view

    def pictures(self, inputs: torch.Tensor) -> torch.Tensor:
        """Normalised inputs as (B, H, W, 3) pictures; stretched if the preprocessing is unknown."""
        if self.view is None:
            shifted = inputs.float().cpu() - inputs.amin((1, 2, 3), keepdim=True).cpu()
            pixels = shifted / shifted.amax((1, 2, 3), keepdim=True).clamp(min=1e-12)
        else:
            pixels = self.view.undo(inputs)
        pixels = pixels[:, :3] if pixels.shape[1] >= 3 else pixels[:, :1].expand(-1, 3, -1, -1)
        return (pixels * 255).round_().clamp_(0, 255).byte().permute(0, 2, 3, 1)

    def predict(
        self,
        images: Any,
        *,
        precision: str = "float32",
        batch_size: int = 8,
        progress: bool = False,
    ) -> NDArray[np.float32]:
        """Class probabilities of shape (images, classes)."""
        items = as_batch(images)
        device, _ = device_and_dtype(self.module)
        starts = tqdm(range(0, len(items), batch_size), "Classifying", disable=not progress)
        with evaluating(self.module), torch.no_grad(), computing_in(precision, device):
            logits = [self(self.inputs(items[start : start + batch_size])) for start in starts]
        return torch.cat(logits).softmax(1).cpu().numpy()

    def fingerprint(self) -> dict[str, str]:
        """Digests of the weights, and of what the preprocessing makes of a test pattern."""
        pattern = np.random.default_rng(0).integers(0, 256, (97, 131, 3), np.uint8)
        seen = None if self.view is None else self.view(pattern).half().numpy()
        return {"weights": weights_digest(self.module), "preprocessing": digest([seen])}

    def class_name(self, index: int) -> str:
        return self.class_names[index] if self.class_names else f"class {index}"

    def class_index(self, target: Any) -> int:
        """The index of a class given by number or by name."""
        if isinstance(target, str):
            names = self.class_names or ()
            matches = [index for index, name in enumerate(names) if name == target]
            if len(matches) != 1:
                raise ValueError(
                    f"The model has {len(matches)} classes named {target!r}; give an index."
                )
            return matches[0]
        if int(target) != target:
            raise ValueError(f"A target is a class's index or name; got {target!r}.")
        return int(target)


def as_batch(images: Any) -> Any:
    """A non-empty sequence of pictures, or a normalised (B, C, H, W) tensor."""
    if isinstance(images, (list, tuple)) and images and isinstance(images[0], torch.Tensor):
        images = torch.stack(list(images))
    if isinstance(images, torch.Tensor):
        if images.ndim not in (3, 4):
            raise ValueError(
                f"Expected (batch, channels, height, width); got {tuple(images.shape)}."
            )
        images = images.detach()[None] if images.ndim == 3 else images.detach()
        if not images.is_floating_point():
            images = images.cpu().numpy()
    is_many = isinstance(images, Sequence) and not isinstance(images, (str, bytes))
    batch = images if is_many or getattr(images, "ndim", 0) == 4 else [images]
    if not len(batch):
        raise ValueError("There are no images to work on.")
    return batch


def load_classifier(
    source: PathLike | torch.nn.Module | Classifier = DEFAULT_CLASSIFIER,
    *,
    preprocess: Callable[[Image.Image], Any] | None = None,
    class_names: Sequence[str] | None = None,
    device: str | None = None,
) -> Classifier:
    """A classifier from a `finetune` folder, a hub name or folder, or a module of your own.

    `preprocess` maps a PIL image to a normalised tensor. A module stays where it is unless
    `device` is given.
    """
    if isinstance(source, Classifier):
        if preprocess is None and class_names is None and device is None:
            return source
        loaded = source
    elif isinstance(source, torch.nn.Module):
        loaded = Classifier(source, class_names=_config_names(source))
    elif isinstance(source, (str, Path)):
        with torch.inference_mode(False):
            loaded = _load(source)
            loaded.module.eval().to(choose_device(device))
    else:
        raise TypeError(
            f"Expected a hub name, a folder or a PyTorch module; got {type(source).__name__}."
        )
    return Classifier(
        loaded.module.to(device) if device else loaded.module,
        preprocess or loaded.preprocess,
        loaded.class_names if class_names is None else class_names,
        loaded.name,
        loaded.history,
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
    if not folder.is_dir() and (name.startswith("timm/") or "/" not in name):
        return _load_timm(name.removeprefix("timm/"), name)
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    module = AutoModelForImageClassification.from_pretrained(name, use_safetensors=True)
    return Classifier(module, AutoImageProcessor.from_pretrained(name), _config_names(module), name)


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
    if not names and (subset := timm.data.infer_imagenet_subset(module)):
        descriptions = timm.data.ImageNetInfo(subset).label_descriptions()
        names = [description.split(",")[0] for description in descriptions]
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    return Classifier(module, transform, names, name)


def _config_names(module: torch.nn.Module) -> list[str] | None:
    labels = getattr(getattr(module, "config", None), "id2label", None)
    return [labels[index] for index in sorted(labels)] if labels else None
