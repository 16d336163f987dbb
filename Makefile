PYTHON ?= python3
PORT ?= 9092
BIN := .venv/bin
BUILT := .venv/.built
TOOLS := .venv/.tools

.PHONY: run test lint slow check-install bench fixtures broker clean

# The shell reads these from the environment, so that a value stays one argument whatever it holds.
run: $(BUILT)
	@$(BIN)/python -m partitioners.quickstart $${KEYS:+--keys="$$KEYS"} $${BOOTSTRAP:+--bootstrap="$$BOOTSTRAP"} \
		$${PARTITIONER:+--partitioner="$$PARTITIONER"}

test: $(TOOLS) $(BUILT)
	$(BIN)/pytest -q $(ARGS)

lint: $(TOOLS) $(BUILT)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint src/_native/*/*.pyx src/_native/*/*.pxd
	$(BIN)/mypy

bench: $(TOOLS) $(BUILT)
	$(BIN)/pytest -q benchmarks --ignore=benchmarks/slow --benchmark-quiet --benchmark-json=build/benchmarks.json $(ARGS)

# JMH, the largest sizes, the other architecture and the sanitizers. It redraws the chart in docs.
slow: $(TOOLS) $(BUILT)
	$(BIN)/pip install --quiet --group slow
	$(BIN)/pytest -q benchmarks/slow --timeout=900 --benchmark-quiet $(ARGS)
	tests/c/check.sh

fixtures: $(TOOLS) $(BUILT)
	$(BIN)/python -m tests.fixtures.record

# What a user installs: a wheel built from the sdist, and the last commit through git.
check-install: $(TOOLS)
	tests/check_install.sh

broker: $(BUILT)
	@exec $(BIN)/python -m tests.support.broker $(PORT)

clean:
	rm -rf .venv build dist src/*.egg-info src/partitioners/_native/*/*.so

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1"

$(BUILT): pyproject.toml setup.py $(wildcard src/_native/*/*) | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(TOOLS): pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --group dev --editable ".[cli,sql]"
	@touch $(BUILT)
	$(BIN)/pip install --quiet --upgrade --target .venv/kafka-python-2 "kafka-python<3"
	@touch $@
