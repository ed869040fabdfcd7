"""The result of `shapley_cam`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..runs.files import PathLike, write_archive
from ..shapley.estimation import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Saliency:
    """Map `i` explains class `targets[i]` in `pictures[image_indices[i]]`.

    `pictures` are the images as the model saw them, so the maps line up with them. Only
    `sampled_cam` has an `estimate`: the Shapley values behind its map.
    """

    maps: NDArray[np.float32]
    targets: NDArray[np.int64]
    image_indices: NDArray[np.int64]
    pictures: NDArray[np.uint8]
    probabilities: NDArray[np.float32]
    class_names: tuple[str, ...]
    title: str
    settings: dict[str, Any]
    estimate: Estimate | None = None

    @property
    def blank(self) -> NDArray[np.bool_]:
        """Which maps are all zero, because they were constant or nowhere positive."""
        return np.asarray(~self.maps.any(axis=(1, 2)))

    def only(self, index: int) -> Saliency:
        """One map, with its picture."""
        image = self.image_indices[[index]]
        return replace(
            self,
            maps=self.maps[[index]],
            targets=self.targets[[index]],
            image_indices=np.zeros(1, np.int64),
            pictures=self.pictures[image],
            probabilities=self.probabilities[image],
        )

    def caption(self, index: int) -> str:
        """A map's class and that class's probability."""
        target = self.targets[index]
        probability = self.probabilities[self.image_indices[index], target]
        return f"{self.class_names[target]} ({probability:.1%})" + (
            "" if self.maps[index].any() else ", blank"
        )

    def plot(self) -> Figure:
        from ..plots.saliency import saliency_maps

        return saliency_maps(self)

    def save(self, path: PathLike) -> None:
        write_archive(path, "saliency", vars(self))

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Saliency:
        rebuilt: dict[str, Any] = {
            "class_names": tuple(content["class_names"]),
            "estimate": content["estimate"] and Estimate(**content["estimate"]),
        }
        return cls(**content | rebuilt)

    def __repr__(self) -> str:
        return f"<{self.title} at {self.settings['layer']}: maps of shape {self.maps.shape}>"

    def _repr_png_(self) -> bytes:
        from ..plots.style import png

        return png(self.plot())
