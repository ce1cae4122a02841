# Each target first installs what it lacks. docs/building.md says more.

VENV ?= $(or $(VIRTUAL_ENV),$(CONDA_PREFIX),.venv)
JOBS ?= $(shell nproc 2>/dev/null || sysctl -n hw.ncpu)
BENCH_FLAGS ?=
CMAKE_FLAGS ?=

BIN := $(abspath $(VENV))/bin
PYTHON := "$(BIN)/python"
NEMO_PYTHON := .tools/nemo/bin/python
SETUP := VENV="$(VENV)" scripts/setup.sh
export PATH := $(BIN):$(CURDIR)/.tools/bin:$(PATH)
export CMAKE_PREFIX_PATH := $(CURDIR)/.tools:$(abspath $(VENV)):$(CMAKE_PREFIX_PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

INSTALLED := $(VENV)/.ingot-installed
PACKAGE_SOURCES := CMakeLists.txt pyproject.toml $(shell find cmake include src -type f)
NATIVE_SOURCES = $(shell find include src tests integrations examples -name CMakeFiles -prune -o \
	-regex '.*\.\(h\|hpp\|c\|cpp\|cu\|cuh\)' -print)
PYTEST := INGOT_LIBRARY="$(abspath build)/lib/libingot_compiler.so" OMP_NUM_THREADS=1 \
	$(PYTHON) -m pytest -q -rs --numprocesses $(JOBS) --maxprocesses 8
CTEST := GTEST_BRIEF=1 ctest --test-dir build --verbose --parallel $(JOBS)

# Builds the preset that has the target's name, and installs it in dist/.
define build-preset
	cmake --preset $@ $(1) $(CMAKE_FLAGS)
	cmake --build --preset $@
	cmake --install build-$@ --prefix dist/$@ --strip >/dev/null
	@echo "The output is in dist/$@/: CMake finds it with -DCMAKE_PREFIX_PATH=$(CURDIR)/dist/$@"
endef

.PHONY: $(shell sed -n 's/^\([a-z0-9-]*\):.*/\1/p' Makefile)
.NOTPARALLEL:

##@ First steps

help: ## List these routes
	@awk -F ':.*## ' '/^##@/ { printf "\n%s\n", substr($$0, 5) } \
		/^[a-z0-9 -]+:.*## / { printf "  make %-20s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

doctor: ## Check the tools and libraries, and say how to fix each problem
	@VENV="$(VENV)" scripts/doctor.sh

setup: ## Install what the package needs to build; the other routes do so themselves
	@$(SETUP) build ccache python

demo: install ## Compile a pretrained ResNet-50 and classify a photo
	$(PYTHON) examples/demo.py

##@ The package

install: $(INSTALLED) ## Put the Python package and the ingot program in the environment
	@echo "The package and the program are in $(VENV): activate it, or run $(BIN)/ingot"

wheel: setup ## Make a manylinux_2_28 wheel, an sdist and a runtime tarball
	@$(SETUP) release
	scripts/release.sh

##@ The C and C++ libraries, with no Python

release: setup-build ## The compiler, the runners, the runtime and the program
	$(build-preset)

runtime: setup-build ## The CPU runtime alone
	$(build-preset)

runners: setup-build ## The runtime, the runners and the program ingot-run, with no compiler
	$(build-preset)

smallest: setup-build ## A static runtime with only the kernels of MODELS="a.ingot b.ingot"
	$(call build-preset,$(SELECTED))

jni: setup-build ## The Java classes and their library, for a desktop JVM
	@$(SETUP) java
	$(call build-preset,$(SELECTED))

##@ Cross builds of the runtime; each takes MODELS too

arm64: setup-build ## For Arm64 Linux
	@$(SETUP) arm64
	$(call build-preset,$(SELECTED))

cortex-m: setup-build ## For a Cortex-M with no operating system
	@$(SETUP) cortex-m
	$(call build-preset,$(SELECTED))

android: setup-build ## An AAR, given ANDROID_NDK
	@$(SETUP) java
	scripts/aar.sh $(SELECTED) $(CMAKE_FLAGS)

apple: setup-build ## An XCFramework for macOS and iOS, on a Mac with Xcode
	scripts/xcframework.sh $(SELECTED) $(CMAKE_FLAGS)

macos-zig: setup-build ## For Arm macOS, from any host
	@$(SETUP) zig
	$(call build-preset,$(SELECTED))

##@ Working on Ingot

test: build install ## Run the C++ and Python tests; those that need a GPU are skipped without one
	@$(SETUP) arm64 cortex-m java speech serving || \
		$(if $(STRICT),exit,echo "The tests that need those will be skipped")
	$(CTEST)
	$(PYTEST)

test-wheel: wheel ## Test that wheel under the oldest and newest Python and PyTorch, and the sdist
	scripts/test_wheel.sh --numprocesses $(JOBS)

test-gpu: build install ## Run the tests on the GPU, and fail if there is none
	@$(PYTHON) -c 'import sys, torch; torch.cuda.is_available() or sys.exit("There is no GPU here")'
	$(CTEST)
	$(PYTEST) --device cuda

test-nemo: install setup-test ## Run the tests that need NeMo, in an environment of its own
	@$(SETUP) nemo speech
	$(NEMO_PYTHON) -m pytest -q -rs tests/python/test_sortformer.py tests/python/test_voxtral_realtime.py

test-threads: build ## Run sessions side by side under ThreadSanitizer
	cmake -S . -B build-tsan -G Ninja -DINGOT_SANITIZE=thread -DINGOT_CUDA=OFF \
		-DINGOT_COMPILER=OFF -DINGOT_RUNNERS=OFF -DINGOT_STATIC=OFF -DINGOT_ONLY_ISA=avx2
	cmake --build build-tsan --target ingot_runtime
	INGOT_TSAN_LIBRARY="$(abspath build-tsan)/lib/libingot_runtime.so" \
		$(PYTEST) tests/python/test_native_stress.py -k threads

fuzz: install setup-test ## Fuzz each parser for ten minutes, under ASan and UBSan
	@$(SETUP) fuzz
	$(PYTHON) tests/fuzz/fuzz.py

soak: install test-threads fuzz ## Those two, and 100,000 calls and 1,000 loads that must not grow memory
	$(PYTEST) --full tests/python/test_under_load.py tests/python/test_gpu_production.py

lint: build setup-lint ## Run clang-format, ruff, mypy, and clang-tidy on what has changed
	@echo clang-format --dry-run --Werror ...
	@clang-format --dry-run --Werror $(NATIVE_SOURCES)
	ruff check
	ruff format --check
	mypy
	$(PYTHON) scripts/tidy.py --jobs $(JOBS)

format: setup setup-lint ## Format all the code
	@clang-format -i $(NATIVE_SOURCES)
	ruff format

bench: install setup-test ## Time Ingot beside its peers; BENCH_FLAGS="--device cuda" for the GPU
	$(if $(findstring cuda,$(BENCH_FLAGS)),,@$(SETUP) peers)
	PYTHONPATH=.tools/peers $(PYTHON) benchmarks/run.py $(BENCH_FLAGS)

build: setup setup-test ## Build the libraries, the program and the C++ tests in build/
	@test -f build/build.ninja || cmake -S . -B build -G Ninja -DINGOT_TESTS=ON \
		-DINGOT_LIBTORCH="$$($(PYTHON) -c 'import site; print(site.getsitepackages()[0])')/torch"
	cmake --build build
	@echo "The libraries are in build/lib, and the program and the tests in build/bin"

clean: ## Remove what was built, but not the environment
	rm -rf build build-*/ $(INSTALLED)

include make/runners.mk

SELECTED = -DINGOT_MODELS="$(subst $() ,;,$(abspath $(MODELS)))"

setup-build:
	@$(SETUP) build ccache

setup-test:
	@$(SETUP) test

setup-lint:
	@$(SETUP) lint
	@! apt-cache show clang-tidy-22 >/dev/null 2>&1 || $(SETUP) new-tidy || \
		echo "The older clang-tidy will do, at a quarter of the speed"

# pip would call the compiler g++, and then share nothing with build/ through ccache.
$(INSTALLED): $(PACKAGE_SOURCES) | setup
	@echo "Building the package, which takes some minutes the first time"
	CXX="$${CXX:-c++}" $(PYTHON) -m pip install --quiet --no-build-isolation --no-deps --editable .
	@touch $@
