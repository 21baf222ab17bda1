# Shortcuts that install what is missing and then drive CMake. `make help` lists them.

PRESET ?= release
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
PYTHON ?= .venv/python/bin/python
PEERS_PYTHON ?= .venv/peers/bin/python
FUZZ_SECONDS ?= 300

BUILD := $(if $(filter release ci,$(PRESET)),build,build-$(PRESET))
CMAKE_BUILD := cmake --build --preset $(PRESET) --parallel $(JOBS)
LINT := .venv/lint/bin
PEERS_VENV := $(if $(filter .venv/%,$(PEERS_PYTHON)),.venv/peers/installed)
CPP_FILES = $(shell find core nn quant examples bench python tests -name '*.cpp' -o -name '*.hpp')

INSTALL := tools/install_packages.sh
BUILD_PACKAGES := g++ cmake ninja-build python3 libxtensor-dev libxsimd-dev libfmt-dev \
  nlohmann-json3-dev zlib1g-dev libutf8proc-dev libprotozero-dev libcli11-dev catch2
DATA_PACKAGES := dataset-fashion-mnist
AUDIO_PACKAGES := libsndfile1-dev
LINT_PACKAGES := clang-format clang-tidy
CLANG_PACKAGES := clang-19 libomp-19-dev libclang-rt-19-dev llvm-19
CORTEX_M_PACKAGES := gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm

.NOTPARALLEL:
.PHONY: accuracy api-page course course-pages
.PHONY: configure-python python test-python check-python check-wheel
.PHONY: check-install check-platforms check-sanitizers clang fuzz
.PHONY: all help configure demo test bench bench-page lint lint-format lint-layers lint-python \
  lint-tidy format check-peers check-all clean

all: configure ## Build the library, the programs and the tests
	$(CMAKE_BUILD)

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-17s %s\n", $$1, $$2 }' Makefile

configure:
	@$(INSTALL) $(BUILD_PACKAGES) $(if $(filter accuracy demo check-%,$(MAKECMDGOALS)),$(DATA_PACKAGES))
	@$(INSTALL) $(if $(filter test lint% check-all,$(MAKECMDGOALS)),$(AUDIO_PACKAGES))
	cmake --preset $(PRESET)

demo: configure ## Train a 4-bit CNN on Fashion-MNIST; ARGS=--help shows the options
	$(CMAKE_BUILD) --target stepgrad-demo
	$(BUILD)/bin/stepgrad-demo $(ARGS)

accuracy: configure ## Reproduce a figure of docs/accuracy.md; ARGS=--help lists them
	$(CMAKE_BUILD) --target stepgrad-accuracy
	$(BUILD)/bin/stepgrad-accuracy $(ARGS)

course: configure ## Build the lessons of examples/course
	$(CMAKE_BUILD) --target course

course-pages: course ## Renew the output and the pictures on the lessons' pages
	python3 tests/project/course.py refresh $(BUILD)/course examples/course/[0-9]*.md

api-page: ## Renew docs/api.md from the public headers
	python3 -B tools/api_page.py write

test: all ## Run the test suite
	ctest --preset $(PRESET) --parallel $(JOBS)

# The extension links the library of the same build folder, so that is compiled only once.
# CMake must forget the last interpreter, which may be of another version.
configure-python: configure .venv/python/installed
	@$(INSTALL) python3-dev
	cmake --preset $(PRESET) -U '_Python_*' -DSTEPGRAD_BUILD_PYTHON=ON \
	  -DPython_EXECUTABLE=$(abspath $(PYTHON)) \
	  -Dnanobind_DIR=$$(.venv/python/bin/python -m nanobind --cmake_dir)

python: configure-python ## Build the Python package, which imports with PYTHONPATH=build/python
	$(CMAKE_BUILD) --target python-package

test-python: python ## Run pytest; ARGS go to it
	PYTHONPATH=$(BUILD)/python $(PYTHON) -m pytest $(ARGS)

bench: configure $(PEERS_VENV) ## Time stepgrad beside its peers; ARGS=--help shows the options
	$(CMAKE_BUILD) --target stepgrad-bench stepgrad-sweep
	$(PEERS_PYTHON) bench/compare.py --bin $(BUILD)/bin $(ARGS)

