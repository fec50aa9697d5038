PYTHON ?= python3
BIN := .venv/bin
OLDEST_PYTHON ?= 3.10
NEWEST_PYTHON ?= 3.14
TESTS ?=
EXTRAS := onnx,serve,tensorboard

.PHONY: install demo test test-versions test-oldest test-newest lint

install: .venv/installed

# torch goes first, so that a build which pip is set up to prefer, such as a CPU one, is the one that stays.
# mmaction2 is only for tests; the dev extra has the few of its dependencies that they need.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $$(grep '^torch==' constraints.txt)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS),dev]'
	$(BIN)/pip install --quiet --constraint constraints.txt --no-deps mmaction2
	touch $@

demo: install
	$(BIN)/handtraj demo

# mmengine imports yapf, whose first import writes a cache file that two workers would write and read at once.
test: install
	$(BIN)/python -c "import yapf"
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(TESTS)

test-versions: test-oldest test-newest

test-oldest: install
	$(call test_with,oldest,$(OLDEST_PYTHON),lowest-direct)

test-newest: install
	$(call test_with,newest,$(NEWEST_PYTHON),highest)

# The libraries go in first, at one end of pyproject.toml's ranges; the tools of the tests then fit around them.
define test_with
	$(BIN)/uv venv --quiet --clear --seed --python $(2) .tools/$(1)
	$(BIN)/uv pip install --python .tools/$(1) --resolution $(3) --editable '.[$(EXTRAS)]'
	$(BIN)/uv pip freeze --quiet --python .tools/$(1) --exclude-editable > .tools/$(1)/versions.txt
	$(BIN)/uv pip install --quiet --python .tools/$(1) --constraint .tools/$(1)/versions.txt --editable '.[dev]'
	.tools/$(1)/bin/pytest $(TESTS)
endef

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
