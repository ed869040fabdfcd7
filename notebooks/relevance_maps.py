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
# # Do KernelSHAP and Beta sampling draw the same map?
#
# **Reproduces** Figure 5 of Günder et al., *Model-agnostic Body Part Relevance Assessment for
# Pedestrian Detection*, arXiv 2311.15679.
#
# Both fit a plane, $q \approx \phi_0 + \sum_i \phi_i p_i$, to the detection's quality under
# sampled presences $p$. KernelSHAP switches parts on and off, and weighs the samples so that the
# slopes are Shapley values. Beta sampling draws each presence from Beta(0.2, 0.1) and weighs all
# samples alike.

# %% tags=["parameters"]
people = ["camera", "astronaut"]
size = 256
level = 1
fill = "inpaint"
segmenter = None  # "bodypix" is the paper's
margin = "auto"
match = "best"
samples = 64
figures = None

# %%
import pandas as pd
from IPython.display import display

import xailab as xl

report = xl.Report(figures, "relevance_maps")
detector = xl.load_detector(size=size)
methods = {"KernelSHAP": "kernel", "Beta sampling": "beta"}
options = {"level": level, "fill": fill, "margin": margin, "match": match, "budget": samples}

values = {}
for person in xl.datasets.sample_pedestrians():
    if person.key in people:
        parts = {"segmenter": segmenter} if segmenter else {"regions": person.regions}
        results = {
            name: xl.explain_detection(
                detector, person.image, person.box, method=method, **parts, **options
            )
            for name, method in methods.items()
        }
        figure = xl.plots.method_comparison(results)
        display(report.figure(person.key, figure, f"scikit-image's {person.key}."))
        values[person.key] = pd.DataFrame({name: one.values for name, one in results.items()})

# %% [markdown]
# ## How to read it
#
# Red helps the detection. The last panel is the paper's error map: the spread of four fits on 75%
# of the samples each. That is about half a standard error, so `.errors` holds a full bootstrap
# instead.
#
# Beta sampling measures slopes where most of the person is visible, so the two need not agree
# however many samples they get.

# %%
report.table("values", pd.concat(values, names=["photo"]))

# %% [markdown]
# ## One step by hand
#
# A result keeps its samples. One least-squares fit to them comes close to Beta sampling's mean of
# four.

# %%
import numpy as np

beta = results["Beta sampling"]
design = np.column_stack([np.ones(beta.calls), beta.estimate.coalitions])
slopes = np.linalg.lstsq(design, beta.estimate.outcomes)[0][1:]
beta.table.assign(**{"one fit": slopes}).round(3)

# %% [markdown]
# ## What to try
#
# - Raise `samples`, and see which differences between the two maps stay.
# - Set `segmenter = "bodypix"`, `margin = 0` and `match = "dice"` for the paper's own settings.
