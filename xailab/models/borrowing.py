"""Borrowing a user's PyTorch model without changing it. Shared by detectors and classifiers."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from ..checks import check_choice
from ..runs.fingerprint import weights_sample

_CHECKPOINTING = ("grad_checkpointing", "gradient_checkpointing")


def choose_device(device: str | torch.device | None) -> torch.device:
    return torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))


def device_and_dtype(module: torch.nn.Module) -> tuple[torch.device, torch.dtype]:
    weight = next((one for one in module.parameters() if one.is_floating_point()), torch.empty(0))
    return weight.device, weight.dtype


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16 itself; emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def check_precision(precision: str) -> str:
    return check_choice("precision", precision, ("float32", "bfloat16"))


def computing_in(precision: str, device: torch.device) -> torch.autocast:
    reduced = check_precision(precision) == "bfloat16"
    return torch.autocast(device.type, torch.bfloat16, enabled=reduced)


def computed_in(precision: str, module: torch.nn.Module) -> str:
    """The precision that was asked for, unless the model's own weights impose one."""
    dtype = device_and_dtype(module)[1]
    return precision if dtype == torch.float32 else str(dtype).removeprefix("torch.")


@contextmanager
def true_float32(module: torch.nn.Module) -> Iterator[None]:
    """By default CUDA rounds float32 convolutions to ten bits."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    if device_and_dtype(module)[0].type != "cuda":
        yield
        return
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before


def weights_state(module: torch.nn.Module) -> Any:
    """Changes with any step of an optimiser, and with any load of other weights."""
    return weights_sample(module), [w._version for w in module.parameters() if not w.is_inference()]


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Evaluation mode with frozen parameters; every flag is put back afterwards."""
    parts = list(module.modules())
    modes = [part.training for part in parts]
    trainable = [weight for weight in module.parameters() if weight.requires_grad]
    # Checkpointing runs layers twice, and out of reach of autograd.grad.
    checkpointing = [
        (part, flag) for part in parts for flag in _CHECKPOINTING if vars(part).get(flag) is True
    ]
    try:
        if any(modes):
            module.eval()
        for part in parts:
            if part.training:
                part.training = False
        for weight in trainable:
            weight.requires_grad_(False)
        for part, flag in checkpointing:
            setattr(part, flag, False)
        with _uncompiled():
            yield
    finally:
        # Through the model's own `train`, which is where it drops what it cached.
        if any(modes):
            module.train()
            for part, mode in zip(parts, modes, strict=True):
                if part.training and not mode:
                    part.eval()
            for part, mode in zip(parts, modes, strict=True):
                part.training = mode
        for weight in trainable:
            weight.requires_grad_(True)
        for part, flag in checkpointing:
            setattr(part, flag, True)


def _uncompiled() -> AbstractContextManager[Any]:
    """Compiled code skips hooks. Nothing is compiled until the compiler has been imported."""
    is_imported = "torch._dynamo" in sys.modules
    return torch.compiler.set_stance("force_eager") if is_imported else nullcontext()


@contextmanager
def differentiating(module: torch.nn.Module) -> Iterator[None]:
    """As `evaluating`, with autograd on whatever mode the caller is in."""
    with torch.inference_mode(False), torch.enable_grad(), evaluating(module):
        yield
