PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo serve test lint format

demo: $(READY)
	$(BIN)/sfumato demo --base-directory .

serve: $(READY)
	$(BIN)/python main.py

test: $(READY)-dev
	$(BIN)/pytest -q

lint: $(READY)-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)-dev
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable .
	touch $@

$(READY)-dev: $(READY)
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@
