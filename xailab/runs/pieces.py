"""Do the pieces of a run that are still missing, here or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tqdm.auto import tqdm

from .folder import RunFolder


def finish_pieces(
    folder: RunFolder,
    work: Callable[[Any], Mapping[str, Any]],
    tasks: Mapping[str, Any],
    *,
    description: str,
    client: Any = None,
    progress: bool = True,
    is_done: Callable[[str], bool] | None = None,
) -> None:
    """Save `work(task)` under each key that is not done yet, as soon as it is ready."""
    missing = {key: task for key, task in tasks.items() if not (is_done or folder.has)(key)}
    if not missing:
        return
    results: Iterator[tuple[str, Mapping[str, Any]]]
    if client is None:
        results = ((key, work(task)) for key, task in missing.items())
    else:
        from .cluster import map_on_cluster

        results = map_on_cluster(client, work, missing)
    done = len(tasks) - len(missing)
    for key, content in tqdm(results, description, len(tasks), initial=done, disable=not progress):
        folder.write(key, content)
