"""The explorer of a classifier's pixel maps: two of them side by side."""

from __future__ import annotations

import html
from functools import partial
from typing import TYPE_CHECKING, Any

import ipywidgets as ui
import numpy as np
from matplotlib.figure import Figure

import xailab as xl

from ..images.reading import Picture
from ..methods.cam import Cam
from ..methods.cams import VARIANTS
from ..methods.mapping import Mapping, method_names
from ..methods.saliency import Saliency, check_same_model, model_settings
from ..metrics.table import LOWER_IS_BETTER
from ..models.classifiers.outputs import opaque_reason
from ..plots.raster import heat_overlay, jpeg
from ..plots.saliency import side_by_side
from .frame import Explorer, choice, picture_box, row

if TYPE_CHECKING:
    from ..models.classifiers.classifier import Classifier

_TOP = 5
_SIDE = 300
_NO_LAYER = ""

# An image's number, a class, a method's title and a layer.
Key = tuple[int, int, str, str]


def _on_offer(result: Saliency, model: Classifier | None) -> dict[str, Mapping]:
    """The methods that the model allows, by title. The result's own keeps its options."""
    if model is None:
        return {}
    check_same_model(result, model_settings(model))
    names: list[Any] = ["auto", "regions", "occlusion", "rise"]
    if not opaque_reason(model.module):
        names = ["auto", *(Cam(variant=variant) for variant in VARIANTS), *method_names()]
    mappings = filter(None, [*map(Mapping, names), Mapping.of(result.settings)])
    return {one.title: one for one in mappings}


class _Pane:
    def __init__(
        self, methods: list[str], layers: list[str], method: str, layer: str, name: str
    ) -> None:
        self.target = choice("Class", [], width=_SIDE).add_class(f"xailab-class-{name}")
        self.method = choice("Method", methods, method, _SIDE)
        self.layer = choice("Layer", layers, layer, _SIDE)
        self.picture, self.metrics = picture_box(_SIDE, f"cam-{name}"), ui.HTML()
        self.box = ui.VBox([self.target, self.method, self.layer, self.picture, self.metrics])


