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
# # Which body parts does the detector rely on?
#
# Set `photo` to a picture of your own. Without a `box`, the biggest person in it is explained.

# %% tags=["parameters"]
photo = None  # a path; None takes an embedded photo
box = None  # (x0, y0, x1, y1) in pixels
model = "facebook/detr-resnet-50"
size = None  # the short side of the detector's input; None keeps the model's own
level = 1
fill = "inpaint"
budget = 128
figures = None  # a folder to save into

# %%
import xailab as xl

report = xl.Report(figures, "quickstart")
detector = xl.load_detector(model, size=size)
image, regions = photo, None
if photo is None:
    sample = xl.datasets.sample_pedestrians()[0]
    image, box, regions = sample.image, box or sample.box, sample.regions

result = xl.explain_detection(
    detector, image, box, regions=regions, level=level, fill=fill, budget=budget
)
report.figure("relevance", result.plot(), "Your photo." if photo else "scikit-image's camera.")

# %% [markdown]
# The quality q is the detection's score times its box's overlap with the true one. The parts'
# relevances add up to q with all of them visible minus q with all of them hidden.

# %%
report.summary(result.values)
report.table("values", result.table)
