"""A graph whose nodes each compute only the rectangle of their output that can change."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
import torch.nn.functional as F

from .kernels import Convolution


class Rect(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int

    def of(self, tensor: torch.Tensor, origin: Rect | None = None) -> torch.Tensor:
        """This rectangle of a tensor that covers `origin` (by default, everything)."""
        y, x = (origin.top, origin.left) if origin else (0, 0)
        return tensor[..., self.top - y : self.bottom - y, self.left - x : self.right - x]

    def joined(self, other: Rect) -> Rect:
        return Rect(*(pick(a, b) for pick, a, b in zip((min, max) * 2, self, other, strict=True)))

    def shared(self, other: Rect) -> Rect:
        return Rect(*(pick(a, b) for pick, a, b in zip((max, min) * 2, self, other, strict=True)))


class Patches:
    """The patches of one run. Each is dropped after its last reader, so its memory is reused."""

    def __init__(self, source: Node, patch: torch.Tensor, wanted: Iterable[Node]) -> None:
        self._known = {source: patch}
        self._readers = Counter[Node]()
        pending = list(wanted)
        while pending:
            node = pending.pop()
            self._readers[node] += 1
            if self._readers[node] == 1:
                pending += [frame.source for frame in node.reads()]

    def take(self, node: Node) -> torch.Tensor:
        if node not in self._known:
            self._known[node] = node.compute(self)
        self._readers[node] -= 1
        # The input can never be worked out again.
        return (
            self._known.pop(node) if self._readers[node] < 1 and node.reads() else self._known[node]
        )


@dataclass(eq=False)
class Node:
    """A feature map of `shape` (C, H, W) that differs from its recorded value only in `rect`.

    The bare class is the input, whose patch is given.
    """

    shape: tuple[int, ...]
    rect: Rect

    def reads(self) -> list[Frame]:
        return []

    def compute(self, known: Patches) -> torch.Tensor:
        raise NotImplementedError


class Frame:
    """A rectangle around a node's patch, filled in from the recorded value and with padding."""

    def __init__(
        self,
        source: Node,
        recorded: torch.Tensor,
        rect: Rect,
        dtype: torch.dtype,
        padding: float = 0,
    ) -> None:
        self.source, self.rect = source, rect
        self._surround = None
        self._of_thread = threading.local()
        if rect != source.rect:
            inside = rect.shared(Rect(0, source.shape[1], 0, source.shape[2]))
            margins = (inside.left - rect.left, rect.right - inside.right)
            margins += (inside.top - rect.top, rect.bottom - inside.bottom)  # type: ignore[assignment]
            padded = F.pad(inside.of(recorded), margins, value=padding)
            self._surround = padded.to(dtype, memory_format=torch.channels_last, copy=True)

    def __call__(self, known: Patches) -> torch.Tensor:
        """The rectangle's present content, valid until the next call and not to be written to."""
        patch = known.take(self.source)
        if self._surround is None:
            return patch
        buffer: torch.Tensor | None = getattr(self._of_thread, "buffer", None)
        if buffer is None or len(buffer) != len(patch):
            repeated = self._surround.expand(len(patch), -1, -1, -1)
            buffer = self._of_thread.buffer = repeated.clone(memory_format=torch.channels_last)
        changed = self.rect.shared(self.source.rect)
        if changed.top < changed.bottom and changed.left < changed.right:
            changed.of(buffer, self.rect).copy_(changed.of(patch, self.source.rect))
        return buffer


def slide(
    source: Node,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
) -> tuple[tuple[int, ...], Rect, Rect]:
    """A sliding window's output size, its changing part, and the input that this reads."""
    sizes, changes, reads = [], [], []
    for axis in (0, 1):
        start, stop = source.rect[2 * axis : 2 * axis + 2]
        reach, step, pad = (kernel[axis] - 1) * dilation[axis] + 1, stride[axis], padding[axis]
        size = (source.shape[1 + axis] + 2 * pad - reach) // step + 1
        first = min(size - 1, max(0, (start + pad - reach) // step + 1))
        last = max(first, min(size - 1, (stop - 1 + pad) // step))
        sizes.append(size)
        changes += [first, last + 1]
        reads += [first * step - pad, last * step - pad + reach]
    return tuple(sizes), Rect(*changes), Rect(*reads)


@dataclass(eq=False)
class Local(Node):
    """Any operation that makes the patch from frames of its inputs."""

    operation: Callable[..., torch.Tensor]
    frames: list[Frame]

    def reads(self) -> list[Frame]:
        return self.frames

    def compute(self, known: Patches) -> torch.Tensor:
        return self.operation(*(frame(known) for frame in self.frames))


@dataclass(eq=False)
class Conv(Node):
    """relu(scale * conv(x) + shift + residual). Later operations fold into a copy of the node."""

    frame: Frame
    weight: torch.Tensor
    stride: Sequence[int]
    dilation: Sequence[int]
    groups: int
    scale: torch.Tensor
    shift: torch.Tensor
    residual: Frame | None = None
    relu: bool = False
    _kernels: dict[int, Convolution] = field(default_factory=dict, init=False)

    @property
    def is_affine(self) -> bool:
        return self.residual is None and not self.relu

    def reads(self) -> list[Frame]:
        return [self.frame, self.residual] if self.residual else [self.frame]

    def folded(self, scale: torch.Tensor | float, shift: torch.Tensor | float) -> Conv:
        return replace(self, scale=self.scale * scale, shift=self.shift * scale + shift)

    def compute(self, known: Patches) -> torch.Tensor:
        x = self.frame(known)
        # oneDNN's layout of the weights depends on the thread count, and a wrong one is slow.
        threads = torch.get_num_threads()
        if threads not in self._kernels:
            self._kernels[threads] = self._kernel_for(x)
        return self._kernels[threads](x, self.residual(known) if self.residual else None, self.relu)

    def _kernel_for(self, x: torch.Tensor) -> Convolution:
        weight = (self.weight * self.scale[:, None, None, None]).to(x.dtype)
        bias = self.shift.to(x.dtype)
        return Convolution(weight, bias, self.stride, self.dilation, self.groups, x.shape)
