# Each target sets up what it needs. ARGS goes to the command that it runs:
#   make test ARGS="-k restart"
PYTHON ?= python3
VENV ?= .venv
BENCH_VENV ?= .venv-bench
LOWEST_VENV ?= .venv-lowest
BIN = $(VENV)/bin

.PHONY: help demo test lowest lint bench chaos chaos-outbox soak redis postgres test-tools

help:
	@echo "make demo    run real workers through a short story"
	@echo "make test    run the linters, then the tests"
	@echo "make lowest  run the tests on the lowest versions that pyproject.toml allows"
	@echo "make lint    run only the linters"
	@echo "make bench   measure qworker beside its peers"
	@echo "make chaos   run jobs through faults, and check the guarantees"
	@echo "make chaos-outbox  the same for transactions on Postgres"
	@echo "make soak    watch memory over a long run"

demo: redis $(VENV)/.installed
	@$(BIN)/python examples/demo/story.py $(ARGS)

test: test-tools $(VENV)/.installed lint
	$(BIN)/pytest -n 6 --dist worksteal $(ARGS)

lowest: test-tools $(LOWEST_VENV)/.installed
	$(LOWEST_VENV)/bin/pytest -n 6 --dist worksteal $(ARGS)

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: redis postgres $(BENCH_VENV)/.installed
	$(BENCH_VENV)/bin/python -m benchmarks $(ARGS)

chaos: redis $(VENV)/.installed
	$(BIN)/python -m tests.chaos $(ARGS)

chaos-outbox: redis postgres $(VENV)/.installed
	$(BIN)/python -m tests.chaos.outbox $(ARGS)

soak: redis $(VENV)/.installed
	$(BIN)/python -m tests.chaos.soak $(ARGS)

redis:
	@sh scripts/system-packages.sh redis

postgres:
	@sh scripts/system-packages.sh postgres

test-tools:
	@sh scripts/system-packages.sh redis postgres luacheck openssl chromium

$(VENV)/.installed: pyproject.toml | $(VENV)/bin/pip
	@PYTHON="$(BIN)/python" sh scripts/system-packages.sh compiler
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[dev]"
	@touch $@

$(LOWEST_VENV)/.installed: pyproject.toml | $(LOWEST_VENV)/bin/pip
	@PYTHON="$(LOWEST_VENV)/bin/python" sh scripts/system-packages.sh compiler
	grep -oE '[a-z0-9-]+>=[0-9.]+' $< | sed 's/>=/==/' > $(LOWEST_VENV)/floors.txt
	$(LOWEST_VENV)/bin/pip install --quiet --disable-pip-version-check \
	  --constraint $(LOWEST_VENV)/floors.txt --editable ".[dev]"
	@touch $@

$(BENCH_VENV)/.installed: benchmarks/requirements.txt pyproject.toml | $(BENCH_VENV)/bin/pip
	$(BENCH_VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $< \
	  --editable ".[dashboard]"
	@touch $@

$(VENV)/bin/pip $(LOWEST_VENV)/bin/pip $(BENCH_VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || { \
	  echo "qworker needs Python 3.14 or later. Name one: make PYTHON=python3.14 $(MAKECMDGOALS)" >&2; \
	  exit 1; }
	@PYTHON="$(PYTHON)" sh scripts/system-packages.sh venv
	$(PYTHON) -m venv $(@:/bin/pip=)
