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
# A map can look right and still mislead. Two checks that need no map: hide the box or the
# background and watch the probability, and paste each sign into another class's background.
# It uses the model that the `finetuning` notebook leaves in `runs`.

# %% tags=["parameters"]
data = "drawn"
count = 24
figures = None
runs = "../runs/lab"

# %%
import pandas as pd

import xailab as xl

report = xl.Report(figures, "sign_or_background")
model = xl.load_classifier(f"{runs}/swin")
signs = xl.datasets.signs_named(data, "test").sample(count)
shares = xl.background_check(model, signs)
accuracy = xl.swapped_background_accuracy(model, signs)
report.summary(pd.concat([shares.mean().add_prefix("share in box: "), accuracy]))
about = f"{len(signs)} images of {signs.name}, Swin-T at {model.preprocess.size[0]} px."
report.figure("checks", xl.plots.background_figure(shares, accuracy), about)

# %% [markdown]
# Within one sign, the masking game on a grid and Shapley-CAM can be held side by side.

# %%
sign = signs.largest_of_each_class()[0]
game = xl.explain_classification(model, sign.image, budget=64)
report.figure("game", game.plot(), f"One image of {signs.name}.")

# %%
report.figure("map", xl.shapley_cam(model, sign.image).plot(), f"One image of {signs.name}.")
