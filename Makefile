PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo bakery walker test lint bench

demo: .venv/ready
	@$(MAKE) --no-print-directory -j 2 bakery walker
	@echo "Watch the soft robot walk: $$(ls -t runs/Walker-v0*/episode.gif | head -n 1)"

# Side by side, since compiling the soft-body kernel keeps only one core busy.
bakery: .venv/ready
	$(BIN)/worldwright train examples/bakery.py --baseline examples/bakery.py:order_up_to
walker: .venv/ready
	$(BIN)/worldwright train Walker-v0 --steps 1.5e5 --quiet

test: .venv/ready
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python .ci/structure.py

bench: .venv/ready
	$(BIN)/python benchmarks/run.py $(NAME)

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
