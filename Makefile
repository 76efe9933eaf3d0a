PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install
PYTEST := pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-oldest test-newest check schema api benchmarks

demo: .venv/installed-demo
	$(BIN)/btfactor demo

test: .venv/installed-dev
	$(BIN)/$(PYTEST)

# The tests on the lowest versions that pyproject.toml admits. It needs uv, and downloads gigabytes for torch.
test-oldest:
	uv venv --clear --python 3.11 build/oldest
	uv pip compile pyproject.toml --extra cluster --extra data --resolution lowest-direct --python-version 3.11 \
		--quiet --output-file build/oldest/pins.txt
	uv pip install --python build/oldest --constraint build/oldest/pins.txt --editable ".[test]"
	NUMBA_CACHE_DIR=$(CURDIR)/build/oldest/kernels build/oldest/bin/$(PYTEST)

# The same on what a new install gets. Some libraries' latest releases need a later Python than 3.11.
test-newest:
	uv venv --clear --python '>=3.14' build/newest
	uv pip install --python build/newest --editable ".[test]"
	NUMBA_CACHE_DIR=$(CURDIR)/build/newest/kernels build/newest/bin/$(PYTEST)

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src strategies
	$(BIN)/lint-imports

schema: .venv/installed-dev
	$(BIN)/python -m btfactor.workflow.config.json_schema > src/btfactor/schema.json

api: .venv/installed-dev
	$(BIN)/python docs/make_api.py > docs/api.md

# skfolio asks for cvxpy-base, whose files would replace those of our cvxpy.
benchmarks: .venv/installed-benchmark build/peers/installed
	$(INSTALL) --quiet --no-deps skfolio==1.12.2
	BTFACTOR_PEERS=$(CURDIR)/build/peers/bin/python $(BIN)/python -m benchmarks

# pyqlib needs an older pandas than ours. KunQuant needs a C++ compiler.
build/peers/installed:
	$(PYTHON) -m venv build/peers
	build/peers/bin/python -m pip install --quiet pyqlib==0.9.7 "pandas<2.3" KunQuant==0.1.12
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --quiet --constraint constraints.txt --editable ".$(if $(filter demo,$*),,[$*])"
	touch $@
