PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal --ignore tests/benchmarks
DEMO := examples/least_squares.py:learn pca eigenbasis dictionary basis-search oracle

# Refuses the interpreter $(1) unless it is Python 3.11 to 3.$(2). A later one lacks wheels of some pinned
# versions, which pip would then compile.
check_python = $(1) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info[:2] <= (3, $(2)) else \
	"This needs Python 3.11 to 3.$(2), and $(1) is %d.%d. Delete any .venv, and name another, as in: " \
	"make $(MAKECMDGOALS) PYTHON=python3.13" % sys.version_info[:2])'

# Runs and tests start many interpreters, each of which would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint bench site glossary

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

# The boards link to the manual, so that is built first. REPOSITORY_URL says where visitors find the code.
site: .venv/has-tools
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --doctree-dir .venv/doctrees \
		--define repository_url='$(REPOSITORY_URL)' docs site/manual
	$(BIN)/sparse-envs leaderboard --out site $(if $(REPOSITORY_URL),--repository-url '$(REPOSITORY_URL)')

glossary: .venv/has-tools
	$(BIN)/python -m sparse_harness.leaderboard.glossary > docs/glossary.md

$(BIN)/python:
	@$(call check_python,$(PYTHON),15)
	@$(PYTHON) -m venv .venv

.venv/has-package: pyproject.toml constraints.txt | $(BIN)/python
	@echo 'Installing sparse-envs into .venv' >&2
	@$(PIP_INSTALL) --editable .
	@touch $@

# OpenSpiel has no wheel for Python 3.15. TORCH_INDEX names an index from which to take torch first.
.venv/has-tools: pyproject.toml constraints.txt | $(BIN)/python
	@$(call check_python,$(BIN)/python,14)
	$(if $(TORCH_INDEX),$(PIP_INSTALL) --no-deps --index-url $(TORCH_INDEX) torch)
	$(PIP_INSTALL) --editable '.[dev]'
	@touch $@ .venv/has-package
