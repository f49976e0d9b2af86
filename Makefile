PYTHON ?= python3
FAMILY ?= survey
DATA ?= ../shared/data
BIN := .venv/bin

.PHONY: demo test test-device lint docs gallery bench

demo: .venv/installed
	$(BIN)/mercer demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

# The release that these tests are known to pass on. Its CPU build is enough.
test-device: .venv/installed-dev
	$(BIN)/python -c "import torch" 2>/dev/null || $(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pytest -q tests/device

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-docs
	$(BIN)/sphinx-build -q -W --keep-going docs build/manual

gallery: .venv/installed-docs
	$(BIN)/python docs/gallery.py $(DATA)

bench: .venv/installed-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/$(FAMILY).py $(ARGS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
