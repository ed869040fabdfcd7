"""Fine-tune a classifier from timm, resumably."""

from __future__ import annotations

import math
import time
import warnings
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, Literal

import numpy as np
import timm
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from tqdm.auto import tqdm

from ..checks import check_options
from ..datasets.records import Signs
from ..models.borrowing import choose_device, computing_in, has_bfloat16
from ..models.classifiers.classifier import Classifier
from ..models.classifiers.loading import load_classifier
from ..models.classifiers.preprocess import Preprocess
from ..runs.files import PathLike
from ..runs.folder import MANIFEST, RunFolder, open_run
from ..runs.tensors import (
    CHECKPOINT_FILE,
    MODEL_FILE,
    restore_checkpoint,
    save_checkpoint,
    write_tensors,
)
from .augment import training_pictures
from .recipe import Recipe
from .schedule import one_cycle, scheduled_batches, with_hard_signs

CHECKPOINT_SECONDS = 120.0
_CURVE_POINTS = 8
_CURVE_IMAGES = 1000
_FORGETTING = 0.6
# Raise it when the same recipe comes to train otherwise, so that old and new steps never mix.
_REVISION = 2


def finetune(
    signs: Signs,
    out: PathLike,
    *,
    recipe: Literal["plain", "guided"] = "plain",
    device: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Classifier:
    """Fine-tune any classifier of timm, by default ImageNet's Swin-T.

    It saves a checkpoint every two minutes. The same call again resumes an interrupted run, or
    just loads a finished one.

    Parameters
    ----------
    signs : Signs
        From `datasets.gtsrb` or `datasets.class_folders`, say.
    out : path
        The run's folder.
    recipe : {"plain", "guided"}
        "plain" is cross-entropy. "guided" also silences the background and trains on mosaics,
        which makes CAMs look cleaner and flatters their metrics.
    device : str, optional
    progress : bool
    **settings
        Fields of `Recipe`, such as `architecture="resnet18"`.

    Returns
    -------
    Classifier
        With the loss and the validation accuracy in its `history`.

    Examples
    --------
    >>> quick = {"architecture": "test_resnet", "pretrained": False, "size": 64, "epochs": 0.2}
    >>> xl.finetune(xl.datasets.drawn_signs("train"), folder / "model", **quick)
    <Classifier fine-tuned test_resnet>
    """
    check_options("finetune", settings, [field.name for field in fields(Recipe)])
    plan = Recipe.named(recipe, **settings)
    training, validation = plan.split(signs)
    identity = {
        "revision": _REVISION,
        "recipe": asdict(plan),
        "classes": signs.class_names,
        "data": signs.digest(),
    }
    finished = RunFolder(Path(out).expanduser())
    if (finished.path / MODEL_FILE).exists() and (finished.path / MANIFEST).exists():
        # Nothing is added to a finished model, so it does not matter which revision trained it.
        identity["revision"] = finished.manifest()[1].get("revision")
    with open_run(out, "fine-tuning", identity) as folder:
        if not (folder.path / MODEL_FILE).exists():
            with torch.random.fork_rng(), torch.inference_mode(False), torch.enable_grad():
                _train(plan, training, validation, folder.path, choose_device(device), progress)
    return load_classifier(folder.path, device=device)


def _train(
    recipe: Recipe, training: Signs, validation: Signs, out: Path, device: torch.device, show: bool
) -> None:
    torch.manual_seed(recipe.seed)
    options = _model_options(recipe, len(training.class_names))
    module = _create(recipe, options).to(device)
    mean, std = module.pretrained_cfg["mean"], module.pretrained_cfg["std"]
    preprocess = Preprocess((recipe.size, recipe.size), mean, std)
    classifier = Classifier(module, preprocess, training.class_names)
    optimiser = _optimiser(module, recipe)
    precision = "bfloat16" if has_bfloat16(device) else "float32"
    batches = scheduled_batches(training, recipe)
    curve_steps = {math.ceil(len(batches) * (k + 1) / _CURVE_POINTS) for k in range(_CURVE_POINTS)}

    state: dict[str, Any] = {"step": 0, "seconds": 0.0, "losses": [], "history": []}
    state["errors"] = [0.0] * len(training)
    if (out / CHECKPOINT_FILE).exists():
        state = restore_checkpoint(out / CHECKPOINT_FILE, module, optimiser)
    errors = np.array(state["errors"])
    saved_at = time.monotonic()
    started = saved_at - state["seconds"]
    steps = range(state["step"], len(batches))
    for step in tqdm(steps, "Fine-tuning", len(batches), initial=steps.start, disable=not show):
        # Seeding each step makes a resumed run the same as an undisturbed one.
        rng = np.random.default_rng([recipe.seed, step])
        torch.manual_seed(int(rng.integers(2**62)))
        scheduled, as_mosaics = batches[step]
        indices = with_hard_signs(scheduled, errors, recipe.focus, rng)
        signs = [training[index] for index in indices]
        pictures, boxes = training_pictures(signs, as_mosaics, recipe, rng)
        inputs = preprocess.normalise(torch.from_numpy(pictures).permute(0, 3, 1, 2).to(device))
        with computing_in(precision, device):
            logits = _logit_grid(module.train(), inputs, recipe)
        loss, missed = _loss(
            logits.float(),
            torch.tensor([sign.label for sign in signs], device=device),
            torch.from_numpy(boxes).to(device) / 255,
            recipe,
        )
        if not loss.isfinite():
            raise FloatingPointError(
                f"The loss is not finite at step {step}. Lower the learning rate."
            )
        rate = one_cycle(step / len(batches)) if recipe.one_cycle else 1
        _update(module, optimiser, loss, rate)

        errors[indices] += _FORGETTING * (missed - errors[indices])
        state["losses"].append(loss.item())
        state.update(step=step + 1, seconds=time.monotonic() - started)
        if step + 1 in curve_steps:
            checked = validation.sample(None if step + 1 == len(batches) else _CURVE_IMAGES)
            scores = classifier.predict(checked, precision=precision, progress=False)
            point = {
                "epoch": recipe.epochs * (step + 1) / len(batches),
                "minutes": state["seconds"] / 60,
                "training loss": float(np.mean(state["losses"])),
                "validation accuracy": float(
                    np.mean(scores.argmax(1) == [s.label for s in checked])
                ),
                "validation images": len(checked),
            }
            state.update(history=[*state["history"], point], losses=[])
        if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            state["errors"] = errors.tolist()
            save_checkpoint(out / CHECKPOINT_FILE, module, optimiser, state)
            saved_at = time.monotonic()

    description = {
        "architecture": recipe.architecture,
        "options": options,
        "preprocess": asdict(preprocess),
        "class_names": training.class_names,
        "history": state["history"],
    }
    write_tensors(out / MODEL_FILE, "classifier", module.state_dict(), description)
    (out / CHECKPOINT_FILE).unlink(missing_ok=True)


def _model_options(recipe: Recipe, classes: int) -> dict[str, Any]:
    name = recipe.architecture.removeprefix("timm/")
    if not timm.is_model(name):
        raise ValueError(f"timm has no architecture {name!r}; see timm.list_models().")
    options = {"num_classes": classes}
    if getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
        options["img_size"] = recipe.size
    if name.startswith("swin"):
        options["window_size"] = min(recipe.size // 32, 7)
    return options | recipe.model_options


def _logit_grid(module: Any, inputs: torch.Tensor, recipe: Recipe) -> torch.Tensor:
    """(batch, classes, h, w): each position's logits, or the picture's as a grid of one."""
    if not recipe.scores_positions:
        return module(inputs)[..., None, None]
    features, head = module.forward_features(inputs), module.get_classifier()
    if features.ndim == 4 and getattr(module, "output_fmt", None) != "NHWC":
        features = features.permute(0, 2, 3, 1)
    if features.ndim != 4 or getattr(head, "in_features", None) != features.shape[3]:
        raise ValueError(
            f"mosaics and quiet_background need a linear head on a grid of features, as Swin and "
            f"ResNet have. Use the plain recipe for {recipe.architecture}."
        )
    return head(features).permute(0, 3, 1, 2)


def _create(recipe: Recipe, options: dict[str, Any]) -> Any:
    with warnings.catch_warnings():
        # timm's resampling of position biases warns about timm's own indexing.
        warnings.filterwarnings("ignore", module="timm.layers.interpolate")
        return timm.create_model(recipe.architecture, pretrained=recipe.pretrained, **options)


def _optimiser(module: Any, recipe: Recipe) -> torch.optim.Optimizer:
    groups: dict[tuple[float, float], list[torch.Tensor]] = {}
    heads = module.get_classifier()
    fresh = set(torch.nn.ModuleList(heads if isinstance(heads, tuple) else [heads]).parameters())
    for weight in module.parameters():
        rate = recipe.head_learning_rate if weight in fresh else recipe.learning_rate
        decay = recipe.weight_decay if weight.ndim > 1 else 0.0
        groups.setdefault((rate, decay), []).append(weight)
    return torch.optim.AdamW(
        [
            {"params": weights, "peak": rate, "weight_decay": decay}
            for (rate, decay), weights in groups.items()
        ],
        fused=True,
    )


def _update(
    module: torch.nn.Module, optimiser: torch.optim.Optimizer, loss: torch.Tensor, rate: float
) -> None:
    for group in optimiser.param_groups:
        group["lr"] = group["peak"] * rate
    optimiser.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(module.parameters(), 5.0)
    optimiser.step()


def _loss(
    grid: torch.Tensor, labels: torch.Tensor, boxes: torch.Tensor, recipe: Recipe
) -> tuple[torch.Tensor, NDArray[np.float32]]:
    """Cross-entropy of each sign's own positions, and how far each sign was missed, in 0..1."""
    cells = math.isqrt(len(labels) // len(grid))
    # Doubling lets the middle of an odd grid count half for each side of a mosaic.
    pooled = F.adaptive_avg_pool2d(F.interpolate(grid, scale_factor=2), cells)
    logits = pooled.permute(0, 2, 3, 1).flatten(0, 2)
    loss = F.cross_entropy(logits, labels, label_smoothing=recipe.label_smoothing)
    outside = F.adaptive_avg_pool2d(boxes, (grid.shape[2], grid.shape[3])) < 0.5
    opinion = -grid.log_softmax(1).mean(1) - math.log(grid.shape[1])
    right = logits.detach().softmax(1).gather(1, labels[:, None])[:, 0]
    missed = (1 - right / (1 - recipe.label_smoothing)).clip(0).cpu().numpy()
    return loss + recipe.quiet_background * (opinion * outside).mean(), missed
