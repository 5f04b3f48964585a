PYTHON ?= python3
BIN := .venv/bin
# Compiling is most of the tests' time. They skip LLVM's optimiser, and compile each program once in a run.
FAST_COMPILES = XLA_FLAGS=--xla_backend_optimization_level=0 JAX_COMPILATION_CACHE_DIR=$$cache \
	JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0.1

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/lp-jax run

test: .venv/installed
	cache=$$(mktemp -d) && trap 'rm -rf "$$cache"' EXIT && $(FAST_COMPILES) $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
