"""Our part segmenter: DINOv2 with low-rank adapters, and a small convolutional decoder."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from .crop import HEIGHT, OUTSIDE, WIDTH

BACKBONE = "facebook/dinov2-small"
# The adapters fit these weights and no others.
_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
_CHANNELS, _HEADS, _PATCH, _DEPTH = 384, 6, 14, 12
_GRID = HEIGHT // _PATCH, WIDTH // _PATCH
_FIRST_ADAPTED, _RANK = 3, 24
_TAPS = (2, 5, 8, 11)
_DEVIATION = (58.395, 57.12, 57.375)

NOBODY, CHOSEN, OTHER = range(3)
KINDS = ("head", "torso", "upper arm", "lower arm", "upper leg", "lower leg")
_OUTPUTS = (3, len(KINDS), 1, 1)


class Logits(NamedTuple):
    """Each (batch, channels, h, w). They are separate because the training labels are partial.

    `owner` is over NOBODY, CHOSEN and OTHER, and `kind` over KINDS. `end` is for a hand or foot
    within a lower limb, and `left` for the person's own left side.
    """

    owner: Tensor
    kind: Tensor
    end: Tensor
    left: Tensor


class _Frozen(nn.Module):
    """A pretrained linear layer. Its weights are buffers that stay out of our checkpoint."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", weight, persistent=False)
        self.register_buffer("bias", bias, persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        return F.linear(tokens, self.weight, self.bias)


class _Adapted(_Frozen):
    """With a trainable low-rank update (LoRA, Hu et al. 2021)."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__(weight, bias)
        outputs, inputs = weight.shape
        self.down = nn.Parameter(torch.randn(inputs, _RANK) / inputs**0.5)
        self.up = nn.Parameter(torch.zeros(_RANK, outputs))
        # An update is sized to the layer, whose scale differs a hundredfold between blocks.
        self.scale = float(weight.square().mean().sqrt()) * inputs**0.5 / _RANK**0.5

    def forward(self, tokens: Tensor) -> Tensor:
        output = super().forward(tokens)
        return output.addmm_(tokens @ self.down, self.up.to(output.dtype), alpha=self.scale)


class _Block(nn.Module):
    """A transformer block, with its norms' and layer scales' factors folded into its layers."""

    def __init__(self, weights: Mapping[str, Tensor], index: int) -> None:
        super().__init__()
        layer = _Adapted if index >= _FIRST_ADAPTED else _Frozen

        def read(*names: str) -> tuple[Tensor, Tensor]:
            stems = [f"encoder.layer.{index}.{name}" for name in names]
            return (
                torch.cat([weights[f"{stem}.weight"] for stem in stems]),
                torch.cat([weights[f"{stem}.bias"] for stem in stems]),
            )

        def after_norm(norm: str, *names: str) -> _Frozen:
            (gain, shift), (weight, bias) = read(norm), read(*names)
            return layer(weight * gain, bias + weight @ shift)

        def before_scale(name: str, scale: str) -> _Frozen:
            (weight, bias), gain = read(name), weights[f"encoder.layer.{index}.{scale}.lambda1"]
            return layer(weight * gain[:, None], bias * gain)

        projections = (f"attention.attention.{name}" for name in ("query", "key", "value"))
        self.qkv = after_norm("norm1", *projections)
        self.mix = before_scale("attention.output.dense", "layer_scale1")
        self.expand = after_norm("norm2", "mlp.fc1")
        self.contract = before_scale("mlp.fc2", "layer_scale2")

    def forward(self, tokens: Tensor) -> Tensor:
        batch, count, _ = tokens.shape
        flat = tokens.flatten(0, 1)
        heads = self.qkv(_normalised(flat)).view(batch, count, 3, _HEADS, -1).permute(2, 0, 3, 1, 4)
        # Written out, because PyTorch's fused attention trains three times slower on a CPU.
        query, key, value = heads.contiguous().unbind()
        weights = (query * query.shape[-1] ** -0.5 @ key.mT).softmax(-1)
        attended = (weights @ value).transpose(1, 2)
        flat = flat + self.mix(attended.reshape(flat.shape))
        return (flat + self.contract(F.gelu(self.expand(_normalised(flat))))).view(tokens.shape)


def _normalised(tokens: Tensor) -> Tensor:
    return F.layer_norm(tokens, (_CHANNELS,), eps=1e-6)


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _doubled(maps: Tensor) -> Tensor:
    return F.interpolate(maps, scale_factor=2, mode="bilinear")


class PartNetwork(nn.Module):
    """Maps crops (batch, H, W, 3) in 0..255 and their boxes as shares (batch, 4) to `Logits`.

    Its state holds only what we train. The output has eight cells to a patch of 14 pixels.
    """

    class_token: Tensor
    positions: Tensor

    def __init__(self) -> None:
        super().__init__()
        weights = load_file(hf_hub_download(BACKBONE, "model.safetensors", revision=_REVISION))
        stem = "embeddings.patch_embeddings.projection"
        self.patches = _Frozen(weights[f"{stem}.weight"].flatten(1), weights[f"{stem}.bias"])
        first, grid = weights["embeddings.position_embeddings"].tensor_split([1], dim=1)
        grid = F.interpolate(grid.mT.unflatten(2, (37, 37)), _GRID, mode="bicubic")
        self.register_buffer("positions", grid.flatten(2).mT, persistent=False)
        self.register_buffer("class_token", weights["embeddings.cls_token"] + first, False)
        self.blocks = nn.ModuleList(_Block(weights, index) for index in range(_DEPTH))

        self.prompt = nn.Linear(5, _CHANNELS, bias=False)
        nn.init.zeros_(self.prompt.weight)
        self.gather = _convolution(len(_TAPS) * _CHANNELS + 5, 128, 1)
        self.coarse = nn.Sequential(_convolution(128, 128), _convolution(128, 128))
        self.narrow = _convolution(128, 64, 1)
        self.fine_edges = nn.Sequential(_convolution(3, 16), _convolution(16, 24, stride=2))
        self.middle_edges = _convolution(24, 32, stride=2)
        self.middle = nn.Sequential(_convolution(64 + 32, 64), _convolution(64, 40))
        self.fine = nn.Sequential(_convolution(40 + 24 + 5, 32), _convolution(32, 32))
        self.outline = nn.Conv2d(32, 4 * _OUTPUTS[0], 3, padding=1)
        self.parts = nn.Conv2d(32 + 40, sum(_OUTPUTS[1:]), 1)

    def forward(self, crops: Tensor, boxes: Tensor) -> Logits:
        pixels = (crops - boxes.new_tensor(OUTSIDE)) / boxes.new_tensor(_DEVIATION)
        pixels = pixels.permute(0, 3, 1, 2)
        prompt = _box_channels(boxes, _GRID)
        coarse = self.gather(torch.cat([self._features(pixels, prompt), prompt], 1))
        coarse = self.narrow(coarse + self.coarse(coarse))

        # Standardising each crop lets the edges of a dark person count as much as a bright one's.
        small = F.interpolate(pixels, (8 * _GRID[0], 8 * _GRID[1]), mode="bilinear", antialias=True)
        deviation, mean = torch.std_mean(small, (1, 2, 3), keepdim=True)
        edges = self.fine_edges((small - mean) / (deviation + 0.05))
        middle = self.middle(torch.cat([_doubled(coarse), self.middle_edges(edges)], 1))
        middle = _doubled(middle)
        fine_prompt = _box_channels(boxes, (4 * _GRID[0], 4 * _GRID[1])).to(edges.dtype)
        fine = self.fine(torch.cat([middle, edges, fine_prompt], 1))
        parts = self.parts(torch.cat([fine, middle], 1)).float()
        return Logits(F.pixel_shuffle(self.outline(fine), 2).float(), *parts.split(_OUTPUTS[1:], 1))

    def _features(self, pixels: Tensor, prompt: Tensor) -> Tensor:
        patches = self.patches(F.unfold(pixels, _PATCH, stride=_PATCH).mT) + self.positions
        tokens = torch.cat([self.class_token.expand(len(pixels), -1, -1), patches], 1)
        taps = []
        for index, block in enumerate(self.blocks):
            if index == _FIRST_ADAPTED:
                tokens = tokens + F.pad(self.prompt(prompt.flatten(2).mT), (0, 0, 1, 0))
            tokens = block(tokens)
            if index in _TAPS:
                taps.append(_normalised(tokens[:, 1:]))
        return torch.cat(taps, 2).unflatten(1, _GRID).permute(0, 3, 1, 2)


def _box_channels(boxes: Tensor, size: tuple[int, int]) -> Tensor:
    """(batch, 5, h, w): how much of each cell is in the box, and where it lies in the box."""
    x0, y0, x1, y1 = boxes.T[..., None, None]
    rows, columns = ((torch.arange(side, device=boxes.device) + 0.5) / side for side in size)
    rows = rows[:, None]
    across = (torch.minimum(columns - x0, x1 - columns) * size[1] + 0.5).clamp(0, 1)
    down = (torch.minimum(rows - y0, y1 - rows) * size[0] + 0.5).clamp(0, 1)
    x, y = (2 * columns - x0 - x1) / (x1 - x0), (2 * rows - y0 - y1) / (y1 - y0)
    x, y = x.clamp(-2, 2), y.clamp(-2, 2)
    channels = torch.broadcast_tensors(2 * across * down - 1, x, y, x.abs() - 1, y.abs() - 1)
    return torch.stack(channels, 3).permute(0, 3, 1, 2)
