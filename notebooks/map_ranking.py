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
# # Which pixel map is the most faithful, and at what cost?
#
# **Sources:** the deletion and insertion curves are from RISE (Petsiuk et al., arXiv 1806.07421),
# and ROAD from Rong et al., arXiv 2202.00449.
#
# Rank the pixels by a map. If it is faithful, the top share $s$ alone keeps the score, and hiding
# that share loses it:
#
# $$\text{gap} = \int_0^1 \big(\text{score}(\text{top } s) -
# \text{score}(\text{all but the top } s)\big)\, ds$$
#
# Hidden pixels take the mean colour, and such edges can upset a model. ROAD fills them in smoothly
# instead, and is the second judge. Objects are often in the middle, so each method is measured by
# its lead over a centred blob.

# %% tags=["parameters"]
model = "resnet18.a1_in1k"
pictures = "samples"  # or the name of a folder in XAILAB_DATA
count = 12
maps = ["auto", "shapley", "gradcam++", "layercam", "eigencam", "balanced-gradients"]
data = "samples"  # the detector's pedestrians
people = 6
size = 128
detector_maps = ["auto", "odam"]
precision = "float32"
figures = None
runs = "../runs/lab"

# %%
import xailab as xl

report = xl.Report(figures, "map_ranking")
classifier = xl.load_classifier(model)
photos = xl.datasets.pictures_named(pictures).sample(count)
saliency = xl.saliency(classifier, xl.datasets.pictures_named("samples")[2], precision=precision)
curves = xl.cam_curves(classifier, saliency)
report.figure("curves", saliency.plot(curves), "scikit-image's cat.")

# %% [markdown]
# ## One step by hand
#
# The point of the insertion curve at which the top fifth is shown, and then the whole gap:

# %%
import numpy as np
import torch

top = torch.tensor(saliency.maps >= np.quantile(saliency.maps, 0.8))
kept = classifier.predict(classifier.inputs_of(saliency.pictures) * top)[0, saliency.targets[0]]
kept, np.trapezoid(curves["insertion"] - curves["deletion"], curves["share"])

# %% [markdown]
# ## A classifier
#
# Further right is more faithful. A line that crosses zero is no better than the blob, and under
# five pictures there are no lines. `auto` is built on keeping and hiding the top pixels, so the
# gap favours it: check that ROAD agrees.

# %%
metrics, options = ["gap", "ROAD"], {"methods": maps, "precision": precision}
scores = xl.evaluate_cam(classifier, photos, f"{runs}/ranking", metrics=metrics, **options)
report.table("classifier", scores.differences().loc[metrics])
costs = xl.map_costs(classifier, photos[0], **options)
report.figure("classifier", xl.plots.ranking_figure(scores, costs))

# %% [markdown]
# ## A detector
#
# The score is the detection's quality q, the shares are of its box's area, and the blob sits on
# the box.

# %%
detector = xl.load_detector(size=size, precision=precision)
pedestrians = xl.datasets.pedestrians_named(data).biggest(people)
out = f"{runs}/detector-ranking"
scores = xl.evaluate_cam(detector, pedestrians, out, methods=detector_maps, metrics=metrics)
report.table("detector", scores.differences().loc[metrics])
costs = xl.map_costs(detector, pedestrians[0], detector_maps)
report.figure("detector", xl.plots.ranking_figure(scores, costs))

# %% [markdown]
# ## What to try
#
# - Add `"rise"` or `"scorecam"` to `maps`, with another folder for `runs`. Each takes hundreds of
#   passes.
# - Add a function of your own, `lambda model, inputs, target: inputs[0].std(0)` say, that ignores
#   the model.
