"""The explorer of class activation maps: two of them side by side."""

from __future__ import annotations

import html
from typing import TYPE_CHECKING, Any

import ipywidgets as ui
import numpy as np
from matplotlib.figure import Figure

import xailab as xl

from ..images.reading import Picture
from ..methods.cam import Cam
from ..methods.cams import CAMS, VARIANTS
from ..methods.mapping import Mapping
from ..methods.saliency import Saliency, check_same_model, model_settings
from ..plots.raster import heat_overlay, jpeg
from ..plots.saliency import side_by_side
from .frame import Explorer, choice, picture_box, row

if TYPE_CHECKING:
    from ..models.classifiers.classifier import Classifier

_TOP = 5
_SIDE = 300
_MAX_LAYERS = 40

# An image's number, a class, a method's title and a layer.
Key = tuple[int, int, str, str]


class _Pane:
    def __init__(self, methods: list[str], layers: list[str], result: Saliency, name: str) -> None:
        self.target = choice("Class", [], width=_SIDE).add_class(f"xailab-class-{name}")
        self.method = choice("Method", methods, result.title, _SIDE)
        self.layer = choice("Layer", layers, result.settings["layer"], _SIDE)
        self.picture, self.metrics = picture_box(_SIDE, f"cam-{name}"), ui.HTML()
        self.box = ui.VBox([self.target, self.method, self.layer, self.picture, self.metrics])


class ClassifierExplorer(Explorer):
    def __init__(self, result: Saliency, model: Classifier | None) -> None:
        super().__init__()
        self._first, self._model = result, model
        self._pictures, self._probabilities = list(result.pictures), list(result.probabilities)
        layer = result.settings["layer"]
        self._maps: dict[Key, tuple[Saliency, int]] = {
            (int(image), int(target), result.title, layer): (result, index)
            for index, (image, target) in enumerate(
                zip(result.image_indices, result.targets, strict=True)
            )
        }
        self._metrics: dict[Key, str] = {}
        cams = [Cam(name) for name in CAMS]
        cams[1:1] = [Cam(variant=variant) for variant in VARIANTS]
        self._methods = {cam.title: cam for cam in cams}
        if result.estimate is None and result.settings["method"] in CAMS:
            self._methods[result.title] = Mapping.of(result.settings).cam
        methods, layers = [result.title], [layer]
        if model is not None:
            check_same_model(result, model_settings(model))
            methods = list(dict.fromkeys([*methods, *self._methods]))
            usable = xl.usable_layers(model, model.inputs_of(result.pictures[:1]))
            coarse = sorted(usable, key=lambda name: name.count("."))[:_MAX_LAYERS]
            layers = [name for name in usable if name in coarse or name == layer]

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
        self.panes = [_Pane(methods, layers, result, name) for name in ("left", "right")]
        if model is not None and result.title not in self._methods:
            self.panes[1].method.value = Cam().title
        self.on_change(self._show_image, self.image)
        controls = (
            control for pane in self.panes for control in (pane.target, pane.method, pane.layer)
        )
        self.on_change(self._draw, self.opacity, self.show_metrics, *controls)
        top = row(self.image, self.opacity, self.show_metrics, self.upload)
        self.children = [top, row(*(pane.box for pane in self.panes)), self.saving, self.message]
        self._show_image()

    @property
    def result(self) -> Saliency:
        """The left map."""
        return self._map(self._key(self.panes[0]))

    def figure(self) -> Figure:
        return side_by_side([self._map(self._key(pane)) for pane in self.panes], self.opacity.value)

    def _key(self, pane: _Pane) -> Key:
        return self.image.value - 1, pane.target.value, pane.method.value, pane.layer.value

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
            # All the classes on offer share one forward pass, so changing class needs no call.
            missing = [
                one for one in self._classes(image) if (image, one, method, layer) not in self._maps
            ]
            inputs = self._model.inputs_of(self._pictures[image][None])
            options: dict[str, Any] = vars(self._methods[method]) | {"layer": layer}
            made = xl.shapley_cam(self._model, inputs, missing, **options)
            self._maps |= {
                (image, one, method, layer): (made, index) for index, one in enumerate(missing)
            }
        result, index = self._maps[key]
        return result.only(index)

    def _add_photo(self, picture: Picture) -> None:
        assert self._model is not None
        made = xl.shapley_cam(self._model, picture, method="random")
        self._pictures.append(made.pictures[0])
        self._probabilities.append(made.probabilities[0])
        self.image.max = len(self._pictures)
        self.image.value = self.image.max

    def _show_image(self) -> None:
        image = self.image.value - 1
        classes, names = self._classes(image), self._first.class_names
        with self.quietly():
            for place, pane in enumerate(self.panes):
                pane.target.options = [
                    (f"{names[one]} ({self._probabilities[image][one]:.1%})", one)
                    for one in classes
                ]
                pane.target.value = classes[min(place, len(classes) - 1)]
        self._draw()

    def _draw(self) -> None:
        for pane in self.panes:
            key = self._key(pane)
            one = self._map(key)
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
                f"<tr><td>{html.escape(name)}</td><td>&ensp;{value:.3f}</td></tr>"
                for name, value in scores.items()
            )
            self._metrics[key] = f'<table style="line-height:1.4">{"".join(lines)}</table>'
        return self._metrics[key]
