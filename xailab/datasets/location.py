"""Where data lives: the user's folder, else XAILAB_DATA, else the cache, filled on first use."""

from __future__ import annotations

import os
import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pooch
from filelock import FileLock

from ..runs.files import PathLike

TIMEOUT_SECONDS = 30.0


@dataclass(frozen=True)
class Download:
    url: str
    checksum: str | None
    into: str = ""

    @property
    def file_name(self) -> str:
        return self.url.rsplit("/", 1)[1]


def cache_folder() -> Path:
    return Path(os.environ.get("XAILAB_CACHE") or pooch.os_cache("xailab"))


def locate(name: str, folder: PathLike | None, downloads: Sequence[Download] = ()) -> Path:
    """The folder of the data set `name`, downloaded if it has `downloads` and is nowhere yet."""
    if folder is not None:
        if not Path(folder).expanduser().is_dir():
            raise FileNotFoundError(f"The folder {folder} does not exist.")
        return Path(folder).expanduser()
    mount = os.environ.get("XAILAB_DATA")
    if mount and (Path(mount).expanduser() / name).is_dir():
        return (Path(mount).expanduser() / name).resolve()
    cached = cache_folder() / name
    if not cached.is_dir():
        if not downloads:
            raise FileNotFoundError(
                f"{name} cannot be downloaded for you. Get it from its makers, then pass its "
                f"folder, or put it at {cached} or at $XAILAB_DATA/{name}."
            )
        _download(downloads, cached)
    return cached


def _download(downloads: Sequence[Download], target: Path) -> None:
    inbox = target.parent / "downloads" / target.name
    inbox.mkdir(parents=True, exist_ok=True)
    # The folder appears whole or not at all, so an interrupted download is never taken for data.
    with FileLock(inbox / ".lock"), tempfile.TemporaryDirectory(dir=inbox) as scratch:
        if target.is_dir():
            return
        staged = Path(scratch) / target.name
        for item in downloads:
            try:
                downloader = pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT_SECONDS)
                file = pooch.retrieve(
                    item.url, item.checksum, item.file_name, inbox, downloader=downloader
                )
                if item.file_name.endswith(".zip") and not zipfile.is_zipfile(file):
                    # A sign-in page, say. Kept, it would be taken for the download ever after.
                    Path(file).unlink()
                    raise zipfile.BadZipFile
            except (OSError, ValueError, zipfile.BadZipFile) as error:
                wanted = " and ".join(each.url for each in downloads)
                raise OSError(
                    f"Could not download {item.file_name} ({type(error).__name__}). Put {wanted} "
                    f"in {inbox}, or the unpacked data in $XAILAB_DATA/{target.name}."
                ) from error
            (staged / item.into).mkdir(parents=True, exist_ok=True)
            if item.file_name.endswith(".zip"):
                shutil.unpack_archive(file, staged / item.into)
            else:
                shutil.copy(file, staged / item.into)
        staged.rename(target)
