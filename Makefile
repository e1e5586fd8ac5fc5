# Each target makes its own environment. PYTHON picks the interpreter (3.11 or later).
PYTHON ?= python3
OUT ?= demo-out

.PHONY: demo test bench

demo: .venv-demo/installed
	.venv-demo/bin/hil demo --out $(OUT) --overwrite

test: .venv/installed
	.venv/bin/python tools/check.py
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 .venv/bin/pytest -n 2 --dist worksteal

bench: .venv/installed
	.venv/bin/pip install --quiet -c .ci/constraints.txt -e ".[peers]"
	.venv/bin/python benchmarks/all.py $(ONLY)

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install -e .
	touch $@

.venv/installed: pyproject.toml .ci/constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -c .ci/constraints.txt -e ".[dev]"
	touch $@
