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
# # How many samples does each method need?
#
# **Reproduces** Figure 7 of Günder et al., *Model-agnostic Body Part Relevance Assessment for
# Pedestrian Detection*, arXiv 2311.15679.
#
# The paper's figure follows each part's mean relevance as the samples double. A mean over
# pedestrians hides each one's own error, so the last column shows that too, as
#
# $$\lVert \hat\phi - \phi \rVert \,/\, \lVert \phi \rVert$$

# %% tags=["parameters"]
data = "samples"
count = 1
size = 256
precision = "float32"
levels = [3]
fills = ["inpaint"]
methods = ["kernel", "beta", "auto"]
max_samples = 64
segmenter = None  # "bodypix" is the paper's
margin = "auto"
match = "best"
figures = None
runs = "../runs/lab"

# %%
import xailab as xl

report = xl.Report(figures, "convergence")
curves = xl.run_convergence(
    xl.load_detector(size=size, precision=precision),
    xl.datasets.pedestrians_named(data).biggest(count),
    f"{runs}/convergence",
    levels=levels,
    segmenter=segmenter,
    fills=fills,
    methods=methods,
    max_samples=max_samples,
    margin=margin,
    match=match,
)
report.table("means", curves.means)
report.figure("curves", curves.plot())

# %% [markdown]
# ## How to read it
#
# A flat curve is stable, which is not the same as right. The true error needs exact values, so it
# is there only where all coalitions fit in the largest sample. Elsewhere each method is held
# against its own last estimate.

# %%
report.table("errors", curves.errors)

# %% [markdown]
# ## One step by hand
#
# In this game each of ten players adds their own number, and the total is squared. The Shapley
# values are then known: each number times the sum of all.

# %%
import numpy as np

numbers = np.arange(1, 11)
exact = numbers * numbers.sum()
found = xl.estimate(lambda presences: (presences @ numbers) ** 2, 10, "beta", 64)
np.linalg.norm(found.values - exact) / np.linalg.norm(exact)

# %% [markdown]
# ## What to try
#
# - Give that game 4,096 samples. The error of Beta sampling stays, and that of `"kernel"` goes.
# - Add `"image-noise"` to `fills`.
