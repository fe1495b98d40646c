PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint .constraints.txt

.PHONY: run test lint bench

run: .venv/.has-lab
	$(BIN)/course-utils start workspace
	$(BIN)/jupyter lab --ip=127.0.0.1 $(if $(filter 0,$(shell id -u)),--allow-root) workspace

test: .venv/.has-test
	COURSE_SAE=bundled $(BIN)/pytest --nbval

lint: .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.has-bench
	$(BIN)/python -m tests.benchmarks $(ONLY)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

# One stamp for each extra in pyproject.toml.
.venv/.has-%: pyproject.toml .constraints.txt | $(BIN)/python
	@echo "Installing into .venv; the first time takes a few minutes."
	$(INSTALL) --editable ".[lab,$*]"
	@touch $@
