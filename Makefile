# The first Python that will do. 3.14 is preferred, since every extra installs there. The search runs outside the
# clone, where a pyenv without 3.14 is not stopped by .python-version.
WHERE := import os, sys; sys.version_info >= (3, 14) and print(os.path.realpath(sys.executable))
ifndef PYTHON
PYTHON := $(shell cd /; for command in 'env PYENV_VERSION=3.14 python3.14' 'env PYENV_VERSION=3.15 python3.15' python3; \
	do $$command -c '$(WHERE)' 2>/dev/null | grep . && break; done)
endif
INTERPRETER := $(if $(PYTHON),$(shell '$(PYTHON)' -c '$(WHERE)'))
ifeq ($(INTERPRETER),)
$(error gridschool needs Python 3.14 or later. Install one, or name it: make run PYTHON=/path/to/python3.14)
endif

BIN := .venv/bin
# A .venv that another Python made lacks this file, and is made again.
VENV := .venv/python-$(shell { echo '$(INTERPRETER)'; '$(INTERPRETER)' -V; } | cksum | cut -d ' ' -f 1)
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraints requirements.lock --editable

# uv installs no bytecode. Python then compiles only what a run imports, which pays off only if it may keep the result.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run extras test lint bench mlagents lock

run: .venv/core .venv/compiled
	$(BIN)/gridschool $(ARGS)

extras: .venv/extras

test: .venv/dev .venv/compiled
	@$(BIN)/python -c 'import sys; sys.version_info < (3, 15) or sys.exit("The tests need envpool and onnxruntime, so they need Python 3.14.")'
	$(BIN)/pytest -q -n 2 --dist worksteal $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/extras .venv/compiled
	$(BIN)/python -m benchmarks $(ARGS)

# Checks gridschool against Unity's real trainer.
mlagents: .venv/dev .venv/compiled .mlagents/installed
	$(BIN)/pytest -q -s tests/real_trainer/checks.py $(ARGS)

# The trainer needs an old Python and NumPy, so it has an environment of its own.
MAMBA ?= micromamba
.mlagents/installed:
	$(MAMBA) create --quiet --yes --prefix '$(CURDIR)/.mlagents' --override-channels --channel conda-forge \
		python=3.10.12 'pytorch-cpu>=2.1,<2.6' numpy=1.23.5 pip
	.mlagents/bin/pip install -qq mlagents==1.1.0
	touch $@

# Rewrites the lock with the newest versions that pyproject.toml allows, for every system and Python.
lock: $(VENV)
	$(BIN)/uv pip compile --quiet --upgrade --universal --all-extras --no-header --no-annotate \
		--python $(BIN)/python --python-version 3.14 --output-file requirements.lock pyproject.toml

$(VENV):
	'$(INTERPRETER)' -m venv --clear .venv
	$(BIN)/pip install -qq --no-compile --disable-pip-version-check $(shell grep '^uv==' requirements.lock)
	touch $@

.venv/core: $(VENV) requirements.lock pyproject.toml
	$(INSTALL) .
	touch $@

.venv/extras: .venv/core
	$(INSTALL) '.[all]'
	touch $@

.venv/dev: .venv/extras
	$(INSTALL) '.[all,dev]'
	touch $@

# numba notices a change to a compiled function's own file, but not to the functions that it calls.
.venv/compiled: .venv/core $(shell find src/gridschool/sensors src/gridschool/babyai -name "*.py")
	find src -name '*.nb[ic]' -delete
	touch $@
