"""Score methods' maps on a data set, beside maps that never look at the model."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..body.segment import Segmenting
from ..checks import check_options
from ..datasets.records import Pedestrians, Record, Sign, Signs
from ..images.reading import read_image
from ..methods.cam import OPTIONS, Cam
from ..methods.mapping import BASELINES, Mapping
from ..methods.picture_cases import source_settings
from ..metrics.table import METRICS, NEED_THE_METHOD
from ..models.classifiers.classifier import as_batch
from ..models.classifiers.loading import load_classifier
from ..models.detectors.loading import load_detector
from ..runs.files import PathLike
from ..runs.folder import open_run
from ..runs.pieces import finish_pieces
from .evaluation import Evaluation
from .map_scorers import GRID_GAME, RANDOMISING, ClassScorer, DetectionScorer, pieces_of
from .map_scores import chosen_metrics
from .probes import check_classifier_probe, check_probes, probes

# Raise it when the same settings come to give other scores, so that old and new never mix.
_REVISION = 2
_PIECE_SIZE, _SLOW_PIECE_SIZE = 64, 16


def evaluate_cam(
    model: Any,
    signs: Any,
    out: PathLike,
    *,
    methods: Sequence[Any] | None = None,
    metrics: Sequence[str] | None = None,
    client: Any = None,
    progress: bool = True,
    **options: Any,
) -> Evaluation:
    """Score pixel maps on a data set, beside two fixed blobs and a random map.

    Scores are saved as they come, and the same call again does only what is missing.

    Parameters
    ----------
    model : classifier or detector
    signs : Signs, a sequence of pictures, or for a detector Pedestrians
        Each picture's predicted class is explained, or each labelled box.
    out : path
        The run's folder.
    methods : sequence of str or function, optional
        As in `saliency`. By default Shapley-CAM for a classifier, and "auto" for a detector.
    metrics : sequence of str, optional
        Of `METRICS`, "grid pointing game" and "similarity after randomising". By default all that
        apply, for about 25 passes a map; "gap" alone takes 15, and "ADCC" one and a second map.
    client : dask.distributed.Client, optional
    progress : bool
    **options
        With `methods`: budget, layer, precision and seed. Without: those of `shapley_cam`.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> methods = ["gradcam", "layercam"]
    >>> scores = xl.evaluate_cam(classifier, signs, folder / "cams", methods=methods)
    >>> scores.table.columns.tolist()[:3]
    ['Grad-CAM', 'Layer-CAM', 'Centred, sigma 0.35']
    """
    is_detection = isinstance(signs, Pedestrians)
    mappings = _mappings(methods, options, is_detection)
    scorer: Any
    if is_detection:
        detector = load_detector(model)
        names = chosen_metrics(metrics, [name for name in METRICS if name not in NEED_THE_METHOD])
        about = source_settings(detector)
        identity = {
            "model": about["detector"],
            "methods": [one.settings() | {"computed in": about["computed in"]} for one in mappings],
            "piece size": 1,
        }
        scorer = DetectionScorer(detector, mappings, names)
        pieces: dict[str, Any] = {str(task[0]): task for task in enumerate(signs)}
    else:
        classifier = load_classifier(model)
        names = chosen_metrics(metrics, [*METRICS, GRID_GAME, RANDOMISING])
        signs = signs if isinstance(signs, Signs) else _unlabelled(signs)
        classifier.logits(first := classifier.inputs(signs[:1]))
        signs = signs.for_classes(classifier.class_names) if signs.class_names else signs
        if classifier.fingerprint()["weights"] is None:
            names = [name for name in names if name != RANDOMISING]
        size = _PIECE_SIZE if methods is None else _SLOW_PIECE_SIZE
        identity = {
            "model": {"name": classifier.name, **classifier.fingerprint()},
            "methods": [one.settings(classifier, first) for one in mappings],
            "piece size": size,
            "input size": first.shape[-2:],
        }
        scorer = ClassScorer(classifier, mappings, names)
        pieces = {str(piece.start): piece for piece in pieces_of(signs, size, mappings[0].seed)}
    data = {"name": signs.name, "images": len(signs), "content": signs.digest()}
    identity |= {"revision": _REVISION, "data": data, "metrics": names}
    with open_run(out, "evaluation", identity) as folder:
        if is_detection:
            check_probes(folder, probes(detector, Segmenting(), []), signs)
        else:
            check_classifier_probe(folder, classifier, first)
        finish_pieces(
            folder, scorer, pieces, description="Scoring", client=client, progress=progress
        )
        return Evaluation.read(folder)


def _mappings(methods: Any, options: dict[str, Any], is_detection: bool) -> list[Mapping]:
    allowed = (
        ("budget", "layer", "seed") if is_detection else ("budget", "layer", "precision", "seed")
    )
    if methods is None and not is_detection:
        check_options("evaluate_cam", options, OPTIONS)
        cam = Cam(**options)
        methods, options = [cam], {"precision": cam.precision, "seed": cam.seed}
    check_options("evaluate_cam", options, allowed)
    methods = ["auto"] if methods is None else [methods] if isinstance(methods, str) else methods
    return Mapping.several([*methods, *(one for one in BASELINES if one not in methods)], **options)


def _unlabelled(pictures: Any) -> Signs:
    items = as_batch(pictures)
    sources = (one.source if isinstance(one, Record) else _source(one) for one in items)
    signs = (Sign(f"{index:0{len(str(len(items)))}}", one, -1) for index, one in enumerate(sources))
    return Signs("pictures", tuple(signs), ())


def _source(picture: Any) -> Any:
    return Path(picture) if isinstance(picture, (str, Path)) else read_image(picture)
