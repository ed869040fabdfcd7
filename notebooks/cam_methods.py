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
# An ImageNet Swin, two classes that are in the picture and one that is not.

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
# Every map is stretched to 0..1, so an absent class gets a bright map too: read its probability
# first. At Swin's final norm only a mean and a linear layer follow, so Grad-CAM and HiResCAM agree.
#
# Shapley-CAM approximates Shapley values of the layer's features. Sampling coalitions of channel
# groups or of windows estimates them directly, at one forward pass for each coalition. The source
# text then weights each feature map by its value, which says little here: after a layer norm the
# maps are signed, and those of one group cancel.

# %%
sampled = [
    xl.sampled_cam(classifier, image, classes[0], players=players, groups=groups, budget=budget)
    for players, groups in (("channels", 24), ("positions", 16))
]
figure = xl.plots.method_grid([xl.shapley_cam(classifier, image, classes[0]), *sampled])
report.figure("sampled", figure, f"{about} {budget} coalitions each.")
