"""How a classifier is fine-tuned."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..datasets.records import Signs


@dataclass(frozen=True)
class Recipe:
    """Every setting of `finetune`. docs/classifiers.md explains each one."""

    architecture: str = "swin_tiny_patch4_window7_224.ms_in1k"
    pretrained: bool = True
    model_options: dict[str, Any] = field(default_factory=dict)
    size: int = 160
    epochs: float = 3
    batch_size: int = 16
    learning_rate: float = 2.5e-4
    head_learning_rate: float = 2e-3
    one_cycle: bool = True
    weight_decay: float = 0.05
    label_smoothing: float = 0.1
    balance: float = 0.5
    flip: bool = False
    rotation: float = 12
    zoom: tuple[float, float] = (0.85, 1.15)
    distort: bool = True
    mosaics: float = 0.5
    quiet_background: float = 2.0
    validation: float = 0.05
    split_by_track: bool = True
    seed: int = 0
    focus: float = 0.0

    def __post_init__(self) -> None:
        rules = {
            "size must be a multiple of 32, at least 64": self.size >= 64 and self.size % 32 == 0,
            "epochs and batch_size must be positive": self.epochs > 0 and self.batch_size > 0,
            "validation must lie strictly between 0 and 1": 0 < self.validation < 1,
            "mosaics must lie in 0..1": 0 <= self.mosaics <= 1,
            "focus must be at least 0 and under 1": 0 <= self.focus < 1,
            "zoom must be a positive (lowest, highest)": 0 < self.zoom[0] <= self.zoom[1],
        }
        for rule, holds in rules.items():
            if not holds:
                raise ValueError(f"In the recipe, {rule}.")

    def split(self, signs: Signs) -> tuple[Signs, Signs]:
        """Training and validation signs. No track lies on both sides, or in the test split."""
        rng = np.random.default_rng(self.seed)
        usable = [sign for sign in signs if not (self.split_by_track and sign.overlaps_test)]
        groups = [(self.split_by_track and sign.track) or sign.key for sign in usable]
        by_class: dict[int, set[str]] = {}
        for sign, group in zip(usable, groups, strict=True):
            by_class.setdefault(sign.label, set()).add(group)
        held_out: set[str] = set()
        for _, members in sorted(by_class.items()):
            count = min(len(members) - 1, max(1, round(self.validation * len(members))))
            held_out.update(rng.permutation(sorted(members))[:count].tolist())
        if not held_out:
            raise ValueError("Fine-tuning needs a class with at least two tracks or pictures.")
        pairs = list(zip(usable, groups, strict=True))
        return (
            signs.only(sign for sign, group in pairs if group not in held_out),
            signs.only(sign for sign, group in pairs if group in held_out),
        )
