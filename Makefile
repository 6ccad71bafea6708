PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal --ignore tests/benchmarks
DEMO := examples/least_squares.py:learn pca eigenbasis dictionary basis-search oracle

# Runs and tests start many interpreters, each of which would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint bench api glossary

# One line grows by a name as each learner starts. A learner's own output shows only if it fails.
demo: .venv/has-package
	@rm -rf results/demo && mkdir -p results/demo
	@printf 'Scoring on the quick suite:' >&2
	@for learner in $(DEMO); do \
		name=$$(basename $$learner .py:learn); \
		printf ' %s' $$name >&2; \
		$(BIN)/sparse-envs run $$learner --jobs 2 --out results/demo/$$name.jsonl >results/demo/$$name.log 2>&1 \
			|| { echo; cat results/demo/$$name.log; exit 1; } >&2; \
	done
	@printf '\n\n' >&2
	@$(BIN)/sparse-envs report results/demo/*.jsonl

test: .venv/has-tools
	$(PYTEST) -m "not slow"

test-all: .venv/has-tools
	$(PYTEST)

lint: .venv/has-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/has-tools
	$(BIN)/pytest tests/benchmarks --capture no --benchmark-columns min,median,rounds

api: .venv/has-tools
	$(BIN)/python docs/make_api.py

glossary: .venv/has-tools
	$(BIN)/python -m sparse_harness.leaderboard.glossary > docs/glossary.md

$(BIN)/python:
	@$(PYTHON) -m venv .venv

.venv/has-package: pyproject.toml constraints.txt | $(BIN)/python
	@echo 'Installing sparse-envs into .venv' >&2
	@$(INSTALL) .
	@touch $@

.venv/has-tools: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	@touch $@ .venv/has-package
