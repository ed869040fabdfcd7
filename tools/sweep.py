"""Run one notebook at every point of a grid of parameters."""

from __future__ import annotations

import csv
import itertools
import json
import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from xailab.runs.files import read_text, save_table, unguarded
from xailab.runs.fingerprint import digest
from xailab.runs.folder import open_run

from .notebooks import (
    check_names,
    declared_parameters,
    notebook_file,
    profile_parameters,
    read_yaml,
    run_notebook,
)

MAX_POINTS = 10_000
_KEYS = ("notebook", "profile", "fixed", "grid", "out")


@dataclass(frozen=True)
class Sweep:
    notebook: Path
    fixed: dict[str, Any]
    points: list[dict[str, Any]]
    out: Path

    @classmethod
    def read(cls, file: Path) -> Sweep:
        plan = read_yaml(file)
        check_names(f"key of {file}", plan, _KEYS)
        grid, fixed = plan.get("grid"), plan.get("fixed") or {}
        if not (
            plan.get("notebook") and grid and isinstance(grid, dict) and isinstance(fixed, dict)
        ):
            raise ValueError(
                f"{file} needs a notebook, and a grid of parameters with lists of values."
            )
        notebook = notebook_file(str(plan["notebook"]))
        defaults = declared_parameters(notebook)
        check_names(f"parameter of {notebook.name}", [*grid, *fixed], defaults)
        axes = [values if isinstance(values, list) else [values] for values in grid.values()]
        if not 0 < math.prod(map(len, axes)) <= MAX_POINTS:
            raise ValueError(f"The grid in {file} must have between 1 and {MAX_POINTS:,} points.")
        inherited = (
            profile_parameters(str(plan["profile"]), notebook) if plan.get("profile") else {}
        )
        return cls(
            notebook,
            {name: value for name, value in (inherited | fixed).items() if name not in grid},
            [dict(zip(grid, values, strict=True)) for values in itertools.product(*axes)],
            Path(plan.get("out") or Path("runs", "sweeps", file.stem)),
        )

    def run(self) -> pd.DataFrame:
        """Every point's summary in one table, also saved as table.csv. A failure is a row too.

        Finished points are skipped, and failed ones are tried again.
        """
        cells = json.loads(self.notebook.read_bytes())["cells"]
        code = digest("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
        identity = {"notebook": self.notebook.name, "code": code, "fixed": self.fixed}
        rows = []
        with open_run(self.out, "sweep", identity) as folder:
            for point in self.points:
                key = json.dumps(point, sort_keys=True, default=str)
                label = ", ".join(f"{name} {value}" for name, value in point.items())
                place = folder.path / "points" / digest([key])
                about = {"point": label, **point, "folder": f"points/{place.name}"}
                try:
                    if not folder.has(key):
                        run_notebook(self.notebook, self.fixed | point, place, place)
                        folder.write(key, {"rows": _summary(place)})
                except Exception as error:
                    reason = str(getattr(error, "evalue", None) or error or type(error).__name__)
                    logging.getLogger("xailab").warning("The point %s failed: %s", label, reason)
                    rows.append(about | {"failure": reason})
                else:
                    rows += [about | row for row in folder.read(key)["rows"] or [{}]]
            table = pd.DataFrame(rows).reindex(columns=[*about, "measure", "value", "failure"])
            save_table(table, folder.path / "table.csv")
        return table


def _summary(place: Path) -> list[dict[str, Any]]:
    files = sorted(place.glob("*-summary.csv"))
    rows = (row for file in files for row in csv.DictReader(read_text(file).splitlines()))
    return [
        {"measure": unguarded(row["measure"]), "value": float(row["value"] or "nan")}
        for row in rows
    ]
