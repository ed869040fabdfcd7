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
# **Goes past** Günder et al., arXiv 2311.15679, which gives each part one number.
#
# Two parts interact if one adds more, or less, once the other is there. The Shapley interaction
# index averages that over the sets $S$ of other parts:
#
# $$q(S \cup \{i, j\}) - q(S \cup i) - q(S \cup j) + q(S)$$
#
# The calls behind one explanation are enough to estimate it.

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
# ## How to read it
#
# A negative (blue) pair stands in for each other, so either alone may look unimportant. A positive
# pair is worth more together.

# %%
pairs = report.table("pairs", result.interactions())
report.figure("pairs", xl.plots.interaction_matrix(pairs), about)

# %% [markdown]
# ## One step by hand
#
# Here is the formula's term for the most negative pair, with every other part hidden.

# %%
first, second = pair = pairs.stack().idxmin()
game = xl.DetectionGame.of(result, detector)
both, one, other, neither = game(
    [pairs.index.isin(shown) for shown in (pair, [first], [second], [])]
)
pair, both - one - other + neither

# %% [markdown]
# ## The smallest sets
#
# The surrogate suggests each set, and a real detector call confirms it. For a missed pedestrian
# the question becomes which parts to hide in order to recover the detection.

# %%
sets = report.table("sets", xl.smallest_sets(result, detector))
report.figure("sets", xl.plots.sets_figure(result, sets), about)

# %% [markdown]
# ## What to try
#
# - Set `level = 3`: with six parts every coalition is scored, so the values are exact.
# - Lower `size` to 128, and see how many more parts the detector needs.
