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
# # Whom does the detector miss, and why?
#
# **Goes past** Günder et al., arXiv 2311.15679, which explains only those who are found.
#
# A pedestrian is missed if no box of theirs has both a score and an IoU of 0.5. Of $n$ in a group,
# $k$ misses give the rate $k / n$. Its interval is Wilson's, with $n$ lowered where the people of
# one picture share their fate.

# %% tags=["parameters"]
data = "samples"  # or camvid, kitti, eurocity, citypersons, penn_fudan
count = None  # a random sample of them; None takes all
model = "facebook/detr-resnet-50"
size = 160  # None keeps the model's own
precision = "float32"
photos = True  # False leaves them out of the report
figures = None
runs = "../runs/lab"

# %%
import xailab as xl

report = xl.Report(figures, "detector_audit")
pedestrians = xl.datasets.pedestrians_named(data).sample(count)
detector = xl.load_detector(model, size=size, precision=precision)
study = xl.run_study(detector, pedestrians, f"{runs}/detector-audit", occluders=True)
study.report(f"{figures or runs}/detector_audit.html", photos=photos)
study

# %% [markdown]
# ## How to read it
#
# The report that was just written holds all of this, with examples. A group stands out only if its
# interval lies clear of the others'.

# %%
about = f"{pedestrians.name}, {model} at {study.table['input'].dropna().iloc[0]} px."
rates = report.table("misses", study.miss_rates())
report.figure("misses", xl.plots.rates_figure(rates, "Share that is missed"), about)

# %% [markdown]
# ## One step by hand
#
# The first of those rates, and the causes behind it:

# %%
study.people["missed"].mean(), study.causes

# %% [markdown]
# ## What loses a detection
#
# Each part, and each half of the body, is hidden on its own. An occluded pedestrian looks like
# that to the detector.

# %%
losses = report.table("losses", study.loss_rates())
report.figure("losses", xl.plots.rates_figure(losses, "Share that is lost"), about)

# %% [markdown]
# ## What to try
#
# - Split by something that you know: `study.with_columns(light=day_or_night).miss_rates("light")`.
# - Study a second detector, and see `xl.compare(study, other).disagreements`.
# - Audit cars: `xl.load_detector(label="car")` on `xl.datasets.kitti(label="Car")`.
