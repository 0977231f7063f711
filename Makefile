# ONNX Runtime has no build for Python 3.15 yet.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/plain
	$(BIN)/shoal train

test: .venv/dev
	$(BIN)/python -m pytest -n logical

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# make bench DATA=folder; docs/benchmarks.md says what the folder holds.
bench: .venv/bench
	$(BIN)/python -m benchmarks $(DATA) $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || { \
		echo "shoal needs Python 3.14, which $(PYTHON) is not. Name one: make PYTHON=/path/to/python" >&2; \
		exit 1; }
	$(PYTHON) -m venv .venv || { rm -f $@; exit 1; }

.venv/plain: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/dev .venv/bench: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[$(@F)]"
	touch $@
