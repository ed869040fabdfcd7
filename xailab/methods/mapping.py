"""The table of pixel maps, and how several of them are made together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..checks import check_choice, check_count, name_of
from ..metrics.maps import as_maps, centred_map, finish_maps
from ..models.borrowing import check_precision, computed_in
from ..models.classifiers.classifier import Classifier
from ..models.classifiers.target import chosen_targets
from .cam import OPTIONS, Cam, cam_maps, random_maps
from .cams import CAMS
from .cases import Case, ClassCase, PictureCase
from .gradients import balanced_gradients, integrated_gradients, refined_gradients
from .perturbation import occlusion, ranked_regions, rise

# A user's method: of a model, one input and a class, or of a detector, a picture and a box.
OwnMethod = Callable[[Any, Any, Any], Any]

BLOB = "Centred, sigma 0.2"
BASELINES = ("centred-wide", "centred", "noise")
_NOISE_GRID = (7, 7)
_DETECTION_CALLS = 128
# The same methods under the names that they have on detectors.
_ALIASES = {"odam": "hirescam", "d-rise": "rise"}
_DETECTION_TITLES = {"HiResCAM": "ODAM", "RISE": "D-RISE"}


@dataclass(frozen=True)
class MapMethod:
    """`draw` takes a case, a budget and a seed. `budgets` are the least, default and limit."""

    title: str
    draw: Callable[[Case, int, int], Tensor]
    budgets: tuple[int, int, int] | None = None


def _centred(sigma: float, case: Case, budget: int, seed: int) -> Tensor:
    return centred_map(case.size, sigma, case.box)


def _noise(case: Case, budget: int, seed: int) -> Tensor:
    image, target = case.place
    coarse = random_maps(seed + 1, image, (1, target + 1), _NOISE_GRID)[:, -1:]
    return finish_maps(coarse, case.size)[0, 0]


def _own(function: OwnMethod, case: Case, budget: int, seed: int) -> Tensor:
    maps = as_maps(function(*case.arguments), case.size)
    if len(maps) != 1:
        raise ValueError(f"{name_of(function)} must return one map; got {len(maps)}.")
    return maps[0]


MAPS: dict[str, MapMethod | OwnMethod] = {
    "refined-gradients": MapMethod("Refined gradients", refined_gradients, (16, 32, 2048)),
    "regions": MapMethod("Ranked regions", ranked_regions, (16, 32, 2048)),
    "balanced-gradients": MapMethod("Balanced gradients", balanced_gradients),
    "integrated-gradients": MapMethod("Integrated gradients", integrated_gradients, (2, 50, 1000)),
    "occlusion": MapMethod("Occlusion", occlusion, (4, 169, 225)),
    "rise": MapMethod("RISE", rise, (2, 2000, 100_000)),
    "centred": MapMethod(BLOB, partial(_centred, 0.2)),
    "centred-wide": MapMethod("Centred, sigma 0.35", partial(_centred, 0.35)),
    "noise": MapMethod("Random baseline", _noise),
}


def method_names() -> list[str]:
    return ["auto", *CAMS, *MAPS]


@dataclass(frozen=True)
class Mapping:
    """One way of making maps. `chosen` gathers what "auto" has used."""

    method: str | OwnMethod | Cam = "auto"
    budget: int | None = None
    layer: str | None = None
    precision: str = "float32"
    seed: int = 0
    chosen: set[str] = field(default_factory=set, compare=False)

    def __post_init__(self) -> None:
        check_precision(self.precision)
        if isinstance(self.method, str):
            name = check_choice("method", self.method, [*method_names(), *_ALIASES])
            name = _ALIASES.get(name, name)
            options: Any = {"layer": self.layer, "precision": self.precision, "seed": self.seed}
            object.__setattr__(self, "method", Cam(name, **options) if name in CAMS else name)
        elif not (self.cam or callable(self.method)):
            raise TypeError(f"A method is a name or a function; got {self.method!r}.")
        if self.budget is not None and (budgets := self._budgets):
            budget = check_count(f"{self.title}'s budget", self.budget, budgets[0], budgets[2])
            object.__setattr__(self, "budget", budget)

    @classmethod
    def several(cls, methods: Sequence[Any], **options: Any) -> list[Mapping]:
        """Methods with the same options. An option that none of them can use is refused."""
        mappings = [cls(method, **options) for method in methods]
        titles = [one.title for one in mappings]
        if not titles or len(set(titles)) < len(titles):
            raise ValueError(f"Give at least one method, each with its own name; got {titles}.")
        if options.get("budget") is not None and not any(one._budgets for one in mappings):
            raise ValueError(f"{titles[0]} has a fixed cost, so it takes no budget.")
        if options.get("layer") is not None and not any(one.cam for one in mappings):
            raise ValueError(f"{titles[0]} needs no layer; only the CAMs take one.")
        return mappings

    @classmethod
    def of(cls, settings: dict[str, Any]) -> Mapping | None:
        """The way that made a result's maps, if that is known by name."""
        if settings["method"] in CAMS and "variant" in settings:
            cam = Cam(**{name: settings[name] for name in OPTIONS})
            return cls(cam, precision=cam.precision)
        if settings["method"] not in method_names() or "players" in settings:
            return None
        return cls(**{name: settings[name] for name in ("method", "budget", "precision", "seed")})

    @property
    def cam(self) -> Cam | None:
        return self.method if isinstance(self.method, Cam) else None

    @property
    def title(self) -> str:
        if self.cam:
            return self.cam.title
        return "Auto" if self.method == "auto" else self._entry.title

    @property
    def detection_title(self) -> str:
        return _DETECTION_TITLES.get(self.title, self.title)

    def settings(self, model: Classifier | None = None, inputs: Any = None) -> dict[str, Any]:
        """With a classifier and its input, they also hold the layer and the precision."""
        if self.cam and model is not None:
            return self.cam.settings(model, inputs)
        if self.cam:
            return vars(self.cam) | {"method": name_of(self.cam.method)}
        settings = {
            "method": name_of(self.method),
            "budget": self._budget(is_classifier=model is not None),
            "layer": None,
            "precision": self.precision,
            "seed": self.seed,
        }
        used = self.precision if model is None else computed_in(self.precision, model.module)
        return settings | {"computed in": used}

    def draw(self, case: Case) -> Tensor:
        """The map of one case, by any method but a CAM."""
        budget = self._budget(isinstance(case, ClassCase)) or 0
        if self.method != "auto":
            return self._entry.draw(case, budget, self.seed)
        if _has_gradients(case) and (found := refined_gradients(case, budget, self.seed)).any():
            self.chosen.add("refined-gradients")
            return found
        self.chosen.add("regions")
        return ranked_regions(case, budget, self.seed)

    @property
    def _entry(self) -> MapMethod:
        method: Any = "regions" if self.method == "auto" else self.method
        found = method if callable(method) else MAPS[method]
        if isinstance(found, MapMethod):
            return found
        return MapMethod(name_of(method), partial(_own, found))

    @property
    def _budgets(self) -> tuple[int, int, int] | None:
        return None if self.cam else self._entry.budgets

    def _budget(self, is_classifier: bool) -> int | None:
        if self._budgets is None:
            return None
        is_costly = not is_classifier and self.method in ("auto", "regions")
        return self.budget or (_DETECTION_CALLS if is_costly else self._budgets[1])


