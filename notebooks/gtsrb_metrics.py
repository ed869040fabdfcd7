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
# # Are the maps better than a fixed blob?
#
# **Reproduces** the metrics and the test examples of *Explaining SWIN Transformer Predictions on
# Traffic Sign Recognition with Shapley-CAM*. It takes the model that `finetuning` leaves in
# `runs`, and trains it if it is not there.
#
# With $y$ the predicted class's probability, $x$ the input and $m$ the map, the average drop is
# $\max(0,\, y(x) - y(m x)) / y(x)$. ADCC is the harmonic mean of one minus that, one minus the
# map's mean, and how well the map of $m x$ agrees with $m$.

# %% tags=["parameters"]
data = "drawn"
count = 32  # None scores every test image
curves = 6  # how many of them get the slower tests, with "auto" too
cam = {}  # options of xl.shapley_cam
recipe = {"epochs": 3, "batch_size": 8, "validation": 0.15}  # fields of xl.Recipe
figures = None
runs = "../runs/lab"

# %%
import pandas as pd

import xailab as xl

report = xl.Report(figures, "gtsrb_metrics")
model = xl.finetune(xl.datasets.signs_named(data, "train"), f"{runs}/swin", **recipe)
test = xl.datasets.signs_named(data, "test").sample(count)
shown, precision = test.sample(6, seed=1), cam.get("precision", "float32")
examples = [xl.shapley_cam(model, shown, **cam), xl.saliency(model, shown, precision=precision)]
report.figure("examples", xl.plots.method_grid(examples), f"6 random images of {test.name}.")

# %% [markdown]
# ## One step by hand
#
# The average drop of the first of these maps:

# %%
import torch

inputs, target = model.inputs(shown[0]), examples[0].targets[0]
before, after = model.predict(torch.cat([inputs, inputs * torch.tensor(examples[0].maps[0])]))
max(0, before[target] - after[target]) / before[target]

# %% [markdown]
# ## How to read the metrics
#
# A sign fills the middle of its picture, so a centred Gaussian that never sees the model does well
# on the box metrics and on ADCC. It fails the grid pointing game, and it stays the same when the
# weights are randomised. Read each blue bar against the grey ones.

# %%
slow = ["gap", "insertion", "deletion", "ROAD"]
quick = [name for name in xl.METRICS if name not in slow]
quick += ["grid pointing game", "similarity after randomising"]
evaluation = xl.evaluate_cam(model, test, f"{runs}/metrics", metrics=quick, **cam)
report.table("intervals", evaluation.intervals)
report.summary(evaluation.table.iloc[:, 0])
report.figure("bars", evaluation.plot())

# %% [markdown]
# Beside the figures that the source text reports for its own model on GTSRB:

# %%
reported = {
    "pointing game": 0.9617,
    "IoU": 0.6034,
    "ADCC": 0.4683,
    "average drop": 0.0302,
    "coherency": 0.8738,
    "complexity": 0.7482,
    "increase in confidence": 0.3152,
    "drop in deletion": 0.6133,
}
report.table("table", evaluation.table.assign(**{"Source text": pd.Series(reported)}))

# %% [markdown]
# ## Deletion, insertion and ROAD
#
# These hide the top pixels or show them alone, so a blob gains less from the sign's place.

# %%
options = {"methods": ["auto", "shapley"], "metrics": slow, "precision": precision}
faithfulness = xl.evaluate_cam(model, test.sample(curves), f"{runs}/curves", **options)
report.table("leads", faithfulness.differences().loc[slow])

# %% [markdown]
# ## What to try
#
# - Set `cam = {"variant": "elementwise"}`, which most likely gave the source text's numbers.
# - Add `"recipe": "guided"` to `recipe`. The box and grid metrics then test what the model was
#   taught.
