# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -q
JOBS ?= 2

# The longest come first, so that the jobs end together.
SUITES := test-main test-opencl conformance-opencl test-planted test-kernels test-webgpu \
	conformance-unkind conformance-webgpu test-strict conformance-strict conformance-numpy

.PHONY: demo test quick lint declarations site system-packages
.DELETE_ON_ERROR:

demo: .venv/has-reftorch
	$(BIN)/reftorch demo

# Suites run side by side, with one thread each.
test: export OMP_NUM_THREADS = 1
test: export OPENBLAS_NUM_THREADS = 1
test: system-packages
	$(MAKE) .venv/has-test
	$(MAKE) --jobs $(JOBS) --keep-going $(SUITES)

quick: .venv/has-test
	OMP_NUM_THREADS=1 $(PYTEST) -n $(JOBS) -m "not slow" tests/portable

test-main: .venv/has-test
	REFTORCH_BACKEND=numpy $(PYTEST) --ignore tests/kernels --ignore tests/cupy --ignore tests/conformance

test-kernels: .venv/has-test
	REFTORCH_BACKEND=numpy $(PYTEST) tests/kernels tests/cupy

test-planted: .venv/has-test
	$(PYTEST) tests/conformance

# tests/portable holds ordinary programs, so it runs again on each of the other backends.
test-strict: .venv/has-test
	REFTORCH_BACKEND=strict $(PYTEST) tests/portable

test-opencl: export REFTORCH_BACKEND = opencl
test-opencl: export REFTORCH_FALLBACK = error
test-opencl: .venv/has-test
	REFTORCH_KERNEL_SHAPE=cpu $(PYTEST) tests/portable
	REFTORCH_KERNEL_SHAPE=gpu $(PYTEST) tests/portable/test_training.py -k adamw

# WebGPU hands float64 to the host, which training must never need.
test-webgpu: export REFTORCH_BACKEND = webgpu
test-webgpu: .venv/has-test
	REFTORCH_FALLBACK=error $(PYTEST) tests/portable/test_training.py
	REFTORCH_FALLBACK=warn $(PYTEST) tests/portable --ignore tests/portable/test_training.py

# WebGPU with a real GPU's arithmetic: flushed, fused, and dividing by reciprocals.
conformance-unkind: .venv/has-test
	$(BIN)/python tests/kernels/unkind.py conformance --backend webgpu:0

conformance-%: .venv/has-test
	$(BIN)/reftorch conformance --backend $*

lint: .venv/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/python scripts/declarations.py --check
	$(BIN)/python scripts/error_examples.py --check
	$(BIN)/python scripts/book.py --check
	$(BIN)/python scripts/reading_order.py --check
	$(BIN)/python scripts/primitives.py --check
	$(BIN)/python scripts/array_access.py
	$(BIN)/mypy
	$(BIN)/lint-imports

declarations: .venv/has-lint
	$(BIN)/python scripts/declarations.py
	$(BIN)/python scripts/error_examples.py
	$(BIN)/python scripts/book.py
	$(BIN)/python scripts/reading_order.py
	$(BIN)/python scripts/primitives.py

site: .venv/has-docs
	$(BIN)/mkdocs build --strict

system-packages:
	PYTHON=$(PYTHON) scripts/system_packages.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-reftorch: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[opencl,strict]"
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
