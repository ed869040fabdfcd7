"""Borrowing a user's PyTorch model without changing it. Shared by detectors and classifiers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..checks import check_choice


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


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Evaluation mode with frozen parameters; every flag is put back afterwards."""
    training = [part for part in module.modules() if part.training]
    trainable = [weight for weight in module.parameters() if weight.requires_grad]
    try:
        for part in training:
            part.training = False
        for weight in trainable:
            weight.requires_grad_(False)
        yield
    finally:
        for part in training:
            part.training = True
        for weight in trainable:
            weight.requires_grad_(True)


@contextmanager
def differentiating(module: torch.nn.Module) -> Iterator[None]:
    """As `evaluating`, with autograd on whatever mode the caller is in."""
    with torch.inference_mode(False), torch.enable_grad(), evaluating(module):
        yield
