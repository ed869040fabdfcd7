"""What every explorer has: messages, saving, uploading, and a still picture when headless."""

from __future__ import annotations

import html
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as ui
import numpy as np
from IPython import get_ipython
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from ..images.reading import Picture, read_image
from ..plots.style import NO_MATHS, png
from ..runs.files import atomic
from .controls import MAX_UPLOAD, Canvas, Uploader

# For each ending of a file's name, what writes that file.
Files = dict[str, Callable[[Path], object]]


class Explorer(ui.VBox):
    """`message` belongs under the main controls, and `saving` has its own."""

    def __init__(self) -> None:
        super().__init__(_dom_classes=["xailab", *NO_MATHS.split()])
        self.message, self.saved = ui.HTML(_dom_classes=["xailab-message"]), ui.HTML()
        self.file_name = ui.Text("xailab", description="File name", layout={"width": "260px"})
        figure: Files = {".png": self._write_figure}
        self.save_figure = self.button("Save figure", lambda: self._save(figure), self.saved)
        self.save_result = self.button("Save result", lambda: self._save(self.files()), self.saved)
        self.saving = row(self.file_name, self.save_figure, self.save_result, self.saved)
        self._is_quiet = False

    @property
    def result(self) -> Any:
        """The result that is on show."""
        raise NotImplementedError

    def figure(self) -> Figure:
        figure: Figure = self.result.plot()
        return figure

    def files(self) -> Files:
        """All that is on show."""
        return {".npz": self.result.save}

    def attempt(self, action: Callable[[], object], line: Any = None) -> None:
        """Run an action; if it fails, the widget says why instead of logging a traceback."""
        try:
            action()
        except Exception as error:
            text = str(error) or type(error).__name__
            if isinstance(error, OSError) and error.strerror:
                text = f"Could not use {error.filename}: {error.strerror.lower()}."
            (
                line or self.message
            ).value = f'<span class="xailab-error" role="alert">{html.escape(text)}</span>'

    def on_change(self, action: Callable[[], object], *controls: Any, trait: str = "value") -> None:
        for control in controls:
            control.observe(lambda _: self._respond(action), trait)

    def button(self, text: str, action: Callable[[], object], line: Any = None) -> Any:
        made = ui.Button(description=text, layout={"width": "auto"})
        made.on_click(lambda _: self._respond(action, line))
        return made

    def canvas(
        self,
        title: str,
        size: tuple[int, int],
        action: Callable[[str, Any], object],
        tool: str = "",
    ) -> Canvas:
        return Canvas(title, size, lambda *event: self._respond(partial(action, *event)), tool)

    def uploader(self, action: Callable[[str, Picture], object]) -> Uploader:
        def opened(name: str, content: bytes | None) -> None:
            if content is None:
                raise ValueError(f"{name} is past the limit of {MAX_UPLOAD >> 20} MB.")
            action(name, read_image(content))

        return Uploader(lambda *file: self._respond(partial(opened, *file)))

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """Set controls without that counting as the user's doing."""
        before, self._is_quiet = self._is_quiet, True
        try:
            yield
        finally:
            self._is_quiet = before

    def _respond(self, action: Callable[[], object], line: Any = None) -> None:
        if not self._is_quiet:
            self.message.value = self.saved.value = ""
            self.attempt(action, line)

    def _write_figure(self, path: Path) -> None:
        with atomic(path) as partial_file:
            self.figure().savefig(partial_file, format="png", dpi=200)

    def _save(self, files: Files) -> None:
        """Save under the typed name, or a numbered one if that is taken."""
        stem = self.file_name.value.strip().removesuffix(Path(f"x{min(files)}").suffix) or "xailab"
        for number in itertools.count(1):
            paths = [
                Path(f"{stem}{f'-{number}' * (number > 1)}{end}").expanduser() for end in files
            ]
            if not any(path.exists() for path in paths):
                break
        for path, write in zip(paths, files.values(), strict=True):
            write(path)
        self.saved.value = html.escape(f"Saved {', '.join(str(path.resolve()) for path in paths)}")

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        kernel = getattr(get_ipython(), "kernel", None)
        # papermill and nbconvert run cells with nobody there to answer a prompt.
        if kernel and not kernel.get_parent()["content"].get("allow_stdin", True):
            return {"text/plain": repr(self), "image/png": png(self.figure())}
        return dict(super()._repr_mimebundle_(**options))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class StillExplorer(Explorer):
    """For results with nothing to steer."""

    def __init__(self, result: Any) -> None:
        super().__init__()
        self._result, self.save_result.disabled = result, not hasattr(result, "save")
        self.children = [
            ui.Image(value=png(self.figure()), layout={"max_width": "100%"}),
            self.saving,
        ]

    @property
    def result(self) -> Any:
        return self._result


def row(*children: Any) -> Any:
    return ui.HBox(children, layout={"flex_flow": "row wrap", "align_items": "flex-start"})


def choice(description: str, options: Any, value: Any = None, width: int = 200) -> Any:
    made = ui.Dropdown(
        options=list(options),
        description=description,
        layout={"width": f"{width}px"},
        style={"description_width": "50px"},
    )
    if value is not None:
        made.value = value
    return made


def help_text(text: str) -> Any:
    return ui.HTML(html.escape(text), _dom_classes=["xailab-help"])


def scale_html(colours: ScalarMappable, meaning: str) -> str:
    low, high = colours.get_clim()
    stops = ", ".join(to_hex(tuple(one)) for one in colours.to_rgba(np.linspace(low, high, 9)))
    bar = (
        f'<span class="xailab-scale" style="background:linear-gradient(to right, {stops})"></span>'
    )
    return f"{low:.2g}{bar}{high:.2g}&emsp;{meaning}"
