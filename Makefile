# Needs Python 3.11 or later, and nothing else. Each target sets up .venv for itself.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo gate test lint test-slow test-peers docs releases history benchmarks

demo: .venv/installed
	$(BIN)/stream-harness demo

gate: .venv/installed
	$(BIN)/stream-harness run

# The tests mostly wait on sockets, so more workers than cores still help.
test: .venv/installed
	$(BIN)/pytest -q -n 4 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-slow: .venv/installed
	$(BIN)/pytest -q -n 2 --dist loadfile -m slow

test-peers: .venv/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" .ci/install-releases
	.ci/install-mitm
	.ci/install-programs
	.ci/install-browser
	$(BIN)/pytest -q -n 2 --dist loadfile -m peers

docs: .venv/installed
	$(BIN)/python docs/generate.py

releases: .venv/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" .ci/install-releases --all
	PYTHONPATH=fixtures $(BIN)/python reports/tabulate.py

# Needs Node. What it installs, and each release's result, are kept in .peers/history.
history: .venv/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" PYTHONPATH=fixtures:reports $(BIN)/python -m history

# Needs Linux, and nginx and redis-server on the PATH.
benchmarks: .venv/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" .ci/install-releases
	.ci/install-mitm
	$(BIN)/python -m benchmarks

.venv/installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -r requirements-dev.txt -e .
	touch $@
