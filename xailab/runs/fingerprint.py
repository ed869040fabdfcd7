"""Short digests of weights, pictures and files, and the differences between two runs."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import torch


def digest(items: Iterable[Any]) -> str:
    """One digest of arrays, files (by content) and plain values, in order."""
    state = hashlib.sha256()
    for item in items:
        if isinstance(item, np.ndarray):
            state.update(f"{item.dtype}{item.shape}".encode())
            state.update(np.ascontiguousarray(item).data)
        else:
            state.update(item.read_bytes() if isinstance(item, Path) else repr(item).encode())
    return state.hexdigest()[:16]


def weights_digest(module: torch.nn.Module) -> str:
    """A digest of a module's parameters and buffers, whatever device they are on."""
    return digest(tensor.detach().float().cpu().numpy() for tensor in module.state_dict().values())


def weights_sample(module: torch.nn.Module) -> str:
    """A digest of a few entries of each parameter. It takes milliseconds, and training moves it."""
    import torch

    flat = (weight.detach().flatten() for weight in module.parameters())
    some = [entries[:: len(entries) // 32 + 1].float().cpu() for entries in flat]
    return digest([torch.cat(some).numpy()] if some else [])


def differences(
    stored: Mapping[str, Any], wanted: Mapping[str, Any], *, shared_only: bool = False
) -> list[str]:
    """One phrase for each entry that differs, with nested entries spelled out."""
    found = []
    for key in sorted(stored.keys() & wanted.keys() if shared_only else {*stored, *wanted}):
        before, now = stored.get(key), wanted.get(key)
        if isinstance(before, Mapping) and isinstance(now, Mapping):
            phrases = differences(before, now, shared_only=shared_only)
            found += [f"{key} {phrase}" for phrase in phrases]
        elif before != now:
            found.append(f"{key} was {before!r}, now {now!r}")
    return found
