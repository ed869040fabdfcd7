"""3 x 3 convolutions with a quarter of the multiplications (Lavin and Gray, CVPR 2016)."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F

from .kernels import Convolution, finished, suits_onednn

_TILE, _READ = 4, 6
# With infinity, the six points at which polynomials are compared. These round better than 0, 1, 2.
_POINTS = torch.tensor([0, 1, -1, 0.5, -2], dtype=torch.float64)
# Below these, the transforms cost more than they save.
_FEWEST_CHANNELS, _FEWEST_PIXELS = 256, 400


def _evaluation(terms: int) -> torch.Tensor:
    """Takes a polynomial's coefficients to its values, along both axes of a flattened tile."""
    along_one = torch.vstack([_POINTS[:, None] ** torch.arange(terms), torch.eye(terms)[-1]])
    return torch.kron(along_one, along_one)


_OF_WEIGHTS = _evaluation(3).float()
_OF_INPUTS = _evaluation(_READ).inverse().T.float().contiguous()
_TO_OUTPUTS = _evaluation(_TILE).T.float().contiguous()


def suits_winograd(weight: torch.Tensor, input_shape: Sequence[int]) -> bool:
    """For a convolution with no stride, dilation or groups."""
    return (
        weight.dtype == torch.float32
        and suits_onednn(weight)
        and weight.shape[2:] == (3, 3)
        and min(weight.shape[:2]) >= _FEWEST_CHANNELS
        and math.prod(side - 2 for side in input_shape[2:]) >= _FEWEST_PIXELS
    )


class Winograd:
    """Called like a `Convolution`."""

    def __init__(
        self, weight: torch.Tensor, bias: torch.Tensor, input_shape: Sequence[int]
    ) -> None:
        self._bias, channels = bias[:, None, None], weight.shape[1]
        self._tiles = [math.ceil((side - 2) / _TILE) for side in input_shape[2:]]
        spread = (_OF_WEIGHTS @ weight.reshape(-1, 9).T).view(-1, channels, 1, 1)
        # Each of a tile's 36 values has its own matrix, which makes them groups of one layer.
        shape = (input_shape[0], _READ**2 * channels, *self._tiles)
        self._products = Convolution(
            spread, torch.zeros(len(spread)), (1, 1), (1, 1), _READ**2, shape
        )

    def __call__(self, x: torch.Tensor, residual: torch.Tensor | None, relu: bool) -> torch.Tensor:
        (count, channels, height, width), (rows, columns) = x.shape, self._tiles
        padded = F.pad(x, (0, columns * _TILE + 2 - width, 0, rows * _TILE + 2 - height))
        tiles = padded.unfold(2, _READ, _TILE).unfold(3, _READ, _TILE).permute(0, 2, 3, 4, 5, 1)
        values = _for_each_tile(_OF_INPUTS, tiles.reshape(-1, _READ**2, channels))
        values = values.view(count, rows, columns, -1).permute(0, 3, 1, 2)
        products = self._products(values, None, False).permute(0, 2, 3, 1)
        y = _for_each_tile(_TO_OUTPUTS, products.reshape(count * rows * columns, _READ**2, -1))
        y = y.view(count, rows, columns, _TILE, _TILE, -1).transpose(2, 3)
        y = y.reshape(count, rows * _TILE, columns * _TILE, -1).permute(0, 3, 1, 2)
        return finished(y[..., : height - 2, : width - 2] + self._bias, residual, relu)


def _for_each_tile(transform: torch.Tensor, tiles: torch.Tensor) -> torch.Tensor:
    return torch.bmm(transform.expand(len(tiles), -1, -1), tiles)
