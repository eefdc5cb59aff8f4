PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Installed first and pinned, so that results repeat. The package itself accepts a range.
TORCH := torch==2.13.0
# On Linux, PyPI's torch brings about 2.7 GB of CUDA libraries. TORCH_BUILD=cpu takes PyTorch's CPU build instead.
TORCH_BUILD ?=
TORCH_INDEX := $(if $(TORCH_BUILD),--index-url https://download.pytorch.org/whl/$(TORCH_BUILD))
LOWEST_VENV ?= $(VENV)-lowest
# Each "name>=version" of setup.cfg, as "name==version".
LOWEST_PINS := $(shell sed -nE 's/^ +([A-Za-z0-9_.-]+)(\[.*\])?>=([0-9.]+).*/\1==\3/p' setup.cfg)
# Another pin, such as that of TORCH, spares the download of a second torch.
LOWEST_TORCH ?= $(filter torch==%,$(LOWEST_PINS))
LOWEST_STAMP := $(LOWEST_VENV)/.$(subst ==,-,$(LOWEST_TORCH))
# The networks are small, so tests run faster as one thread in each of several processes.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
PYTEST := -m pytest -n auto --maxprocesses 4 --dist worksteal
BENCHMARKS ?= $(filter-out benchmarks/_%,$(wildcard benchmarks/*.py))

.PHONY: demo test test-lowest lint docs bench

demo: $(VENV)/.core
	$(BIN)/python examples/demo.py

test: $(VENV)/.all
	$(ONE_THREAD) $(BIN)/python $(PYTEST)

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
	set -e; for script in $(BENCHMARKS); do \
		case $$script in *sup_speed.py) $(BIN)/python $$script;; *) $(ONE_THREAD) $(BIN)/python $$script;; esac; \
	done

$(VENV)/.core: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install $(TORCH_INDEX) $(TORCH)
	$(BIN)/python -m pip install --editable .
	touch $@

$(VENV)/.all: $(VENV)/.core
	$(BIN)/python -m pip install --editable ".[plot,text,dask,onnx,test,docs,bench]"
	touch $@

# A package with no lower bound in setup.cfg, such as pytest, is installed at the newest version that fits.
# So is setuptools, which only builds the package, and on which torch sets a bound of its own.
$(LOWEST_STAMP): setup.cfg
	$(PYTHON) -m venv $(LOWEST_VENV)
	rm -f $(LOWEST_VENV)/.torch-*
	printf '%s\n' $(filter-out torch==% setuptools==%,$(LOWEST_PINS)) $(LOWEST_TORCH) > $(LOWEST_VENV)/pins.txt
	$(LOWEST_VENV)/bin/python -m pip install $(TORCH_INDEX) $(LOWEST_TORCH)
	$(LOWEST_VENV)/bin/python -m pip install --constraint $(LOWEST_VENV)/pins.txt --editable ".[plot,text,dask,onnx,test,bench]"
	touch $@