def _has_gradients(case: Case) -> bool:
    """A detector's gradients are no more faithful than a blob, so they do not count."""
    if not isinstance(case, ClassCase):
        return False
    try:
        return bool(case.network.model.trunk(case.network.inputs))
    except (ValueError, RuntimeError):
        # The plain pass has worked, so only the layers or their gradients are out of reach.
        return False


def class_maps(
    mappings: Sequence[Mapping],
    model: Classifier,
    inputs: Tensor,
    targets: Tensor | None,
    start: int = 0,
) -> tuple[list[Tensor], Tensor, Tensor]:
    """Each method's maps (B, K, H, W), the logits and the targets (B, K). CAMs share a pass."""
    if cams := [one.cam for one in mappings if one.cam]:
        shared, logits, targets = cam_maps(cams, model, inputs, targets, start)
    else:
        shared, logits = [], model.logits(inputs, mappings[0].precision)
        targets = chosen_targets(logits, targets)

    def drawn(mapping: Mapping) -> Tensor:
        cases = (
            ClassCase(model, inputs[image], index, mapping.precision, start + image)
            for image, row in enumerate(targets.tolist())
            for index in row
        )
        return torch.stack([mapping.draw(case) for case in cases]).unflatten(0, targets.shape)

    return [shared.pop(0) if one.cam else drawn(one) for one in mappings], logits, targets


def picture_maps(mappings: Sequence[Mapping], case: PictureCase) -> list[Tensor]:
    """Each method's map (H, W)."""
    shared: list[Tensor] = []
    if cams := [one.cam for one in mappings if one.cam]:
        shared, _, _ = cam_maps(cams, case.network.model, case.network.inputs, None, case.place[0])
    return [case.on_picture(shared.pop(0)[0, 0]) if one.cam else one.draw(case) for one in mappings]
