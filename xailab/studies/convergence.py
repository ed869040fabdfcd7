"""How each estimator's values settle as its samples grow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import pandas as pd

from ..body.parts import at_level
from ..body.segment import Segmenter, Segmenting
from ..checks import name_of
from ..datasets.records import Pedestrian
from ..images.fills import Fill
from ..methods.hiding import Masking
from ..models.detectors.base import Detector
from ..models.detectors.loading import load_detector
from ..runs.files import PathLike
from ..runs.folder import RunFolder
from ..shapley.estimation import Estimate, MethodName, Sampling, estimate
from .pedestrian_runs import PedestrianRun, read_index, read_pieces
from .study import game_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GAME = ["level", "fill"]
_COLUMNS = ["pedestrian", *_GAME, "method", "samples", "part", "relevance", "exact"]


@dataclass(frozen=True, eq=False, repr=False)
class Convergence:
    """How each estimator's values settle as the samples double, from `run_convergence`.

    Attributes
    ----------
    table : DataFrame
        Each estimate of each part. `means` and `errors` summarise it.
    left_out : dict
        Who is not in the table, and why.
    settings : dict

    Examples
    --------
    >>> options = {"levels": [3], "fills": ["inpaint"], "max_samples": 8}
    >>> curves = xl.run_convergence(detector, people[:1], folder / "curves", **options)
    >>> "true error" in curves.errors
    True
    """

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
        """Mean relative L2 distances: from the exact values, where everyone's were affordable,
        and from the same method's own values at its most samples.
        """
        table, series = self.table, ["pedestrian", *_GAME, "method"]
        final = table.groupby([*series, "part"])["relevance"].transform("last")
        # Those who show few parts are the easy ones, and must not stand for the rest.
        exact = table["exact"].where(
            table.groupby(_GAME)["exact"].transform(lambda values: values.notna().all())
        )
        distances = {}
        for name, reference in {"true error": exact, "distance from own final": final}.items():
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
    segmenter: str | Segmenter | None = None,
    fills: Sequence[str | Fill] = ("inpaint", "image-noise"),
    methods: Sequence[str] = ("kernel", "beta", "auto"),
    max_samples: int = 512,
    margin: float | Literal["auto"] = "auto",
    match: Literal["best", "dice"] = "best",
    seed: int = 0,
    client: Any = None,
    progress: bool = True,
) -> Convergence:
    """Run each method at 8, 16, ... `max_samples` samples, saving each pedestrian as they finish.

    All sizes and methods share one game, so no coalition is paid for twice. Pedestrians who are
    missed, or whose part map failed, are left out.

    Parameters
    ----------
    detector, pedestrians, out, segmenter, margin, match, seed, client, progress
        As in `run_study`.
    levels, fills, methods : sequences
        Each combination is run. Each level merges the parts of the finest.
    max_samples : int

    Returns
    -------
    Convergence

    Examples
    --------
    >>> options = {"levels": [3], "fills": ["inpaint"], "max_samples": 8}
    >>> curves = xl.run_convergence(detector, people[:1], folder / "curves", **options)
    >>> "true error" in curves.errors
    True
    """
    if not (len(levels) and len(fills) and len(methods)):
        raise ValueError("levels, fills and methods must not be empty.")
    segmenting = min(
        (Segmenting(level, segmenter) for level in levels), key=lambda one: one.level or 0
    )
    maskings = [Masking(fill, margin, match) for fill in fills]
    samplings = [Sampling(method, max_samples, seed) for method in methods]
    if max_samples < 8:
        raise ValueError(f"max_samples must be at least 8; got {max_samples}.")
    settings = {
        "level": None, "levels": levels, "fills": list(map(name_of, fills)), "methods": methods,
        "max_samples": max_samples, "margin": margin, "match": match, "seed": seed,
    }  # fmt: skip
    analysis = partial(_curves, levels=levels, maskings=maskings, samplings=samplings)
    run = PedestrianRun(
        "convergence", analysis, load_detector(detector), segmenting, fills, settings
    )
    return Convergence.read(*run.run(pedestrians, out, client, progress))


def _curves(
    detector: Detector,
    person: Pedestrian,
    levels: Sequence[int],
    maskings: Sequence[Masking],
    samplings: Sequence[Sampling],
) -> dict[str, Any]:
    assert person.regions is not None
    if person.regions.note:
        return {"left out": person.regions.note}
    seed, most = samplings[0].seed, samplings[0].budget
    rows: list[list[Any]] = []
    for level, masking in product(levels, maskings):
        merged = replace(person, regions=at_level(person.regions, level))
        game = game_of(detector, merged, masking, seed)
        if game.miss:
            return {"left out": f"missed: {game.miss}"}
        n = game.n_players
        exact = estimate(game, n, "exact").values if 2**n <= most else np.full(n, np.nan)
        for method in (cast(MethodName, sampling.method) for sampling in samplings):
            found: Estimate | None = None
            for samples in (2**power for power in range(3, most.bit_length())):
                earlier = found if method == "auto" else None
                found = estimate(game, n, method, samples, seed, resume=earlier, sizes=game.sizes)
                columns = zip(game.regions.names, found.values, exact, strict=True)
                rows += [[level, name_of(masking.fill), method, samples, *one] for one in columns]
    return {"rows": rows}
