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
# # The workbench
#
# Choose *Run > Run All Cells*. Each explorer starts on an embedded photo and takes your own.

# %% tags=["parameters"]
size = 256  # a small detector input keeps the controls quick; None is DETR's own 800
budget = 24
runs = "../runs/lab"

# %%
import xailab as xl

people = xl.datasets.sample_pedestrians()
detector = xl.load_detector(size=size)

# %% [markdown]
# ## A detection
# Click an object, or drag a box around one that was missed. Click its parts to hide them, and
# watch q. *Explain* adds samples until you stop it.

# %%
person = people[0]
result = xl.explain_detection(
    detector, person.image, person.box, regions=person.regions, level=2, budget=budget
)
xl.explore(result, detector)

# %% [markdown]
# ## A classifier
# Give each side its own class or method, and paint over what you think matters.

# %%
classifier = xl.load_classifier()
xl.explore(xl.shapley_cam(classifier, [one.image for one in people]), classifier)

# %% [markdown]
# ## A study
# Click a part or a group to see who is behind it.

# %%
xl.explore(
    xl.run_study(detector, people, f"{runs}/workbench-{size}-{budget}", level=3, budget=budget)
)
