# Each target does its own set-up on Debian or Ubuntu: system packages, a virtual environment, the C library.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

DEMO_PACKAGES := build-essential python3-dev python3-venv verilator
TEST_PACKAGES := git libmagic1 tcl libsvm-tools iverilog
C_PACKAGES := gcc-arm-linux-gnueabihf libc6-dev-armhf-cross gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user

# Installs only if something is missing, so that a prepared machine needs no root.
apt = @apt-get --simulate install --no-upgrade --no-install-recommends $(1) 2>&1 | grep -qE '^(Inst|E:)' || exit 0; \
	$(SUDO) apt-get update && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $(1)

.PHONY: demo test test-c test-install lint native clean

demo: $(VENV)/.sim native
	$(BIN)/pynq-kaf demo

test: $(VENV)/.dev native
	$(call apt,$(TEST_PACKAGES))
	$(BIN)/python -m pytest -n auto --dist loadgroup
	for isa in avx2 sse2; do PYNQ_KAF_ISA=$$isa $(BIN)/python -m pytest -q tests/filter_engines tests/svm/test_cpu_solver.py || exit; done

# The C library alone: every instruction set, the sanitizers, and both ARM builds under QEMU.
test-c:
	$(call apt,$(C_PACKAGES))
	$(MAKE) -C host_c -j$(shell nproc) check

# Installs outside the checkout, as users do, and with the package versions of a board.
test-install: $(VENV)/.dev native
	PYTHON=$(abspath $(BIN))/python tests/install.sh

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

native:
	@$(BIN)/python setup.py -q build_ext --inplace >/dev/null

$(BIN)/pip:
	$(call apt,$(DEMO_PACKAGES))
	$(PYTHON) -m venv $(VENV)

# The name after the dot is an extra in setup.cfg.
$(VENV)/.sim $(VENV)/.dev: setup.cfg | $(BIN)/pip
	$(BIN)/pip install 'setuptools>=64' -e '.[$(subst .,,$(@F))]'
	touch $@

clean:
	rm -rf build host_c/build *.egg-info pynq_kaf/*.so
