PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test lint bench soak wheel-check lock

run: .venv/.installed
	$(BIN)/python -m optimize.gepa --metric mse

test: .venv/.installed-for-tests
	$(BIN)/python -m pytest -q -n 2 --dist worksteal

lint: .venv/.installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-for-tests
	$(BIN)/python -m benchmarks

soak: .venv/.installed-for-tests
	$(BIN)/python -m benchmarks.soak

wheel-check: .venv/.installed-for-tests
	.ci/check-wheel

lock:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "monitor-lab needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv --clear .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[local]'
	touch $@

.venv/.installed-for-tests: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[local,dev,control-arena,scout,parquet,ray]'
	touch $@ .venv/.installed
