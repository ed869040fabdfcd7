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
# # Does the classifier take a shortcut?
#
# **Goes past** *Explaining SWIN Transformer Predictions on Traffic Sign Recognition with
# Shapley-CAM*, which judges maps by boxes. It takes the model that `finetuning` leaves in `runs`,
# and trains it if it is not there.
#
# A map's peak is only a guess at the evidence. The audit cuts the peaks out as patches, groups
# them into kinds, and tests each kind. With $y$ the class's probability, a kind's effect is the
# mean of
#
# $$y(\text{other class with the patch}) - y(\text{other class}) \quad\text{and}\quad
# y(\text{own picture}) - y(\text{own picture without it})$$
#
# A small patch that takes over other classes' pictures from their edge is a shortcut.

# %% tags=["parameters"]
data = "drawn"
count = 12  # None classifies every test image
per_class = 2
precision = "float32"
recipe = {"epochs": 3, "batch_size": 8, "validation": 0.15}  # fields of xl.Recipe
figures = None
runs = "../runs/lab"

# %%
import xailab as xl

report = xl.Report(figures, "classifier_audit")
model = xl.finetune(xl.datasets.signs_named(data, "train"), f"{runs}/swin", **recipe)
signs = xl.datasets.signs_named(data, "test").sample(count)
out = f"{runs}/classifier-audit"
study = xl.run_study(model, signs, out, per_class=per_class, precision=precision)
study.report(f"{figures or runs}/classifier_audit.html")
report.figure("means", study.plot())

# %% [markdown]
# ## How to read it
#
# Each panel is a class's mean map, and a bright corner or edge is suspect. In the table, `pasted`
# and `aside` are the shares of other pictures that a kind turns into its class, in its own place
# and at the edge. `hidden` is the share of its own that are lost without it.

# %%
print(study)
columns = ["class", "effect", "pasted", "aside", "hidden", "area", "place", "outside"]
report.table("kinds", study.kinds[columns]).head(10)

# %% [markdown]
# ## One step by hand
#
# Paste the middle of one sign over that of another class, and see which class wins.

# %%
donor, host = model.inputs([signs[0], signs[-1]])
middle = slice(donor.shape[1] // 3, -donor.shape[1] // 3)
host[:, middle, middle] = donor[:, middle, middle]
[model.class_name(one) for one in (signs[0].label, signs[-1].label, model.predict(host).argmax())]

# %% [markdown]
# ## What to try
#
# - Audit your own model on a folder of classes: `xl.run_study(model, "pictures/", "runs/mine")`.
# - Paint a small square into one class's training pictures, train again, and see it found.
