PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# Four workers even on two cores, because many tests wait for time-outs.
PYTEST := $(BIN)/pytest -n 4 --dist worksteal
STUBS ?= src
# The tests run every registered protocol, and so this one's too.
EXAMPLE := scenarios/examples/plugin-package
# The tests start hundreds of interpreters, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-wide test-all lint stubs

demo: .venv/run.ready
	$(BIN)/vertree demo

test: .venv/test.ready
	$(PYTEST) -m "not wide"

test-wide: .venv/test.ready
	$(PYTEST) -m wide

test-all: test test-wide

lint: .venv/dev.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

stubs: .venv/dev.ready
	$(BIN)/python -m grpc_tools.protoc -Ivertree/wire/generated=protos --python_out=$(STUBS) --pyi_out=$(STUBS) \
		$(patsubst protos/%,vertree/wire/generated/%,$(wildcard protos/*.proto))

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "vertree needs Python 3.11 or later; set PYTHON")'
	$(PYTHON) -m venv .venv

.venv/%.ready: pyproject.toml constraints.txt core/system/version.py $(wildcard core/crypto/*/*.c) | $(BIN)/python
	$(PIP) --editable '.$(if $(filter run,$*),,[$*])'
	$(if $(filter run,$*),,$(PIP) --no-deps --editable $(EXAMPLE))
	touch $@
