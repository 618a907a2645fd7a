# ARGS is passed on: make test ARGS="-k plot", or make demo ARGS="-p sbi.seed=1".
# nproc would otherwise report OMP_NUM_THREADS.
CORES ?= $(shell env -u OMP_NUM_THREADS nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)

export PYTHON
BIN := .venv/bin
# Tests and benchmarks start cosmosis and mpirun by name.
IN_VENV := PATH="$$PWD/$(BIN):$$PATH"

.PHONY: setup demo test lint bench

setup:
	@bash scripts/setup.sh dev

# The cosmosis script cannot start by itself from a path with a space in it.
# Status 3 is a whole chain that is not trusted, which the plot then says.
demo: setup
	$(BIN)/python $(BIN)/cosmosis pipelines/demo.ini --smp $(CORES) $(ARGS) || [ $$? -eq 3 ]
	$(BIN)/cosmosis-sbi plot output/demo.txt

test: setup
	$(IN_VENV) OMP_NUM_THREADS=1 pytest --numprocesses $(CORES) --maxprocesses 4 --dist loadfile \
		-m "not long" $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Only sbibm's files are read, so its old pins of other packages are left out.
bench: setup
	@bash scripts/setup.sh bench
	$(BIN)/python -m pip install --disable-pip-version-check --quiet --no-deps sbibm
	$(IN_VENV) python -m benchmarks $(ARGS)
