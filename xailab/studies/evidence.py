"""One class's evidence: its maps' peaks as patches, grouped into kinds, and each kind tested."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist
from torch import Tensor

from ..datasets.records import Sign
from ..images.boxes import Box, Window, window
from ..images.reading import Picture
from ..methods.mapping import Mapping, class_maps
from ..models.classifiers.classifier import Classifier
from ..statistics import rate_with_interval

THUMBNAIL, _PATCH_THUMBNAIL = 96, 48
_PEAKS, _LEAST_PEAK = 3, 0.3
# A patch's side, as shares of the picture's. The margin allows for a map that is a little off.
_SIDES, _MARGIN = (0.2, 0.4), 1.6
_KINDS, _EXAMPLES = 4, 6
# In the units of `_looks`, by which two patches with no colour in common lie about 1.5 apart.
_EFFECT_WEIGHT, _DISTINCT = 2, 0.6
_SCREENINGS, _TRIALS = 2, 24
# A patch whose centre is this near a side, as a share of the picture, is at the edge already.
_EDGE = 0.2
_BATCH_SIZE = 8


@dataclass(frozen=True)
class _Patch:
    image: int
    top: int
    left: int
    side: int

    @property
    def window(self) -> Window:
        return slice(self.top, self.top + self.side), slice(self.left, self.left + self.side)

    def centre(self, size: Sequence[int]) -> NDArray[np.float64]:
        """Down and across, as shares of the picture."""
        return (np.array([self.top, self.left]) + self.side / 2) / size

    def aside(self, size: Sequence[int]) -> _Patch:
        """Where it is if that is at an edge, and otherwise in the nearest corner."""
        centre = self.centre(size)
        if (np.abs(centre - 0.5) >= 0.5 - _EDGE).any():
            return self
        top, left = ((centre > 0.5) * (np.array(size) - self.side)).tolist()
        return _Patch(self.image, top, left, self.side)


def thumbnail(picture: NDArray[Any], side: int = THUMBNAIL) -> NDArray[np.uint8]:
    """Of a picture, or of a map in 0..1, with that long side."""
    pixels = picture if picture.dtype == np.uint8 else np.rint(picture * 255).astype(np.uint8)
    size = [max(1, round(length * side / max(pixels.shape[:2]))) for length in pixels.shape[1::-1]]
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)


class ClassEvidence:
    """`signs` are of one class, and `hosts` of the others."""

    def __init__(
        self, model: Classifier, mapping: Mapping, signs: list[Sign], hosts: list[Sign]
    ) -> None:
        self._model, self._precision, self._signs = model, mapping.precision, signs
        self._label = signs[0].label
        self._rng = np.random.default_rng([mapping.seed, self._label])
        self._inputs, pictures = model.inputs_and_pictures(signs)
        self._pictures, self._size = pictures.numpy(), tuple(self._inputs.shape[2:])
        self._hosts = model.inputs(hosts) if hosts else self._inputs[:0]
        self._host_tracks = [host.track or host.key for host in hosts]
        target = torch.tensor([[self._label]])
        runs = [class_maps([mapping], model, one[None], target) for one in self._inputs]
        self._maps = np.stack([maps[0][0, 0].numpy() for maps, _, _ in runs])
        self._logits = torch.cat([logits for _, logits, _ in runs])
        self._boxes = [self._box_on_input(sign) for sign in signs]

    def content(self) -> dict[str, Any]:
        patches = [one for image, found in enumerate(self._maps) for one in _peaks(image, found)]
        inside = [
            found[window(box, self._size)].sum() / found.sum()
            for found, box in zip(self._maps, self._boxes, strict=True)
            if box and found.any()
        ]
        return {
            "keys": [sign.key for sign in self._signs],
            "pictures": np.stack([thumbnail(one) for one in self._pictures]),
            "maps": np.stack([thumbnail(one) for one in self._maps]),
            "outside": 1 - float(np.mean(inside)) if inside else np.nan,
            "kinds": [self._tested(kind) for kind in self._kinds(patches)],
        }

    def _kinds(self, patches: list[_Patch]) -> list[list[_Patch]]:
        """By colours, layout and a first test, so that a rare patch with an effect stays apart."""
        if len(patches) < 2:
            return [patches] * len(patches)
        looks = np.array([_looks(self._pictures[one.image][one.window]) for one in patches])
        if len(self._hosts):
            hosts = self._rng.integers(len(self._hosts), size=len(patches) * _SCREENINGS)
            pairs = zip(np.repeat(np.array(patches), _SCREENINGS), hosts, strict=True)
            pasted = (self._pasted(one, host, one.aside(self._size)) for one, host in pairs)
            effects = self._scores(pasted)[0].reshape(-1, _SCREENINGS).mean(1)
            looks = np.column_stack([looks, _EFFECT_WEIGHT * effects])
        groups = _clusters(looks)
        kinds = []
        for group in np.unique(groups):
            (members,) = np.nonzero(groups == group)
            distances = np.linalg.norm(looks[members] - looks[members].mean(0), axis=1)
            kinds.append([patches[index] for index in members[distances.argsort()]])
        return kinds

    def _tested(self, kind: list[_Patch]) -> dict[str, Any]:
        images = sorted({one.image for one in kind})
        outside = [self._is_outside(one) for one in kind if self._boxes[one.image]]
        examples = kind[:_EXAMPLES]
        hiding, drop = self._hiding(kind, images)
        pasting, gain = self._pasting(kind)
        return {
            "effect": float(np.nanmean([drop, gain])),
            **pasting,
            **hiding,
            "in pictures": len(images) / len(self._signs),
            "area": float(np.median([one.side**2 for one in kind]) / np.prod(self._size)),
            "place": _place(np.array([one.centre(self._size) for one in kind])),
            "outside": float(np.mean(outside)) if outside else np.nan,
            "images": [one.image for one in examples],
            "boxes": np.array(
                [[one.left, one.top, one.left + one.side, one.top + one.side] for one in examples]
            )
            * THUMBNAIL
            / max(self._size),
            "patches": np.stack(
                [
                    thumbnail(self._pictures[one.image][one.window], _PATCH_THUMBNAIL)
                    for one in examples
                ]
            ),
        }

    def _hiding(self, kind: list[_Patch], images: list[int]) -> tuple[dict[str, float], float]:
        """How often the class is lost, and the mean drop of its probability."""
        hidden = self._inputs[images]
        for one in kind:
            hidden[images.index(one.image)][:, *one.window] = 0
        (after, stays), before = self._scores(iter(hidden)), self._logits[images]
        lost = np.where(before.argmax(1).numpy() == self._label, ~stays, np.nan)
        tracks = [self._signs[image].track or self._signs[image].key for image in images]
        drop = self._model.probabilities(before)[:, self._label].numpy() - after
        return _named("hidden", rate_with_interval(lost, tracks)), float(drop.mean())

    def _pasting(self, kind: list[_Patch]) -> tuple[dict[str, float], float]:
        """How often other classes turn into this one, and the mean gain in its probability.

        A trial counts only if the same square of another host does not do that too.
        """
        hosts = self._rng.permutation(len(self._hosts))[:_TRIALS]
        if not len(hosts):
            unknown = rate_with_interval([], [])
            return _named("pasted", unknown) | _named("aside", unknown), np.nan
        patches = [kind[index] for index in np.resize(self._rng.permutation(len(kind)), len(hosts))]
        tracks, gains = [self._host_tracks[host] for host in hosts], []
        rates: dict[str, float] = {}
        for name, places in (
            ("pasted", patches),
            ("aside", [one.aside(self._size) for one in patches]),
        ):
            trials = list(zip(patches, hosts, places, strict=True))
            after, turned = self._scores(self._pasted(*trial) for trial in trials)
            before, anyway = self._scores(self._control(host, place) for _, host, place in trials)
            rates |= _named(name, rate_with_interval(turned & ~anyway, tracks))
            gains.append(float((after - before).mean()))
        return rates, gains[0]

    def _pasted(self, patch: _Patch, host: int, place: _Patch) -> Tensor:
        changed = self._hosts[host].clone()
        changed[:, *place.window] = self._inputs[patch.image][:, *patch.window]
        return changed

    def _control(self, host: int, place: _Patch) -> Tensor:
        changed = self._hosts[host].clone()
        changed[:, *place.window] = self._hosts[host - 1][:, *place.window]
        return changed

    def _scores(self, inputs: Iterator[Tensor]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """The class's probability, and whether it is the predicted one."""
        batches = iter(lambda: list(islice(inputs, _BATCH_SIZE)), [])
        logits = torch.cat(
            [self._model.logits(torch.stack(one), self._precision) for one in batches]
        )
        is_predicted = logits.argmax(1) == self._label
        return self._model.probabilities(logits)[:, self._label].numpy(), is_predicted.numpy()

    def _box_on_input(self, sign: Sign) -> Box | None:
        if sign.box is None:
            return None
        seen = np.array(self._model.window(sign.image.shape))
        scale = np.tile(self._size[::-1] / (seen[2:] - seen[:2]), 2)
        x0, y0, x1, y1 = ((np.array(sign.box) - np.tile(seen[:2], 2)) * scale).clip(0).tolist()
        return x0, y0, x1, y1

    def _is_outside(self, patch: _Patch) -> bool:
        x0, y0, x1, y1 = self._boxes[patch.image] or (0, 0, 0, 0)
        y, x = patch.centre(self._size) * self._size
        return not (x0 <= x <= x1 and y0 <= y <= y1)


