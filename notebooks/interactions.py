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
# # Which parts stand in for each other, and how few are enough?
#
# The calls behind one explanation also tell how parts act in pairs, and where to look for the
# smallest sets that decide the detection.

# %% tags=["parameters"]
size = 256
level = 2
segmenter = None  # None takes the embedded parts
fill = "inpaint"
budget = 96
figures = None

# %%
import xailab as xl

report = xl.Report(figures, "interactions")
detector = xl.load_detector(size=size)
person = xl.datasets.sample_pedestrians()[0]
result = xl.explain_detection(
    detector,
    person.image,
    person.box,
    regions=None if segmenter else person.regions,
    segmenter=segmenter,
    level=level,
    fill=fill,
    budget=budget,
)
about = f"scikit-image's camera, DETR at {detector.settings['size']} px, {result.calls} calls."

# %% [markdown]
# A negative interaction means that one part adds less once the other is there.

# %%
pairs = report.table("pairs", result.interactions())
report.figure("pairs", xl.plots.interaction_matrix(pairs), about)

# %% [markdown]
# The surrogate suggests each set, and a real detector call confirms it. For a missed pedestrian
# the question becomes which parts to hide in order to recover the detection.

# %%
sets = report.table("sets", xl.smallest_sets(result, detector))
report.figure("sets", xl.plots.sets_figure(result, sets), about)
