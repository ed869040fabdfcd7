"""Run a model's own code on stand-ins for its feature maps.

The first run is recorded in full. In later runs a local operation only steps along that record,
and real numbers are worked out when an operation without a rule asks for them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .nodes import Node, Patches, Rect
from .rules import RULES, Call, Traced

_METADATA = {"shape", "dtype", "device", "ndim", "is_cuda", "size", "dim", "is_floating_point"}
_MAX_RECORDINGS = 8


class DivergedError(Exception):
    """This run does something that the recorded one did not, at `step` if that is known."""

    def __init__(self, step: int | None = None) -> None:
        super().__init__("the model does not do the same operations on every picture")
        self.step = step


class _StandIn(torch.Tensor):
    run: _Run
    node: Node
    recorded: torch.Tensor | None
    numbers: torch.Tensor | None
    numbers_version: int

    @staticmethod
    def make(run: _Run, node: Node, dtype: torch.dtype, recorded: torch.Tensor | None) -> _StandIn:
        shape = (len(run.inputs), *node.shape)
        made = torch.Tensor._make_wrapper_subclass(
            _StandIn, shape, dtype=dtype, device=run.inputs.device
        )
        made.run, made.node, made.recorded, made.numbers = run, node, recorded, None
        return made

    @property
    def is_current(self) -> bool:
        """False once an operation without a rule has written to its numbers."""
        return self.numbers is None or self.numbers._version == self.numbers_version

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        if name in _METADATA:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **(kwargs or {}))
        # Most calls name a stand-in directly, and searching nested arguments is slow.
        found = [one for one in args if isinstance(one, _StandIn)]
        if not found:
            tree_map_only(_StandIn, found.append, (args, kwargs))
        return found[0].run.apply(Call(func, args, kwargs or {}), found)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        raise DivergedError


@dataclass(frozen=True)
class _Step:
    """One recorded operation: its arguments, and its node unless it runs in full."""

    function: Callable[..., Any]
    arguments: list[Any]
    node: Node | None
    dtype: torch.dtype


class _Record:
    def __init__(self, dtype: torch.dtype, opaque: frozenset[int]) -> None:
        self.dtype, self.opaque = dtype, opaque
        self.steps: list[_Step] = []
        self.full_maps: dict[Node, torch.Tensor] = {}


class _Run:
    """One pass through the model. Without `patches` it is the pass that fills the record."""

    def __init__(self, record: _Record, inputs: torch.Tensor, patches: Patches | None) -> None:
        self.record, self.inputs, self.patches = record, inputs, patches
        self.position = 0

    def through(self, model: Callable[[torch.Tensor], Any], source: Node) -> Any:
        recorded = (
            self.inputs.clone(memory_format=torch.channels_last) if self.patches is None else None
        )
        outputs = model(_StandIn.make(self, source, self.inputs.dtype, recorded))
        return tree_map_only(_StandIn, self._numbers, outputs)

    def apply(self, call: Call, stand_ins: list[_StandIn]) -> Any:
        if self._may_be_local(call, stand_ins):
            step, recorded = (
                self._record(call) if self.patches is None else (self._follow(call), None)
            )
            self.position += 1
            if step.node is not None and call.in_place:
                call.args[0].node = step.node
                return call.args[0]
            if step.node is not None:
                return _StandIn.make(self, step.node, step.dtype, recorded)
        args, kwargs = tree_map_only(_StandIn, self._numbers, (call.args, call.kwargs))
        result = call.function(*args, **kwargs)
        # Dropout and the like hand back their argument, which can then be followed further.
        return stand_ins[0] if result is stand_ins[0].numbers else result

    @staticmethod
    def _may_be_local(call: Call, stand_ins: list[_StandIn]) -> bool:
        if call.name not in RULES or not all(one.is_current for one in stand_ins):
            return False
        # Views of numbers that were handed out must see an in-place change too.
        return not (call.in_place and stand_ins[0].numbers is not None)

    def _record(self, call: Call) -> tuple[_Step, torch.Tensor | None]:
        def traced(one: _StandIn) -> Traced:
            assert one.recorded is not None
            return Traced(one.node, one.recorded, self.record.dtype)

        arguments, node, result = _arguments(call), None, None
        if self.position not in self.record.opaque:
            node = Call(
                call.function, *tree_map_only(_StandIn, traced, (call.args, call.kwargs))
            ).node()
        if node is not None:
            args = tree_map_only(_StandIn, lambda one: one.recorded, call.args)
            result = call.function(*args, **call.kwargs)
        dtype = self.record.dtype if result is None else result.dtype
        self.record.steps.append(_Step(call.function, arguments, node, dtype))
        return self.record.steps[-1], result

    def _follow(self, call: Call) -> _Step:
        if self.position >= len(self.record.steps):
            raise DivergedError
        step, arguments = self.record.steps[self.position], _arguments(call)
        if step.node is None:
            return step
        # A factor that was worked out from the picture, as in squeeze-and-excite, differs here.
        same = len(arguments) == len(step.arguments) and all(map(_same, arguments, step.arguments))
        if call.function != step.function or not same:
            raise DivergedError(self.position)
        return step

    def _numbers(self, one: _StandIn) -> torch.Tensor:
        if one.numbers is None:
            if self.patches is None:
                assert one.recorded is not None
                one.numbers = one.recorded
                self.record.full_maps[one.node] = one.recorded.clone()
            elif one.node in self.record.full_maps:
                full = self.record.full_maps[one.node]
                one.numbers = torch.cat([full] * len(self.inputs))
                one.node.rect.of(one.numbers).copy_(self.patches.take(one.node))
            else:
                raise DivergedError
            one.numbers_version = one.numbers._version
        return one.numbers


def _arguments(call: Call) -> list[Any]:
    given = (*call.args, *call.kwargs, *call.kwargs.values())
    return [one.node if isinstance(one, _StandIn) else one for one in given]


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, torch.Tensor) and isinstance(second, torch.Tensor):
        return first is second or torch.equal(first, second)
    return type(first) is type(second) and bool(first == second)


class Incremental:
    """`model` on batches that equal `inputs` (1, C, H, W) outside `rect`. Use under no_grad."""

    def __init__(
        self,
        model: Callable[[torch.Tensor], Any],
        inputs: torch.Tensor,
        rect: Rect,
        dtype: torch.dtype,
    ) -> None:
        self._model, self._inputs, self._dtype = model, inputs, dtype
        self._source = Node(tuple(inputs.shape[1:]), rect)
        self._record = self._recorded(frozenset())

    def _recorded(self, opaque: frozenset[int]) -> _Record:
        record = _Record(self._dtype, opaque)
        _Run(record, self._inputs, None).through(self._model, self._source)
        return record

    def __call__(self, patches: torch.Tensor) -> Any:
        """The model's outputs when `rect` holds each of `patches` (n, C, h, w). Thread-safe."""
        laid_out = patches.to(self._dtype, memory_format=torch.channels_last)
        record = self._record
        while True:
            known = Patches(self._source, laid_out, record.full_maps)
            try:
                return _Run(record, patches, known).through(self._model, self._source)
            except DivergedError as error:
                if error.step is None or len(record.opaque) >= _MAX_RECORDINGS:
                    break
                self._record = record = self._recorded(record.opaque | {error.step})
        inputs = self._inputs.repeat(len(patches), 1, 1, 1)
        self._source.rect.of(inputs).copy_(patches)
        return self._model(inputs)
