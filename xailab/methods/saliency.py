"""The result of `saliency` and `shapley_cam`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..models.detectors.quality import Subject
from ..runs.files import PathLike, write_archive
from ..runs.fingerprint import differences, weights_sample
from ..shapley.estimation import Estimate

if TYPE_CHECKING:
    import pandas as pd
    import torch
    from matplotlib.figure import Figure

    from ..models.classifiers.classifier import Classifier

_FORMATS = {"probability": "{:.1%}", "quality q": "q = {:.2f}", "score": "{:.3g}"}


@dataclass(frozen=True, eq=False, repr=False)
class Saliency:
    """Pixel maps. Map `i` explains `targets[i]` in `pictures[image_indices[i]]`.

    Attributes
    ----------
    maps : (n, H, W) array
        In 0..1, each scaled on its own, so read a map as a ranking of its pixels.
    targets : (n,) array
        Indices into `class_names`. For detections, those name the boxes of a picture.
    image_indices : (n,) array
    pictures : (images, H, W, 3) array
        As the model saw them, after any crop, so the maps line up with them.
    probabilities : (images, classes) array
        For detections their quality q, and for a target of your own its score.
    class_names : tuple of str
    title : str
        The method's name.
    settings : dict
        All options. For "auto", `settings["chosen"]` says how it worked.
    estimate : Estimate or None
        The Shapley values behind a map of `sampled_cam`.
    subjects : tuple of Subject
        For each map of a detection: its `box`, and the boxes of its `rivals`.
    misses : tuple
        For each map of a detection: why it is missed, or None if it is found.

    Examples
    --------
    >>> maps = xl.saliency(classifier, photo)
    >>> maps.maps.shape
    (1, 64, 64)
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
    subjects: tuple[Subject, ...] = ()
    misses: tuple[str | None, ...] = ()

    @property
    def blank(self) -> NDArray[np.bool_]:
        """Which maps are all zero, because they were constant or nowhere positive."""
        return np.asarray(~self.maps.any(axis=(1, 2)))

    @property
    def description(self) -> str:
        """The method, with its layer or with what "auto" chose."""
        if self.settings["layer"]:
            return f"{self.title} at {self.settings['layer']}"
        chosen = " and ".join(self.settings.get("chosen") or ())
        return f"{self.title} ({chosen})" if chosen else self.title

    def only(self, index: int) -> Saliency:
        """One map, with its picture."""
        image, names = self.image_indices[[index]], self.settings.get("images")
        return replace(
            self,
            maps=self.maps[[index]],
            targets=self.targets[[index]],
            image_indices=np.zeros(1, np.int64),
            pictures=self.pictures[image],
            probabilities=self.probabilities[image],
            settings=self.settings | ({"images": [names[image[0]]]} if names else {}),
            subjects=self.subjects[index:][:1],
            misses=self.misses[index:][:1],
        )

    def caption(self, index: int) -> str:
        """A map's target and that target's score."""
        target = self.targets[index]
        score = self.probabilities[self.image_indices[index], target]
        shown = _FORMATS[self.settings["quantity"]].format(score)
        phrases = [f"{self.class_names[target]} ({shown})"]
        if self.misses and self.misses[index]:
            phrases.append(f"missed: {self.misses[index]}")
        return ", ".join(phrases if self.maps[index].any() else [*phrases, "blank"])

    def plot(self, curves: pd.DataFrame | None = None) -> Figure:
        """Draw the first 24 maps, each under its picture.

        Parameters
        ----------
        curves : DataFrame, optional
            From `cam_curves`, to draw each map's deletion and insertion curves below it.
        """
        from ..plots.saliency import saliency_maps

        return saliency_maps(self, curves)

    def save(self, path: PathLike) -> None:
        """Write one file, which `xl.load` opens."""
        write_archive(path, "saliency", vars(self))

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Saliency:
        rebuilt: dict[str, Any] = {
            "class_names": tuple(content["class_names"]),
            "estimate": content["estimate"] and Estimate(**content["estimate"]),
            "subjects": tuple(map(Subject.from_content, content["subjects"])),
            "misses": tuple(content["misses"]),
        }
        return cls(**content | rebuilt)

    def __repr__(self) -> str:
        return f"<{self.description}: maps of shape {self.maps.shape}>"

    def _repr_png_(self) -> bytes:
        from ..plots.style import png

        return png(self.plot())


def as_saliency(
    model: Classifier,
    maps: torch.Tensor,
    logits: torch.Tensor,
    targets: torch.Tensor,
    pictures: torch.Tensor,
    title: str,
    settings: dict[str, Any],
) -> Saliency:
    return Saliency(
        maps=maps.flatten(0, 1).numpy(),
        targets=targets.flatten().numpy(),
        image_indices=np.arange(len(targets)).repeat(targets.shape[1]),
        pictures=pictures.numpy(),
        probabilities=model.probabilities(logits).numpy(),
        class_names=tuple(map(model.class_name, range(logits.shape[1]))),
        title=title,
        settings=settings | model_settings(model),
    )


def model_settings(model: Classifier) -> dict[str, str]:
    """What a result records of its model."""
    return {
        "model": model.name,
        "weights": weights_sample(model.module),
        "quantity": model.quantity,
    }


def check_same_model(saliency: Saliency, now: dict[str, Any]) -> None:
    if saliency.settings["quantity"] == "score" != now["quantity"]:
        raise ValueError("These maps are of a target of your own, so pass it again.")
    if phrases := differences(saliency.settings, now, shared_only=True):
        raise ValueError(f"These maps are of another model: {'; '.join(phrases)}.")