class ClassifierExplorer(Explorer):
    def __init__(self, result: Saliency, model: Classifier | None) -> None:
        super().__init__()
        self._first, self._model = result, model
        self._pictures, self._probabilities = list(result.pictures), list(result.probabilities)
        layer = result.settings["layer"] or _NO_LAYER
        self._maps: dict[Key, tuple[Saliency, int]] = {
            (int(image), int(target), result.title, layer): (result, index)
            for index, (image, target) in enumerate(
                zip(result.image_indices, result.targets, strict=True)
            )
        }
        self._metrics: dict[Key, str] = {}
        self._methods = _on_offer(result, model)
        methods, layers = list(dict.fromkeys([result.title, *self._methods])), [layer]
        if model is not None and any(one.cam for one in self._methods.values()):
            inputs = model.inputs_of(result.pictures[:1])
            trunk = [one.name for one in (*model.trunk(inputs), model.layer(inputs, layer or None))]
            layers = list(dict.fromkeys(trunk))
        self._first_layer = layer or layers[-1]

        self.image = ui.IntSlider(
            1, min=1, max=len(self._pictures), description="Image", continuous_update=False
        )
        self.opacity = ui.FloatSlider(0.55, min=0, max=1, step=0.05, description="Opacity")
        self.show_metrics = ui.Checkbox(
            False,
            description="Metrics",
            indent=False,
            disabled=model is None,
            layout={"width": "90px"},
        )
        self.upload = self.uploader(self._add_photo)
        self.upload.disabled = model is None
        self.panes = [
            _Pane(methods, layers, result.title, self._first_layer, name)
            for name in ("left", "right")
        ]
        if self._methods and result.title not in self._methods:
            self.panes[1].method.value = Cam().title if Cam().title in self._methods else "Auto"
        self.on_change(self._show_image, self.image)
        self._chosen: set[_Pane] = set()
        for pane in self.panes if model else ():
            self.on_change(partial(self._chosen.add, pane), pane.target)
        controls = (
            control for pane in self.panes for control in (pane.target, pane.method, pane.layer)
        )
        self.on_change(self._draw, self.opacity, self.show_metrics, *controls)
        top = row(self.image, self.opacity, self.show_metrics, self.upload)
        self.children = [top, self.message, row(*(pane.box for pane in self.panes)), self.saving]
        self._show_image()

    @property
    def result(self) -> Saliency:
        """The left map."""
        return self._map(self._key(self.panes[0]))

    def figure(self) -> Figure:
        return side_by_side([self._map(self._key(pane)) for pane in self.panes], self.opacity.value)

    def _key(self, pane: _Pane) -> Key:
        layer = pane.layer.value if self._has_layer(pane.method.value) else _NO_LAYER
        return self.image.value - 1, pane.target.value, pane.method.value, layer

    def _has_layer(self, method: str) -> bool:
        mapping = self._methods.get(method)
        return bool(mapping.cam if mapping else self._first.settings["layer"])

    def _classes(self, image: int) -> list[int]:
        """Those that the result explains, then the top five."""
        explained = self._first.targets[self._first.image_indices == image].tolist()
        top = np.argsort(-self._probabilities[image])[:_TOP].tolist() if self._model else []
        return list(dict.fromkeys(explained + top))

    def _map(self, key: Key) -> Saliency:
        image, _, method, layer = key
        if key not in self._maps:
            assert self._model is not None
            if method not in self._methods:
                raise ValueError(f"{method} cannot be made again here; choose another method.")
            mapping, missing = self._methods[method], [key[1]]
            inputs = self._model.inputs_of(self._pictures[image][None])
            if mapping.cam:
                # The classes on offer share one forward pass, so changing class needs no call.
                known = (
                    one
                    for one in self._classes(image)
                    if (image, one, method, layer) not in self._maps
                )
                missing, options = (
                    list(dict.fromkeys([*missing, *known])),
                    vars(mapping.cam) | {"layer": layer},
                )
                made = xl.shapley_cam(self._model, inputs, missing, **options)
            else:
                options = {
                    name: getattr(mapping, name)
                    for name in ("method", "budget", "precision", "seed")
                }
                made = xl.saliency(self._model, inputs, missing, **options, progress=False)
            self._maps |= {
                (image, one, method, layer): (made, index) for index, one in enumerate(missing)
            }
        result, index = self._maps[key]
        return result.only(index)

    def _add_photo(self, picture: Picture) -> None:
        assert self._model is not None
        made = xl.saliency(self._model, picture, method="centred")
        self._pictures.append(made.pictures[0])
        self._probabilities.append(made.probabilities[0])
        self.image.max = len(self._pictures)
        self.image.value = self.image.max

    def _show_image(self) -> None:
        image = self.image.value - 1
        classes, names = self._classes(image), self._first.class_names
        with self.quietly():
            for place, pane in enumerate(self.panes):
                # A class that the user chose stays, so that the comparison does.
                chosen = (
                    pane.target.value
                    if pane in self._chosen
                    else classes[min(place, len(classes) - 1)]
                )
                pane.target.options = [
                    (f"{names[one]} ({self._probabilities[image][one]:.1%})", one)
                    for one in dict.fromkeys([*classes, chosen])
                ]
                pane.target.value = chosen
        self._draw()

    def _draw(self) -> None:
        for pane in self.panes:
            key = self._key(pane)
            one, pane.layer.disabled = self._map(key), key[3] == _NO_LAYER
            pane.picture.value = jpeg(
                heat_overlay(one.pictures[0], one.maps[0], self.opacity.value)
            )
            blank = "This map is blank: nothing speaks for the class.<br>" if one.blank[0] else ""
            pane.metrics.value = blank + (
                self._metrics_of(key, one) if self.show_metrics.value else ""
            )

    def _metrics_of(self, key: Key, one: Saliency) -> str:
        if key not in self._metrics:
            assert self._model is not None
            scores: Any = xl.cam_metrics(self._model, one).iloc[0].drop("blank")
            lines = (
                f"<tr><td>{html.escape(name)}</td><td>&ensp;{value:.3f}</td>"
                f"<td>&ensp;{'lower' if name in LOWER_IS_BETTER else 'higher'} is better</td></tr>"
                for name, value in scores.items()
            )
            self._metrics[key] = f'<table style="line-height:1.4">{"".join(lines)}</table>'
        return self._metrics[key]
