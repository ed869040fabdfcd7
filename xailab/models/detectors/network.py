"""Detectors whose network xailab runs itself, which lets it skip what a mask does not change."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ...images.masking import Masker
from ...images.reading import Picture
from ...runs.fingerprint import digest, weights_digest
from ..borrowing import computing_in, device_and_dtype, evaluating, true_float32, weights_state
from ..incremental.dense import DenseLayers
from ..incremental.lanes import Lanes, batches, lanes_for
from ..incremental.tracing import Incremental
from .base import Detector, Watcher, as_detections
from .gradients import Candidates, OpenNetwork
from .patches import InputPatches, Prepared
from .quality import Detections

# The largest relative error of the outputs that the self-check accepts, by bytes per number.
_TOLERANCES = {4: 1e-3, 2: 0.15}
_KEPT_FRAMES = 256


@dataclass(repr=False, eq=False)
class NetworkDetector(Detector):
    module: Any
    precision: str
    accelerate: bool
    # With `sharing`: the latest frames' references, and the input shapes that have been checked.
    references: dict[str, Detections] | None = None
    checked: set[torch.Size] | None = None

    batch_size = 8
    _label = 0

    def prepare(self, picture: Picture) -> Prepared:
        """The library's own preprocessing."""
        raise NotImplementedError

    def forward(self, pixels: torch.Tensor, prepared: Prepared) -> list[torch.Tensor]:
        """The network up to its last outputs that vary smoothly with the picture."""
        raise NotImplementedError

    def candidates(self, outputs: list[torch.Tensor], prepared: Prepared) -> Candidates:
        """For each picture, the class's boxes in the picture's pixels, and their scores."""
        raise NotImplementedError

    def decode(self, outputs: list[torch.Tensor], prepared: Prepared) -> list[Detections]:
        return [as_detections(*one) for one in self.candidates(outputs, prepared)]

    def opened(self, picture: Picture) -> OpenNetwork:
        prepared = self.prepare(picture)
        return OpenNetwork(
            self.module,
            prepared.pixels,
            prepared.size,
            lambda pixels: self.candidates(self.forward(pixels, prepared), prepared),
            lambda name: "backbone" in name.split("."),
        )

    def configuration(self) -> Any:
        """The plain values that shape the input and the output, beside the weights."""
        raise NotImplementedError

    def disagreement(self, ours: list[torch.Tensor], theirs: list[torch.Tensor]) -> float:
        """The relative difference between two lists of outputs."""
        pairs = zip(ours, theirs, strict=True)
        errors = [(a.float() - b.float()).norm() / b.float().norm().clamp(1e-12) for a, b in pairs]
        return float(torch.stack(errors).max())

    @property
    def is_reduced(self) -> bool:
        return self.precision != "float32" or device_and_dtype(self.module)[1].itemsize < 4

    @property
    def tolerance(self) -> float:  # type: ignore[override]
        # In reduced precision, even a picture's place in its batch can move q a long way.
        return 1.0 if self.is_reduced else Detector.tolerance

    def fingerprint(self) -> dict[str, str | None]:
        return {"weights": weights_digest(self.module), "setup": digest([self.configuration()])}

    def state(self) -> Any:
        return weights_state(self.module)

    def input_size(self, picture: Picture) -> list[int]:
        return list(self.prepare(picture).size[::-1])

    def classes_in_view(
        self, outputs: list[torch.Tensor], prepared: Prepared
    ) -> dict[int, str | int]:
        """The index and name of each class that has a confident candidate."""
        raise NotImplementedError

    def each_class(self, picture: Picture) -> list[tuple[Detector, Detections]]:
        with self.running():
            prepared = self.prepare(picture)
            outputs, detectors = self.forward(prepared.pixels, prepared), [self]
            for index, name in self.classes_in_view(outputs, prepared).items():
                if index != self._label:
                    detectors.append(other := copy.copy(self))
                    other._label, other.by_default = index, False
                    other.settings = self.settings | {"label": name}
            return [(one, one.decode(outputs, prepared)[0]) for one in detectors]

    def sharing(self) -> Detector:
        shared = copy.copy(self)
        shared.references, shared.checked = {}, set()
        return shared

    def reference(self, picture: Picture) -> Detections:
        exact = copy.copy(self)
        exact.precision = "float32"
        if self.references is None:
            return exact.detect([picture])[0]
        if (key := digest([picture])) not in self.references:
            if len(self.references) == _KEPT_FRAMES:
                del self.references[next(iter(self.references))]
            self.references[key] = exact.detect([picture])[0]
        return self.references[key]

    @contextmanager
    def running(self) -> Iterator[None]:
        with self.computing(), evaluating(self.module), true_float32(self.module):
            yield

    @contextmanager
    def computing(self) -> Iterator[None]:
        """The part of `running` that PyTorch keeps for each thread."""
        device, _ = device_and_dtype(self.module)
        with torch.inference_mode(False), torch.no_grad(), computing_in(self.precision, device):
            yield

    def detect(self, pictures: Sequence[Picture]) -> list[Detections]:
        found = []
        with self.running():
            prepared = [self.prepare(picture) for picture in pictures]
            for batch in batches(len(pictures), prepared[0].pixels):
                pixels = torch.cat([prepared[index].pixels for index in batch])
                found += self.decode(self.forward(pixels, prepared[0]), prepared[0])
        return found

    def watch(self, masker: Masker, like: Watcher | None = None) -> Watcher:
        if isinstance(like, Accelerated) and like.window == masker.window:
            return like.for_masker(masker)
        if self.accelerate and (like is None or isinstance(like, Accelerated)):
            try:
                return Accelerated(self, masker)
            except Exception as error:
                # Whatever went wrong, the plain model gives the right answer or its own error.
                self.detect([masker.picture])
                warnings.warn(
                    f"Running the detector in full: {error}", RuntimeWarning, stacklevel=2
                )
        return super().watch(masker)


