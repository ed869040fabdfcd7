"""Run a notebook through papermill, with the parameters of a profile."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import papermill
import yaml

from xailab.runs.files import read_text

NOTEBOOKS = Path("notebooks")


class _StrictLoader(yaml.SafeLoader):
    """Refuses a repeated key, where YAML would drop the first, and reads 1e-4 as a number."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for key in keys:
            if keys.count(key) > 1:
                raise yaml.YAMLError(f"{key!r} is given twice")
        return super().construct_mapping(node, deep)


_StrictLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789"
)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(read_text(path), _StrictLoader)
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path} must hold names with values.")
    return {str(key): value for key, value in content.items()}


def notebook_file(name: str) -> Path:
    """A notebook of this project by name, or any other by path."""
    for path in (NOTEBOOKS / name.lower(), Path(name)):
        if path.with_suffix(".ipynb").is_file():
            return path.with_suffix(".ipynb")
    raise FileNotFoundError(f"There is no notebook {name!r}, in {NOTEBOOKS}/ or as a path.")


def profile_parameters(profile: str, notebook: Path) -> dict[str, Any]:
    """What the profile sets for this notebook."""
    file = NOTEBOOKS / "profiles" / f"{profile.lower()}.yaml"
    if not file.exists():
        check_names("profile", [profile], [one.stem for one in file.parent.glob("*.yaml")])
    sections = read_yaml(file)
    check_names(f"notebook in {file}", sections, [one.stem for one in NOTEBOOKS.glob("*.ipynb")])
    return dict(sections.get(notebook.stem) or {})


def declared_parameters(notebook: Path) -> dict[str, str]:
    """Each parameter's name, and its default as source text."""
    return {name: about["default"] for name, about in papermill.inspect_notebook(notebook).items()}


def check_names(what: str, given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(str(name).lower(), known, n=1)
            hint = (
                f"Did you mean {close[0]!r}?"
                if close
                else f"Choose from {', '.join(sorted(known))}."
            )
            raise ValueError(f"{name!r} is not a known {what}. {hint}")


def run_notebook(notebook: Path, parameters: Mapping[str, Any], figures: Path, runs: Path) -> None:
    """Run it, and keep the executed copy in `runs`. An unknown parameter is an error.

    A notebook that declares `figures` or `runs` is given those folders.
    """
    declared = declared_parameters(notebook)
    check_names(f"parameter of {notebook.name}", parameters, declared)
    folders = {"figures": figures, "runs": runs}
    given = {name: str(path.resolve()) for name, path in folders.items() if name in declared}
    runs.mkdir(parents=True, exist_ok=True)
    papermill.execute_notebook(
        notebook,
        runs / notebook.name,
        given | dict(parameters),
        kernel_name="python3",
        progress_bar={"desc": notebook.stem},
    )
