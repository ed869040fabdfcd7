"""Find the logits in what a classifier returns, and whether its classes compete."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

KINDS = ("softmax", "sigmoid")
# A model's last step, and the kind of output that it shows.
_ENDINGS = {"softmax": "softmax", "log_softmax": "softmax", "sigmoid": "sigmoid"}
_SLACK = 0.02


@dataclass
class _Ending:
    """`step` is None for logits. A step that `is_hidden` runs where PyTorch cannot watch."""

    step: str | None = None
    is_hidden: bool = False


_endings: WeakKeyDictionary[nn.Module, _Ending] = WeakKeyDictionary()


class FunctionModule(nn.Module):
    """A plain function of a normalised batch, such as an ONNX Runtime session's."""

    def __init__(self, function: Callable[[torch.Tensor], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, inputs: torch.Tensor) -> Any:
        return self.function(inputs.detach().clone())


def opaque_reason(module: nn.Module) -> str | None:
    """Why the model's layers cannot be seen, if they cannot."""
    if isinstance(module, FunctionModule):
        return "is a plain function"
    return "is TorchScript" if isinstance(module, torch.jit.ScriptModule) else None


class _LastSteps(TorchFunctionMode):
    """Keeps the input and output of each softmax or sigmoid of class scores."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[tuple[str, torch.Tensor, torch.Tensor]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "").rstrip("_")
        is_ending = name in _ENDINGS and args and args[0].numel() == args[0].shape[:2].numel()
        before = args[0].clone() if is_ending else None
        result = func(*args, **(kwargs or {}))
        if before is not None:
            self.seen.append((name, before, result))
        return result


def logits_of(module: nn.Module, inputs: torch.Tensor, count: int | None) -> torch.Tensor:
    """(batch, classes), from before any final softmax or sigmoid. `count` helps to pick them."""
    # DataParallel's copies on other GPUs would run out of our hooks' order.
    forward = module.module if isinstance(module, nn.DataParallel) else module
    ending = _endings.get(module)
    watching = not opaque_reason(module) and (ending is None or ending.step is not None)
    with _LastSteps() if watching else nullcontext(_LastSteps()) as steps:
        output = forward(inputs)
    scores = _class_scores(output, module, len(inputs), count)
    for name, before, after in reversed(steps.seen):
        if after.numel() == scores.numel() and torch.equal(
            after.reshape(scores.shape).to(scores), scores
        ):
            _endings[module] = _Ending(name)
            return before.reshape(scores.shape).float()
    if ending is None:
        ending = _endings[module] = _hidden_ending(scores, module, inputs, count)
    if not ending.is_hidden:
        return scores.float()
    if scores.min() < 0 or scores.max() > 1:
        raise ValueError("The model returned probabilities at first, and now other numbers.")
    tiny = torch.finfo(torch.float32).tiny
    logs = scores.float().clamp(min=tiny).log()
    return logs if ending.step == "softmax" else logs - (1 - scores.float()).clamp(min=tiny).log()


def shown_kind(module: nn.Module) -> str | None:
    """The kind of output that the model's last step or its configuration shows, if either does."""
    if step := _endings.get(module, _Ending()).step:
        return _ENDINGS[step]
    problem = getattr(getattr(module, "config", None), "problem_type", None)
    return "sigmoid" if problem == "multi_label_classification" else None


def _hidden_ending(
    scores: torch.Tensor, module: nn.Module, inputs: torch.Tensor, count: int | None
) -> _Ending:
    """Probabilities stay in 0..1 whatever the picture; logits do not."""

    def are_bounded(values: torch.Tensor) -> bool:
        return bool(values.min() >= 0 and values.max() <= 1)

    if not are_bounded(scores):
        return _Ending()
    if (
        scores.shape[1] > 1
        and ((scores.float().sum(1) - 1).abs() < _SLACK * (scores.element_size() < 4) + 1e-4).all()
    ):
        return _Ending("softmax", is_hidden=True)
    if not opaque_reason(module):
        return _Ending()
    with torch.no_grad():
        probes = (module(inputs[:1] * gain) for gain in (-1, 30, -30))
        is_sigmoid = all(are_bounded(_class_scores(one, module, 1, count)) for one in probes)
    return _Ending("sigmoid", is_hidden=True) if is_sigmoid else _Ending()


def _class_scores(output: Any, module: nn.Module, batch: int, count: int | None) -> torch.Tensor:
    output = output.get("logits", output) if isinstance(output, Mapping) else output
    output = getattr(output, "logits", output)
    parts = list(output.values()) if isinstance(output, Mapping) else output
    is_many = isinstance(parts, (list, tuple)) and any(hasattr(part, "shape") for part in parts)
    given = [part for part in parts if hasattr(part, "shape")] if is_many else [parts]
    tensors = (
        one if isinstance(one, torch.Tensor) else torch.tensor(np.array(one, float))
        for one in given
    )
    candidates = [
        one.reshape(batch, -1)
        for one in tensors
        if one.is_floating_point()
        and one.shape[:1] == (batch,)
        and one.numel() == one.shape[:2].numel()
    ]
    if len({one.shape for one in candidates}) > 1:
        linears = [part.out_features for part in module.modules() if isinstance(part, nn.Linear)]
        width = count or (linears[-1] if linears else None)
        candidates = [one for one in candidates if one.shape[1] == width]
    if not candidates:
        raise ValueError(
            "The model must return scores of shape (batch, classes). If it returns several such "
            "tensors, give class_names= so that the right one can be told."
        )
    return candidates[0]
