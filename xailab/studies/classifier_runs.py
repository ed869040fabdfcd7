"""The resumable work of a classifier's study: predictions, each class's evidence, and errors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..checks import check_count
from ..datasets.records import Sign, Signs
from ..methods.mapping import Mapping, class_maps
from ..models.classifiers.classifier import Classifier, joined
from ..runs.files import PathLike
from ..runs.folder import RunFolder, open_run
from ..runs.pieces import finish_pieces
from .classifier_study import KIND, PIECE_SIZE, read_predictions
from .evidence import ClassEvidence, thumbnail
from .probes import check_classifier_probe

# Raise it when the same settings come to give other results, so that old and new never mix.
_REVISION = 1
_HOSTS, _ERRORS, _MOST_PER_CLASS = 32, 12, 512
_BATCH_SIZE = 8


@dataclass(frozen=True)
class ClassifierRun:
    model: Classifier
    mapping: Mapping
    per_class: int

    def run(self, signs: Signs, out: PathLike, client: Any, progress: bool) -> RunFolder:
        check_count("per_class", self.per_class, 1, _MOST_PER_CLASS)
        model, first = self.model, next(filter(_is_readable, signs), None)
        inputs = None if first is None else model.inputs(first)
        count = 0 if inputs is None else model.logits(inputs).shape[1]
        signs = signs.for_classes(model.class_names)
        if first and max(sign.label for sign in signs) >= count:
            raise ValueError(f"{signs.name} has more classes than the model's {count}.")
        names = model.class_names or (
            signs.class_names if len(signs.class_names) == count else None
        )
        identity = {
            "revision": _REVISION,
            "model": {"name": model.name, **model.fingerprint()},
            "data": {"name": signs.name, "images": len(signs), "content": signs.digest()},
            "classes": names or [model.class_name(index) for index in range(count)],
            "map": self.mapping.settings(model, inputs) if first else {},
            "per class": self.per_class,
            "input size": () if inputs is None else inputs.shape[2:],
        }
        options: Any = {"client": client, "progress": progress}
        with open_run(out, KIND, identity) as folder:
            if inputs is not None:
                check_classifier_probe(folder, model, inputs)
            starts = range(0, len(signs), PIECE_SIZE)
            tasks = {
                f"predictions {at}": ("predictions", [*signs[at : at + PIECE_SIZE]])
                for at in starts
            }
            finish_pieces(folder, self, tasks, description="Classifying", **options)
            finish_pieces(
                folder, self, self._tasks(folder, signs), description="Classes", **options
            )
        return folder

    def _tasks(self, folder: RunFolder, signs: Signs) -> dict[str, Any]:
        rows, rng = read_predictions(folder), np.random.default_rng(self.mapping.seed)
        rows = rows[rows["skipped"] == ""]
        # One frame of each track comes before any second one.
        rows = rows.iloc[rng.permutation(len(rows))]
        rows = rows.iloc[rows.groupby("track").cumcount().argsort(kind="stable")]
        is_right, tasks = rows["label"] == rows["guess"], dict[str, Any]()
        for label, own in rows.groupby("label"):
            hosts = rows[(rows["label"] != label) & (rows["guess"] != label)].index[:_HOSTS]
            chosen = [signs[index] for index in own.index[: self.per_class]]
            tasks[f"class {label}"] = "evidence", chosen, [signs[index] for index in hosts]
        worst = rows[~is_right].sort_values("probability").drop_duplicates("track")[:_ERRORS]
        if len(worst):
            tasks["errors"] = "errors", [signs[index] for index in worst.index], [*worst["guess"]]
        return tasks

    def __call__(self, task: tuple[Any, ...]) -> dict[str, Any]:
        kind, *arguments = task
        if kind == "evidence":
            return ClassEvidence(self.model, self.mapping, *arguments).content()
        return self._predictions(*arguments) if kind == "predictions" else self._errors(*arguments)

    def _predictions(self, signs: list[Sign]) -> dict[str, Any]:
        rows, pictures = [], {}
        for place, sign in enumerate(signs):
            row = {"image": sign.key, "track": sign.track or sign.key, "label": sign.label}
            rows.append(row | {"guess": -1, "probability": np.nan, "skipped": ""})
            try:
                pictures[place] = self.model.inputs(sign.image)
            except (OSError, ValueError) as error:
                rows[-1]["skipped"] = str(error)
            if pictures and (len(pictures) == _BATCH_SIZE or place == len(signs) - 1):
                logits = self.model.logits(joined([*pictures.values()]), self.mapping.precision)
                for index, scores in zip(pictures, self.model.probabilities(logits), strict=True):
                    own = float(scores[signs[index].label])
                    rows[index] |= {"guess": int(scores.argmax()), "probability": own}
                pictures = {}
        return {"rows": rows}

    def _errors(self, signs: list[Sign], guesses: list[int]) -> dict[str, Any]:
        rows = []
        for sign, guess in zip(signs, guesses, strict=True):
            inputs, pictures = self.model.inputs_and_pictures(sign)
            targets = torch.tensor([[sign.label, guess]])
            (maps,), logits, _ = class_maps([self.mapping], self.model, inputs, targets)
            rows.append(
                {
                    "image": sign.key,
                    "picture": thumbnail(pictures[0].numpy()),
                    "maps": np.stack([thumbnail(one) for one in maps[0].numpy()]),
                    "targets": targets[0].numpy(),
                    "probabilities": self.model.probabilities(logits)[0].numpy(),
                }
            )
        return {"rows": rows}


def _is_readable(sign: Sign) -> bool:
    try:
        return sign.image is not None
    except (OSError, ValueError):
        return False
