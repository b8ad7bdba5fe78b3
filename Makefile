PYTHON ?= python3
BIN := .venv/bin

.PHONY: test demo lint stress bench

test: .venv/dev.ready
	$(BIN)/pytest -n 2 --dist loadfile

demo: .venv/base.ready
	PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/demo.sh

lint: .venv/dev.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

stress: .venv/dev.ready
	$(BIN)/python -m stress

bench: .venv/bench.ready
	$(BIN)/python -m benchmarks $(ARGS)

.venv/base.ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/%.ready: .venv/base.ready
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
