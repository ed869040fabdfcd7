"""The training loop. It saves its state as it goes, and the same call goes on from there."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor
from tqdm.auto import tqdm

from xailab.body.network import CHOSEN, KINDS, Logits, PartNetwork
from xailab.models.borrowing import choose_device, has_bfloat16
from xailab.runs.files import atomic

from .augment import sample
from .people import KIND, UNKNOWN, Person

BATCH = 8
_RATE, _WARM_UP, _DECAY_SHARE = 2e-3, 100, 0.6
_SAVE_EVERY = 100
# How often someone is drawn, against a sitting person or a portrait.
_UPRIGHT_WEIGHT, _SHORT_WEIGHT = 5.0, 0.5
# Below this height, the labels are blocky.
_SHARP_HEIGHT = 70


def train(people: Sequence[Person], steps: int, state_file: Path) -> PartNetwork:
    torch.manual_seed(0)
    device = choose_device(None)
    network = PartNetwork().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), _RATE, (0.9, 0.98), 1e-8, 0.05, fused=True)
    done = _restore(network, optimiser, state_file) if state_file.exists() else 0
    reduced = has_bfloat16(device)
    if reduced:
        # Casting the frozen weights once spares autocast doing it at every step.
        for name, buffer in network.named_buffers():
            if name not in network.state_dict():
                buffer.data = buffer.bfloat16()

    upright = np.array([person.is_upright for person in people])
    crowd = [person for person, stands in zip(people, upright, strict=True) if stands]
    has_legs = np.array(
        [(person.labels[..., KIND] >= KINDS.index("upper leg")).any() for person in people]
    )
    chances = np.where(upright, _UPRIGHT_WEIGHT, np.where(has_legs, 1, _SHORT_WEIGHT))
    chances *= [1 if one.box[3] - one.box[1] >= _SHARP_HEIGHT else 0.4 for one in people]
    bar, running = tqdm(range(done, steps), "Training", steps, initial=done, mininterval=30), 0
    for step in bar:
        rng = np.random.default_rng(step)
        chosen = rng.choice(len(people), BATCH, p=chances / chances.sum())
        batch = zip(*(sample(people[index], crowd, rng) for index in chosen), strict=True)
        crops, boxes, labels = (torch.from_numpy(np.stack(part)).to(device) for part in batch)
        with torch.autocast(device.type, torch.bfloat16, reduced):
            logits = network(crops, boxes)
        losses = _losses(logits, labels)
        losses.sum().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        share = min((step + 1) / _WARM_UP, (steps - step) / (_DECAY_SHARE * steps), 1)
        optimiser.param_groups[0]["lr"] = _RATE * share
        optimiser.step()
        optimiser.zero_grad()
        running += (losses.detach().cpu().numpy() - running) / min(step - done + 1, 100)
        bar.set_postfix_str(np.array2string(running, precision=3), refresh=False)
        if (step + 1) % _SAVE_EVERY == 0 or step + 1 == steps:
            _save(network, optimiser, state_file)
    return network


def _losses(logits: Logits, labels: Tensor) -> Tensor:
    """Cross-entropies for each output, and soft overlaps for the outline and the kinds of part."""
    owner = labels[..., 0].long()
    logs = logits.owner.log_softmax(1)
    not_chosen = logs[:, ::2].logsumexp(1, keepdim=True)
    owner_loss = F.nll_loss(torch.cat([logs, not_chosen], 1), owner, ignore_index=UNKNOWN)
    chosen, truth = logs[:, CHOSEN].exp() * (owner != UNKNOWN), owner == CHOSEN
    both, either = (chosen * truth).sum((1, 2)), (chosen + truth).sum((1, 2))
    outline_loss = (1 - (both + 10) / (either - both + 10)).mean()

    # The other outputs have half the resolution.
    _, kind, end, side = labels[:, ::2, ::2].permute(3, 0, 1, 2).long()
    kind_loss = _mean(
        F.cross_entropy(logits.kind, kind, ignore_index=-1, reduction="none"), kind >= 0
    )
    has_parts = (kind >= 0).flatten(1).any(1)[:, None, None, None]
    predicted = logits.kind.softmax(1) * chosen[:, None, ::2, ::2] * has_parts
    actual = kind[:, None] == torch.arange(len(KINDS), device=kind.device)[:, None, None]
    both, either = (predicted * actual).sum((0, 2, 3)), (predicted + actual).sum((0, 2, 3))
    parts_loss = (1 - (both + 10) / (either - both + 10)).mean()
    end_loss = _mean(_binary(logits.end, end / 100), end >= 0)
    # Strides are rare in PASCAL and the rule on a street, so two legs that show count more.
    legs = side * (kind == KINDS.index("lower leg"))
    has_both = ((legs > 0).any((1, 2)) & (legs < 0).any((1, 2)))[:, None, None]
    weights = (side != 0) * (1 + 2 * (has_both & (kind >= KINDS.index("upper leg"))))
    side_loss = _mean(_binary(logits.left, (side + 1) / 2), weights)
    return torch.stack(
        [
            2 * owner_loss,
            1.5 * outline_loss,
            kind_loss,
            1.5 * parts_loss,
            0.3 * end_loss,
            0.7 * side_loss,
        ]
    )


def _binary(logits: Tensor, chances: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits[:, 0], chances, reduction="none")


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def _save(network: PartNetwork, optimiser: torch.optim.Optimizer, file: Path) -> None:
    tensors = dict(network.state_dict())
    for name, parameter in network.named_parameters():
        tensors |= {f"{name}/{key}": value for key, value in optimiser.state[parameter].items()}
    with atomic(file) as partial:
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, partial)


def _restore(network: PartNetwork, optimiser: torch.optim.Optimizer, file: Path) -> int:
    """Returns the number of steps that are done."""
    tensors = load_file(file)
    network.load_state_dict({name: tensors[name] for name in network.state_dict()})
    for name, parameter in network.named_parameters():
        step = tensors[f"{name}/step"].to(parameter.device)
        optimiser.state[parameter] = {"step": step} | {
            key: torch.empty_like(parameter).copy_(tensors[f"{name}/{key}"])
            for key in ("exp_avg", "exp_avg_sq")
        }
    return int(step)
