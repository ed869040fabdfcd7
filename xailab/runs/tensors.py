"""Fine-tuned weights and training checkpoints, as safetensors files that describe themselves."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from .files import atomic, damaged, stamp, unstamp

MODEL_FILE = "model.safetensors"
CHECKPOINT_FILE = "checkpoint.safetensors"


def write_tensors(
    path: Path, kind: str, tensors: Mapping[str, torch.Tensor], content: Mapping[str, Any]
) -> None:
    stored = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic(path) as partial:
        save_file(stored, partial, {"xailab": json.dumps(stamp(kind, content))})


def read_tensors(path: Path) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            document = json.loads((file.metadata() or {})["xailab"])
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
    except (SafetensorError, KeyError, ValueError) as error:
        raise damaged(path) from error
    return tensors, unstamp(document, path)[1]


def save_checkpoint(
    path: Path, module: torch.nn.Module, optimiser: torch.optim.Optimizer, progress: dict[str, Any]
) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in module.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": tensor for name, tensor in state.items()}
    write_tensors(path, "checkpoint", tensors, progress)


def restore_checkpoint(
    path: Path, module: torch.nn.Module, optimiser: torch.optim.Optimizer
) -> dict[str, Any]:
    """Load weights and optimiser state in place, and return the progress saved with them."""
    tensors, progress = read_tensors(path)
    owners: dict[str, dict[str, torch.Tensor]] = {}
    for key, tensor in tensors.items():
        owner, name = key.split("/", 1)
        owners.setdefault(owner, {})[name] = tensor.clone()
    module.load_state_dict(owners.pop("model"))
    state = {int(index): values for index, values in owners.items()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return progress
