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
# # Do the CAM methods tell classes apart?
#
# **Source:** the method of *Explaining SWIN Transformer Predictions on Traffic Sign Recognition
# with Shapley-CAM*, which applies Cai's Shapley-CAM, arXiv 2501.06261.
#
# A CAM weighs the channels $A_k$ of one layer. Grad-CAM takes the gradient of the class's utility
# $U$ as weights. Shapley-CAM adds the Hessian $H$, which makes them the Shapley values of a
# second-order approximation:
#
# $$W = \nabla U - \tfrac{1}{2} H A \qquad \text{map} = \text{ReLU} \sum_k \overline{W_k}\, A_k$$
#
# Here an ImageNet Swin is asked for two classes that are in the picture and one that is not.

# %% tags=["parameters"]
photo = None  # a path; None takes scikit-image's camera
model = "timm/swin_tiny_patch4_window7_224.ms_in1k"
classes = ["tripod", "trench coat", "yellow lady's slipper"]
budget = 64
figures = None

# %%
import xailab as xl

report = xl.Report(figures, "cam_methods")
classifier = xl.load_classifier(model)
image = photo or xl.datasets.sample_pedestrians()[0].image
about = "Your photo." if photo else "scikit-image's camera."
methods = [
    {"method": "shapley"},
    {"method": "shapley", "variant": "elementwise"},
    {"method": "gradcam"},
    {"method": "hirescam"},
    {"method": "random"},
]
results = [xl.shapley_cam(classifier, image, classes, **options) for options in methods]
report.figure("grid", xl.plots.method_grid(results), about)

# %% [markdown]
# ## How to read it
#
# Every map is stretched to 0..1, so an absent class gets a bright map too: read its probability
# first. At Swin's final norm only a mean and a linear layer follow, so Grad-CAM and HiResCAM
# agree.
#
# ## One step by hand
#
# There, Grad-CAM's weights are just the class's row of the linear layer. This is its map before
# resizing.

# %%
features = classifier.module.forward_features(classifier.inputs(image))[0]
weights = classifier.module.get_classifier().weight[classifier.class_index(classes[0])]
(features @ weights).relu().round().int().cpu()

# %% [markdown]
# ## The slow definition
#
# Sampling coalitions of channel groups or of windows estimates Shapley values directly, at one
# forward pass for each coalition. The source text then weights each feature map by its value,
# which says little here: after a layer norm the maps are signed, and those of one group cancel.

# %%
sampled = [
    xl.sampled_cam(classifier, image, classes[0], players=players, groups=groups, budget=budget)
    for players, groups in (("channels", 24), ("positions", 16))
]
figure = xl.plots.method_grid([xl.shapley_cam(classifier, image, classes[0]), *sampled])
report.figure("sampled", figure, f"{about} {budget} coalitions each.")

# %% [markdown]
# ## What to try
#
# - Pass `layer="layers.2"` for a finer and noisier map.
# - Compare with `xl.saliency(classifier, image, classes)`. `map_ranking` measures which is more
#   faithful.
