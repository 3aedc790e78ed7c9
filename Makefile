# Each Python that is named gets its own, so that `make test PYTHON=python3.13` cannot run on another.
VENV := .venv$(if $(PYTHON),-$(shell "$(PYTHON)" -c 'import sys; print(*sys.version_info[:2], sep=".")'))
LOCK := requirements-dev.txt
BIN := $(VENV)/bin
# A plain path entry, since the default import hook doubles the time that Python takes to start.
EDITABLE := --quiet --disable-pip-version-check --config-settings editable_mode=compat --editable
# As an install would, even where PYTHONDONTWRITEBYTECODE is set.
COMPILE := $(BIN)/python -m compileall -q checkerd
export PYTHON PREFIX

.PHONY: demo dashboard test test-quick test-lowest lint bench install uninstall wheelhouse lock

demo dashboard: $(VENV)/.product
	@PATH="$(abspath $(BIN)):$$PATH" sh etc/demo.sh $@

test: $(VENV)/.tools
	@$(COMPILE)
	$(BIN)/pytest -n 4 --dist loadgroup $(ARGS)

test-quick: $(VENV)/.tools
	$(BIN)/pytest -q -m quick $(ARGS)

test-lowest: .venv-lowest/.done
	@$(COMPILE)
	.venv-lowest/bin/pytest -n 4 --dist loadgroup $(or $(ARGS),@tests/lowest.txt)

lint: $(VENV)/.tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.tools .venv-peer/.done
	@$(COMPILE)
	$(BIN)/python -m tests.bench $(ARGS)

install uninstall:
	@sh systemd/install.sh $@

# Everything that `make install` needs, for a host with no network and the same Python.
wheelhouse: $(VENV)/.product
	$(BIN)/pip wheel --quiet --wheel-dir wheelhouse . setuptools wheel

# Keeps the versions that still fit pyproject.toml. ARGS=--upgrade takes the newest.
lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-annotate \
		--custom-compile-command 'make lock' --output-file $(LOCK) pyproject.toml $(ARGS)

$(BIN)/python:
	@"$(or $(PYTHON),python3)" -c 'import sys; sys.exit("Python 3.11 or later is needed; name one with PYTHON=" * (sys.version_info < (3, 11)) or 0)'
	"$(or $(PYTHON),python3)" -m venv $(VENV) || { rm -rf $(VENV); exit 1; }

$(BIN)/uv: | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check uv

$(VENV)/.product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install $(EDITABLE) .
	@touch $@

$(VENV)/.tools: pyproject.toml $(LOCK) | $(BIN)/python
	$(BIN)/pip install --constraint $(LOCK) $(EDITABLE) '.[dev]'
	@touch $@ $(VENV)/.product

# The lowest version of each dependency that pyproject.toml allows, and the rest as locked where that fits.
.venv-lowest/.done: pyproject.toml $(LOCK) | $(BIN)/uv
	rm -rf $(@D)
	$(BIN)/uv venv --quiet --python $(BIN)/python $(@D)
	$(BIN)/uv pip compile --quiet --python $(@D) --resolution lowest-direct --no-deps --output-file $(@D)/lowest.txt pyproject.toml
	cp $(LOCK) $(@D)/all.txt
	$(BIN)/uv pip compile --quiet --python $(@D) --extra dev --constraint $(@D)/lowest.txt --output-file $(@D)/all.txt pyproject.toml
	$(BIN)/uv pip install --quiet --python $(@D) --compile-bytecode --requirement $(@D)/all.txt \
		--config-settings-package checkerd:editable_mode=compat --editable .
	@touch $@

.venv-peer/.done: | $(BIN)/python
	$(BIN)/python -m venv .venv-peer
	.venv-peer/bin/pip install --quiet --disable-pip-version-check 'cronstable[speedups]==1.2.72'
	@touch $@
