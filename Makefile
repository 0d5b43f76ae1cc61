# Needs Python 3.11+ and make. uv goes in .tools/ and the environment in .venv/.
PYTHON ?= python3
export UV := $(CURDIR)/.tools/bin/uv
RUN := $(UV) run --no-sync

.PHONY: install demo dev test lint

install: $(UV)
	$(UV) sync --locked --inexact --no-dev

demo: install
	.venv/bin/fftree demo

dev: $(UV)
	$(UV) sync --locked --inexact --all-extras

# Two test processes fill two cores, so further threads for linear algebra would only spin.
test: dev
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(RUN) pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: dev
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy --strict fftree flows
	$(RUN) lint-imports

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
