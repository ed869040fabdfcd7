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
# **Reproduces** Figures 2 (the fills), 3 (the levels) and 4 (the Beta density) of Günder et al.,
# *Model-agnostic Body Part Relevance Assessment for Pedestrian Detection*, arXiv 2311.15679.
#
# A detector takes whole pictures, so a hidden part must show something else: the fill. With a
# presence $p_i$ from 0 to 1, part $i$ becomes
#
# $$p_i \cdot \text{image} + (1 - p_i) \cdot \text{fill}$$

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
# ## The fills
#
# Each panel hides every part. Read its q: the lower it is, the more there is for the parts to
# share out. A tight mask can leave a silhouette that the detector still finds. A margin, as a
# share of the box's height, blurs that outline.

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
# ## One step by hand
#
# At a presence of one half, each pixel lies midway between the picture and the fill, up to
# rounding.

# %%
midway = (person.image.astype(float) + game.masker(nothing)) / 2
np.abs(game.masker(nothing + 0.5) - midway).max()

# %% [markdown]
# ## The levels
#
# Each level merges parts of the one before it. Fewer players need fewer calls. A part that is not
# visible is not a player.

# %%
levels = {level: xl.at_level(parts, level) for level in range(4)}
report.figure("levels", xl.plots.levels_figure(person.image, levels), about)

# %% [markdown]
# ## The presences of Beta sampling
#
# The paper fades parts instead of switching them, with $p_i \sim \text{Beta}(0.2, 0.1)$. Most
# draws still lie near 0 or 1.

# %%
report.figure("beta", xl.plots.beta_density())

# %% [markdown]
# ## What to try
#
# - Add 0.06 to `margins`, and see which fills then lose the detection.
# - Set `size = None`: at its own input size, DETR reads more from an outline.
