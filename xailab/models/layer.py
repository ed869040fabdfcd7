"""One layer of a network: reading its output, changing it, and running only what follows it."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_map_only

# For each layout, the order of its axes that puts the batch first and then the channels.
ORDERS = {
    "channels first": (0, 1, 2, 3),
    "channels last": (0, 3, 1, 2),
    "tokens": (0, 2, 1),
    "tokens before the batch": (1, 2, 0),
    "flattened maps": (0, 1, 2),
}


@dataclass(frozen=True)
class Layer:
    """A layer whose output is a grid of feature vectors."""

    name: str
    layout: str
    grid: tuple[int, int]
    # Class and register tokens usually come before the grid's.
    extras_last: bool = False

    def as_maps(self, output: torch.Tensor) -> torch.Tensor:
        """A (batch, channels, height, width) view of the layer's output."""
        output = output.permute(ORDERS[self.layout])
        if output.ndim == 3:
            count = self.grid[0] * self.grid[1]
            tokens = output[..., :count] if self.extras_last else output[..., -count:]
            return tokens.unflatten(2, self.grid)
        return output

    @contextmanager
    def replaced(
        self, model: nn.Module, change: Callable[[torch.Tensor], torch.Tensor]
    ) -> Iterator[None]:
        """While inside, the rest of the model sees `change(output)` in place of the output."""

        def hook(module: nn.Module, arguments: Any, output: Any) -> Any:
            return (change(output[0]), *output[1:]) if type(output) is tuple else change(output)

        with model.get_submodule(self.name).register_forward_hook(hook):
            yield


@contextmanager
def recording(model: nn.Module) -> Iterator[dict[str, torch.Tensor]]:
    """Afterwards it holds the output of each layer that ran once and could hold a grid."""
    outputs: dict[str, torch.Tensor] = {}
    calls: Counter[str] = Counter()

    def record(name: str, module: nn.Module, arguments: Any, output: Any) -> None:
        calls[name] += 1
        output = output[0] if type(output) is tuple else output
        if calls[name] > 1:
            outputs.pop(name, None)
        elif isinstance(output, torch.Tensor) and output.ndim in (3, 4):
            outputs[name] = output

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):
                hooks.enter_context(module.register_forward_hook(partial(record, name)))
        yield outputs


def trunk_of(
    scores: torch.Tensor, outputs: Mapping[str, torch.Tensor], layers: list[Layer]
) -> list[Layer]:
    """The layers that no connection skips: each residual block, or the end of each plain stage."""
    joins = _joins_after(scores)
    ends = {
        (joins[outputs[layer.name].grad_fn], layer.grid): layer
        for layer in layers
        if outputs[layer.name].grad_fn in joins
    }
    return list(ends.values())


def _joins_after(scores: torch.Tensor) -> dict[Any, int]:
    """For each step that all paths to the scores pass: how many skips end between it and them."""
    waiting, seen = [(0, 0, scores.grad_fn)], {scores.grad_fn}
    joins, count, is_skipped = {}, 0, False
    while waiting:
        _, _, step = heapq.heappop(waiting)
        if not waiting:
            joins[step] = count = count + is_skipped
        is_skipped = bool(waiting)
        for earlier, _ in step.next_functions if step else ():
            if earlier is not None and earlier.next_functions and earlier not in seen:
                seen.add(earlier)
                heapq.heappush(waiting, (-earlier._sequence_nr(), len(seen), earlier))
    return joins


@contextmanager
def replaying(model: nn.Module, layer: Layer, run: Callable[[], Any]) -> Iterator[None]:
    """While inside, all that ends no later than `layer` just returns what it did in `run`."""
    modules = dict(model.named_modules())
    finished: list[str] = []
    with ExitStack() as hooks:
        for name, module in modules.items():
            if not isinstance(module, torch.jit.ScriptModule):
                note = partial(lambda name, *_: finished.append(name), name)
                hooks.enter_context(module.register_forward_hook(note))
        run()
    end = finished.index(layer.name) + 1
    early = set(finished[:end]) - set(finished[end:])
    outermost = [name for name in early if not any(name.startswith(f"{one}.") for one in early)]

    # Copies, since later layers may work in place.
    copied = partial(tree_map_only, torch.Tensor, torch.clone)
    results: dict[str, list[Any]] = defaultdict(list)
    with ExitStack() as hooks:
        for name in outermost:
            keep = partial(lambda name, _, __, output: results[name].append(copied(output)), name)
            hooks.enter_context(modules[name].register_forward_hook(keep, prepend=True))
        run()
    with ExitStack() as patches:
        for name, outputs in results.items():
            again = partial(lambda outputs, *_, **__: copied(next(outputs)), cycle(outputs))
            patches.enter_context(_with_forward(modules[name], again))
        yield


@contextmanager
def _with_forward(module: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    own = vars(module).get("forward")
    module.forward = forward
    try:
        yield
    finally:
        del module.forward
        if own is not None:
            module.forward = own
