"""Load a Hugging Face model from safetensors, or say plainly why that cannot be done."""

from __future__ import annotations

import os
from typing import Any
from unittest.mock import patch

import torch


def from_hub(auto_class: str, name: str) -> Any:
    import transformers

    verbosity = transformers.logging.get_verbosity()
    # Its report is red even for keys that do no harm; those that do are an error below.
    transformers.logging.set_verbosity_error()
    try:
        with (
            torch.random.fork_rng(),
            torch.inference_mode(False),
            # Otherwise it asks the hub to open a pull request that converts a pickle.
            patch.dict(os.environ, DISABLE_SAFETENSORS_CONVERSION="1"),
        ):
            module, report = getattr(transformers, auto_class).from_pretrained(
                name, use_safetensors=True, output_loading_info=True
            )
    except OSError as error:
        if "safetensors" not in str(error):
            raise
        raise OSError(
            f"{name} has no safetensors weights, and xailab loads no pickles. Load the model "
            "yourself and pass it."
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)
    if missing := sorted(report["missing_keys"]):
        raise ValueError(
            f"{name} has no weights for {missing[0]}, which would be random. It may be a backbone, "
            "or a model for another task."
        )
    return module
