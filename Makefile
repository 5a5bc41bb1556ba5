# Each target installs what it lacks on Debian or Ubuntu, and then builds with CMake.
#
#   make         the program, build/plumb
#   make demo    find and repair an overflow in a small trained network
#   make test    all tests
#   make lint    formatting, static analysis and the layering
#   make bench   published networks beside ONNX Runtime, OpenVINO, MNN and ncnn
#   make zoo     large published models, which it downloads
#
#   make demo-t5        the demo on Flan-T5, which it downloads with PyTorch, into t5/
#   make python         the module, to import from build/python
#   make wheel          a wheel in dist/ that bundles its shared libraries
#   make bench-quantizing PICTURES=FOLDER   INT8 beside NNCF and ONNX Runtime
#   make bench-decoding a language model beside ONNX Runtime and llama.cpp
#   make bench-gpu      Vulkan beside ncnn, and beside PyTorch where there is CUDA
#   make test-threads   eight threads on one engine, under ThreadSanitizer
#   make test-torch     PyTorch modules as references, and the tutorial on the published model
#   make test-gpu       the shaders, on the best device and on a lavapipe with cooperative matrices
#   make test-arm       the program and its kernels, built for ARM and tested under qemu
#   make test-x86       the program under qemu, on an x86 without AVX
#   make test-sanitized the tests under ASan and UBSan
#   make fuzz           each reader under libFuzzer; FUZZ='--seconds 60 onnx' narrows it
#   make test-packages  installs with pip from the folder, from git and from the wheel

PYTHON ?= python3
CMAKE_FLAGS ?=
# A compiler may take a gigabyte, so a large machine with little memory should lower this.
JOBS ?= $(shell nproc)

VENV := .venv
ZOO_VENV := .venv-zoo
T5_VENV := .venv-t5
SANITIZED := build-sanitized
GPU_SDK := $(CURDIR)/build-gpu/sdk
CONDA ?= micromamba

.PHONY: all demo demo-t5 python wheel test test-threads test-arm test-x86 lint bench zoo clean
.PHONY: test-packages bench-quantizing bench-decoding bench-gpu test-gpu test-torch test-sanitized fuzz
.PHONY: venv configure-tests configure-sanitized
.NOTPARALLEL:

# Ninja, unless plain CMake has already made the folder for another generator.
configure = cmake -S . -B build $(if $(wildcard build/CMakeCache.txt),,-G Ninja) \
            --log-level=WARNING $(1) $(CMAKE_FLAGS)

WITH_PYTHON := -DPLUMB_PYTHON=ON -DPython_EXECUTABLE='$(CURDIR)/$(VENV)/bin/python'

all:
	@tools/install-packages build
	@$(call configure)
	@cmake --build build --parallel $(JOBS) --target plumb

demo: all
	@echo "The network in examples/keypad hears which telephone key is pressed."
	@examples/demo.sh examples/keypad build/demo/fixed.onnx

demo-t5: all t5/model.onnx
	@examples/demo.sh t5 t5/fixed.onnx

t5/model.onnx: examples/flan_t5/export.py | $(T5_VENV)/installed
	$(T5_VENV)/bin/python $< $(@D)

python: venv
	@tools/install-packages build python
	@$(call configure,$(WITH_PYTHON))
	@cmake --build build --parallel $(JOBS) --target plumb_python

