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
# # What does it mean to hide a body part?
#
# The three fills, the four levels of parts, and the presences that Beta sampling draws.

# %% tags=["parameters"]
size = 320
margins = [0, 0.03]
segmenter = None  # None takes the embedded parts; "bodypix" is the paper's
figures = None

# %%
import numpy as np

import xailab as xl

report = xl.Report(figures, "masking")
detector = xl.load_detector(size=size, accelerate=False)
person = xl.datasets.sample_pedestrians()[0]
parts = person.regions
if segmenter:
    parts = xl.segment_body(person.image, person.box, 0, segmenter=segmenter)
about = f"scikit-image's camera, with parts by {segmenter or 'xailab, halved by BodyPix'}."

# %% [markdown]
# A tight mask can leave a silhouette that the detector still finds, and then the parts' scores say
# little. A margin, as a share of the box's height, blurs that outline.

# %%
pictures = {}
for margin in margins:
    for fill in ("inpaint", "image-noise", "neighbour-noise"):
        regions = xl.at_level(parts, 1)
        game = xl.DetectionGame(detector, person.image, person.box, regions, fill, margin=margin)
        nothing = np.zeros(game.n_players)
        pictures[f"{fill} + {margin}: q {game(nothing)[0]:.2f}"] = game.masker(nothing)
seen = f"DETR at {detector.settings['size']} px gives q {game(nothing + 1)[0]:.2f} unmasked."
report.figure(
    "fills", xl.plots.fills_figure(pictures), f"Every part hidden, by fill + margin. {about} {seen}"
)

# %% [markdown]
# Each level merges parts of the one before it. A part that is not visible is not a player.

# %%
levels = {level: xl.at_level(parts, level) for level in range(4)}
report.figure("levels", xl.plots.levels_figure(person.image, levels), about)

# %% [markdown]
# Beta sampling fades parts instead of switching them, but mostly stays near the two ends.

# %%
report.figure("beta", xl.plots.beta_density())
