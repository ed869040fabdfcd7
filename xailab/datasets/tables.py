"""Label tables: as programs write them, and as people save them, in any usual dialect."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..runs.files import read_text

_SEPARATORS = (";", "\t", ",", "|", " ")


@dataclass(frozen=True)
class Row:
    """One line of a table, able to say where it came from."""

    cells: dict[str, str]
    place: str

    def text(self, column: str) -> str:
        cell = self.cells.get(simplified(column), "")
        if not cell:
            raise ValueError(f"{self.place}: {column} is missing.")
        return cell

    def number(self, column: str) -> float:
        cell = self.text(column)
        if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell):
            raise ValueError(
                f"{self.place}: {column} is {cell!r}, where the comma could mark thousands or "
                "decimals. Write it with a decimal point and no thousands mark."
            )
        try:
            value = float(cell.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise ValueError(f"{self.place}: {column} is {cell!r}, which is not a number.")
        return value

    def whole_number(self, column: str) -> int:
        value = self.number(column)
        if not value.is_integer():
            raise ValueError(f"{self.place}: {column} is {value}, which is not a whole number.")
        return int(value)

    def further_numbers(self) -> list[float]:
        """The cells past the named columns of a table without a header."""
        return [self.number(name) for name in self.cells if name.isdigit()]

    def box(self, columns: Sequence[str]) -> tuple[float, float, float, float]:
        x0, y0, x1, y1 = map(self.number, columns)
        return x0, y0, x1, y1


def read_table(path: Path, required: Sequence[str]) -> list[Row]:
    """The rows under the first line that names every `required` column."""
    lines = read_text(path).splitlines()
    wanted = set(map(simplified, required))
    for start, line in enumerate(lines):
        for separator in _SEPARATORS:
            header = [simplified(cell) for cell in _cells(line, separator)]
            if not wanted <= set(header):
                continue
            if repeated := {name for name in header if name and header.count(name) > 1}:
                raise ValueError(f"{path} has more than one column named {min(repeated)!r}.")
            rows = []
            for place, cells in _filled_lines(path, lines, separator, start + 1):
                if len(cells) > len(header):
                    raise ValueError(f"{place} has more cells than the header has columns.")
                if [simplified(cell) for cell in cells] != header:
                    rows.append(Row(dict(zip(header, cells, strict=False)), place))
            if not rows:
                raise ValueError(f"{path} has a header but no rows.")
            return rows
    raise ValueError(f"{path} has no header line with the columns {', '.join(required)}.")


def read_rows(path: Path, columns: Sequence[str], separator: str | None = None) -> list[Row]:
    """A table that a program wrote: no header, and rows that start with `columns` and may go on."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not a text file in UTF-8.") from None
    rows = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            cells = [cell.strip() for cell in line.split(separator)]
            names = [*map(simplified, columns), *map(str, range(len(columns), len(cells)))]
            rows.append(Row(dict(zip(names, cells, strict=False)), f"{path}, line {number}"))
    return rows


def _filled_lines(
    path: Path, lines: list[str], separator: str, start: int
) -> Iterator[tuple[str, list[str]]]:
    for number, line in enumerate(lines[start:], start + 1):
        # A spreadsheet's #N/A starts like a comment, but it is a damaged row.
        if re.search(r"\w", line) and not re.match(r"\s*(#(?![A-Z/0]+[!?,;\t])|```)", line):
            yield f"{path}, line {number}", _cells(line, separator)


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [cell.rstrip(",") for cell in line.split()]
    row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def simplified(column: str) -> str:
    return re.sub(r"[\W_]", "", column).lower()
