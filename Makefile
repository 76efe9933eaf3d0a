PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check schema benchmarks

demo: .venv/installed-demo
	$(BIN)/btfactor demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src strategies
	$(BIN)/lint-imports

schema: .venv/installed-dev
	$(BIN)/python -m btfactor.workflow.json_schema > src/btfactor/schema.json

benchmarks: .venv/installed-benchmark
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".$(if $(filter demo,$*),,[$*])"
	touch $@
