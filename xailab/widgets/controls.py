"""The controls that ipywidgets lacks: a picture to point at, a list of parts, and an upload."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import traitlets as traits
from anywidget import AnyWidget
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_hex
from numpy.typing import NDArray

from ..images.boxes import Box
from ..images.reading import Picture
from ..plots.raster import jpeg
from ..shapley.estimation import Estimate

MAX_UPLOAD = 200 * 2**20


def _source(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


def _synced(trait: Any) -> Any:
    return trait.tag(sync=True)


class Canvas(AnyWidget):
    """`respond` gets a clicked "mark" or "region", a dragged "box" or a painted "stroke"."""

    _esm, _css = _source("canvas.js"), _source("style.css")
    image, labels = _synced(traits.Bytes()), _synced(traits.Bytes())
    marks, tips, size = (_synced(traits.List()) for _ in range(3))
    title = _synced(traits.Unicode())
    tool = _synced(traits.Unicode())
    aspect = _synced(traits.Float(1))

    def __init__(
        self,
        title: str,
        size: Sequence[int],
        respond: Callable[[str, Any], object] | None = None,
        tool: str = "",
    ) -> None:
        super().__init__(
            title=title, size=list(size), tool=tool, layout={"max_width": "100%", "margin": "0"}
        )
        self.respond, self._shape = respond or (lambda *_: None), (1, 1)
        self.on_msg(lambda _, content, __: self.respond(*content.popitem()))

    def show(self, picture: Picture) -> None:
        self._shape = picture.shape[0], picture.shape[1]
        with self.hold_sync():
            self.image, self.aspect = jpeg(picture), picture.shape[1] / picture.shape[0]

    def set_regions(self, labels: NDArray[np.int16]) -> None:
        """They cover the picture, and `tips` has a text for each."""
        high, low = np.divmod(labels + 1, 256)
        self.labels = cv2.imencode(".png", np.dstack([0 * low, high, low]).astype(np.uint8))[
            1
        ].tobytes()

    def set_marks(self, marks: Sequence[tuple[Box, str, str]], shape: Sequence[int] = ()) -> None:
        """Each is a box in the pixels of `shape`, a button's text, and "chosen" or "found"."""
        sides = np.tile((shape or self._shape)[1::-1], 2)
        self.marks = [
            {"box": (box / sides).clip(0, 1).tolist(), "text": text, "look": look}
            for box, text, look in marks
        ]


class PartList(AnyWidget):
    """Each part's presence in 0..1, and its value with a whisker of two standard errors."""

    _esm = _source("part_list.js")
    names, presence, bars = (_synced(traits.List()) for _ in range(3))
    editable = _synced(traits.Bool(True))

    def set_parts(self, names: Sequence[str]) -> None:
        with self.hold_sync():
            self.names, self.presence, self.bars = list(names), [1.0] * len(names), []

    def set_presence(self, name: str, presence: float) -> None:
        pairs = zip(self.names, self.presence, strict=True)
        self.presence = [presence if one == name else before for one, before in pairs]

    def show(self, estimate: Estimate, colours: ScalarMappable) -> None:
        values, reaches = estimate.values, 2 * estimate.errors
        low, high = min(0, (values - reaches).min()), max(0, (values + reaches).max())

        def span(*ends: float) -> list[float]:
            return sorted(float(100 * (end - low) / ((high - low) or 1)) for end in ends)

        self.bars = [
            {
                "bar": span(0, value),
                "whisker": span(value - reach, value + reach),
                "colour": to_hex(tuple(colour)),
                "text": f"{value:+.3f} ± {reach:.3f}",
            }
            for value, reach, colour in zip(values, reaches, colours.to_rgba(values), strict=True)
        ]


class Uploader(AnyWidget):
    """`respond` gets a file's name and its content, or None if that is past `MAX_UPLOAD`."""

    _esm = _source("uploader.js")

    def __init__(self, respond: Callable[[str, bytes | None], object]) -> None:
        super().__init__()
        self.respond, self._content = respond, bytearray()
        self.on_msg(lambda _, about, pieces: self.receive(**about, piece=pieces[0]))

    def receive(self, name: str, size: int, start: int, piece: bytes) -> None:
        self._content[start:] = piece
        if len(self._content) < size <= MAX_UPLOAD:
            self.send({"next": len(self._content)})
            return
        content, self._content = bytes(self._content), bytearray()
        self.send({"next": 0})
        self.respond(name, content if size <= MAX_UPLOAD else None)
