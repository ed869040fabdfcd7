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
# # Sign or background?
#
# **Goes past** *Explaining SWIN Transformer Predictions on Traffic Sign Recognition with
# Shapley-CAM*, whose evidence is maps alone. It takes the model that `finetuning` leaves in
# `runs`, and trains it if it is not there.
#
# A map can look right and still mislead. Two checks need no map. One pastes each sign into another
# class's background. The other is a game of two players, the box and the background, in which the
# box's Shapley value is
#
# $$\tfrac{1}{2}\big(y(\text{box}) - y(\text{nothing})\big) +
# \tfrac{1}{2}\big(y(\text{both}) - y(\text{background})\big)$$

# %% tags=["parameters"]
data = "drawn"
count = 24
recipe = {"epochs": 3, "batch_size": 8, "validation": 0.15}  # fields of xl.Recipe
figures = None
runs = "../runs/lab"

# %%
import pandas as pd

import xailab as xl

report = xl.Report(figures, "sign_or_background")
model = xl.finetune(xl.datasets.signs_named(data, "train"), f"{runs}/swin", **recipe)
signs = xl.datasets.signs_named(data, "test").sample(count)
shares = xl.background_check(model, signs)
accuracy = xl.swapped_background_accuracy(model, signs)
report.summary(pd.concat([shares.mean().add_prefix("share in box: "), accuracy]))
about = f"{len(signs)} images of {signs.name}, Swin-T at {model.preprocess.size[0]} px."
report.figure("checks", xl.plots.background_figure(shares, accuracy), about)

# %% [markdown]
# ## How to read it
#
# A model that reads the sign gives the box more than its share of the area, and keeps its accuracy
# on a swapped background.
#
# ## One step by hand
#
# The formula, for one sign:

# %%
import numpy as np

sign = signs.largest_of_each_class()[0]
labels = np.where(xl.grid_regions(sign.image, sign.box, rows=1, columns=1).labels == 0, 0, 1)
two_players = xl.ClassificationGame(model, sign.image, labels)
both, box, background, nothing = two_players([[1, 1], [1, 0], [0, 1], [0, 0]])
(box - nothing) / 2 + (both - background) / 2

# %% [markdown]
# Within that sign, the masking game on a grid and Shapley-CAM can be held side by side.

# %%
game = xl.explain_classification(model, sign.image, budget=64)
report.figure("game", game.plot(), f"One image of {signs.name}.")

# %%
report.figure("map", xl.shapley_cam(model, sign.image).plot(), f"One image of {signs.name}.")

# %% [markdown]
# ## What to try
#
# - Pass `regions=xl.superpixel_regions(sign.image)` in place of the grid.
# - Run `classifier_audit`, which needs no boxes.
