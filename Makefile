# Needs only Python 3.11+ with pip. Everything is installed inside this folder.
PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --quiet --frozen
PYTEST := $(RUN) --all-extras pytest --numprocesses 3 --dist loadfile
# These drive browsers, fleets of workers, and llama.cpp servers.
SLOW := tests/studio tests/cluster tests/live tests/providers/test_llama_cpp.py

.PHONY: demo test test-slow test-live lint format

# The router's onnxruntime has no build for 3.15, so there uv finds or fetches an older Python.
demo: $(UV)
	printf '%s\n' "I lost my debit card, please freeze it." "How much money is in my account?" | \
		$(RUN) --python ">=3.11,<3.15" --no-default-groups --extra local --extra router \
		tasuki chat examples/support.py

test: $(UV)
	$(PYTEST) $(addprefix --ignore=,$(SLOW)) $(ARGS)

test-slow: $(UV)
	$(PYTEST) $(SLOW) $(ARGS)

# Calls real providers with the keys that are set.
test-live: $(UV)
	$(RUN) --all-extras pytest tests/live/handoffs.py $(ARGS)

lint: $(UV)
	$(UV) lock --check --quiet
	$(RUN) --all-extras ruff check
	$(RUN) --all-extras ruff format --check
	$(RUN) --all-extras mypy
	$(RUN) --all-extras lint-imports

format: $(UV)
	$(RUN) --all-extras ruff check --fix
	$(RUN) --all-extras ruff format
	$(RUN) --all-extras python scripts/api_reference.py > docs/api.md

$(UV):
	$(PYTHON) -m pip install --quiet --target .tools uv
