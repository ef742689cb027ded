# Every target sets up its own environment in .venv. Variables name the paths:
#   make train DATA=~/Downloads/aptos2019-blindness-detection RUN=runs/mine
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
# `gpu` adds CUDA.
EXTRA ?= train

DATA ?= data/aptos
LABELS ?= $(DATA)/train.csv
IMAGES ?= $(DATA)/train_images
TEST_CSV ?= $(DATA)/test.csv
TEST_IMAGES ?= $(DATA)/test_images
PHOTOS ?= $(TEST_IMAGES)
CONFIG ?= default
RUN ?= runs/aptos
# The grader that predict, submit and calibrate use. MODEL=starter is the shipped one.
MODEL ?= $(RUN)
RESULTS = $(if $(filter starter,$(MODEL)),runs/starter-grades,$(RUN))
PREDICTIONS ?= $(RESULTS)/predictions.csv
SUBMISSION ?= $(RESULTS)/submission.csv
BUNDLE ?= runs/kaggle
CALIBRATED ?= runs/calibrated
CROPS ?= runs/crops
# For `make starter`, `gate` and `tracer`: each set as its publisher lays it out. docs/starter.md says what ODIR needs.
IDRID ?= data/idrid
DEEPDRID ?= data/deepdrid/regular_fundus_images
DEEPDRID_SETS ?= $(foreach part,training validation,$(call path,$(DEEPDRID)/regular-fundus-$(part)/regular-fundus-$(part).csv) --images $(call path,$(DEEPDRID)/regular-fundus-$(part)/Images))
HRF ?= data/hrf
ODIR ?= data/odir
STARTER ?= runs/starter
# More options for the command, such as ARGS="--set folds=5".
ARGS ?=

APTOS = "$(VENV)/bin/aptos"
INSTALLED = $(VENV)/installed-$(EXTRA)
DRAWN = runs/drawn
# A path as one word for the shell, whatever it holds, with a leading ~ expanded.
path = '$(subst ','\'',$(if $(filter ~/%,$(firstword $(1))),$(HOME)$(subst ?~,,?$(1)),$(1)))'

.PHONY: help demo starter gate tracer check preprocess train export calibrate predict evaluate submit kaggle test lint bench bench-gpu

help:
	@echo "make demo | check | preprocess | train | export | calibrate | predict | evaluate | submit | kaggle"
	@echo "make test | lint | bench | bench-gpu | starter | gate | tracer"
	@echo "The variables that name the paths are at the top of the Makefile."

$(VENV)/bin/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || { echo "aptos needs Python 3.14. Name it with: make PYTHON=PATH" >&2; exit 1; }
	$(PYTHON) -m venv "$(VENV)"
	"$(VENV)/bin/python" -m pip install --quiet uv

.PRECIOUS: $(VENV)/installed-%
$(VENV)/installed-%: pyproject.toml | $(VENV)/bin/uv
	"$(VENV)/bin/uv" pip install --quiet --compile-bytecode --python "$(VENV)" --editable ".[$*]"
	@touch "$@"

$(DRAWN)/test_labels.csv: | $(INSTALLED)
	"$(VENV)/bin/python" -m aptos.data.drawn $(DRAWN)

# It draws its own eyes, unless DATA names a folder that is laid out like Kaggle's download.
ifeq ($(origin DATA),file)
demo: DATA = $(DRAWN)
demo: CONFIG = demo
demo: CAVEAT = These eyes are drawn, so their kappa says nothing about real ones. DATA=... takes a real set.
demo: $(DRAWN)/test_labels.csv
endif
demo: $(INSTALLED)
	@echo "First the shipped grader, with no training, on five of the test images."
	cd $(call path,$(TEST_IMAGES)) && ls | head -n 5 | tr '\n' '\0' | xargs -0 "$(abspath $(VENV))/bin/aptos" predict --out "$(CURDIR)/runs/demo-starter.csv"
	@echo; echo "Now a grader of our own."
	$(APTOS) train $(call path,$(LABELS)) --images $(call path,$(IMAGES)) --config $(call path,$(CONFIG)) --out runs/demo --overwrite $(ARGS)
	$(APTOS) predict $(call path,$(TEST_IMAGES)) --model runs/demo --out runs/demo/predictions.csv --report runs/demo/review.html
	$(APTOS) submit $(call path,$(TEST_CSV)) --images $(call path,$(TEST_IMAGES)) --model runs/demo --out runs/demo/submission.csv
	@echo; echo "See submission.csv, review.html and report.html in runs/demo. $(CAVEAT)"

check: $(INSTALLED)
	$(APTOS) check $(call path,$(LABELS)) --images $(call path,$(IMAGES)) $(ARGS)

preprocess: $(INSTALLED)
	$(APTOS) preprocess $(call path,$(IMAGES)) --out $(call path,$(CROPS)) $(ARGS)

train: $(INSTALLED)
	$(APTOS) train $(call path,$(LABELS)) --images $(call path,$(IMAGES)) --config $(call path,$(CONFIG)) --out $(call path,$(RUN)) $(ARGS)

export: $(INSTALLED)
	$(APTOS) export $(call path,$(RUN))

# LABELS= blends instead: make calibrate LABELS= ARGS="--model runs/other"
calibrate: $(INSTALLED)
	$(APTOS) calibrate $(if $(LABELS),$(call path,$(LABELS)) --images $(call path,$(IMAGES))) --model $(call path,$(MODEL)) --out $(call path,$(CALIBRATED)) $(ARGS)