wheel: venv
	@tools/install-packages build python
	rm -rf build-wheel/dist
	CMAKE_ARGS='$(CMAKE_FLAGS)' CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	  $(VENV)/bin/python -m pip wheel --disable-pip-version-check --no-deps -w build-wheel/dist .
	PATH="$(CURDIR)/$(VENV)/bin:$$PATH" auditwheel repair -w dist build-wheel/dist/*.whl

# Not every system has a Chromium package. The report's tests then say that they were skipped.
test: configure-tests venv
	-@tools/install-packages browser
	@cmake --build build --parallel $(JOBS)
	ctest --test-dir build --parallel $(JOBS) --output-on-failure
	$(VENV)/bin/python -m pytest -n $(JOBS)

test-threads: configure-tests
	@cmake --build build --parallel $(JOBS) --target sanitized_threads_test
	build/tests/sanitized_threads_test

test-torch: all python venv $(ZOO_VENV)/installed
	$(ZOO_VENV)/bin/python -m pytest tests/python/test_module_torch.py
	MANUAL_PYTHON=$(CURDIR)/$(ZOO_VENV)/bin/python $(VENV)/bin/python -m pytest \
	  tests/python/test_manual.py -k 'tutorial or README'

# Debian 12's shader compiler, headers and validation layer are older than cooperative matrices.
$(GPU_SDK)/installed:
	$(CONDA) create -y -q -p $(@D) -c conda-forge glslang libvulkan-headers mesa-lavapipe \
	  vulkan-validation-layers
	@touch $@

GPU_TESTS := VK_LAYER_PATH='$(GPU_SDK)/share/vulkan/explicit_layer.d' \
             LD_LIBRARY_PATH='$(GPU_SDK)/lib'$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH} \
             ctest --test-dir build-gpu -L vulkan --parallel $(JOBS) --output-on-failure

test-gpu: $(GPU_SDK)/installed
	@tools/install-packages build test
	@cmake -S . -B build-gpu -G Ninja --log-level=WARNING -DPLUMB_TESTS=ON \
	  -DPLUMB_VULKAN_SDK='$(GPU_SDK)' $(CMAKE_FLAGS)
	@cmake --build build-gpu --parallel $(JOBS) --target engine_test
	$(GPU_TESTS)
	VK_ICD_FILENAMES=$$(ls '$(GPU_SDK)'/share/vulkan/icd.d/lvp_icd*.json) $(GPU_TESTS)

# emulate BUILD CPUS: the end-to-end tests that tests/emulated.txt lists, on each of qemu's CPUS.
emulate = for cpu in $(2); do \
            QEMU_CPU=$$cpu PLUMB=$(1)/tests/emulated-plumb \
              $(VENV)/bin/python -m pytest -n $(JOBS) @tests/emulated.txt || exit; \
          done

# The Cortex-A72 of a TDA4 has no dot product. The A76 has it, as a Jetson Orin's cores do.
ARM_CPUS := cortex-a72 cortex-a76

test-arm: venv
	@tools/install-packages build qemu arm
	@tools/unpack-arm-packages build-arm/root
	@cmake -S . -B build-arm -G Ninja --log-level=WARNING -DPLUMB_TESTS=ON -DPLUMB_WERROR=ON \
	  --toolchain '$(CURDIR)/cmake/aarch64-linux-gnu.cmake' -DPLUMB_ARM_ROOT='$(CURDIR)/build-arm/root'
	@cmake --build build-arm --parallel $(JOBS) --target plumb
	$(call emulate,build-arm,$(ARM_CPUS))
	@cmake --build build-arm --parallel $(JOBS) --target kernels_test engine_test
	for cpu in $(ARM_CPUS); do \
	  QEMU_CPU=$$cpu ctest --test-dir build-arm -R '^(kernels|engine)$$' --parallel $(JOBS) \
	    --output-on-failure || exit; \
	done

# A Nehalem has no AVX, and so takes the portable kernels.
test-x86: configure-tests
	@tools/install-packages qemu
	@cmake --build build --parallel $(JOBS) --target plumb
	$(call emulate,build,Nehalem)

# The module and the installed library would need a sanitized Python and sanitized callers. Some
# tests of the program also import the module, and get the plain one.
test-sanitized: export LSAN_OPTIONS = suppressions=$(CURDIR)/tests/leaks.supp:print_suppressions=0
test-sanitized: configure-sanitized python
	@cmake --build $(SANITIZED) --parallel $(JOBS)
	ctest --test-dir $(SANITIZED) --parallel $(JOBS) --output-on-failure
	PLUMB=$(SANITIZED)/plumb $(VENV)/bin/python -m pytest -n $(JOBS) \
	  --ignore-glob='*/test_module_*' --ignore=tests/python/test_installed.py \
	  --ignore=tests/python/test_manual.py \
	  --ignore=tests/python/test_packaging.py -k 'not the_c_interface'

fuzz: configure-sanitized
	@cmake --build $(SANITIZED) --parallel $(JOBS) --target plumb fuzzer
	PLUMB=$(SANITIZED)/plumb PYTHONPATH=tests/python $(VENV)/bin/python tests/fuzz/run.py $(FUZZ)

test-packages: wheel
	CMAKE_ARGS='$(CMAKE_FLAGS)' CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	  $(VENV)/bin/python -m pytest tests/packages

lint: configure-tests venv
	@tools/install-packages lint
	tools/lint

bench: all python $(ZOO_VENV)/installed
	$(ZOO_VENV)/bin/python benchmarks/peers.py
	$(VENV)/bin/python benchmarks/repair.py --samples 1 8
	$(VENV)/bin/python benchmarks/comparing.py
	@cmake --build build --parallel $(JOBS) --target plumb_library
	$(VENV)/bin/python benchmarks/loading.py
	PYTHONPATH=build/python $(VENV)/bin/python benchmarks/python_call.py
	$(VENV)/bin/python benchmarks/scaling.py

zoo: all $(ZOO_VENV)/installed
	@tools/install-packages zoo
	PYTHONPATH=benchmarks $(ZOO_VENV)/bin/python -m zoo

bench-quantizing: all $(ZOO_VENV)/installed
	$(ZOO_VENV)/bin/python benchmarks/quantizing.py $(if $(PICTURES),--pictures '$(PICTURES)')

bench-decoding: all $(ZOO_VENV)/installed
	$(ZOO_VENV)/bin/python benchmarks/decoding.py

bench-gpu: all $(ZOO_VENV)/installed
	@tools/install-packages vulkan
	$(ZOO_VENV)/bin/python benchmarks/gpu.py

clean:
	rm -rf build build-arm build-gpu build-wheel $(SANITIZED) dist

configure-tests: venv
	@tools/install-packages build test python
	@$(call configure,-DPLUMB_TESTS=ON $(WITH_PYTHON))

configure-sanitized: venv
	@tools/install-packages build test sanitize
	@CXX=clang++ cmake -S . -B $(SANITIZED) -G Ninja --log-level=WARNING -DPLUMB_TESTS=ON \
	  -DPLUMB_SANITIZE=ON $(CMAKE_FLAGS)

venv: $(VENV)/installed

$(VENV)/installed: requirements.txt
$(ZOO_VENV)/installed: benchmarks/zoo/requirements.txt
$(T5_VENV)/installed: examples/flan_t5/requirements.txt
$(VENV)/installed $(ZOO_VENV)/installed $(T5_VENV)/installed:
	@tools/install-packages python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -r $^
	@touch $@
