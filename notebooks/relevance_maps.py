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
# The last panel is the paper's error map: the spread of four fits on 75% of the samples each. That
# is about half a standard error, so `.errors` holds a full bootstrap instead.
#
# KernelSHAP estimates Shapley values. Beta sampling measures slopes where most of the person is
# visible, so the two need not agree however many samples they get.

# %%
report.table("values", pd.concat(values, names=["photo"]))
