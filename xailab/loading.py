"""Open anything that xailab saved."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import Any

from .runs.files import PathLike, read_archive
from .runs.folder import RunFolder

_RESULT_TYPES = {
    "explanation": "Explanation",
    "saliency": "Saliency",
    "evaluation": "Evaluation",
    "study": "Study",
    "classifier study": "ClassifierStudy",
    "convergence": "Convergence",
}


def load(path: PathLike) -> Any:
    """Open anything that xailab saved. No pickle is ever loaded.

    Parameters
    ----------
    path : path
        A result's file, or a run's folder, from this or any earlier release.

    Returns
    -------
    result
        Of the kind that was saved. An unfinished run gives what it has so far.

    Examples
    --------
    >>> xl.shapley_cam(classifier, photo).save(folder / "cam.npz")
    >>> xl.load(folder / "cam.npz").title
    'Shapley-CAM'
    """
    package = import_module("xailab")
    if not Path(path).expanduser().is_dir():
        kind, content = read_archive(path)
        if kind not in _RESULT_TYPES:
            raise ValueError(f"{path} is not a result of its own. Load the folder of its run.")
        return getattr(package, _RESULT_TYPES[kind]).from_content(content)
    folder = RunFolder(Path(path).expanduser().resolve())
    kind, _ = folder.manifest()
    if kind == "fine-tuning":
        return package.load_classifier(folder.path)
    if kind not in _RESULT_TYPES:
        raise ValueError(f"{path} holds a {kind}, whose tables are CSV files in that folder.")
    return getattr(package, _RESULT_TYPES[kind]).read(folder)
