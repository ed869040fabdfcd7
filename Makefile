PROFILE ?= demo
GRID ?= notebooks/sweeps/fills.yaml
DATA ?= bodypix penn_fudan gtsrb gtsdb models
PYTHON ?= python3
PEER_PYTHON ?= python3.12
NOTEBOOKS := $(basename $(notdir $(wildcard notebooks/*.py)))

# An active conda environment that holds xailab is used as it is. Anywhere else we make our own.
ifneq ($(and $(CONDA_PREFIX),$(wildcard $(CONDA_PREFIX)/lib/python*/site-packages/xailab-*)),)
BIN := $(CONDA_PREFIX)/bin
READY :=
else
BIN := $(CURDIR)/.venv/bin
READY := .venv/ready
endif
export PATH := $(BIN):$(PATH)
RUN := "$(BIN)/python"

.PHONY: figures $(NOTEBOOKS) test lint sync lab sweep data samples segmenter bench check-install
.NOTPARALLEL:

figures: $(NOTEBOOKS)

$(NOTEBOOKS): $(READY)
	$(RUN) -m tools notebook $@ --profile "$(PROFILE)"

# Small models gain little from a second thread, so each core takes its own files.
test: $(READY)
	OMP_NUM_THREADS=1 $(RUN) -m pytest --numprocesses 2 --dist loadfile

lint: $(READY)
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy
	"$(BIN)/lint-imports" --no-cache

sync: $(READY)
	$(RUN) -m jupytext --sync notebooks/*.py

lab: $(READY)
	$(RUN) -m jupyterlab notebooks/workbench.ipynb --notebook-dir .

sweep: $(READY)
	$(RUN) -m tools sweep "$(GRID)"

data: $(READY)
	$(RUN) -m tools data $(DATA)

samples: $(READY)
	$(RUN) -m tools samples

segmenter: $(READY)
	$(RUN) -m tools.segmenter "$(or $(PASCAL),$(error Name the training folder: make segmenter PASCAL=<folder>))"

bench: $(READY) .venv-peers/ready
	$(RUN) benchmarks/record_games.py
	.venv-peers/bin/python benchmarks/shapiq_peers.py
	for name in estimators detector_speed cam_speed interfaces controls segmentation hiding \
	  method_speed planted_tag detector_maps classifier_maps audit_speed gpu_speed; do \
	  PYTHONPATH=. $(RUN) benchmarks/$$name.py || exit; done

check-install: $(READY)
	$(RUN) tests/check_install.py

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(RUN) -m pip install --quiet --editable ".[dev]"
	touch $@

.venv-peers/ready:
	$(PEER_PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet "shapiq[shapleig]==1.8.*" lightgbm
	touch $@
