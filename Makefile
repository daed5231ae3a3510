# Every target makes the virtual environment first, if it is missing or out of date.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

# ARGS goes to the program that a target runs: make test ARGS='-k eviction'
ARGS ?=
# The kubeconfig of an empty cluster, where the control plane has no build (docs/testing.md).
THROWAWAY_KUBECONFIG ?=

.PHONY: demo test lint e2e conformance soak bench manifest

demo: $(INSTALLED)
	@$(BIN)/rebalance plan --snapshot snapshots/demo.json --surge needed $(ARGS)

test: $(INSTALLED)-test
	$(BIN)/python -m pytest $(if $(THROWAWAY_KUBECONFIG),--throwaway-kubeconfig='$(THROWAWAY_KUBECONFIG)',-n 3 --dist loadfile) $(ARGS)

lint: $(INSTALLED)-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# On a new kind cluster, or with E2E_KUBECONFIG, E2E_IMAGE and E2E_BUSYBOX (docs/testing.md).
e2e: $(INSTALLED)-test
	$(BIN)/python -m pytest tests/e2e $(ARGS)

conformance: $(INSTALLED)-test
	$(BIN)/python -m tests.conformance $(ARGS)

soak: $(INSTALLED)-test
	$(BIN)/python -m tests.soak $(ARGS)

bench: $(INSTALLED)-test
	$(BIN)/python -m benchmarks $(ARGS)

manifest: $(INSTALLED)-test
	$(BIN)/python -m tests.deploy.chart

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "Python 3.11 to 3.14 is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

$(INSTALLED)-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	@touch $@ $(INSTALLED)
