PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint

install: .venv/installed

# torch goes first, so that a build which pip is set up to prefer, such as a CPU one, is the one that stays.
# mmaction2 is only for tests; the dev extra has the few of its dependencies that they need.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $$(grep '^torch==' constraints.txt)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[serve,tensorboard,dev]'
	$(BIN)/pip install --quiet --constraint constraints.txt --no-deps mmaction2
	touch $@

demo: install
	$(BIN)/handtraj demo

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
