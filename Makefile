PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
UV := build/uv/bin/uv
export UV_COMPILE_BYTECODE := 1
# One more worker than cores, since many tests wait for a server or a browser.
PYTEST_OPTIONS ?= -q --dist worksteal -n $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)

.PHONY: demo test coverage test-lowest test-newest test-orchestrators lint docs bench

demo: .venv/installed
	@$(BIN)/bestbefore demo

# Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile the source anew.
test: .venv/installed-dev
	@bash tests/install-programs
	@$(BIN)/python -m compileall -q src
	$(BIN)/pytest $(PYTEST_OPTIONS)

# Stopping a thread from outside can hang it under a tracer, so those tests are left out.
coverage: .venv/installed-dev
	@bash tests/install-programs
	$(BIN)/coverage erase
	$(BIN)/coverage run -m pytest $(PYTEST_OPTIONS) -k "not (test_stopping or timed_out or hangs)"
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report

test-lowest: build/lowest/installed
	@bash tests/install-programs
	build/lowest/bin/pytest $(PYTEST_OPTIONS)

test-newest: build/newest/installed
	@bash tests/install-programs
	@build/newest/bin/python --version
	build/newest/bin/pytest $(PYTEST_OPTIONS)

test-orchestrators: .venv/installed-dev build/dagster/installed build/airflow/installed
	$(BIN)/pytest -q tests/orchestrators/recipes.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/python docs/generate.py

bench: .venv/installed-dev build/csv-diff/installed
	@bash tests/install-programs
	@$(BIN)/python -m bench

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -e .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -e '.[dev]'
	@touch $@ .venv/installed

$(UV):
	$(PYTHON) -m venv build/uv
	build/uv/bin/python -m pip install --quiet --disable-pip-version-check uv

build/lowest/installed: pyproject.toml | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) build/lowest
	$(UV) pip install --quiet --python build/lowest --resolution lowest-direct -e '.[dev]'
	@touch $@

# Apart, since it installs a package called `tests`.
build/csv-diff/installed: | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) $(@D)
	$(UV) pip install --quiet --python $(@D) csv-diff
	@touch $@

# Each has an environment of its own, as their dependencies are many.
build/dagster/installed: PACKAGE := dagster
build/airflow/installed: PACKAGE := apache-airflow
build/dagster/installed build/airflow/installed: pyproject.toml | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) $(@D)
	$(UV) pip install --quiet --python $(@D) -e . pandas $(PACKAGE)
	@touch $@

# Give NEWEST_PYTHON=python3.14 to use an interpreter of your own; otherwise micromamba fetches one.
NEWEST_PYTHON ?= build/python/bin/python

build/python/bin/python:
	@command -v micromamba >/dev/null || { echo "install micromamba, or set NEWEST_PYTHON"; exit 1; }
	micromamba create --quiet --yes --prefix $(CURDIR)/build/python --channel conda-forge python

# Made afresh each time, since the interpreter may be another. It takes the newest of each
# dependency, as some versions in constraints.txt have no wheel for it.
.PHONY: build/newest/installed
build/newest/installed: | $(UV) $(filter build/python/%,$(NEWEST_PYTHON))
	$(UV) venv --quiet --clear --python $(NEWEST_PYTHON) build/newest
	$(UV) pip install --quiet --python build/newest -e '.[dev]'
