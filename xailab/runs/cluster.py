"""Hand tasks to Dask. Workers only compute; the caller alone writes to the run's folder."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from distributed import WorkerPlugin, as_completed, get_worker

_RETRIES = 2


class _Resident(WorkerPlugin):
    """Carries the work, and so the model, once to each worker, including ones that join later."""

    def __init__(self, work: Callable[[Any], Any]) -> None:
        self.work = work

    def setup(self, worker: Any) -> None:
        # A model holds state while it is being explained, so a worker's threads take turns.
        self.turn = threading.Lock()


def _work_on(task: Any, name: str) -> Any:
    resident: Any = get_worker().plugins[name]
    with resident.turn:
        return resident.work(task)


def map_on_cluster(
    client: Any, work: Callable[[Any], Any], tasks: Mapping[str, Any]
) -> Iterator[tuple[str, Any]]:
    """Each key with `work(task)`, in the order in which they finish."""
    name = f"xailab-{uuid.uuid4().hex}"
    client.register_plugin(_Resident(work), name=name)
    futures = client.map(_work_on, list(tasks.values()), name=name, pure=False, retries=_RETRIES)
    keys = {future.key: key for future, key in zip(futures, tasks, strict=True)}
    try:
        for future in as_completed(futures):
            result = future.result()
            # Dask would compute a result that is still held again if its worker died.
            future.release()
            yield keys[future.key], result
    finally:
        client.cancel(futures)
        client.unregister_worker_plugin(name)
