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
# **Reproduces** Figures 1 to 4 of *Explaining SWIN Transformer Predictions on Traffic Sign
# Recognition with Shapley-CAM*, on other scenes. It takes the model that `finetuning` leaves in
# `runs`, and trains it if it is not there.
#
# A map belongs to one class: Shapley-CAM differentiates $U_c = z_c + \log \text{softmax}(z)_c$,
# with $z$ the logits. If the map only showed what stands out, both classes would get the same one.

# %% tags=["parameters"]
data = "drawn"  # gtsrb takes its scenes from GTSDB
count = 8
recipe = {"epochs": 3, "batch_size": 8, "validation": 0.15}  # fields of xl.Recipe
figures = None
runs = "../runs/lab"

# %%
import xailab as xl

report = xl.Report(figures, "scenes")
model = xl.finetune(xl.datasets.signs_named(data, "train"), f"{runs}/swin", **recipe)
frames = xl.datasets.gtsdb() if data == "gtsrb" else xl.datasets.drawn_scenes()
scenes = xl.datasets.sign_pairs(frames, count)
pictures, labels = [one.image for one in scenes], [one.labels for one in scenes]
training = xl.datasets.signs_named(data, "train")
references = {sign.label: sign.image for sign in training.largest_of_each_class()}
about = f"{len(scenes)} crops of {frames.name}."
saliency = xl.shapley_cam(model, pictures, labels)
report.figure("maps", xl.plots.scene_maps(saliency, references), about)

# %% [markdown]
# ## How to read it
#
# Beside each map stands a training picture of its class, and the map should be bright on the sign
# that looks like it. Both maps of a scene come from one forward pass. `auto` takes 32 for each,
# and is finer:

# %%
finer = xl.saliency(model, pictures, labels)
report.figure("auto", xl.plots.scene_maps(finer, references), about)

# %% [markdown]
# ## One step by hand
#
# The correlation of the first scene's two maps. Near 1, they would not depend on the class.

# %%
import numpy as np

np.corrcoef(saliency.maps[:2].reshape(2, -1))[0, 1]

# %% [markdown]
# ## What to try
#
# - Ask for a class that is not in the scene. It gets a bright map too, so read its probability
#   first.
# - Pass `utility="logit"` to `shapley_cam`, which ignores the other classes.
