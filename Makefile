PYTHON ?= python3
BIN := .venv/bin

LOWEST := .venv/lowest
# Between them, these call every dependency.
LOWEST_TESTS := tests/test_index.py tests/test_similarity.py tests/formats \
	tests/store/test_embedding.py tests/store/test_host_migration.py tests/store/test_using.py \
	tests/sources tests/frames tests/report/test_write_report.py tests/dask/test_index_calls.py tests/cli/test_inspect.py

.PHONY: test test-lowest demo lint stress bench

test: .venv/dev.ready
	$(BIN)/pytest -n 2 --dist worksteal

test-lowest: $(LOWEST)/ready
	NUMBA_CACHE_DIR="$(CURDIR)/$(LOWEST)/numba" $(LOWEST)/bin/pytest -n 2 --dist worksteal $(LOWEST_TESTS)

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

# The bounds become exact pins first, so that no test tool can pull a dependency above its bound.
# The exception is typing-extensions, of which the test tools need a newer release.
$(LOWEST)/ready: .venv/base.ready
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip compile --quiet --system-certs --python $(LOWEST) pyproject.toml \
		--extra all --resolution lowest-direct --no-deps \
		--no-emit-package typing-extensions --output-file $(LOWEST)/pins.txt
	$(LOWEST)/bin/uv pip install --quiet --system-certs --python $(LOWEST) \
		--constraint $(LOWEST)/pins.txt --editable '.[dev]'
	touch $@

.venv/%.ready: .venv/base.ready
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
