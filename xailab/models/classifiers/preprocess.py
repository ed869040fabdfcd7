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

_PROBE_COLOUR = (40, 120, 200)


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
        return tensor.cpu()

    @cached_property
    def _affine(self) -> tuple[torch.Tensor, torch.Tensor] | None:
        """The (channels, 3) matrix and the offset that take RGB in 0..1 to inputs, if any do."""

        def centre(colour: Any, surround: Any) -> torch.Tensor:
            picture = np.full((256, 256, 3), surround, np.uint8)
            picture[64:192, 64:192] = colour
            seen = self(picture).float()
            return seen[:, seen.shape[1] // 2, seen.shape[2] // 2]

        offset = centre(0, 0)
        matrix = torch.stack([centre(colour, colour) - offset for colour in 255 * np.eye(3)], 1)
        # On another surround, so that standardising each picture on its own shows up too.
        gap = centre(_PROBE_COLOUR, 230) - offset - matrix @ torch.tensor(_PROBE_COLOUR).div(255)
        return (matrix, offset) if gap.abs().max() < 0.01 * matrix.abs().max() else None

    @cached_property
    def can_undo(self) -> bool:
        return (
            self._affine is not None
            and int(torch.linalg.matrix_rank(self._affine[0], rtol=0.01)) == 3
        )

    def undo(self, inputs: torch.Tensor) -> torch.Tensor:
        """Normalised inputs as RGB in 0..1, if `can_undo`."""
        assert self._affine is not None
        matrix, offset = self._affine
        shifted = inputs.float().cpu() - offset[:, None, None]
        return (torch.linalg.pinv(matrix) @ shifted.flatten(2)).unflatten(2, inputs.shape[2:])

    def redo(self, pictures: Picture) -> torch.Tensor:
        """The inputs again, from (B, H, W, 3) pictures of what they cover."""
        height, width = pictures.shape[1:3]
        if self._affine is not None:
            matrix, offset = self._affine
            return (
                (torch.tensor(pictures) / 255 @ matrix.T + offset).permute(0, 3, 1, 2).contiguous()
            )
        if self.window(pictures.shape[1:]) != (0, 0, width, height):
            raise ValueError(
                "This preprocess both crops and changes colours in a way that cannot be undone, so "
                "a result's pictures cannot be given to the model again. Start from your own."
            )
        return torch.stack([self(picture) for picture in pictures])

    def covered(self, picture: Picture, size: Sequence[int]) -> Picture:
        """The part of the picture that reaches the model, at the input's (height, width)."""
        cropped = Image.fromarray(picture).crop(self.window(picture.shape))
        return np.array(cropped.resize((size[1], size[0]), Image.Resampling.BILINEAR))

    def window(self, shape: tuple[int, ...]) -> Box:
        """The part of a picture of this shape that reaches the model, after any crop."""
        if isinstance(self._preprocess, Preprocess):
            return 0, 0, shape[1], shape[0]
        if shape not in self._windows:
            self._windows[shape] = self._find_window(*shape[:2])
        return self._windows[shape]

    def _find_window(self, height: int, width: int) -> Box:
        """From where a white square in the middle of a black picture ends up."""
        side = max(1, min(height, width) // 2)
        top, left = (height - side) // 2, (width - side) // 2
        pattern = np.zeros((height, width, 3), np.uint8)
        pattern[top : top + side, left : left + side] = 255
        seen = self(pattern).float()
        middle = seen[:, seen.shape[1] // 2, seen.shape[2] // 2, None, None]
        distances = (seen - middle).abs().sum(0).numpy()
        edges = []
        for line, start, length in (
            (distances[len(distances) // 2], left, width),
            (distances[:, distances.shape[1] // 2], top, height),
        ):
            is_square = 1 - line / max(line.max(), 1e-12)
            # Padding may be neither black nor white, so only the middle run counts.
            runs = np.cumsum(is_square < 0.02)
            is_square = is_square * (runs == runs[len(line) // 2])
            scale = side / is_square.sum()
            centre = is_square @ (np.arange(len(line)) + 0.5) / is_square.sum()
            low = start + side / 2 - centre * scale
            span = np.array([low, low + len(line) * scale])
            is_whole = np.abs(span - (0, length)).max() <= scale + 0.01 * length
            edges.append((0, length) if is_whole else tuple(map(round, span)))
        (x0, x1), (y0, y1) = edges
        return x0, y0, x1, y1
