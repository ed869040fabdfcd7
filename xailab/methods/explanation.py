"""The result of explaining one model output by the regions of one picture."""

from __future__ import annotations

import html
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from ..images.boxes import Box, area
from ..images.fills import FILLS
from ..images.reading import Picture
from ..images.regions import Regions
from ..images.zoom import Zoom
from ..runs.files import PathLike, write_archive
from ..shapley.estimation import Estimate
from ..shapley.interactions import interactions

if TYPE_CHECKING:
    import shap
    from matplotlib.figure import Figure

# With every part hidden, a q above this is still a detection.
STILL_DETECTED = 0.5


def notes_on(miss: str | None, regions: Regions, hidden: float, method: str) -> list[str]:
    notes = [miss and f"The detector misses this pedestrian: {miss}.", regions.note]
    if method in ("lime", "beta"):
        notes.append(
            f"{method} gives slopes, not Shapley values, so they need not sum to the whole."
        )
    if hidden > STILL_DETECTED:
        notes.append("They are still detected with every part hidden, so the values say little.")
    return [note for note in notes if note]


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """How much each region of a picture adds to one score.

    Attributes
    ----------
    estimate : Estimate
        `values`, `errors` and `table` give its numbers by name.
    picture : array
    regions : Regions
    quantity : str
        What is shared out.
    settings : dict
        What is needed to repeat it.
    box : (x0, y0, x1, y1) or None
    miss : str or None
        Why the detector misses the unmasked pedestrian, if it does.

    Examples
    --------
    >>> result = xl.explain_detection(detector, photo, box, regions=regions)
    >>> result.values.idxmax()
    'torso'
    """

    estimate: Estimate
    picture: Picture
    regions: Regions
    quantity: str
    settings: dict[str, Any]
    box: Box | None = None
    miss: str | None = None

    @property
    def values(self) -> pd.Series:
        return self.table["relevance"]

    @property
    def errors(self) -> pd.Series:
        """Standard errors."""
        return self.table["standard error"]

    @property
    def table(self) -> pd.DataFrame:
        columns = {"relevance": self.estimate.values, "standard error": self.estimate.errors}
        if self.estimate.spread is not None:
            columns["spread of four fits"] = self.estimate.spread
        return pd.DataFrame(columns, pd.Index(self.regions.names, name="part"))

    @property
    def full(self) -> float:
        """The quantity with every region visible."""
        return self.estimate.full

    @property
    def hidden(self) -> float:
        """The quantity with every region hidden."""
        return self.estimate.empty

    @property
    def calls(self) -> int:
        return self.estimate.calls

    @property
    def notes(self) -> list[str]:
        """What a reader must know besides the numbers."""
        hidden = 0.0 if self.box is None else self.hidden
        return notes_on(self.miss, self.regions, hidden, self.estimate.method)

    @property
    def headline(self) -> str:
        return (
            f"{self.quantity}: {self.full:.2f} with all visible, {self.hidden:.2f} with all hidden "
            f"({self.estimate.method}, {self.calls:,} calls)"
        )

    def interactions(self) -> pd.DataFrame:
        """Pairwise Shapley interactions, with no new call. Negative: one stands in for another."""
        names = self.table.index
        return pd.DataFrame(
            interactions(self.estimate.samples(), self.settings["seed"]), names, names
        )

    @property
    def fill(self) -> str:
        """The fill's name, if the game can be rebuilt from that."""
        if self.settings["fill"] not in FILLS:
            raise ValueError(
                f"This result hid its regions with your function {self.settings['fill']}. Add that "
                "to xl.FILLS under this name to go on from it."
            )
        return str(self.settings["fill"])

    def cropped(self, max_side: int = 640) -> Explanation:
        """The same result on just the part of the picture around the regions, at a bounded size."""
        zoom = Zoom(self.regions.box, self.picture.shape, max_side, self.box)
        regions = replace(self.regions, labels=zoom.labels(self.regions.labels), spared=None)
        return replace(
            self,
            picture=zoom.picture(self.picture),
            regions=regions,
            box=self.box and zoom.box(self.box),
        )

    def over_box(self) -> NDArray[np.float64]:
        """The values on a 48 x 48 grid whose middle 40 x 40 cells are the box.

        Each is spread over its region, as the value of an area as large as the box.
        """
        x0, y0, x1, y1 = box = self.box or self.regions.box
        density = np.append(self.estimate.values / self.regions.areas.clip(1) * area(box), 0)
        steps = (np.arange(48) - 3.5) / 40
        places = np.meshgrid(
            y0 + steps * (y1 - y0) - 0.5, x0 + steps * (x1 - x0) - 0.5, indexing="ij"
        )
        return np.asarray(map_coordinates(density[self.regions.labels], places, order=1))

    def plot(self) -> Figure:
        """The picture, the relevance map, the error map, and the values as bars."""
        from ..plots.relevance import relevance_overview

        return relevance_overview(self)

    def to_shap(self) -> shap.Explanation:
        """For shap's bar, waterfall and force plots."""
        import shap

        return shap.Explanation(
            self.estimate.values,
            base_values=self.hidden,
            feature_names=list(self.regions.names),
            error_std=self.estimate.errors,
        )

    def save(self, path: PathLike) -> None:
        """One file, which holds the picture too. `xailab.load` opens it."""
        write_archive(path, "explanation", vars(self))

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Explanation:
        rebuilt: dict[str, Any] = {
            "estimate": Estimate(**content["estimate"]),
            "regions": Regions(**content["regions"]),
            "box": content["box"] and tuple(content["box"]),
        }
        return cls(**content | rebuilt)

    def __repr__(self) -> str:
        return "\n".join([self.headline, *self.notes, self.table.round(3).to_string()])

    def _repr_html_(self) -> str:
        from ..plots.style import NO_MATHS, figure_html, table_html

        notes = "".join(f'<p class="{NO_MATHS}">{html.escape(note)}</p>' for note in self.notes)
        return figure_html(self.plot()) + notes + table_html(self.table)
