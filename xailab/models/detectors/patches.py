"""The part of a network's input that masking changes, made without touching the rest."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torchvision.transforms.v2.functional import resize

from ...images.boxes import bounding_box, window
from ...images.masking import Masker
from ...images.reading import Picture
from ..incremental.nodes import Rect


@dataclass(frozen=True)
class Prepared:
    """A network's input (1, 3, H, W) for a picture of `shape`, and how it was probably made.

    That is: a bilinear resize to `size`, of antialiased bytes or of plain floats, and then
    (x / 255 - mean) / std. `extras` are the network's other arguments.
    """

    pixels: torch.Tensor
    shape: tuple[int, ...]
    size: tuple[int, int]
    mean: Sequence[float]
    std: Sequence[float]
    resized_as_bytes: bool
    extras: dict[str, Any] = field(default_factory=dict)


class InputPatches:
    """Maps presences (n, k) to the content (n, 3, h, w) of `rect` in the network's input."""

    def __init__(
        self, prepare: Callable[[Picture], Prepared], prepared: Prepared, masker: Masker
    ) -> None:
        self._prepare, self._prepared, self._masker = prepare, prepared, masker
        self.rect = self._reach()
        self._columns = self._resize_across(masker.picture[None])

        # A GPU resizes bytes through floats, which rounds once where the strips round twice.
        probe = np.linspace(0, 0.5, len(masker.regions), dtype=np.float32)[None]
        quick, stock = self._by_strips(probe), self._in_full(probe)
        one_level = 1 / 255 / max(prepared.std)
        slack = 0.5 * one_level + 4 * torch.finfo(stock.dtype).eps
        self._strips_agree = quick.shape == stock.shape and (quick - stock).abs().max() < slack

    def __call__(self, presences: NDArray[np.float32]) -> torch.Tensor:
        return self._by_strips(presences) if self._strips_agree else self._in_full(presences)

    def for_masker(self, masker: Masker) -> InputPatches:
        """For another fill or other regions in the same window."""
        other = copy.copy(self)
        other._masker = masker
        return other

    def _reach(self) -> Rect:
        """Where the input differs between a black and a white window, with room for rounding."""
        picture, inputs = self._masker.picture.copy(), []
        for level in (0, 255):
            picture[self._masker.window] = level
            inputs.append(self._prepare(picture).pixels)
        changed = (inputs[0] != inputs[1])[0].any(0).cpu().numpy()
        rows, columns = window(bounding_box(changed), changed.shape, grow=2)
        return Rect(rows.start, rows.stop, columns.start, columns.stop)

    def _in_full(self, presences: NDArray[np.float32]) -> torch.Tensor:
        return torch.cat(
            [self.rect.of(self._prepare(self._masker(one)).pixels) for one in presences]
        )

    def _by_strips(self, presences: NDArray[np.float32]) -> torch.Tensor:
        """A resize goes across and then down, so changed rows and then columns are enough."""
        prepared, (rows, columns), count = self._prepared, self._masker.window, len(presences)
        strip = self._masker.picture[None, rows].repeat(count, 0)
        for picture, presence in zip(strip, presences, strict=True):
            picture[:, columns] = self._masker.blend(presence)
        tall = self._columns.repeat(count, 1, 1, 1)
        tall[:, :, rows] = self._resize_across(strip)
        resized = self._resize(tall, prepared.size[0], tall.shape[3])[
            :, :, self.rect.top : self.rect.bottom
        ]
        mean, std = (
            torch.tensor([prepared.mean, prepared.std], device=tall.device)[..., None, None] * 255
        )
        # The rectangle may reach into padding, which keeps its value.
        patches = self.rect.of(prepared.pixels).repeat(count, 1, 1, 1)
        patches[:, :, : resized.shape[2], : resized.shape[3]] = (resized - mean) / std
        return patches

    def _resize_across(self, pictures: Picture) -> torch.Tensor:
        pixels = torch.from_numpy(np.require(pictures, requirements=["C", "W"]))
        pixels = pixels.to(self._prepared.pixels.device).permute(0, 3, 1, 2)
        wide = self._resize(pixels, pixels.shape[2], self._prepared.size[1])
        return wide[..., self.rect.left : self.rect.right].clone()

    def _resize(self, pixels: torch.Tensor, height: int, width: int) -> torch.Tensor:
        as_bytes = self._prepared.resized_as_bytes
        resized: torch.Tensor = resize(
            pixels if as_bytes else pixels.float(), [height, width], antialias=as_bytes
        )
        return resized