def _peaks(image: int, saliency: NDArray[np.float32]) -> Iterator[_Patch]:
    """Squares around the highest peaks, each as wide as its peak is at half of its height."""
    left, size = saliency.copy(), np.array(saliency.shape)
    for _ in range(_PEAKS):
        if left.max() < _LEAST_PEAK:
            return
        blobs, _ = ndimage.label(left >= left.max() / 2)
        blob = blobs == blobs.flat[left.argmax()]
        side = round(np.clip(_MARGIN * blob.sum() ** 0.5, *np.multiply(_SIDES, size.min())))
        centre = np.array(ndimage.center_of_mass(blob * left**4)) + 0.5
        top, first = np.rint(centre - side / 2).clip(0, size - side).astype(int).tolist()
        yield _Patch(image, top, first, max(1, side))
        left[window((first, top, first + side, top + side), left.shape, side / 4)] = 0


def _looks(patch: Picture) -> NDArray[np.float64]:
    colours = np.bincount(((patch >> 6) @ [16, 4, 1]).ravel(), minlength=64)
    layout = cv2.resize(patch, (4, 4), interpolation=cv2.INTER_AREA).ravel() / 255
    return np.concatenate([np.sqrt(colours / colours.sum()), layout / 7])


def _clusters(looks: NDArray[np.float64]) -> NDArray[np.int32]:
    """Ward's, with as many groups as are distinct."""
    tree = linkage(looks, "ward")
    for count in range(min(_KINDS, 1 + len(looks) // 5), 0, -1):
        groups = fcluster(tree, count, "maxclust")
        centres = [looks[groups == group].mean(0) for group in np.unique(groups)]
        if (pdist(centres) >= _DISTINCT).all():
            break
    return np.asarray(groups)


def _place(centres: NDArray[np.float64]) -> str:
    thirds = (centres * 3).astype(int) @ [3, 1]
    usual = np.bincount(thirds).argmax()
    if (thirds == usual).mean() < 0.7:
        return "at varying places"
    words = ("top", "", "bottom")[usual // 3], ("left", "", "right")[usual % 3]
    return f"at the {' '.join(filter(None, words)) or 'centre'}"


def _named(name: str, rate: dict[str, float]) -> dict[str, float]:
    return {name: rate["rate"], f"{name} low": rate["low"], f"{name} high": rate["high"]}
