PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Installed first and pinned, so that results repeat. The package itself accepts a range.
TORCH := torch==2.13.0
# The networks are small, so tests run faster as one thread in each of several processes.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
BENCHMARKS ?= $(filter-out benchmarks/_%,$(wildcard benchmarks/*.py))

.PHONY: demo test lint docs bench

demo: $(VENV)/.core
	$(BIN)/python examples/demo.py

test: $(VENV)/.all
	$(ONE_THREAD) $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.all
	$(BIN)/sphinx-build -W --keep-going -b html docs docs/_build/html

bench: $(VENV)/.all
	set -e; for script in $(BENCHMARKS); do \
		case $$script in *sup_speed.py) $(BIN)/python $$script;; *) $(ONE_THREAD) $(BIN)/python $$script;; esac; \
	done

$(VENV)/.core: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(TORCH)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.all: $(VENV)/.core
	$(BIN)/python -m pip install --quiet --editable ".[plot,text,dask,test,docs,bench]"
	touch $@
