PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
NPM := npm --prefix web/editor
MODULES := web/editor/node_modules/.package-lock.json

.PHONY: demo serve test lint format docs editor editor-check

demo: $(READY)
	$(BIN)/sfumato demo --base-directory .
	@echo 'In this clone, that is `make serve`.'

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

docs: $(READY)
	$(BIN)/sfumato nodes reference > docs/nodes.md

# Only these two need Node, since the built editor is committed.
editor: $(MODULES)
	$(NPM) run format
	$(NPM) run build

editor-check: $(MODULES)
	$(NPM) run check
	$(NPM) test
	$(NPM) run build -- --outDir build
	@diff -rq web/editor/build web/page/bundle || (echo "Run 'make editor' and commit." && false)

$(MODULES): web/editor/package-lock.json
	$(NPM) ci

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable .
	touch $@

$(READY)-dev: $(READY)
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@
