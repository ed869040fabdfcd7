"""Run the TensorFlow.js graph of a BodyPix checkpoint in PyTorch."""

from __future__ import annotations

import base64
import json
import math
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

Node = dict[str, Any]


class Graph:
    """Tensors are (N, C, H, W) here, where TensorFlow has (N, H, W, C)."""

    def __init__(self, model_file: Path) -> None:
        description = json.loads(model_file.read_bytes())
        self.nodes = {node["name"]: node for node in description["modelTopology"]["node"]}
        self.weights = _read_weights(description["weightsManifest"], model_file.parent)

    def __call__(self, pixels: torch.Tensor, outputs: Sequence[str]) -> list[torch.Tensor]:
        kept = dict(self.weights)
        uses = Counter(name for node in self.nodes.values() for name in node.get("input", ()))

        def value(name: str) -> torch.Tensor:
            if name in kept:
                return kept[name]
            node = self.nodes[name]
            if node["op"] == "Placeholder":
                return pixels
            if node["op"] not in _OPERATIONS:
                raise ValueError(f"This is no BodyPix checkpoint: it uses {node['op']}.")
            result = _OPERATIONS[node["op"]](node, *map(value, node["input"]))
            if uses[name] > 1:
                kept[name] = result
            return result

        with torch.no_grad():
            return [value(name) for name in outputs]


def _read_weights(manifest: list[dict[str, Any]], folder: Path) -> dict[str, torch.Tensor]:
    weights = {}
    for group in manifest:
        data = b"".join((folder / Path(shard).name).read_bytes() for shard in group["paths"])
        offset = 0
        for entry in group["weights"]:
            packing = entry.get("quantization", {})
            stored = np.dtype(packing.get("dtype", entry["dtype"]))
            count = math.prod(entry["shape"])
            if offset + count * stored.itemsize > len(data):
                raise ValueError(f"The weight files in {folder} are incomplete.")
            values = np.frombuffer(data, stored, count, offset).reshape(entry["shape"])
            offset += values.nbytes
            values = values * packing.get("scale", 1) + packing.get("min", 0)
            weights[entry["name"]] = torch.from_numpy(np.array(values, entry["dtype"]))
    return weights


def _spatial(node: Node, attribute: str) -> list[int]:
    values = [int(one) for one in node["attr"].get(attribute, {}).get("list", {}).get("i", [1] * 4)]
    # The stride-8 checkpoints write their dilations as (height, width, 1, 1).
    return values[:2] if values[0] > 1 else values[1:3]


def _padded(node: Node, x: torch.Tensor, extent: Sequence[int], value: float = 0) -> torch.Tensor:
    """TensorFlow's SAME padding, which puts an odd pixel at the end."""
    if base64.b64decode(node["attr"]["padding"]["s"]) != b"SAME":
        return x
    margins: list[int] = []
    for side, reach, stride in zip(x.shape[2:], extent, _spatial(node, "strides"), strict=True):
        total = max(0, (math.ceil(side / stride) - 1) * stride + reach - side)
        margins = [total // 2, total - total // 2, *margins]
    return F.pad(x, margins, value=value) if any(margins) else x


def _convolve(node: Node, x: torch.Tensor, kernel: torch.Tensor, groups: int = 1) -> torch.Tensor:
    dilation = _spatial(node, "dilations")
    extent = [(side - 1) * step + 1 for side, step in zip(kernel.shape[:2], dilation, strict=True)]
    weight = kernel.permute(3, 2, 0, 1)
    return F.conv2d(
        _padded(node, x, extent), weight, None, _spatial(node, "strides"), 0, dilation, groups
    )


def _max_pool(node: Node, x: torch.Tensor) -> torch.Tensor:
    size = _spatial(node, "ksize")
    return F.max_pool2d(_padded(node, x, size, -math.inf), size, _spatial(node, "strides"))


def _add(node: Node, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return x + (y[:, None, None] if y.ndim == 1 else y)


_OPERATIONS: dict[str, Callable[..., torch.Tensor]] = {
    "Conv2D": _convolve,
    "DepthwiseConv2dNative": lambda node, x, kernel: _convolve(
        node, x, kernel.flatten(2)[:, :, None], x.shape[1]
    ),
    "BiasAdd": _add,
    "Add": _add,
    "AddV2": _add,
    "Identity": lambda node, x: x,
    "Relu": lambda node, x: x.relu(),
    "Relu6": lambda node, x: F.relu6(x),
    "Pad": lambda node, x, margins: F.pad(x, [*margins[2].tolist(), *margins[1].tolist()]),
    "MaxPool": _max_pool,
}
