"""Any number that is computed from a network's output, in the place of a class's logit."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from ...checks import name_of
from ..borrowing import device_and_dtype
from .classifier import Classifier


class Score(Classifier):
    """A model with one class, whose every utility is the score itself."""

    quantity = "score"

    @property
    def class_names(self) -> tuple[str, ...] | None:
        return self.given_names

    @property
    def is_sigmoid(self) -> bool:
        return True

    @property
    def source_of_scores(self) -> Any:
        return self

    def probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        return logits

    def log_probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        return torch.zeros_like(logits)


class OutputScore(Score):
    """A user's function of the output, such as one regressed value or a similarity."""

    def __init__(self, model: Classifier, function: Callable[[Any], Any]) -> None:
        super().__init__(model.module, None, [name_of(function).strip("<>")], model.name)
        self.preprocess, self.view, self._function = model.preprocess, model.view, function

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        output = self.module(inputs.to(*device_and_dtype(self.module)))
        # One picture at a time, so that a sum or a mean cannot mix pictures.
        scores = torch.stack([self._score(output, row) for row in range(len(inputs))])
        if not scores.isfinite().all():
            raise ValueError("The target returned NaN or infinity.")
        return scores

    def _score(self, output: Any, row: int) -> torch.Tensor:
        """People write the function for a batch, or for one output with no batch axis."""
        with suppress(IndexError):
            if (score := self._of(output, slice(row, row + 1))).numel() == 1:
                return score
        if (score := self._of(output, row)).numel() != 1:
            raise ValueError(f"The target must return one number for a picture; got {len(score)}.")
        return score

    def _of(self, output: Any, place: int | slice) -> torch.Tensor:
        part = tree_map_only((torch.Tensor, np.ndarray), lambda values: values[place], output)
        return torch.as_tensor(self._function(part)).float().flatten()
