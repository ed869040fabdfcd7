"""The BodyPix network and its heads."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import torch
import torch.nn.functional as F

from ...datasets.location import Download, locate
from ...runs.files import PathLike
from .graph import Graph

_VARIANT = "mobilenet/quant2/075"
_MODEL_FILE = "model-stride16.json"
_URL = f"https://storage.googleapis.com/tfjs-models/savedmodel/bodypix/{_VARIANT}/"
_CHECKSUMS = {
    _MODEL_FILE: "7c9b3bd68f86004b75e739255b9b823c4d8f409fabe6dd753b76c0fdd90a357e",
    "group1-shard1of1.bin": "e215c9546b9db0e1e06c23c759ed48ccaf2aad68c656d0130b5757bc0479ac77",
}
DOWNLOADS = tuple(Download(_URL + name, sha256, _VARIANT) for name, sha256 in _CHECKSUMS.items())
_HEADS = ("segments", "part_heatmaps", "heatmaps", "short_offsets", "long_offsets")
_RESNET_MEAN = (123.15, 115.90, 103.06)


@dataclass(frozen=True)
class Heads:
    """Logits (channels, h, w), and offsets to the 17 keypoints (17, 2, h, w) as (y, x) pixels."""

    person: torch.Tensor
    parts: torch.Tensor
    keypoints: torch.Tensor
    short_offsets: torch.Tensor
    long_offsets: torch.Tensor


class BodyPix:
    def __init__(self, model_file: Path) -> None:
        self.model_file = model_file
        self._graph = Graph(model_file)
        self._is_mobilenet = any("mobilenet" in name.lower() for name in self._graph.nodes)
        self.stride = 64 // (self.heads(torch.zeros(3, 65, 65)).person.shape[1] - 1)

    def side(self, length: float) -> int:
        """The nearest side at or below `length` that the network takes."""
        return max(1, int(length) // self.stride) * self.stride + 1

    def heads(self, pixels: torch.Tensor) -> Heads:
        """The heads for RGB in 0..255 of shape (3, H, W)."""
        if self._is_mobilenet:
            scaled = pixels / 127.5 - 1
        else:
            scaled = pixels - torch.tensor(_RESNET_MEAN)[:, None, None]
        batch = scaled[None].contiguous(memory_format=torch.channels_last)
        outputs = [head[0] for head in self._graph(batch, [f"float_{name}" for name in _HEADS])]
        short, long = (head.unflatten(0, (2, -1)).transpose(0, 1) for head in outputs[3:])
        return Heads(outputs[0], outputs[1], outputs[2], short, long)


def upsample(maps: torch.Tensor, size: tuple[int, ...]) -> torch.Tensor:
    return F.interpolate(maps[None], size, mode="bilinear", align_corners=True)[0]


def load_bodypix(source: PathLike | None = None) -> BodyPix:
    """BodyPix from a checkpoint's JSON file or folder; by default MobileNet 0.75 at stride 16."""
    if source is not None and Path(source).expanduser().is_file():
        return _load(Path(source).expanduser().resolve())
    folder = locate("bodypix", source, DOWNLOADS)
    candidates = [folder / _VARIANT / _MODEL_FILE, *sorted(folder.rglob("model*.json"))]
    for model_file in filter(Path.exists, candidates):
        return _load(model_file.resolve())
    raise FileNotFoundError(f"{folder} holds no BodyPix checkpoint, such as {_MODEL_FILE}.")


@lru_cache(maxsize=2)
def _load(model_file: Path) -> BodyPix:
    return BodyPix(model_file)
