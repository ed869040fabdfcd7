"""The result of `run_study` on a classifier."""

from __future__ import annotations

import html
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..checks import check_choice
from ..methods.saliency import Saliency
from ..runs.files import PathLike
from ..runs.folder import RunFolder
from .findings import Finding, classifier_findings
from .misses import rates_by

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KIND = "classifier study"
PIECE_SIZE = 256
_RATES = [f"{name}{end}" for name in ("pasted", "aside", "hidden") for end in ("", " low", " high")]
_KINDS = ["class", "label", "kind", "effect", *_RATES, "in pictures", "area", "place", "outside"]


def read_predictions(folder: RunFolder) -> pd.DataFrame:
    starts = range(0, folder.manifest()[1]["data"]["images"], PIECE_SIZE)
    keys = (f"predictions {start}" for start in starts)
    rows = (row for key in keys if folder.has(key) for row in folder.read(key)["rows"])
    return pd.DataFrame(
        rows, columns=["image", "track", "label", "guess", "probability", "skipped"]
    )


@dataclass(frozen=True, eq=False, repr=False)
class ClassifierStudy:
    """What each class of a classifier rests on, and where the model errs.

    Attributes
    ----------
    table : DataFrame
        A row for each picture that could be read: its class, the predicted one, and the
        probability of its own.
    skipped : Series
        Why each of the other pictures could not be read.
    settings : dict
    folder : RunFolder

    Examples
    --------
    >>> study = xl.run_study(classifier, signs, folder / "audit", per_class=2)
    >>> study.kinds.columns.tolist()[:4]
    ['class', 'label', 'kind', 'effect']
    """

    table: pd.DataFrame
    skipped: pd.Series
    settings: dict[str, Any]
    folder: RunFolder

    @classmethod
    def read(cls, folder: RunFolder) -> ClassifierStudy:
        rows, settings = read_predictions(folder).set_index("image"), folder.manifest()[1]
        is_read, names = rows["skipped"] == "", pd.Series(settings["classes"], dtype=object)
        # ImageNet has two classes named "crane".
        names = names.mask(names.duplicated(keep=False), names + " " + names.index.astype(str))
        table = rows[is_read].drop(columns="skipped")
        named = {"class": table["label"].map(names), "predicted": table["guess"].map(names)}
        return cls(table.assign(**named), rows["skipped"][~is_read], settings, folder)

    @property
    def headline(self) -> str:
        right = int((self.table["label"] == self.table["guess"]).sum())
        return f"{right} right, {len(self.table) - right} wrong, {len(self.skipped)} skipped"

    @cached_property
    def labels(self) -> dict[str, int]:
        """The classes whose maps have been made, with their indices in the model."""
        pairs = self.table.sort_values("label")[["class", "label"]].drop_duplicates().to_numpy()
        return {name: label for name, label in pairs if self.folder.has(f"class {label}")}

    def summary(self) -> pd.DataFrame:
        """Each class's accuracy with a 95% interval, and its maps' share outside any boxes."""
        rows = self.table.assign(
            right=self.table["label"] == self.table["guess"], image=self.table["track"]
        )
        rates = rates_by(rows, "right", rows["class"]).rename(columns={"rate": "accuracy"})
        outside = {name: self.evidence(name)["outside"] for name in self.labels}
        return rates.assign(outside=pd.Series(outside, dtype=float)).rename_axis("class")

    @cached_property
    def kinds(self) -> pd.DataFrame:
        """Each class's kinds of patch, the strongest first.

        `pasted` and `aside` are the shares of other classes' pictures that a patch turns into this
        class, in its own place and at the edge. `hidden` is the share of its own pictures that are
        lost without it. `effect` is the mean of what pasting gains and hiding loses in probability.
        """
        rows = (
            kind | {"class": name, "label": label, "kind": number}
            for name, label in self.labels.items()
            for number, kind in enumerate(self.evidence(name)["kinds"])
        )
        table = pd.DataFrame(rows, columns=_KINDS)
        return table.sort_values("effect", ascending=False, ignore_index=True)

    @property
    def findings(self) -> list[Finding]:
        """Shortcuts, evidence outside the object, and the classes with many errors."""
        return classifier_findings(self.kinds, self.table)

    def evidence(self, name: str) -> dict[str, Any]:
        """What was stored for a class: small pictures and maps, and its kinds with examples."""
        return self.folder.read(
            f"class {self.labels[check_choice('The class', name, self.labels)]}"
        )

    def mean_map(self, name: str) -> NDArray[np.float64]:
        """The mean of a class's maps, in 0..1, by the class's name."""
        return np.asarray(self.evidence(name)["maps"].mean(0) / 255)

    def errors(self) -> Saliency | None:
        """The twelve worst errors, each with a map for the true and for the predicted class."""
        if not self.folder.has("errors"):
            return None
        rows = self.folder.read("errors")["rows"]
        columns = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
        about = {"model": self.settings["model"]["name"], "quantity": "probability"}
        return Saliency(
            maps=np.concatenate(columns["maps"]) / np.float32(255),
            targets=columns["targets"].ravel(),
            image_indices=np.arange(len(rows)).repeat(2),
            pictures=columns["picture"],
            probabilities=columns["probabilities"],
            class_names=tuple(self.settings["classes"]),
            title="The true and the predicted class",
            settings=self.settings["map"] | about | {"images": columns["image"].tolist()},
        )

    def plot(self) -> Figure:
        """Draw each class's mean map."""
        from ..plots.audit import class_maps_figure

        return class_maps_figure(self)

    def report(self, path: PathLike, *, photos: bool = True) -> None:
        """Write one self-contained HTML page: findings, figures, examples and settings.

        Parameters
        ----------
        path : path
        photos : bool
            False leaves out the pictures and their names, for data that may not be shared.
        """
        from .classifier_report import classifier_page

        classifier_page(self, photos).write(path)

    def __repr__(self) -> str:
        return "\n".join([self.headline, *(one.text for one in self.findings)])

    def _repr_html_(self) -> str:
        from ..plots.style import NO_MATHS, figure_html

        words = (
            f'<p class="{NO_MATHS}">{html.escape(line)}</p>' for line in repr(self).splitlines()
        )
        return "".join(words) + (figure_html(self.plot()) if self.labels else "")
