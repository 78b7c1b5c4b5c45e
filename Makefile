PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
STUBS ?= src
# The tests run every registered protocol, and so this one's too.
EXAMPLE := scenarios/examples/plugin-package
# The tests start hundreds of interpreters, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint stubs

demo: .venv/run.ready
	$(BIN)/vertree demo

# Four workers even on two cores, because the failure tests mostly wait for time-outs.
test: .venv/test.ready
	$(BIN)/pytest -n 4 --dist worksteal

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

.venv/%.ready: pyproject.toml constraints.txt $(wildcard core/crypto/*/*.c) | $(BIN)/python
	$(PIP) --editable '.$(if $(filter run,$*),,[$*])'
	$(if $(filter run,$*),,$(PIP) --no-deps --editable $(EXAMPLE))
	touch $@
