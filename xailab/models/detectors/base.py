"""What every detector offers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...images.boxes import Box
from ...images.masking import Masker
from ...images.reading import Picture, PictureLike, read_image
from ..target import to_numpy
from .quality import Detections

if TYPE_CHECKING:
    from .gradients import OpenNetwork

Watcher = Callable[[NDArray[np.float32]], list[Detections]]

# With `size`, the short side is kept up to this ratio of the long side to it.
MAX_ASPECT = 8
PERSON_NAMES = ("person", "pedestrian")
_PEOPLE = (*PERSON_NAMES, "people", "persons", "pedestrians", "human", "rider", "cyclist")


class Detector:
    """A model from `load_detector`. Call it with a picture for the raw candidates of its class.

    Attributes
    ----------
    settings : dict
        Its name and class, and for a network its input size and precision.

    Examples
    --------
    >>> boxes, scores = detector(photo)
    >>> boxes.shape
    (1, 4)
    """

    batch_size = 1
    # How far rounding may move q between two calls.
    tolerance = 2e-3
    # Whether the class was left to us, who chose people.
    by_default = False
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

        `like` is an earlier one for the same picture, whose preparations may be reused.
        """
        return lambda presences: self.detect([masker(presence) for presence in presences])

    def sharing(self) -> Detector:
        """For one run, in which the model stays as it is: games then share what they can."""
        return self

    def reference(self, picture: Picture) -> Detections:
        """The candidates with no short cut, so that none can decide between found and missed."""
        return self.detect([picture])[0]

    def each_class(self, picture: Picture) -> list[tuple[Detector, Detections]]:
        """This detector and its candidates, then the same for each other class that is in view."""
        return [(self, self.reference(picture))]

    @property
    def finds_people(self) -> bool:
        """A class that has only a number is taken for people."""
        label = self.settings["label"]
        return not isinstance(label, str) or self.by_default or label.lower() in _PEOPLE

    def fingerprint(self) -> dict[str, str | None]:
        """Digests of the weights and of the preprocessing, where they can be seen."""
        return {"weights": None}

    def state(self) -> Any:
        """Quick to get, and different once the weights have been changed."""
        return None

    def input_size(self, picture: Picture) -> list[int] | None:
        """The width and height at which the network sees this picture, if they are known."""
        return None

    def opened(self, picture: Picture) -> OpenNetwork:
        """The network behind it, for methods that need its layers."""
        raise ValueError(
            f"{self.settings['name']} is a plain function, so its layers cannot be seen. Use "
            "'auto', 'occlusion' or 'rise'."
        )

    def check_box_form(self, found: Detections, missed: Box) -> None:
        """Raise if the person is missed only because the boxes are in another form."""


def as_detections(boxes: Any, scores: Any) -> Detections:
    corners, confidences = to_numpy(boxes).astype(float), to_numpy(scores).astype(float).ravel()
    if corners.size != 4 * len(confidences) or (corners.size and corners.shape[-1] != 4):
        raise ValueError(
            f"A detector returns boxes of shape (n, 4) and n scores; got {corners.shape} and "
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
        if name.lower() in spellings(label):
            return int(index)
    if label is None and count == 1:
        return 0
    known = f" Its classes include {', '.join(list(names.values())[:12])}." if names else ""
    raise ValueError(
        f"The detector has no class named {label or 'person'!r}. Pass label= with a name or "
        f"an index.{known}"
    )


def spellings(label: str | None) -> tuple[str, ...]:
    return PERSON_NAMES if label is None else (label.lower(),)
