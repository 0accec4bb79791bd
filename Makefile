# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -q -n 2

.PHONY: demo test quick lint declarations

demo: .venv/has-reftorch
	$(BIN)/reftorch demo

# tests/portable holds ordinary programs, so it runs once more on each of the other backends.
test: export REFTORCH_FALLBACK = error
test: .venv/has-test
	REFTORCH_BACKEND=numpy $(PYTEST)
	REFTORCH_BACKEND=strict $(PYTEST) tests/portable
	REFTORCH_BACKEND=opencl REFTORCH_KERNEL_SHAPE=cpu $(PYTEST) tests/portable
	REFTORCH_BACKEND=opencl REFTORCH_KERNEL_SHAPE=gpu $(PYTEST) tests/portable

quick: .venv/has-test
	$(PYTEST) -m "not slow" tests/portable

lint: .venv/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/python scripts/declarations.py --check
	$(BIN)/python scripts/error_examples.py --check
	$(BIN)/mypy
	$(BIN)/lint-imports

declarations: .venv/has-lint
	$(BIN)/python scripts/declarations.py
	$(BIN)/python scripts/error_examples.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-reftorch: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[opencl,strict]"
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
