"""A folder that holds the finished pieces of one long run."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from .files import PathLike, atomic, plain, read_archive, stamp, unstamp, write_archive
from .fingerprint import differences, digest

MANIFEST = "run.json"


class RunMismatchError(ValueError):
    """The folder holds work that was done with other weights, data or settings."""


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def manifest(self) -> tuple[str, dict[str, Any]]:
        """The kind of run, and the weights, data and settings that it was started with."""
        file = self.path / MANIFEST
        if not file.exists():
            raise FileNotFoundError(f"{self.path} holds no xailab run: it has no {MANIFEST}.")
        try:
            document = json.loads(file.read_bytes())
            document = {key: document[key] for key in ("kind", "format", "content")}
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(
                f"{file} is damaged. Restore it from a copy, or start again in another folder."
            ) from error
        return unstamp(document, file)

    @property
    def holds_work(self) -> bool:
        return any(next(self.path.glob(one), None) for one in ("pieces/*.npz", "*.safetensors"))

    def has(self, key: str) -> bool:
        return self._file(key).exists()

    def read(self, key: str) -> dict[str, Any]:
        return read_archive(self._file(key))[1]

    def write(self, key: str, content: Mapping[str, Any]) -> None:
        write_archive(self._file(key), "piece", content)

    def refuse(self, phrases: list[str]) -> None:
        """Raise if there is any difference between the stored run and the wanted one."""
        if phrases:
            raise RunMismatchError(
                f"{self.path} holds a different run: {'; '.join(phrases)}. "
                "Choose another folder, or delete this one to start again."
            )

    def _file(self, key: str) -> Path:
        # Keys come from users' file names, so they never become paths themselves.
        return self.path / "pieces" / f"{digest([key])}.npz"


@contextmanager
def open_run(out: PathLike, kind: str, identity: Mapping[str, Any]) -> Iterator[RunFolder]:
    """Lock `out` for a run. A second run waits its turn, and a different one is refused."""
    folder = RunFolder(Path(out).expanduser().resolve())
    if folder.holds_work and not (folder.path / MANIFEST).exists():
        folder.refuse([f"it has saved work, but no {MANIFEST} to say whose"])
    if (folder.path / MANIFEST).exists():
        folder.manifest()
    folder.path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.path / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        logging.getLogger("xailab").warning("Waiting for another run that is using %s.", out)
        lock.acquire()
    try:
        text = json.dumps(stamp(kind, identity), default=plain, indent=1)
        if (folder.path / MANIFEST).exists() and folder.holds_work:
            stored_kind, stored = folder.manifest()
            folder.refuse(differences({"kind": stored_kind}, {"kind": kind}))
            folder.refuse(differences(stored, json.loads(text)["content"]))
        else:
            # A start that failed before it had done anything must not block the corrected call.
            with atomic(folder.path / MANIFEST) as partial:
                partial.write_text(text, encoding="utf-8")
        for place in (folder.path, folder.path / "pieces"):
            for left_by_a_kill in place.glob(".*.partial"):
                left_by_a_kill.unlink()
        yield folder
    finally:
        lock.release()
