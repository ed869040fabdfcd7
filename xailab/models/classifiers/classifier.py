"""A classifier together with its preprocessing and class names."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image
from tqdm.auto import tqdm

from ...checks import check_choice
from ...datasets.records import Record
from ...images.boxes import Box
from ...images.reading import Picture, read_image
from ...runs.fingerprint import digest, weights_digest
from ..borrowing import computing_in, device_and_dtype, evaluating
from ..layer import Layer
from .layers import find_layer, find_trunk
from .outputs import KINDS, FunctionModule, logits_of, shown_kind
from .preprocess import View

_MIXED_SIZES = (
    "The inputs have different sizes. Resize them in preprocess, or explain them one by one."
)


class Classifier:
    """A model with its preprocessing, from `load_classifier`.

    Call it with a normalised batch for logits; `predict` takes pictures. A model with one logit z
    has two classes here, "no" and "yes", whose logits are -z and z.

    Attributes
    ----------
    module : torch.nn.Module
    preprocess : function or None
    class_names : tuple of str or None
    name : str
    history : DataFrame or None
        The course of `finetune`, for a model from there.

    Examples
    --------
    >>> classifier.predict([photo, photo]).shape
    (2, 6)
    """

    quantity = "probability"

    def __init__(
        self,
        module: torch.nn.Module,
        preprocess: Callable[[Image.Image], Any] | None = None,
        class_names: Sequence[str] | None = None,
        name: str | None = None,
        history: pd.DataFrame | None = None,
        output: str | None = None,
    ) -> None:
        self.module, self.output = module, check_choice("output", output, [*KINDS, None])
        self._has_one_logit = False
        self.preprocess = preprocess
        self.given_names = None if class_names is None else tuple(map(str, class_names))
        self.name = name or type(module).__name__
        self.history = history
        self.view = None if preprocess is None else View(preprocess)

    def __repr__(self) -> str:
        return f"<Classifier {self.name}>"

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        count = None if self.given_names is None else len(self.given_names)
        logits = logits_of(self.module, inputs.to(*device_and_dtype(self.module)), count)
        if not logits.isfinite().all():
            raise ValueError("The model returned NaN or infinite logits.")
        self._has_one_logit = logits.shape[1] == 1
        logits = torch.cat([-logits, logits], 1) if self._has_one_logit else logits
        if self.class_names is not None and len(self.class_names) != logits.shape[1]:
            raise ValueError(f"The model has {logits.shape[1]} classes, but {count} class_names.")
        return logits

    @property
    def class_names(self) -> tuple[str, ...] | None:
        if self.given_names is not None and len(self.given_names) == 1:
            return f"not {self.given_names[0]}", self.given_names[0]
        return ("no", "yes") if self._has_one_logit and not self.given_names else self.given_names

    def logits(self, inputs: torch.Tensor, precision: str = "float32") -> torch.Tensor:
        """On the CPU, with no graph and the model in evaluation mode."""
        device, _ = device_and_dtype(self.module)
        with evaluating(self.module), torch.no_grad(), computing_in(precision, device):
            return self(inputs).cpu()

    def log_probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        return F.logsigmoid(logits) if self.is_sigmoid else logits.log_softmax(1)

    def probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        return logits.sigmoid() if self.is_sigmoid else logits.softmax(1)

    @property
    def is_sigmoid(self) -> bool:
        """Whether each class is scored on its own."""
        return self._has_one_logit or (self.output or shown_kind(self.module)) == "sigmoid"

    def layer(self, inputs: torch.Tensor, name: str | None = None) -> Layer:
        """The named layer, or by default the last one whose grid reaches the logits."""
        return find_layer(self, inputs, name)

    def trunk(self, inputs: torch.Tensor) -> list[Layer]:
        """The layers through which everything passes, from the first to the last."""
        return find_trunk(self, inputs)

    @property
    def source_of_scores(self) -> Any:
        """What decides which layers reach the scores."""
        return self.module

    def inputs(self, images: Any) -> torch.Tensor:
        """A normalised batch from one picture, a sequence of them, or such a batch itself."""
        return self._prepared(images)[0]

    def inputs_and_pictures(self, images: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """With them, (B, H, W, 3) RGB pictures of what the inputs cover."""
        inputs, sources = self._prepared(images)
        if self.view is not None and self.view.can_undo:
            pixels = self.view.undo(inputs)
        elif self.view is not None and sources:
            covered = [self.view.covered(source, inputs.shape[2:]) for source in sources]
            return inputs, torch.from_numpy(np.stack(covered))
        else:
            shifted = inputs.float().cpu() - inputs.amin((1, 2, 3), keepdim=True).cpu()
            pixels = shifted / shifted.amax((1, 2, 3), keepdim=True).clamp(min=1e-12)
            pixels = pixels[:, :3] if pixels.shape[1] >= 3 else pixels[:, :1].expand(-1, 3, -1, -1)
        return inputs, (pixels * 255).round_().clamp_(0, 255).byte().permute(0, 2, 3, 1)

    def _prepared(self, images: Any) -> tuple[torch.Tensor, list[Picture]]:
        items = as_batch(images)
        if isinstance(items, torch.Tensor):
            return items, []
        view = self._known_view()
        sources = [item.image if isinstance(item, Record) else read_image(item) for item in items]
        return joined([view(source)[None] for source in sources]), sources

    def inputs_of(self, pictures: Picture) -> torch.Tensor:
        """The inputs again, from pictures of what they cover."""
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
        starts = tqdm(range(0, len(items), batch_size), "Classifying", disable=not progress)
        batches = (self.inputs(items[start : start + batch_size]) for start in starts)
        return self.probabilities(
            torch.cat([self.logits(one, precision) for one in batches])
        ).numpy()

    def fingerprint(self) -> dict[str, str | None]:
        """Digests of the weights, and of what the preprocessing makes of a test pattern."""
        pattern = np.random.default_rng(0).integers(0, 256, (97, 131, 3), np.uint8)
        seen = None if self.view is None else self.view(pattern).half().numpy()
        weights = None if isinstance(self.module, FunctionModule) else weights_digest(self.module)
        return {"weights": weights, "preprocessing": digest([seen]), "output": self.output}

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


def joined(batches: Sequence[torch.Tensor]) -> torch.Tensor:
    if len({batch.shape[1:] for batch in batches}) > 1:
        raise ValueError(_MIXED_SIZES)
    return torch.cat(list(batches))


def as_batch(images: Any) -> Any:
    """A non-empty sequence of pictures, or a normalised (B, C, H, W) tensor."""
    if isinstance(images, (list, tuple)) and images and isinstance(images[0], torch.Tensor):
        images = joined([one[None] for one in images])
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
