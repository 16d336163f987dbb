PYTHON ?= python3
PORT ?= 9092
MINUTES ?= 30
# The seconds that `fuzz` gives each target.
EACH ?= 60
# Most tests wait for Kafka, so more of them run at once than there are cores.
JOBS ?= 4
BIN := .venv/bin
BUILT := .venv/.built
TOOLS := .venv/.tools
PRINT_EXTRAS := import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	print(*sum(project["optional-dependencies"].values(), []), sep="\n")

.PHONY: run move test soak matrix fuzz lint tools jars slow check-install check-pythons bench fixtures broker clean

# The shell reads these from the environment, so that a value stays one argument whatever it holds.
run: $(BUILT)
	@$(BIN)/python -m partitioners.quickstart $${KEYS:+--keys="$$KEYS"} $${BOOTSTRAP:+--bootstrap="$$BOOTSTRAP"} \
		$${PARTITIONER:+--partitioner="$$PARTITIONER"}

move: $(BUILT)
	@if [ -n "$$BOOTSTRAP" ]; then $(BIN)/python examples/live_change.py "$$BOOTSTRAP"; \
	else $(BIN)/python -m tests.support.with_broker examples/live_change.py; fi

test: $(TOOLS)
	$(BIN)/pytest -q --numprocesses=$(JOBS) --dist=loadgroup -m "not slow" $(ARGS)

soak: $(TOOLS)
	$(BIN)/python -m tests.soak $(if $(RECORDS),--records=$(RECORDS)) $(if $(SEED),--seed=$(SEED)) $(ARGS)

matrix: $(TOOLS)
	$(BIN)/python -m tests.guarantees.matrix --minutes=$(MINUTES) $(if $(SEED),--seed=$(SEED)) $(ARGS)

fuzz: $(TOOLS)
	$(BIN)/pip install --quiet --group fuzz
	tests/fuzz/run.sh $(or $(INPUT),$(EACH)) $(TARGETS)

lint: $(TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint src/_native/*/*.pyx src/_native/*/*.pxd
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(TOOLS)
	$(BIN)/pytest -q benchmarks --ignore=benchmarks/slow --benchmark-quiet --benchmark-json=build/benchmarks.json $(ARGS)

# JMH, the largest sizes, the simulation, the other architecture and the sanitizers. It redraws the chart in docs.
slow: $(TOOLS)
	$(BIN)/pip install --quiet --group slow
	$(BIN)/pytest -q benchmarks/slow --timeout=900 --benchmark-quiet $(ARGS)
	$(BIN)/pytest -q tests -m slow
	$(BIN)/python -m tests.moves.simulated --runs=100000
	tests/c/check.sh
	$(MAKE) check-pythons

fixtures: $(TOOLS)
	$(BIN)/python -m tests.fixtures.record

# What a user installs: a wheel built from the sdist, and the last commit through git.
check-install: $(TOOLS)
	tests/check_install.sh

# The same on the oldest and newest that we declare, and a free-threaded one. micromamba fetches those not on PATH.
check-pythons: $(TOOLS)
	tests/check_install.sh $(or $(PYTHONS),3.11 3.15 3.14t)

broker: $(BUILT)
	@exec $(BIN)/python -m tests.support.broker $(PORT)

# These two let the slow downloads run side by side. Other targets fetch what they need without them.
tools: $(TOOLS)

jars:
	$(PYTHON) -m tests.support.java

clean:
	rm -rf .venv build dist src/*.egg-info src/partitioners/_native/*/*.so

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1"

$(BUILT): pyproject.toml setup.py $(wildcard src/_native/*/*) | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

# Asking pip for ".[cli,sql]" would compile the extension again, so the extras' own lists are read.
$(TOOLS): pyproject.toml | $(BUILT)
	$(BIN)/python -c '$(PRINT_EXTRAS)' >.venv/extras.txt
	$(BIN)/pip install --quiet --group dev --requirement .venv/extras.txt
	$(BIN)/pip install --quiet --upgrade --target .venv/kafka-python-2 "kafka-python<3"
	@touch $@