predict: $(INSTALLED)
	$(APTOS) predict $(call path,$(PHOTOS)) --model $(call path,$(MODEL)) --out $(call path,$(PREDICTIONS)) $(ARGS)

# Kaggle's test images have no labels, so by default this takes the run's validation images.
evaluate: $(INSTALLED)
	$(APTOS) evaluate $(call path,$(if $(filter file,$(origin PREDICTIONS)),$(RUN)/validation.csv,$(PREDICTIONS))) $(call path,$(LABELS)) $(ARGS)

submit: $(INSTALLED)
	$(APTOS) submit $(call path,$(TEST_CSV)) --images $(call path,$(TEST_IMAGES)) --model $(call path,$(MODEL)) --out $(call path,$(SUBMISSION)) $(ARGS)

kaggle: $(INSTALLED)
	$(APTOS) kaggle $(call path,$(RUN)) --out $(call path,$(BUNDLE)) $(ARGS)

idrid = $(call path,$(IDRID)/$(1))
half = $(call path,$(STARTER)/$(1)-$(2).csv)
BENCHMARK = "$(VENV)/bin/python" -m benchmarks
STEP = $(BENCHMARK).starter
IDRID_IMAGES = $(call idrid,B. Disease Grading/1. Original Images/a. Training Set)
IDRID_LABELS = $(call idrid,B. Disease Grading/2. Groundtruths/a. IDRiD_Disease Grading_Training Labels.csv)
OPEN_SETS = $(IDRID_LABELS) --images $(IDRID_IMAGES) $(DEEPDRID_SETS) \
	--masks $(call idrid,A. Segmentation/1. Original Images/a. Training Set) \
	--masks $(call idrid,A. Segmentation/2. All Segmentation Groundtruths/a. Training Set)
DEEPDRID_PAIRS = $(subst --images ,,$(DEEPDRID_SETS))

gate: $(INSTALLED)
	$(BENCHMARK).gate build $(IDRID_IMAGES) $(call path,$(HRF)/images) $(DEEPDRID_PAIRS)

tracer: $(INSTALLED)
	$(BENCHMARK).lesions build $(call idrid,A. Segmentation) $(DEEPDRID_PAIRS)

$(STARTER)/first/report.html: | $(INSTALLED)
	$(APTOS) train $(OPEN_SETS) --config starter --out $(call path,$(STARTER)/first) $(ARGS)

$(STARTER)/trained/report.html: | $(STARTER)/first/report.html
	$(APTOS) train $(OPEN_SETS) --config starter-refine --set start_from=$(call path,$(STARTER)/first) \
		--out $(call path,$(STARTER)/trained) $(ARGS)

starter: $(STARTER)/trained/report.html
	$(STEP) halves $(call path,$(STARTER)) $(call path,$(LABELS)) $(call path,$(IMAGES)) $(call path,$(ODIR)/labels.csv) $(call path,$(ODIR)/images)
	$(STEP) shrink $(call path,$(STARTER)/trained) $(call path,$(STARTER)/small)
	$(APTOS) calibrate $(call half,aptos,tuning) --images $(call path,$(IMAGES)) $(call half,odir,tuning) --images $(call path,$(ODIR)/images) \
		--model $(call path,$(STARTER)/small) --out $(call path,$(STARTER)/calibrated) --sensitivity 0.92 --overwrite
	$(STEP) install $(call path,$(STARTER)/small) $(call path,$(STARTER)/calibrated)
	$(STEP) measure $(call path,$(STARTER)) $(call half,aptos,reported) $(call path,$(IMAGES)) $(call half,odir,reported) $(call path,$(ODIR)/images) \
		$(IDRID_LABELS) $(IDRID_IMAGES) $(DEEPDRID_PAIRS)

test: $(VENV)/installed-dev
	"$(VENV)/bin/pytest" $(ARGS)

lint: $(VENV)/installed-dev
	"$(VENV)/bin/ruff" check .
	"$(VENV)/bin/ruff" format --check .
	"$(VENV)/bin/mypy"
	"$(VENV)/bin/lint-imports" --no-cache

.venv-peers/installed: benchmarks/peers/requirements.txt | $(VENV)/bin/uv
	"$(VENV)/bin/uv" venv --quiet --clear --python "$(VENV)/bin/python" .venv-peers
	"$(VENV)/bin/uv" pip install --quiet --compile-bytecode --python .venv-peers -r $<
	@touch $@

bench: $(INSTALLED) .venv-peers/installed
	"$(VENV)/bin/python" -m benchmarks.speed --peers .venv-peers/bin/python $(ARGS)

# It installs nothing, so that it runs on a GPU machine as that is, with JAX or PyTorch.
bench-gpu:
	$(if $(filter file,$(origin PYTHON)),$(if $(wildcard $(VENV)/installed-*),"$(VENV)/bin/python",python3),$(PYTHON)) -m benchmarks.gpu $(ARGS)

.venv-kaggle/installed: .ci/kaggle.txt | $(VENV)/bin/uv
	"$(VENV)/bin/uv" venv --quiet --clear --python "$$(for each in python3.12 $(PYTHON); do $$each -c 'import sys; print(sys.executable)' 2> /dev/null && break; done)" .venv-kaggle
	"$(VENV)/bin/uv" pip install --quiet --python .venv-kaggle -r $<
	@touch $@
