# Needs only Python 3.11 or later. Each target first installs what it needs into .venv.

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
NEED_PYTHON = $(or $(PYTHON),$(error Python 3.11 or later is needed: put it on PATH, or run make PYTHON=/path/to/python))
SEEDS ?= 10000
BIN := .venv/bin
PIP := -m pip --disable-pip-version-check
# The guard ends the node when make ends, even by SIGKILL.
ON_NODE := exec $(BIN)/python -I -S sandbox/_guard.py exec $$PPID $(BIN)/python -m sandbox.node

.PHONY: help demo test test-slow test-node node simulate bench soak lint docs lock
.NOTPARALLEL:

help:
	@echo "make demo       Run jobs on a local sandbox. Options: ARGS='--jobs 50 --keep'"
	@echo "make test       Lint, check types and imports, and run the tests. Options: ARGS='-k name'"
	@echo "make test-slow  Run the tests that make test leaves out"
	@echo "make test-node  Test the chart and its image on a real kubelet. Needs Linux and root"
	@echo "make node       Open a shell beside that node. Options: ARGS='kubectl get nodes'"
	@echo "make simulate   Run the deterministic simulation. Options: SEEDS=10000"
	@echo "make bench      Measure bursts on the sandbox. Options: ARGS='burst --arc FOLDER'"
	@echo "make soak       Run 20,000 jobs, and watch memory"
	@echo "make docs       Write the generated parts of docs/"
	@echo "make lock       Pin the newest allowed versions in requirements.lock"

demo: .venv/has-sandbox
	@$(BIN)/python -m arcfold demo $(ARGS)

# Compiled first, since the tests start hundreds of processes, and these may not be allowed to save bytecode.
test: lint
	$(BIN)/python -m compileall -q arcfold events sandbox specs statemachine workers
	$(BIN)/python -m pytest --numprocesses 4 --dist loadfile $(ARGS)

test-slow: .venv/has-dev
	$(BIN)/python -m pytest -m slow $(ARGS)

test-node: .venv/has-dev
	@$(ON_NODE) $(BIN)/python -m pytest -m node --verbose tests/node $(ARGS)

node: .venv/has-dev
	@$(ON_NODE) $(ARGS)

simulate: .venv/has-dev
	$(BIN)/python -m tests.simulation --seeds $(SEEDS) $(ARGS)

bench: .venv/has-sandbox
	$(BIN)/python -m benchmarks.race $(ARGS)

soak: .venv/has-dev
	$(BIN)/python benchmarks/soak.py $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/has-dev
	$(BIN)/python -m arcfold.docs docs specs

# Pins go by name and version alone, so that the file works with any package index.
lock:
	$(NEED_PYTHON) -m venv --clear build/lock
	build/lock/bin/python $(PIP) install --quiet --editable '.[dev]'
	{ echo "# Written by make lock."; build/lock/bin/python $(PIP) list --format=freeze \
		--exclude arcfold --exclude pip --exclude setuptools; } > build/lock/requirements.lock
	mv build/lock/requirements.lock requirements.lock
	rm -rf build/lock

.venv/has-%: requirements.lock pyproject.toml
	@echo "Installing arcfold[$*] into .venv"
	@test -x $(BIN)/pip || $(NEED_PYTHON) -m venv .venv
	@$(BIN)/python $(PIP) install --quiet --constraint requirements.lock --editable '.[$*]'
	@touch $@
