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
# Training resumes from its last checkpoint, and a finished model just loads.

# %% tags=["parameters"]
data = "drawn"  # or gtsrb
recipe = {"epochs": 6, "batch_size": 8, "validation": 0.15}  # fields of xl.Recipe
precision = "float32"  # of the test predictions
figures = None
runs = "../runs/lab"

# %%
import pandas as pd

import xailab as xl

report = xl.Report(figures, "finetuning")
training, test = (xl.datasets.signs_named(data, split) for split in ("train", "test"))
model = xl.finetune(training, f"{runs}/swin", **recipe)
about = f"Swin-T at {xl.Recipe(**recipe).size} px"

# %% [markdown]
# A track is one physical sign filmed many times. Validation takes whole tracks, so it measures
# signs that the model has never seen.

# %%
report.table("history", model.history)
curves = xl.plots.training_curves(model.history)
report.figure("curves", curves, f"{about}, {training.name}, {len(training):,} images.")

# %%
probabilities = model.predict(test, precision=precision, progress=True)
accuracy = (probabilities.argmax(1) == [sign.label for sign in test]).mean()
report.summary(pd.Series({"test accuracy": accuracy}))
tested = f"{about}, {test.name}, {len(test):,} images, {precision}."
report.figure("confusion", xl.plots.confusion_matrix(test, probabilities), tested)

# %% [markdown]
# The test images whose true class got the least probability:

# %%
report.figure("errors", xl.plots.worst_errors(test, probabilities), tested)
