# Each target sets up what it needs: a virtual environment in .venv, and ROCm or PoCL where used.
PYTHON ?= python3
BIN := .venv/bin
C_SOURCES := $(shell find src/pumice/native -name '*.[ch]')
FORMATTED = $(shell find src tests benchmarks examples -name '*.[ch]' -o -name '*.hip' -o -name '*.cpp' -o -name '*.cl')
PYTEST := $(BIN)/pytest -n auto --dist worksteal
PUMICE_POCL ?= $(CURDIR)/build/pocl
PUMICE_INTEL ?= $(CURDIR)/build/intel
export PUMICE_POCL PUMICE_INTEL

.PHONY: demo test lint rocm suites algebra targets clients triton frameworks arithmetic fuzz checking bench

demo: .venv/installed
	$(BIN)/python examples/waves.py build/waves.png

# The tests that need ROCm run on two versions. Without one they are skipped, and say why.
test: .venv/developing .venv/triton
	-PUMICE_ROCM=5.7 scripts/rocm install
	-PUMICE_ROCM=7.2 scripts/rocm install
	PUMICE_ROCM=5.7 $(PYTEST)
	PUMICE_ROCM=7.2 $(PYTEST) -m "rocm and not any_rocm"

lint: .venv/developing
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run -Werror $(FORMATTED)
	$(BIN)/mypy

rocm:
	scripts/rocm install

suites clients algebra frameworks: export PUMICE_ROCM ?= 7.2

suites: .venv/developing
	$(BIN)/python -m tests.long.suites $(ARGS)

algebra: GPUS ?= gfx942 gfx1100
algebra: .venv/installed
	scripts/rocm install librocblas-dev librocsolver-dev liblapack3 python3-numpy
	status=0; for gpu in $(GPUS); do echo "== $$gpu"; \
	    $(BIN)/pumice run --gpu $$gpu -- scripts/rocm run python3 -m tests.long.algebra $(ARGS) || status=1; \
	done; exit $$status

targets: .venv/developing
	scripts/rocm install librocblas0 librocsparse0 librocrand1
	$(BIN)/pytest -n auto tests/long/decoding.py tests/long/targets.py
	$(BIN)/python -m tests.long.opcodes

clients: .venv/developing
	scripts/rocm install
	$(BIN)/pytest tests/long/clients.py tests/long/packages.py tests/long/catch2_v2.py $(ARGS)

triton: GPUS ?= gfx90a,gfx942,gfx950,gfx1100,gfx1153,gfx1201,gfx1250
triton: .venv/developing .venv/triton
	$(PYTEST) tests/triton/tutorials.py tests/triton/launches.py --pumice-gpu=$(GPUS) $(ARGS)
	$(BIN)/pytest tests/triton/ahead_of_time.py

frameworks: .venv/developing
	$(BIN)/pytest -v tests/long/frameworks/all.py $(ARGS)

arithmetic: .venv/developing .venv/triton
	$(BIN)/pip install --quiet mmasim==2.1.1
	$(BIN)/python -m tests.oracle.campaign $(ARGS)
	PATH=$(CURDIR)/$(BIN):$$PATH $(PYTEST) tests/long/matrices.py

fuzz: .venv/developing
	$(BIN)/python -m tests.fuzz.campaign --width host --width 256 --width 128
	$(BIN)/python -m tests.fuzz.planted

checking: .venv/developing
	$(BIN)/python -m tests.long.checking.reported_bugs tests/long/checking/reports --misses 2
	$(BIN)/python -m tests.long.checking.mutants
	$(BIN)/python -m tests.long.checking.quiet
	for version in 5.7 7.2; do export PUMICE_ROCM=$$version; \
	    $(PYTEST) tests/long/checking/features.py && \
	    $(BIN)/python -m tests.long.suites $(addprefix --check-only=,wait hazard lane) $(ARGS) || exit; \
	done

bench: .venv/developing .venv/triton rocm $(PUMICE_POCL)/lib/libOpenCL.so.1 $(PUMICE_INTEL)/lib/libintelocl.so
	$(BIN)/python -m benchmarks.kernels
	PUMICE_ROCM=7.2 $(BIN)/python -m benchmarks.libraries
	$(BIN)/python -m benchmarks.tiles
	$(BIN)/python -m benchmarks.frameworks
	$(BIN)/python -m benchmarks.overheads
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.python_api
	$(BIN)/python -m benchmarks.checking
	$(BIN)/python -m benchmarks.coverage
	$(BIN)/python -m benchmarks.exact
	$(BIN)/python -m benchmarks.targets

# Debian's PoCL cannot be installed beside ROCm's OpenCL.
$(PUMICE_POCL)/lib/libOpenCL.so.1:
	micromamba create --yes --prefix $(PUMICE_POCL) --channel conda-forge pocl-cpu ocl-icd

$(PUMICE_INTEL)/lib/libintelocl.so: | $(BIN)/pip
	$(BIN)/pip install --quiet --prefix $(PUMICE_INTEL) intel-opencl-rt intel-cmplr-lib-rt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# Installing is also what builds the C, with -Wall -Wextra -Werror.
.venv/installed: pyproject.toml $(C_SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/developing: pyproject.toml $(C_SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q src
	touch .venv/installed $@

# Any build of PyTorch will do. Its CPU build is the smallest, if pip has been told where that is.
.venv/triton: | $(BIN)/pip
	$(BIN)/pip install --quiet torch==2.13.0 triton
	touch $@
