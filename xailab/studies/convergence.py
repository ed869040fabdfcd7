"""How each estimator's values settle as its samples grow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..datasets.records import Pedestrian
from ..methods.detection import check_options, choose_players
from ..methods.detection_game import MARGIN, DetectionGame
from ..models.detectors.base import Detector
from ..models.detectors.loading import load_detector
from ..runs.files import PathLike
from ..runs.folder import RunFolder
from ..shapley.estimation import Estimate, estimate
from .pedestrian_runs import read_index, read_pieces, run_over_pedestrians

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GAME = ["level", "fill"]
_COLUMNS = ["pedestrian", *_GAME, "method", "samples", "part", "relevance", "exact"]


@dataclass(frozen=True, eq=False, repr=False)
class Convergence:
    """`table` has each estimate of each part; `left_out` says who is not in it, and why."""

    table: pd.DataFrame
    left_out: dict[str, str]
    settings: dict[str, Any]

    @classmethod
    def read(cls, folder: RunFolder, index: dict[str, Any] | None = None) -> Convergence:
        index = index or read_index(folder)
        rows, left_out = [], {}
        for key, piece in read_pieces(folder, index["keys"]):
            if "rows" in piece:
                rows += [[key, *row] for row in piece["rows"]]
            else:
                left_out[key] = piece.get("skipped") or piece["left out"]
        return cls(
            pd.DataFrame(rows, columns=_COLUMNS),
            left_out,
            folder.manifest()[1] | {"data": index["data"]},
        )

    @property
    def means(self) -> pd.DataFrame:
        """Each part's mean relevance, for each game, method and number of samples."""
        return self.table.groupby([*_GAME, "method", "samples", "part"], sort=False)[
            ["relevance"]
        ].mean()

    @property
    def errors(self) -> pd.DataFrame:
        """Mean relative L2 distances: from the exact values, where those were affordable, and
        from the same method's own values at its most samples.
        """
        table, series = self.table, ["pedestrian", *_GAME, "method"]
        final = table.groupby([*series, "part"])["relevance"].transform("last")
        distances = {}
        for name, reference in {
            "true error": table["exact"],
            "distance from own final": final,
        }.items():
            squares = table.assign(gap=(table["relevance"] - reference) ** 2, norm=reference**2)
            sums = squares.groupby([*series, "samples"])[["gap", "norm"]].sum(min_count=1)
            distances[name] = (sums["gap"] / sums["norm"].replace(0, np.nan)) ** 0.5
        return pd.DataFrame(distances).groupby([*_GAME, "method", "samples"]).mean()

    def plot(self) -> Figure:
        from ..plots.convergence import convergence_figure

        return convergence_figure(self)

    def __repr__(self) -> str:
        return self.errors.round(3).to_string()


def run_convergence(
    detector: Any,
    pedestrians: Sequence[Any],
    out: PathLike,
    *,
    levels: Sequence[int] = (1, 3),
    fills: Sequence[str] = ("inpaint", "image-noise"),
    methods: Sequence[str] = ("kernel", "beta", "auto"),
    max_samples: int = 512,
    margin: float = MARGIN,
    match: str = "best",
    seed: int = 0,
    client: Any = None,
    progress: bool = True,
) -> Convergence:
    """Each method at 8, 16, ... `max_samples` samples, saved in `out` as each pedestrian finishes.

    All sizes and methods share one game, so no coalition is paid for twice.
    """
    for level, fill, method in product(levels, fills, methods):
        check_options(level, fill, margin, match, method, max_samples, seed, None)
    if max_samples < 8:
        raise ValueError(f"max_samples must be at least 8; got {max_samples}.")
    options = {
        "levels": levels, "fills": fills, "methods": methods, "max_samples": max_samples,
        "margin": margin, "match": match, "seed": seed,
    }  # fmt: skip
    analysis = partial(_curves, options=options)
    folder, index = run_over_pedestrians(
        "convergence",
        analysis,
        load_detector(detector),
        pedestrians,
        out,
        options,
        client=client,
        progress=progress,
    )
    return Convergence.read(folder, index)


def _curves(detector: Detector, person: Pedestrian, options: dict[str, Any]) -> dict[str, Any]:
    seed, most = options["seed"], options["max_samples"]
    rows: list[list[Any]] = []
    for level, fill in product(options["levels"], options["fills"]):
        regions = choose_players(person.image, person.box, level, person.regions, None)
        game = DetectionGame(
            detector,
            person.image,
            person.box,
            regions,
            fill,
            seed,
            margin=options["margin"],
            match=options["match"],
        )
        if game.miss or regions.note:
            return {"left out": f"missed: {game.miss}" if game.miss else regions.note}
        n = game.n_players
        exact = estimate(game, n, "exact").values if 2**n <= most else np.full(n, np.nan)
        for method in options["methods"]:
            found: Estimate | None = None
            for samples in (2**power for power in range(3, most.bit_length())):
                earlier = found if method == "auto" else None
                found = estimate(game, n, method, samples, seed, resume=earlier, sizes=game.sizes)
                columns = zip(regions.names, found.values, exact, strict=True)
                rows += [[level, fill, method, samples, *values] for values in columns]
    return {"rows": rows}
