PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# uv installs torch in seconds where pip takes minutes.
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode

.PHONY: demo test lint test-slow benchmark benchmark-scale constraints clean

demo: $(VENV)/.installed
	$(BIN)/esstack demo $(if $(DATA),--data "$(DATA)")

test: lint
	$(BIN)/pytest

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Full data sets (from ESSTACK_TEST_DATA), real LLMs, a three-node cluster and Ray.
test-slow: $(VENV)/.installed
	$(BIN)/pytest -m slow

benchmark: $(VENV)/.installed $(VENV)/peers/.installed
	$(BIN)/python -m benchmarks.reranking --peers $(VENV)/peers/bin/python $(if $(DATA),--data "$(DATA)")
	$(BIN)/python -m benchmarks.cold_starts
	$(BIN)/python -m benchmarks.ingest $(if $(DATA),--data "$(DATA)")
	$(BIN)/python -m benchmarks.understanding $(if $(DATA),--data "$(DATA)")
	$(BIN)/python -m benchmarks.matching $(if $(DATA),--data "$(DATA)")
	$(BIN)/python -m benchmarks.clicks $(if $(DATA),--data "$(DATA)")
	$(BIN)/python -m benchmarks.deciding --peers $(VENV)/peers/bin/python $(if $(DATA),--data "$(DATA)")
	$(BIN)/python -m benchmarks.serving --peers $(VENV)/peers/bin/python $(if $(DATA),--data "$(DATA)")

benchmark-scale: $(VENV)/.installed
	$(BIN)/python -m benchmarks.everything $(if $(DATA),--data "$(DATA)")
	$(BIN)/python -m benchmarks.storefront $(if $(DATA),--data "$(DATA)")
	$(BIN)/python -m benchmarks.scale $(if $(DATA),--data "$(DATA)")

constraints: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt

clean:
	rm -rf $(VENV) results

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --python $(BIN)/python --constraints constraints.txt --editable '.[dev]'
	touch $@

$(VENV)/peers/.installed: benchmarks/peers.txt | $(BIN)/uv
	$(PYTHON) -m venv --without-pip $(VENV)/peers
	$(INSTALL) --python $(VENV)/peers/bin/python --requirements $<
	touch $@
