"""Files that are written atomically, carry a format version and hold no pickles."""

from __future__ import annotations

import io
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import charset_normalizer
import numpy as np

from .migrations import MIGRATIONS

if TYPE_CHECKING:
    import pandas as pd

PathLike: TypeAlias = str | os.PathLike[str]

FORMAT_VERSION = 2
_ARRAY = "__array__"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """A temporary path that replaces `path` only once it has been written in full."""
    target = Path(path).expanduser()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        # Some writers make their file private, whatever the user's umask.
        partial.touch()
        mode = partial.stat().st_mode
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.chmod(mode)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def read_text(path: Path) -> str:
    """The text of a file that a person, Windows or a spreadsheet saved."""
    matches = charset_normalizer.from_path(
        path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    )
    # Text is hardly ever valid UTF-8 by chance, however odd its letters look.
    is_utf_8 = (
        one for one in matches if "utf_8" in one.could_be_from_charset and "\0" not in str(one)
    )
    match = next(is_utf_8, matches.best())
    if match is None:
        raise ValueError(f"{path} is not a text file in UTF-8, UTF-16 or Windows-1252.")
    return str(match).replace("\r\n", "\n").replace("\r", "\n")


def stamp(kind: str, content: Mapping[str, Any]) -> dict[str, Any]:
    """Wrap `content` with what it is and the format version."""
    return {"kind": kind, "format": FORMAT_VERSION, "content": content}


def unstamp(document: Mapping[str, Any], path: PathLike) -> tuple[str, dict[str, Any]]:
    """The kind and content of a stamped document, in the present format."""
    if document["format"] > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {document['format']}, and this xailab reads up to "
            f"{FORMAT_VERSION}. Upgrade xailab."
        )
    for version in range(document["format"], FORMAT_VERSION):
        MIGRATIONS[version](document["kind"], document["content"])
    return document["kind"], document["content"]


def write_archive(path: PathLike, kind: str, content: Mapping[str, Any]) -> None:
    """Save nested JSON values, dataclasses and NumPy arrays as one .npz file."""
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name = f"array{len(arrays)}"
            arrays[name] = value
            return {_ARRAY: name}
        return vars(value) if is_dataclass(value) else plain(value)

    header = json.dumps(stamp(kind, content), default=set_aside).encode()
    with atomic(path) as partial, partial.open("wb") as file:
        np.savez_compressed(
            file, allow_pickle=False, header=np.frombuffer(header, np.uint8), **arrays
        )


def read_archive(path: PathLike) -> tuple[str, dict[str, Any]]:
    """The kind and content that `write_archive` saved."""
    content = io.BytesIO(Path(path).expanduser().read_bytes())
    try:
        with np.lib.npyio.NpzFile(content) as archive:
            document = json.loads(
                archive["header"].tobytes(),
                object_hook=lambda item: archive[item[_ARRAY]] if _ARRAY in item else item,
            )
    except MemoryError:
        raise
    except Exception as error:
        # zipfile, zlib and NumPy each have errors of their own for bytes that make no sense.
        raise damaged(path) from error
    return unstamp(document, path)


def damaged(path: PathLike) -> ValueError:
    return ValueError(
        f"{path} is damaged, or is not a file that xailab saved. Restore it from a copy, or delete "
        "it and make it again."
    )


def plain(value: Any) -> Any:
    """The JSON form of the NumPy values and paths that settings tend to hold."""
    if isinstance(value, (np.generic, np.ndarray)):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"Cannot save a {type(value).__name__}.")


def unguarded(cell: str) -> str:
    """The text that `save_table` was given for a cell."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def save_table(table: pd.DataFrame, path: PathLike) -> None:
    """Write a CSV file in which no text is taken for a formula by a spreadsheet.

    Parameters
    ----------
    table : DataFrame
        A named index is written too.
    path : path

    Examples
    --------
    >>> xl.save_table(pd.DataFrame({"name": ["=1+1"]}), folder / "names.csv")
    >>> (folder / "names.csv").read_text().split()
    ['name', "'=1+1"]
    """

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell

    flat = table.reset_index(drop=not any(table.index.names))
    with atomic(path) as partial:
        flat.map(as_text).rename(columns=as_text).to_csv(partial, index=False, float_format="%.6g")
