"""How a classifier is fine-tuned."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..checks import check_choice
from ..datasets.records import Signs

# What each named recipe changes.
RECIPES: dict[str, dict[str, Any]] = {
    "plain": {},
    "guided": {"mosaics": 0.5, "quiet_background": 2.0},
}


@dataclass(frozen=True)
class Recipe:
    """Every setting of `finetune`, with the plain recipe's values.

    Parameters
    ----------
    architecture, pretrained, model_options
        Any classifier of timm, whether it starts from its weights, and arguments for it.
    size : int
        The input's side, a multiple of 32.
    epochs, batch_size
        An epoch shows as many pictures as there are.
    learning_rate, head_learning_rate, one_cycle, weight_decay
        For AdamW.
    label_smoothing : float
    balance : float
        0 shows every picture equally often, and 1 every class.
    flip : bool
        Off, since a flip turns "keep left" into "keep right" under the old label.
    rotation, zoom, distort
        Degrees; the least and the most; and a car camera's distance, motion, shadow and haze.
    mosaics : float
        The share of batches made of 2 x 2 mosaics, each quarter scored on its own positions.
    quiet_background : float
        The weight of a loss that asks positions outside the box to favour no class. This and
        `mosaics` teach the model what the box and grid metrics of its maps ask.
    validation, split_by_track
        The share that is held out, as whole tracks. Tracks that overlap the test split are dropped.
    seed : int
    focus : float
        The share of each batch that is redrawn from the pictures that were recently missed.

    Examples
    --------
    >>> xl.Recipe(epochs=5).size
    160
    """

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
    mosaics: float = 0.0
    quiet_background: float = 0.0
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

    @classmethod
    def named(cls, recipe: str = "plain", **settings: Any) -> Recipe:
        """The recipe "plain" or "guided", with some of its settings changed."""
        return cls(**RECIPES[check_choice("recipe", recipe, RECIPES)] | settings)

    @property
    def scores_positions(self) -> bool:
        """Whether the loss needs a logit at each position."""
        return bool(self.mosaics or self.quiet_background)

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
