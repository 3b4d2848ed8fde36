PYTHON ?= python3
BIN := .venv/bin
BROKER := $(PYTHON) deploy/kafka/broker.py

.PHONY: demo install test lint kafka kafka-stop

demo: install
	$(BIN)/metercast demo

install: .venv/installed

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "metercast needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	@echo "Installing into .venv; PyTorch is a download of several GB the first time."
	$(BIN)/pip install --quiet --editable '.[avro,confluent,mqtt,trees,dev]'
	@touch $@

test: lint
	$(BROKER) fetch
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 4 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka:
	@$(BROKER) start

kafka-stop:
	@$(BROKER) stop
