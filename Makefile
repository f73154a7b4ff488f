BIN := .venv/bin
INSTALLED := .venv/.installed
DEMO := .demo

.PHONY: demo test check dev services bench lock clean

demo: $(INSTALLED)  ## The main job on the example corpus
	@$(BIN)/python -m tools.ocr
	@PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/demo.sh $(DEMO)

test: $(INSTALLED)  ## All tests; ARGS are passed to pytest
	$(BIN)/python -m tools.ocr
	$(BIN)/pytest -n 2 $(ARGS)

check: $(INSTALLED)  ## Style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

dev: $(INSTALLED)  ## The Dagster UI and daemon on the demo project, or on KP_CONFIG
	@test -n "$(KP_CONFIG)" -o -d $(DEMO) || $(MAKE) demo
	KP_CONFIG="$(or $(KP_CONFIG),$(CURDIR)/$(DEMO)/knowledge.toml)" DAGSTER_HOME="$(CURDIR)/dagster_home" \
		$(BIN)/kp ui

services: $(INSTALLED)  ## OpenSearch and an S3 server on loopback, until Ctrl-C
	$(BIN)/python -m tools.services

bench: $(INSTALLED)  ## Benchmarks; see docs/benchmarks.md
	$(BIN)/python -m benchmarks $(ARGS)

lock:  ## Pin the latest releases that resolve in constraints.txt
	@sh tools/environment.sh
	$(BIN)/uv pip compile -q pyproject.toml --upgrade --all-extras --universal --no-header --no-annotate \
		--python-version $$(cat .python-version) -o constraints.txt

clean:
	rm -rf .venv $(DEMO)

ifneq ($(shell sh tools/environment.sh --check && echo same),same)
.PHONY: $(INSTALLED)
endif

$(INSTALLED): pyproject.toml constraints.txt
	@sh tools/environment.sh
	$(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode -c constraints.txt -e '.[dev]'
	@# The NLTK inside LlamaIndex refuses data files that are hard links.
	$(BIN)/uv pip install -q --python $(BIN)/python -c constraints.txt --link-mode=copy --no-deps --reinstall llama-index-core
	@touch $@
