# Each target first installs what it lacks. docs/building.md says more.

VENV ?= .venv
JOBS ?= $(shell nproc)
BENCH_FLAGS ?=

BIN := $(abspath $(VENV))/bin
PYTHON := "$(BIN)/python"
export PATH := $(BIN):$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

INSTALLED := $(VENV)/.ingot-installed
PACKAGE_SOURCES := CMakeLists.txt pyproject.toml $(shell find cmake include src -type f)
NATIVE_SOURCES = $(shell find include src tests integrations examples -name CMakeFiles -prune -o \
	-regex '.*\.\(h\|hpp\|c\|cpp\|cu\|cuh\)' -print)
PYTEST := INGOT_LIBRARY="$(abspath build)/lib/libingot_compiler.so" OMP_NUM_THREADS=1 \
	$(PYTHON) -m pytest -q -rs --numprocesses $(JOBS) --maxprocesses 8
CTEST := GTEST_BRIEF=1 ctest --test-dir build --verbose --parallel $(JOBS)

.PHONY: help setup install build demo test test-gpu lint format bench clean
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-9s %s\n", $$1, $$2 }' Makefile

demo: install ## Compile a pretrained ResNet-50 and classify a photo
	$(PYTHON) examples/demo.py

install: $(INSTALLED) ## Put the Python package and the ingot program in .venv/
	@echo "The package and the program are in $(VENV): . $(VENV)/bin/activate"

test: build install ## Run the C++ and Python tests; those that need a GPU are skipped without one
	$(CTEST)
	$(PYTEST)

test-gpu: build install ## Run the tests on the GPU, and fail if there is none
	@$(PYTHON) -c 'import sys, torch; torch.cuda.is_available() or sys.exit("There is no GPU here")'
	$(CTEST)
	$(PYTEST) --device cuda

lint: build ## Run clang-format, ruff, mypy, and clang-tidy on what has changed
	@echo clang-format --dry-run --Werror ...
	@clang-format --dry-run --Werror $(NATIVE_SOURCES)
	ruff check
	ruff format --check
	mypy
	$(PYTHON) scripts/tidy.py --jobs $(JOBS)

format: setup ## Format all the code
	@clang-format -i $(NATIVE_SOURCES)
	ruff format

bench: install ## Time Ingot beside its peers; BENCH_FLAGS="--device cuda" for the GPU
	$(PYTHON) benchmarks/run.py $(BENCH_FLAGS)

build: setup ## Build the libraries, the program and the C++ tests in build/
	@test -f build/build.ninja || cmake -S . -B build -G Ninja -DINGOT_TESTS=ON \
		-DINGOT_LIBTORCH="$$($(PYTHON) -c 'import site; print(site.getsitepackages()[0])')/torch"
	cmake --build build

clean: ## Remove what was built, but not .venv/
	rm -rf build build-wheel $(INSTALLED)

setup:
	@scripts/setup.sh "$(VENV)"

# pip would call the compiler g++, and then share nothing with build/ through ccache.
$(INSTALLED): $(PACKAGE_SOURCES) | setup
	@echo "Building the package, which takes some minutes the first time"
	CXX="$${CXX:-c++}" $(PYTHON) -m pip install --quiet --no-build-isolation --no-deps --editable .
	@touch $@
