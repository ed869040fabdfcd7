"""From pictures to a classifier's input, and back again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image

from ...images.boxes import Box
from ...images.reading import Picture


@dataclass(frozen=True)
class Preprocess:
    """Resize the whole picture to `size` (height, width), then normalise each channel."""

    size: Sequence[int]
    mean: Sequence[float]
    std: Sequence[float]

    def __call__(self, image: Image.Image) -> torch.Tensor:
        resized = image.resize((self.size[1], self.size[0]), Image.Resampling.BILINEAR)
        return self.normalise(torch.from_numpy(np.array(resized)).permute(2, 0, 1))

    def normalise(self, pixels: torch.Tensor) -> torch.Tensor:
        mean, std = torch.tensor([self.mean, self.std], device=pixels.device)[..., None, None]
        return (pixels / 255 - mean) / std


class View:
    """What a preprocessing function does to a picture, found by showing it test patterns."""

    def __init__(self, preprocess: Callable[[Image.Image], Any]) -> None:
        self._preprocess = preprocess
        self._windows: dict[tuple[int, ...], Box] = {}

    def __call__(self, picture: Picture) -> torch.Tensor:
        output = self._preprocess(Image.fromarray(picture))
        # Hugging Face processors answer with a batch of one in a dictionary.
        tensor = torch.as_tensor(output["pixel_values"][0] if hasattr(output, "keys") else output)
        tensor = tensor[0] if tensor.ndim == 4 and len(tensor) == 1 else tensor
        if tensor.ndim != 3 or not tensor.is_floating_point():
            raise ValueError(
                "preprocess must turn a PIL image into floats of shape (channels, height, width); "
                f"got {tensor.dtype} of shape {tuple(tensor.shape)}."
            )
        return tensor

    @cached_property
    def _black_and_white(self) -> tuple[torch.Tensor, torch.Tensor]:
        black, white = (self(np.full((256, 256, 3), level, np.uint8)) for level in (0, 255))
        row, column = black.shape[1] // 2, black.shape[2] // 2
        return black[:, row, column, None, None], white[:, row, column, None, None]

    def undo(self, inputs: torch.Tensor) -> torch.Tensor:
        """Normalised inputs as brightness in 0..1."""
        black, white = self._black_and_white
        return (inputs.float().cpu() - black) / (white - black)

    def redo(self, pictures: Picture) -> torch.Tensor:
        """The inputs again, from (B, H, W, 3) pictures that are as the model saw them."""
        black, white = self._black_and_white
        return black + torch.tensor(pictures).permute(0, 3, 1, 2)[:, : len(black)] / 255 * (
            white - black
        )

    def window(self, shape: tuple[int, ...]) -> Box:
        """The part of a picture of this shape that reaches the model, after any crop."""
        if shape not in self._windows:
            (x0, x1), (y0, y1) = self._span(shape, axis=1), self._span(shape, axis=0)
            self._windows[shape] = (x0, y0, x1, y1)
        return self._windows[shape]

    def _span(self, shape: tuple[int, ...], axis: int) -> tuple[int, int]:
        length = shape[axis]
        if isinstance(self._preprocess, Preprocess):
            return 0, length
        ramp = np.rint((np.arange(length) + 0.5) / length * 255).astype(np.uint8)
        pattern = np.broadcast_to(np.expand_dims(ramp, (1 - axis, 2)), (*shape[:2], 3))
        seen = self.undo(self(np.ascontiguousarray(pattern)))[0].numpy()
        line = seen.take(seen.shape[1 - axis] // 2, axis=1 - axis)
        middle = slice(len(line) * 3 // 10, len(line) * 7 // 10)
        places = (np.arange(len(line)) + 0.5) / len(line)
        slope, start = np.polyfit(places[middle], line[middle] * length, 1)
        return round(start), round(start + slope)