bench-page: $(PEERS_VENV) ## Put the results of make bench into docs/performance.md
	$(PEERS_PYTHON) bench/page.py

lint: lint-format lint-layers lint-python lint-tidy ## Run every formatter's and linter's check

lint-format:
	@$(INSTALL) $(LINT_PACKAGES)
	@clang-format --dry-run --Werror $(CPP_FILES)

lint-layers: configure
	python3 tools/check_layers.py

lint-python: .venv/lint/installed python
	$(LINT)/ruff format --check
	$(LINT)/ruff check
	$(LINT)/mypy
	MYPYPATH=$(BUILD)/python $(LINT)/mypy --config-file python/mypy.ini

lint-tidy: configure-python ## Run clang-tidy alone, on FILES if that is set
	@$(INSTALL) $(LINT_PACKAGES)
	@python3 tools/tidy.py --build $(BUILD) --jobs $(JOBS) $(or $(FILES),$(filter %.cpp,$(CPP_FILES)))

format: .venv/lint/installed ## Format all C++ and Python
	@$(INSTALL) $(LINT_PACKAGES)
	@clang-format -i $(CPP_FILES)
	$(LINT)/ruff format

check-peers: configure $(PEERS_VENV) ## Compare with PyTorch, ONNX Runtime and an emulated Cortex-M
	@$(INSTALL) $(CORTEX_M_PACKAGES)
	$(CMAKE_BUILD) --target peer-programs
	@set -e; for check in tests/peers/check_*.py; do \
	  echo "$$check"; $(PEERS_PYTHON) "$$check" $(BUILD); \
	done

check-python: $(PEERS_VENV) ## Compare the Python package with PyTorch, and try it on real weights
	$(MAKE) test-python PYTHON=$(PEERS_PYTHON) ARGS="-m peers"

check-wheel: configure-python ## Install the Python package with pip in a fresh environment
	python/tests/check_wheel.sh

check-install: configure ## Use the library from another project: installed, packaged and fetched
	@$(INSTALL) git
	$(CMAKE_BUILD) --target stepgrad-command
	tests/install/check.sh $(BUILD)

check-platforms: all clang .venv/newest/installed .venv/aarch64/installed ## Test on the newest libraries, without AVX, and on Arm
	$(MAKE) test PRESET=newest
	cd tests && printf '../$(BUILD)/bin/test-%s\n' quant examples core nn threads | \
	  OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive xargs -t -n 1 -P $(JOBS) qemu-x86_64 -cpu qemu64
	$(MAKE) test PRESET=aarch64

check-sanitizers: clang ## Test under the address, undefined-behavior and thread sanitizers
	$(MAKE) test PRESET=sanitize
	$(MAKE) fuzz FUZZ_SECONDS=10
	$(MAKE) test PRESET=threads

fuzz: clang ## Fuzz each file reader for FUZZ_SECONDS; ARGS names some of them
	$(MAKE) all PRESET=sanitize
	tests/fuzz/run build-sanitize $(FUZZ_SECONDS) $(ARGS)

check-all: test test-python lint check-peers check-python check-wheel check-install check-platforms check-sanitizers ## Run the tests, the linters and every check above

clean: ## Remove the build folder
	rm -rf $(BUILD)

clang:
	@$(INSTALL) $(CLANG_PACKAGES)

# The newest xtensor's package forbids the newest xsimd, which only our kernels use.
.venv/newest/installed:
	micromamba create -q -y -c conda-forge -p $(abspath $(@D))/xsimd xsimd
	micromamba create -q -y -c conda-forge -p $(abspath $(@D))/others \
	  'xtensor>=0.27' 'catch2>=3' fmt nlohmann_json cli11 zlib libutf8proc
	touch $@

.venv/aarch64/installed: tools/fetch_aarch64.sh
	@$(INSTALL) g++-aarch64-linux-gnu qemu-user
	tools/fetch_aarch64.sh $(@D)
	touch $@

.venv/%/installed: tools/requirements-%.txt
	@$(INSTALL) python3-venv
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@
