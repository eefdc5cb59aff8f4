PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The package declares ranges. This environment has the exact versions in constraints.txt, so that results repeat.
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt
TORCH := torch==2.13.0
# On Linux, PyPI's torch brings about 2.7 GB of CUDA libraries. TORCH_BUILD=cpu takes PyTorch's CPU build instead.
TORCH_BUILD ?=
TORCH_INDEX := $(if $(TORCH_BUILD),--index-url https://download.pytorch.org/whl/$(TORCH_BUILD))
TEST_EXTRAS := plot,text,dask,onnx,test,bench
NEWEST_VENV ?= $(VENV)-newest
# A pin, such as that of TORCH, spares the download of a second torch.
NEWEST_TORCH ?= torch
LOWEST_VENV ?= $(VENV)-lowest
# Each "name>=version" of setup.cfg, as "name==version".
LOWEST_PINS := $(shell sed -nE 's/^ +([A-Za-z0-9_.-]+)(\[.*\])?>=([0-9.]+).*/\1==\3/p' setup.cfg)
LOWEST_TORCH ?= $(filter torch==%,$(LOWEST_PINS))
LOWEST_STAMP := $(LOWEST_VENV)/.$(subst ==,-,$(LOWEST_TORCH))
# The networks are small, so tests run faster as one thread in each of several processes.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
PYTEST := -m pytest -n auto --maxprocesses 4 --dist worksteal
BENCHMARKS ?= $(filter-out benchmarks/_%,$(wildcard benchmarks/*.py))

.PHONY: demo test test-newest test-lowest lint docs bench constraints

demo: $(VENV)/.core
	$(BIN)/python examples/demo.py

test: $(VENV)/.all
	$(ONE_THREAD) $(BIN)/python $(PYTEST)

test-newest:
	$(PYTHON) -m venv --clear $(NEWEST_VENV)
	$(NEWEST_VENV)/bin/python -m pip install $(TORCH_INDEX) --no-deps $(NEWEST_TORCH)
	$(NEWEST_VENV)/bin/python -m pip install --editable ".[$(TEST_EXTRAS)]"
	$(ONE_THREAD) $(NEWEST_VENV)/bin/python $(PYTEST)

test-lowest: $(LOWEST_STAMP)
	$(ONE_THREAD) $(LOWEST_VENV)/bin/python $(PYTEST)

lint: $(VENV)/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.all
	$(BIN)/sphinx-build -W --keep-going -b html docs docs/_build/html

bench: $(VENV)/.all
	status=0; for script in $(BENCHMARKS); do $(ONE_THREAD) $(BIN)/python $$script || status=1; done; exit $$status

# Pins the newest versions that suit every supported Python and platform. Run the tests before you commit them.
constraints: $(VENV)/.core
	$(BIN)/python -m pip install --upgrade uv
	echo $(TORCH) | $(BIN)/uv pip compile setup.cfg --all-extras --constraint - --universal --python-version 3.11 \
		--fork-strategy fewest --upgrade --no-annotate --custom-compile-command "make constraints" --quiet -o constraints.txt

# Without build isolation, the setuptools that builds the package is pinned too.
$(VENV)/.core: setup.cfg constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) $(TORCH_INDEX) --no-deps $(TORCH)
	$(INSTALL) setuptools
	$(INSTALL) --no-build-isolation --editable .
	touch $@

$(VENV)/.all: $(VENV)/.core
	$(INSTALL) --no-build-isolation --editable ".[$(TEST_EXTRAS),docs]"
	touch $@

# A package with no lower bound in setup.cfg, such as pytest, is installed at the newest version that fits.
# So is setuptools, which only builds the package, and on which torch sets a bound of its own.
$(LOWEST_STAMP): setup.cfg
	$(PYTHON) -m venv $(LOWEST_VENV)
	rm -f $(LOWEST_VENV)/.torch-*
	printf '%s\n' $(filter-out torch==% setuptools==%,$(LOWEST_PINS)) $(LOWEST_TORCH) > $(LOWEST_VENV)/pins.txt
	$(LOWEST_VENV)/bin/python -m pip install $(TORCH_INDEX) $(LOWEST_TORCH)
	$(LOWEST_VENV)/bin/python -m pip install --constraint $(LOWEST_VENV)/pins.txt --editable ".[$(TEST_EXTRAS)]"
	touch $@
