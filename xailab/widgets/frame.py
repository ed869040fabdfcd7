"""What every explorer has: a message line, saving, uploading, and a still picture when headless."""

from __future__ import annotations

import html
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as ui
from IPython import get_ipython
from matplotlib.figure import Figure

from ..images.reading import Picture, read_image
from ..plots.style import png
from ..runs.files import atomic


class Explorer(ui.VBox):
    def __init__(self) -> None:
        super().__init__()
        self.message = ui.HTML()
        self.file_name = ui.Text("xailab", description="File name", layout={"width": "260px"})
        self.save_figure = self.button(
            "Save figure", partial(self._save, ".png", self._write_figure)
        )
        self.save_result = self.button(
            "Save result", partial(self._save, ".npz", lambda path: self.result.save(path))
        )
        self.saving = row(self.file_name, self.save_figure, self.save_result)
        self._is_quiet = False

    @property
    def result(self) -> Any:
        """The result that is on show."""
        raise NotImplementedError

    def figure(self) -> Figure:
        figure: Figure = self.result.plot()
        return figure

    def say(self, text: str, *, is_error: bool = False) -> None:
        colour = "var(--jp-error-color1, #c00)" if is_error else "inherit"
        self.message.value = (
            f'<span style="color:{colour}">{html.escape(text)}</span>' if text else ""
        )

    def attempt(self, action: Callable[[], object]) -> None:
        """Run an action; if it fails, the widget says why instead of logging a traceback."""
        try:
            action()
        except Exception as error:
            self.say(str(error) or type(error).__name__, is_error=True)

    def on_change(self, action: Callable[[], object], *controls: Any) -> None:
        for control in controls:
            control.observe(lambda _: self._respond(action), "value")

    def button(self, text: str, action: Callable[[], object]) -> Any:
        made = ui.Button(description=text, layout={"width": "auto"})
        made.on_click(lambda _: self._respond(action))
        return made

    def uploader(self, action: Callable[[Picture], object]) -> Any:
        made = ui.FileUpload(accept="image/*", description="Your photo")
        self.on_change(
            lambda: made.value and action(read_image(bytes(made.value[-1]["content"]))), made
        )
        return made

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """Set controls without that counting as the user's doing."""
        before, self._is_quiet = self._is_quiet, True
        try:
            yield
        finally:
            self._is_quiet = before

    def _respond(self, action: Callable[[], object]) -> None:
        if not self._is_quiet:
            self.say("")
            self.attempt(action)

    def _write_figure(self, path: Path) -> None:
        with atomic(path) as partial_file:
            self.figure().savefig(partial_file, format="png", dpi=150)

    def _save(self, suffix: str, write: Callable[[Path], object]) -> None:
        """Save under the typed name, or a numbered one if that is taken."""
        stem = self.file_name.value.strip().removesuffix(suffix) or "xailab"
        names = (
            f"{stem}{f'-{number}' if number > 1 else ''}{suffix}" for number in itertools.count(1)
        )
        path = next(path for name in names if not (path := Path(name).expanduser()).exists())
        write(path)
        self.say(f"Saved {path.resolve()}")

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
            self.message,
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
        style={"description_width": "55px"},
    )
    if value is not None:
        made.value = value
    return made


def picture_box(side: int, name: str) -> Any:
    layout = {"width": f"{side}px", "height": f"{side}px", "object_fit": "contain"}
    return ui.Image(format="jpeg", layout=layout).add_class(f"xailab-{name}")
