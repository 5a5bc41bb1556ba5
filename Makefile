# Each target installs what it lacks on Debian or Ubuntu, and then builds with CMake.
#
#   make         the program, build/plumb
#   make demo    find and repair an overflow in a small trained network
#   make test    all tests
#   make lint    formatting, static analysis and the layering
#   make bench   latency beside ONNX Runtime and OpenVINO
#   make zoo     large published models, which it downloads
#
#   make test-threads   eight threads on one engine, under ThreadSanitizer

PYTHON ?= python3
CMAKE_FLAGS ?=
# A compiler may take a gigabyte, so a large machine with little memory should lower this.
JOBS ?= $(shell nproc)

VENV := .venv
ZOO_VENV := .venv-zoo

.PHONY: all demo test test-threads lint bench zoo clean venv configure-tests
.NOTPARALLEL:

# Ninja, unless plain CMake has already made the folder for another generator.
configure = cmake -S . -B build $(if $(wildcard build/CMakeCache.txt),,-G Ninja) \
            --log-level=WARNING $(1) $(CMAKE_FLAGS)

all:
	@tools/install-packages build
	@$(call configure)
	@cmake --build build --parallel $(JOBS) --target plumb

demo: all
	@examples/demo.sh

test: configure-tests venv
	@cmake --build build --parallel $(JOBS)
	ctest --test-dir build --parallel $(JOBS) --output-on-failure
	$(VENV)/bin/python -m pytest

test-threads: configure-tests
	@cmake --build build --parallel $(JOBS) --target sanitized_threads_test
	build/tests/sanitized_threads_test

lint: configure-tests venv
	@tools/install-packages lint
	tools/lint

bench: all venv
	$(VENV)/bin/python benchmarks/peers.py
	$(VENV)/bin/python benchmarks/scaling.py
	@cmake --build build --parallel $(JOBS) --target plumb_library
	$(VENV)/bin/python benchmarks/loading.py

zoo: all $(ZOO_VENV)/installed
	@tools/install-packages zoo
	PYTHONPATH=benchmarks $(ZOO_VENV)/bin/python -m zoo

clean:
	rm -rf build

configure-tests:
	@tools/install-packages build test
	@$(call configure,-DPLUMB_TESTS=ON)

venv: $(VENV)/installed

$(VENV)/installed: requirements.txt
$(ZOO_VENV)/installed: benchmarks/zoo/requirements.txt
$(VENV)/installed $(ZOO_VENV)/installed:
	@tools/install-packages python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile -r $^
	@touch $@
