PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench

demo: .venv/.has-plot
	$(BIN)/hoerl fit examples/diabetes.csv --target progression --penalty lasso

test: .venv/.has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist loadfile

lint: .venv/.has-test .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.has-docs
	$(BIN)/mkdocs build --strict

bench: .venv/.has-bench
	$(BIN)/python -m benchmarks

# One environment, which gains each extra when a target first needs it.
.venv/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv
