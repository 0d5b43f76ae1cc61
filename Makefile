# Needs Python 3.11+ and make. uv goes in .tools/ and the environment in .venv/.
PYTHON ?= python3
export UV := $(CURDIR)/.tools/bin/uv
RUN := $(UV) run --no-sync

.PHONY: install demo dev test test-all lint

install: $(UV)
	$(UV) sync --locked --inexact --no-dev

demo: install
	.venv/bin/fftree demo

dev: $(UV)
	$(UV) sync --locked --inexact --all-extras $(SYNC_OPTIONS)

# Three processes keep two cores busy while one waits for a server. More threads would only spin.
test test-all: export OPENBLAS_NUM_THREADS := 1
test test-all: export OMP_NUM_THREADS := 1
test: TESTS := -m "not slow"
test test-all: dev
	$(RUN) python tests/compile_kernels.py
	$(RUN) pytest -n 3 --dist loadfile --no-loadscope-reorder $(TESTS)

lint: dev
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy --strict fftree flows
	$(RUN) lint-imports

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
