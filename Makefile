PYTHON ?= python3
BIN := .venv/bin
OLD_DUCKDB := .venv-duckdb14/bin/python
INSTALL := $(BIN)/pip install --quiet --no-compile --editable
# One worker more than there are cores, as tests also wait for the disk and for other processes.
WORKERS ?= $(shell $(BIN)/python -c 'import os; print(min(os.process_cpu_count() + 1, 6))')
# Thousands of small databases are written and closed. So they go to a tmpfs if that has 4 GB free, and glibc keeps
# freed memory for the next one.
TEST_TMPDIR ?= $(shell df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 && $$4 > 4000000 { print "/dev/shm" }')
TEST_ENVIRONMENT = OPENBLAS_NUM_THREADS=1 MALLOC_TRIM_THRESHOLD_=1000000000 MALLOC_MMAP_THRESHOLD_=33554432 \
	$(addprefix TMPDIR=,$(TEST_TMPDIR))
PYTEST_PARALLEL = $(TEST_ENVIRONMENT) $(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal

# A module is compiled to bytecode once, by the first of the many processes that import it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo postgres kernels test test-spark test-lenskit soak lint reference bench

demo: .venv/.base
	$(BIN)/divsvc demo

# The tests start a server of their own on loopback, and skip if there is none to start.
postgres:
	@command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || { \
		root=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$root apt-get update --quiet && \
		$$root env DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends postgresql; }

# Each kernel is compiled once, and not by every worker that needs it.
kernels: .venv/.dev
	$(BIN)/divsvc warm --cpu this

test: kernels .venv-duckdb14/.done
	DIVSVC_OLD_DUCKDB_PYTHON=$(CURDIR)/$(OLD_DUCKDB) $(PYTEST_PARALLEL)

# Needs Java 17 or later.
test-spark: .venv/.spark
	$(BIN)/pytest -m spark tests/spark tests/docs
	DIVSVC_SPARK_CONNECT=1 $(BIN)/pytest -m spark tests/spark/test_platforms.py

# LensKit installs PyTorch, which takes several GB.
test-lenskit: .venv/.lenskit
	$(BIN)/pytest -m lenskit tests/test_lenskit.py

soak: kernels
	DIVSVC_KILLS=100 $(PYTEST_PARALLEL) tests/storage/test_crashes*.py tests/external

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/.dev
	$(BIN)/python -m tests.docs.reference

# `make bench ONLY="arrays small"` runs some sections. BLAS picks its own kernels, so that peers run at their best.
bench: .venv/.spark .venv/.bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m tests.benchmarks $(ONLY)

.venv/.created: .python-version
	$(PYTHON) -m venv --clear .venv
	touch $@

.venv/.base: .venv/.created pyproject.toml
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.created pyproject.toml
	$(INSTALL) '.[dev,postgres]'
	touch $@ .venv/.base

.venv/.spark: .venv/.dev
	$(INSTALL) '.[spark]' 'pyspark[connect]'
	touch $@

.venv/.lenskit: .venv/.dev
	$(INSTALL) . 'lenskit>=2026.4'
	touch $@

.venv/.bench: .venv/.dev
	$(INSTALL) . 'ranx>=0.3.21'
	touch $@

# The oldest client that must be able to read a divsvc database. It has no build for Python 3.15, where its tests skip.
.venv-duckdb14/.done: .venv/.created
	$(BIN)/python -m venv --clear --without-pip $(@D)
	$(BIN)/pip --python $(OLD_DUCKDB) install --quiet "duckdb==1.4.*; python_version < '3.15'"
	touch $@