class Accelerated:
    """A detector on the masked versions of one picture. It checks itself when it is made."""

    def __init__(self, detector: NetworkDetector, masker: Masker) -> None:
        self._detector, self.window = detector, masker.window
        _, dtype = device_and_dtype(detector.module)
        dtype = torch.bfloat16 if detector.precision == "bfloat16" else dtype
        self._dense, self._lanes = DenseLayers(dtype), Lanes(lanes_for(detector.module))
        hidden = np.zeros((1, len(masker.regions)), np.float32)
        with detector.running():
            self._prepared = prepared = detector.prepare(masker.picture)
            self._patches = InputPatches(detector.prepare, prepared, masker)
            with self._dense.mode():
                self._network = Incremental(
                    lambda pixels: detector.forward(pixels, prepared),
                    prepared.pixels,
                    self._patches.rect,
                    dtype,
                )
            if prepared.pixels.shape in (detector.checked or ()):
                return
            plain = detector.forward(detector.prepare(masker(hidden)).pixels, prepared)
            fast = self.outputs(hidden)
        if not detector.disagreement(fast, plain) <= _TOLERANCES[min(4, dtype.itemsize)]:
            raise ValueError("the accelerated model disagrees with the plain one")
        if detector.checked is not None:
            detector.checked.add(prepared.pixels.shape)

    def for_masker(self, masker: Masker) -> Accelerated:
        """The same recording, for another fill or other regions in the same window."""
        other = copy.copy(self)
        other._patches = self._patches.for_masker(masker)
        return other

    def outputs(self, presences: NDArray[np.float32]) -> list[torch.Tensor]:
        """The network's raw outputs. Use it while the detector is `running`."""
        patches = self._patches(presences)
        with self._dense.mode():
            return list(self._network(patches))

    def __call__(self, presences: NDArray[np.float32]) -> list[Detections]:
        shares = batches(len(presences), self._prepared.pixels, self._lanes.count)
        with self._detector.running():
            found = self._lanes.map(self._detect, [presences[share] for share in shares])
        return [one for share in found for one in share]

    def _detect(self, presences: NDArray[np.float32]) -> list[Detections]:
        with self._detector.computing():
            outputs = self.outputs(presences)
            with self._dense.mode():
                return self._detector.decode(outputs, self._prepared)
