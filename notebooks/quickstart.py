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
# **Source:** Günder et al., *Model-agnostic Body Part Relevance Assessment for Pedestrian
# Detection*, arXiv 2311.15679. This is its method, with xailab's own segmenter and estimator.
#
# A detection's quality is its score times its box's Dice overlap with the true box, $q$. Hide some
# parts, and $q$ changes. A part's relevance is its Shapley value: what it adds to $q$, on average
# over every order in which the $n$ parts can be revealed.
#
# $$\phi_i = \sum_{S \not\ni i} \frac{|S|!\,(n-|S|-1)!}{n!}\,\big(q(S \cup i) - q(S)\big)$$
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
# ## How to read it
#
# Red parts help the detection and blue ones hurt it. Two parts whose values differ by less than
# about two standard errors are not ranked.
#
# ## One step by hand
#
# In any one order, the parts' gains add up to q with all of them visible minus q with all hidden.
# So the relevances do too.

# %%
result.values.sum(), result.full - result.hidden

# %%
report.summary(result.values)
report.table("values", result.table)

# %% [markdown]
# ## What to try
#
# - Set `fill = "image-noise"`. A ranking that holds under both fills is the detector's, not the
#   fill's.
# - Give the `box` of someone whom the detector misses.
# - Call `xl.saliency(detector, image, box)` for a map of pixels in place of parts.
