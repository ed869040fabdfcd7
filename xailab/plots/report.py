"""Where a notebook puts its figures and tables."""

from __future__ import annotations

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from ..runs.files import PathLike, atomic, save_table
from .style import caption


class Report:
    """Saves a notebook's figures and tables, as `<notebook>-<name>.<type>`.

    Parameters
    ----------
    folder : path or None
        With None it saves nothing.
    notebook : str

    Examples
    --------
    >>> table = xl.Report(folder, "mine").table("values", pd.DataFrame({"q": [0.9]}))
    >>> (folder / "mine-values.csv").exists()
    True
    """

    def __init__(self, folder: PathLike | None, notebook: str) -> None:
        self._stem = None if folder is None else Path(folder) / notebook

    def figure(self, name: str, figure: Figure, data: str = "", *, vector: bool = False) -> Figure:
        """Save a PNG, with `data` (what it shows) added to its caption; `vector` adds a PDF."""
        if data:
            caption(figure, data)
        for kind in ("png", "pdf")[: 1 + vector] if self._stem else ():
            with atomic(f"{self._stem}-{name}.{kind}") as partial:
                # Without a date, the same figure gives the same file.
                figure.savefig(
                    partial,
                    format=kind,
                    dpi=100,
                    metadata={"CreationDate": None} if kind == "pdf" else None,
                )
        return figure

    def table(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        if self._stem:
            save_table(table, f"{self._stem}-{name}.csv")
        return table

    def summary(self, numbers: pd.Series) -> None:
        """The notebook's headline numbers, which a sweep gathers from all its points."""
        self.table("summary", pd.DataFrame({"measure": numbers.index, "value": numbers.to_numpy()}))
