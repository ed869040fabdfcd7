"""One number about a picture. Games see nothing else of a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..checks import name_of
from ..images.masking import Masker
from ..images.reading import Picture
from ..shapley.samples import Floats

MaskedScores = Callable[[NDArray[np.float32]], Floats]


class Target:
    """A score of pictures, such as a class's probability or the quality of a detection.

    Attributes
    ----------
    quantity : str
        What figures call the score.
    batch_size : int
        The most pictures that it is given at once.
    tolerance : float
        How far two scores of one picture may differ by rounding, as a share of their size.
    scale : float
        The size that smaller scores count as having.

    Examples
    --------
    >>> class Brightness(xl.Target):
    ...     quantity, settings = "brightness", {"model": {"name": "brightness"}}
    ...
    ...     def __call__(self, pictures):
    ...         return np.mean(pictures, (1, 2, 3))
    >>> xl.explain_score(Brightness(), photo, budget=20).quantity
    'brightness'
    """

    quantity: str
    batch_size = 8
    tolerance = 1e-3
    scale = 1.0

    def __call__(self, pictures: Sequence[Picture]) -> Floats:
        """One score for each of some RGB uint8 pictures of one size."""
        raise NotImplementedError

    @property
    def settings(self) -> dict[str, Any]:
        """All that is known to decide the scores, as plain values."""
        raise NotImplementedError

    def masked(self, masker: Masker) -> MaskedScores:
        """A function from presences to the scores of those masked pictures."""
        return lambda presences: self([masker(presence) for presence in presences])

    def state(self) -> Any:
        """Quick to get, and different once the model has been changed."""
        return None


class FunctionTarget(Target):
    """A user's own function from one picture to one number."""

    scale = 0.0

    def __init__(self, function: Callable[[Picture], float]) -> None:
        self._function, self.quantity = function, name_of(function)

    def __call__(self, pictures: Sequence[Picture]) -> Floats:
        scores = [self._function(picture) for picture in pictures]
        try:
            return np.array([to_numpy(score).astype(float).item() for score in scores])
        except (TypeError, ValueError):
            raise ValueError(f"{self.quantity} must return one number for a picture.") from None

    @property
    def settings(self) -> dict[str, Any]:
        return {"model": {"name": self.quantity}}


def to_numpy(values: Any) -> NDArray[Any]:
    """Whatever device a tensor is on, and whether or not it has a gradient."""
    return np.asarray(values.tolist() if hasattr(values, "detach") else values)
