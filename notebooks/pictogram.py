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
# # What does the detector rely on across a data set?
#
# **Reproduces** Figure 6 of Günder et al., *Model-agnostic Body Part Relevance Assessment for
# Pedestrian Detection*, arXiv 2311.15679.
#
# The pictogram colours each part by its mean relevance, $\frac{1}{m} \sum_k \phi_{ik}$, over the
# $m$ detected pedestrians who show it. Each pedestrian is saved as they finish, so running this
# again does only what is missing.

# %% tags=["parameters"]
data = "samples"  # or penn_fudan, camvid, kitti, eurocity, citypersons
count = 100
model = "facebook/detr-resnet-50"
size = 256
precision = "float32"
level = 3
fill = "inpaint"
segmenter = None  # "bodypix" is the paper's
margin = "auto"
match = "best"
method = "auto"
budget = 64
heights = [470]  # box heights in pixels at which to split into size bands
other_fill = "image-noise"  # None leaves the comparison out
compared = 100  # how many of the pedestrians the comparison uses
figures = None
runs = "../runs/lab"

# %%
from IPython.display import display

import xailab as xl

report = xl.Report(figures, "pictogram")
detector = xl.load_detector(model, size=size, precision=precision)
pedestrians = xl.datasets.pedestrians_named(data).biggest(count)
options = {"level": level, "margin": margin, "match": match, "method": method, "budget": budget}
options["segmenter"] = segmenter

study = xl.run_study(detector, pedestrians, f"{runs}/study-{fill}", fill=fill, **options)
report.table("pedestrians", study.table.drop(columns=["image", "part map"]))
report.summary(report.table("means", study.summary())["mean"])
report.figure("means", study.plot(), vector=True)

# %% [markdown]
# ## How to read it
#
# Red parts help the detection, and a hatched one was never seen. The intervals resample whole
# pictures, and need five of them.
#
# ## One step by hand
#
# A part that is not visible is left out of its mean, not counted as zero.

# %%
detected = study.table[study.table["status"] == "detected"]
detected.groupby("part")["relevance"].agg(["mean", "count"])

# %% [markdown]
# ## Near and far

# %%
report.table("by-height", study.summary(heights=heights))
report.figure("by-height", study.plot(heights=heights))

# %% [markdown]
# ## Does the answer depend on how parts are hidden?
#
# Both studies use the same people and part maps, so each pedestrian is compared with themselves.

# %%
if other_fill:
    out = f"{runs}/study-{other_fill}"
    other = xl.run_study(detector, pedestrians[:compared], out, fill=other_fill, **options)
    comparison = xl.compare(study, other)
    report.table("fills", comparison.table)
    display(report.figure("fills", comparison.plot()))

# %% [markdown]
# ## What to try
#
# - Set `level = 1`. A whole leg can outweigh the torso although none of its pieces does.
# - Run `detector_audit` for the pedestrians whom these means leave out.
