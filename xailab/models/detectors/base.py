"""What every detector offers, and detectors that are plain functions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...images.masking import Masker
from ...images.reading import Picture, PictureLike, read_image
from .quality import Detections

Watcher = Callable[[NDArray[np.float32]], list[Detections]]

_PERSON_NAMES = ("person", "pedestrian")
_OUTPUT_FORM = "A detector returns (boxes, scores) or (boxes, scores, labels)"


class Detector:
    """Call it with a picture for the raw candidates of its class."""

    batch_size = 1
    settings: dict[str, Any]

    def __call__(self, image: PictureLike) -> Detections:
        return self.detect([read_image(image)])[0]

    def __repr__(self) -> str:
        return f"<Detector {self.settings['name']}>"

    def detect(self, pictures: Sequence[Picture]) -> list[Detections]:
        """Candidates for each of some pictures of one size."""
        raise NotImplementedError

    def watch(self, masker: Masker, like: Watcher | None = None) -> Watcher:
        """A function from up to `batch_size` presence vectors to their candidates.

        `like` is an earlier one for the same picture and window, whose preparations may be reused.
        """
        return lambda presences: self.detect([masker(presence) for presence in presences])

    def weights(self) -> str | None:
        """A digest of the weights, if they can be seen."""
        return None


class FunctionDetector(Detector):
    def __init__(
        self, function: Callable[..., Any], label: int | str | None, batch_size: int | None
    ) -> None:
        self._function, self._label = function, label
        self._is_batched = batch_size is not None
        self.batch_size = batch_size or 1
        name = getattr(function, "__name__", type(function).__name__)
        self.settings = {"name": name, "label": label}

    def detect(self, pictures: Sequence[Picture]) -> list[Detections]:
        if not self._is_batched:
            return [self._read(self._function(picture)) for picture in pictures]
        outputs = list(self._function(np.stack(pictures)))
        if len(outputs) != len(pictures):
            raise ValueError(
                f"The detector gave {len(outputs)} results for {len(pictures)} pictures."
            )
        return [self._read(output) for output in outputs]

    def _read(self, output: Any) -> Detections:
        if output is None:
            return as_detections([], [])
        if not isinstance(output, (tuple, list)) or len(output) not in (2, 3):
            raise ValueError(f"{_OUTPUT_FORM}; got a {type(output).__name__}.")
        found = as_detections(output[0], output[1])
        if len(output) == 2 or not len(found.scores):
            return found
        labels = _to_numpy(output[2]).ravel()
        if len(labels) != len(found.scores):
            raise ValueError(
                f"{_OUTPUT_FORM}; got {len(labels)} labels for {len(found.scores)} boxes."
            )
        if labels.dtype.kind in "OU" and not isinstance(self._label, int):
            return found.where(np.isin(np.char.lower(labels.astype(str)), _spellings(self._label)))
        if labels.dtype.kind in "OU" or not isinstance(self._label, int):
            raise ValueError(
                f"The detector labels its boxes like {labels.tolist()[0]!r}. Say in that form "
                "which class to explain: load_detector(function, label=...)."
            )
        return found.where(labels == self._label)


def as_detections(boxes: Any, scores: Any) -> Detections:
    corners, confidences = _to_numpy(boxes).astype(float), _to_numpy(scores).astype(float).ravel()
    if corners.size != 4 * len(confidences) or (corners.size and corners.shape[-1] != 4):
        raise ValueError(
            f"{_OUTPUT_FORM}, with boxes of shape (n, 4); got {corners.shape} and "
            f"{len(confidences)} scores."
        )
    if not (np.isfinite(corners).all() and np.isfinite(confidences).all()):
        raise ValueError("The detector returned NaN or infinity.")
    if ((confidences < 0) | (confidences > 1)).any():
        raise ValueError("The detector's scores must be probabilities in 0..1.")
    corners = corners.reshape(-1, 4)
    if corners.any() and np.abs(corners).max() <= 1.5 and confidences.max() >= 0.5:
        raise ValueError("The detector's boxes look like shares in 0..1; they must be in pixels.")
    return Detections(corners, confidences)


def class_index(label: int | str | None, names: Mapping[int, str], count: int) -> int:
    """The index of the class that `label` names; by default that of people."""
    if isinstance(label, int):
        if not 0 <= label < count:
            raise ValueError(f"label must lie in 0..{count - 1}; got {label}.")
        return label
    for index, name in names.items():
        if name.lower() in _spellings(label):
            return int(index)
    if label is None and count == 1:
        return 0
    known = f" Its classes include {', '.join(list(names.values())[:12])}." if names else ""
    raise ValueError(
        f"The detector has no class named {label or 'person'!r}. Pass label= with a name or "
        f"an index.{known}"
    )


def _spellings(label: str | None) -> tuple[str, ...]:
    return _PERSON_NAMES if label is None else (label.lower(),)


def _to_numpy(values: Any) -> NDArray[Any]:
    return np.asarray(values.tolist() if hasattr(values, "detach") else values)
