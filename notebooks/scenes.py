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
# # With two signs in view, does each class point at its own?
#
# It uses the model that the `finetuning` notebook leaves in `runs`.

# %% tags=["parameters"]
data = "drawn"  # gtsrb takes its scenes from GTSDB
count = 8
figures = None
runs = "../runs/lab"

# %%
import xailab as xl

report = xl.Report(figures, "scenes")
model = xl.load_classifier(f"{runs}/swin")
frames = xl.datasets.gtsdb() if data == "gtsrb" else xl.datasets.drawn_scenes()
scenes = xl.datasets.sign_pairs(frames, count)
saliency = xl.shapley_cam(model, [one.image for one in scenes], [one.labels for one in scenes])

# %% [markdown]
# Beside each map stands a training picture of its class. Both maps of a scene come from one
# forward pass.

# %%
references = xl.datasets.signs_named(data, "train").largest_of_each_class()
figure = xl.plots.scene_maps(saliency, {sign.label: sign.image for sign in references})
report.figure("maps", figure, f"{len(scenes)} crops of {frames.name}.")
