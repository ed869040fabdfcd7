# ---
# jupyter:
#   jupytext:
#     cell_metadata_filter: tags,-all
#     formats: ipynb,py:percent
#     notebook_metadata_filter: kernelspec,-jupytext.text_representation.jupytext_version
#     text_representation:
#       extension: .py
#       format_name: percent
#       format_version: '1.3'
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How well does a fine-tuned Swin read traffic signs?
#
# **Reproduces** the test accuracy, about 97%, of *Explaining SWIN Transformer Predictions on
# Traffic Sign Recognition with Shapley-CAM*.
#
# Swin-T starts from its ImageNet weights and minimises the cross-entropy, $-\log p_{\text{true
# class}}$. Training resumes from its last checkpoint, and a finished model just loads.

# %% tags=["parameters"]
data = "drawn"  # or gtsrb
recipe = {"epochs": 3, "batch_size": 8, "validation": 0.15}  # fields of xl.Recipe
precision = "float32"  # of the test predictions
figures = None
runs = "../runs/lab"

# %%
import pandas as pd

import xailab as xl

report = xl.Report(figures, "finetuning")
training, test = (xl.datasets.signs_named(data, split) for split in ("train", "test"))
model = xl.finetune(training, f"{runs}/swin", **recipe)
about = f"Swin-T at {model.preprocess.size[0]} px"

# %% [markdown]
# ## Training
#
# A track is one physical sign filmed many times. Validation takes whole tracks, so it measures
# signs that the model has never seen.

# %%
report.table("history", model.history)
curves = xl.plots.training_curves(model.history)
report.figure("curves", curves, f"{about}, {training.name}, {len(training):,} images.")

# %% [markdown]
# ## One step by hand
#
# No track lies on both sides of the split.

# %%
fitted, held_out = xl.Recipe.named(**recipe).split(training)
len(fitted), len(held_out), {one.track for one in fitted} & {one.track for one in held_out}

# %% [markdown]
# ## Testing
#
# Each row of the matrix is a true class, so any colour off the diagonal is an error. The worst
# errors follow.

# %%
probabilities = model.predict(test, precision=precision, progress=True)
accuracy = (probabilities.argmax(1) == [sign.label for sign in test]).mean()
report.summary(pd.Series({"test accuracy": accuracy}))
tested = f"{about}, {test.name}, {len(test):,} images, {precision}."
report.figure("confusion", xl.plots.confusion_matrix(test, probabilities), tested)

# %%
report.figure("errors", xl.plots.worst_errors(test, probabilities), tested)

# %% [markdown]
# ## What to try
#
# - Add `"architecture": "resnet18"` to `recipe`, with another folder for `runs`.
# - Add `"flip": True`, as the source text does, and look at "keep left" and "keep right".
