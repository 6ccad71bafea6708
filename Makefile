PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal --ignore tests/benchmarks
DEMO := examples/least_squares.py:learn pca eigenbasis dictionary basis-search oracle

# Runs and tests start many interpreters, each of which would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint bench

demo: .venv/has-package
	@rm -rf results/demo
	@for learner in $(DEMO); do \
		echo "Scoring $$learner"; \
		$(BIN)/sparse-envs run $$learner --jobs 2 --out results/demo/$$(basename $$learner .py:learn).jsonl \
			>/dev/null || exit 1; \
	done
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

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-package: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/has-tools: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	@touch $@ .venv/has-package
