"""Two batches side by side, each on half of PyTorch's threads.

That is quicker than one after the other on all of them: one batch's Python runs during the
other's arithmetic, and no core waits for another.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

LANES = 2
_THREAD_SAFE_LIBRARIES = {"torch", "torchvision", "transformers", "timm"}
# Bigger batches only spill out of a CPU's cache.
_BATCH_PIXELS = 1_200_000

Given = TypeVar("Given")
Made = TypeVar("Made")


def lanes_for(model: torch.nn.Module) -> int:
    """One, if the model has hooks or a user's own code: either may keep state within a pass."""
    for part in model.modules():
        hooks = [*part._forward_pre_hooks.values(), *part._forward_hooks.values()]
        origins = [getattr(code, "__module__", None) or "" for code in (part.forward, *hooks)]
        if origins[0].split(".")[0] not in _THREAD_SAFE_LIBRARIES:
            return 1
        if any(origin != "transformers.utils.output_capturing" for origin in origins[1:]):
            return 1
    return LANES


def batches(count: int, pixels: torch.Tensor, lanes: int = 1) -> list[NDArray[np.int_]]:
    """Which of `count` inputs like `pixels` run together, so that `lanes` have equal work."""
    if pixels.device.type != "cpu":
        return [np.arange(count)]
    most = max(1, _BATCH_PIXELS // math.prod(pixels.shape[2:]))
    return np.array_split(np.arange(count), min(count, lanes * math.ceil(count / (lanes * most))))


class Lanes:
    def __init__(self, count: int) -> None:
        self.count = count
        self._workers = ThreadPoolExecutor(count, "xailab")

    def map(self, work: Callable[[Given], Made], items: Sequence[Given]) -> list[Made]:
        threads = torch.get_num_threads()
        if min(self.count, threads, len(items)) < LANES:
            return [work(item) for item in items]

        def on_a_share(item: Given) -> Made:
            if torch.get_num_threads() != threads // LANES:
                torch.set_num_threads(threads // LANES)
            return work(item)

        futures = []
        try:
            for item in items:
                futures.append(self._workers.submit(on_a_share, item))
            return [future.result() for future in futures]
        finally:
            # Even after an interrupt, nothing may still use the model when it is handed back.
            wait([future for future in futures if not future.cancel()])
            # The count is each thread's own, but the last one set is what new threads start with.
            torch.set_num_threads(threads)
