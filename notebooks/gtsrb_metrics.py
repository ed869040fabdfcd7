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
# It uses the model that the `finetuning` notebook leaves in `runs`.

# %% tags=["parameters"]
data = "drawn"
count = 32  # None scores every test image
cam = {}  # options of xl.shapley_cam
figures = None
runs = "../runs/lab"

# %%
import pandas as pd

import xailab as xl

report = xl.Report(figures, "gtsrb_metrics")
model = xl.load_classifier(f"{runs}/swin")
test = xl.datasets.signs_named(data, "test").sample(count)
examples = xl.shapley_cam(model, test.sample(12, seed=1), **cam)
report.figure("examples", examples.plot(), f"12 random images of {test.name}.")

# %% [markdown]
# A sign fills the middle of its picture, so a centred Gaussian that never sees the model does well
# on the box metrics and on ADCC. It fails the grid pointing game, and it stays the same when the
# weights are randomised.

# %%
evaluation = xl.evaluate_cam(model, test, f"{runs}/metrics", **cam)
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
