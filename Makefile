# Each target installs what it needs. Downloads and Python environments are kept in CACHE.

CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/weightcast
PREFIX ?= /usr/local
CLANG ?= clang++-19
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
export WEIGHTCAST_CACHE := $(CACHE)

PYTEST = $(CACHE)/python/tests/bin/python -m pytest
# Each worker loads torch, so a few are enough. The tests of one file share their models.
SIDE_BY_SIDE = --numprocesses $(JOBS) --maxprocesses 4 --dist loadfile
WERROR = -DWEIGHTCAST_WERROR=$(if $(CI),ON,OFF)
# The argument is the Python environment whose nanobind is used.
EVERY_PART = -DWEIGHTCAST_TESTS=ON -DWEIGHTCAST_BENCHMARKS=ON -DWEIGHTCAST_PYTHON=ON \
             -DPython_EXECUTABLE="$(CACHE)/python/$(1)/bin/python"

.PHONY: build install wheel demo test test-all test-unit test-samples test-listings test-released \
        test-ggml test-sanitized test-races \
        test-comfyui record-comfyui test-slow fuzz lint typecheck format lock clean \
        bench bench-quality bench-hub bench-lora bench-native bench-run bench-python bench-generate bench-refusals \
        build-all build-sanitized test-environment other-environments lint-environment llama-cpp
.NOTPARALLEL:

build:
	@scripts/install-packages.sh build
	@scripts/build.sh weightcast_command $(JOBS)

install: build
	cmake --install build --prefix "$(PREFIX)"

demo: build
	@scripts/demo.sh "$(MODEL)"

MAIN_SUITE = OMP_NUM_THREADS=1 $(PYTEST) $(SIDE_BY_SIDE) tests/reference tests/python
test: test-unit build-all
	$(MAIN_SUITE) -m "not other_environment"

test-all: test-unit build-all other-environments
	$(MAIN_SUITE)

test-unit:
	@scripts/install-packages.sh build test
	@scripts/build.sh unit_tests $(JOBS) -DWEIGHTCAST_TESTS=ON $(WERROR)
	build/tests/unit/unit_tests --gtest_brief=1

SAMPLES ?= ../shared/samples
test-samples: build other-environments
	$(PYTEST) tests/samples --samples="$(SAMPLES)"

LISTINGS ?= ../shared/listings
test-listings: build test-environment
	$(PYTEST) tests/listings --listings="$(LISTINGS)"

RELEASED ?= ../shared/released
test-released: build-all
	$(PYTEST) tests/released --released="$(RELEASED)"

# COMFYUI is a checkout of ComfyUI. COMFYUI_GGUF is ComfyUI-GGUF, if it is not among its custom nodes.
export COMFYUI COMFYUI_GGUF
test-comfyui: build-all
	OMP_NUM_THREADS=1 $(PYTEST) tests/comfyui

record-comfyui: test-environment
	$(CACHE)/python/tests/bin/python scripts/record_comfyui.py "$(COMFYUI)"

test-ggml: build test-environment llama-cpp
	$(PYTEST) tests/ggml

test-sanitized: build-sanitized test-environment
	build/sanitized/tests/unit/unit_tests --gtest_brief=1
	WEIGHTCAST_COMMAND=$(CURDIR)/build/sanitized/weightcast $(PYTEST) tests/reference/convert/test_properties.py

# GCC 12's ThreadSanitizer cannot start where addresses are as random as newer kernels make them.
IN_PLACE = $(shell setarch -R true 2>/dev/null && echo setarch -R)
test-races: build-all
	@scripts/build.sh races $(JOBS)
	$(IN_PLACE) build/tests/unit/raced_tests --gtest_brief=1
	WEIGHTCAST_COMMAND=$(CURDIR)/build/tests/unit/raced_command \
	  $(IN_PLACE) $(PYTEST) tests/reference/convert/test_properties.py

fuzz: build build-sanitized other-environments
	$(CACHE)/python/tests/bin/python fuzz/run.py $(FUZZ_OPTIONS)

test-slow: build-all other-environments llama-cpp
	@scripts/install-packages.sh slow
	$(PYTEST) tests/slow

bench: build-all test-environment llama-cpp
	$(CACHE)/python/tests/bin/python bench/gguf_decoding.py >build/bench/gguf_decoding.txt
	build/bench/kernel_benchmark "$(CACHE)/conda/llama.cpp/lib/libggml-base.so" build/bench/gguf_decoding.txt
	$(CACHE)/python/tests/bin/python bench/whole_process.py $(BENCH_OPTIONS)

bench-quality: build test-environment llama-cpp
	$(CACHE)/python/tests/bin/python bench/output_quality.py $(BENCH_OPTIONS)

bench-hub: build test-environment
	$(CACHE)/python/tests/bin/python bench/hub_download.py

bench-lora: build test-environment
	$(CACHE)/python/tests/bin/python bench/lora_merge.py $(BENCH_OPTIONS)

bench-native: build test-environment
	$(CACHE)/python/tests/bin/python bench/native_formats.py $(BENCH_OPTIONS)

bench-run: build test-environment
	$(CACHE)/python/tests/bin/python bench/run_latency.py $(BENCH_OPTIONS)

bench-python: build-all
	PYTHONPATH=build/python $(CACHE)/python/tests/bin/python bench/python_loading.py $(BENCH_OPTIONS)

wheel:
	@scripts/install-packages.sh build test
	@scripts/python-environment.sh wheel
	@scripts/build-wheel.sh

bench-generate: build other-environments
	$(CACHE)/python/tests/bin/python bench/generate_speed.py $(BENCH_OPTIONS)

bench-refusals: build test-environment
	PYTHONPATH=tests $(CACHE)/python/tests/bin/python bench/refusals.py

# clang-tidy compiles each file by itself, which also shows an include that its group made up for.
lint: lint-environment
	@scripts/install-packages.sh build test
	@cmake -S . -B build/lint -G Ninja --log-level=WARNING $(call EVERY_PART,lint) -DWEIGHTCAST_UNITY=OFF >/dev/null
	@scripts/lint.sh

# mypy reads the types of torch and the other libraries, so it is apart from lint.
typecheck: build-all lint-environment
	$(CACHE)/python/lint/bin/mypy --cache-dir "$(CACHE)/mypy" \
	  --python-executable "$(CACHE)/python/tests/bin/python"

format: lint-environment
	@scripts/lint.sh --fix

lock:
	@scripts/python-environment.sh --lock

clean:
	rm -rf build

build-all: test-environment
	@scripts/install-packages.sh build test
	@scripts/build.sh all $(JOBS) $(call EVERY_PART,tests) $(WERROR)

build-sanitized:
	@scripts/install-packages.sh build test sanitize
	@WEIGHTCAST_BUILD=build/sanitized scripts/build.sh all $(JOBS) -DWEIGHTCAST_TESTS=ON \
	  -DWEIGHTCAST_SANITIZE=ON -DCMAKE_CXX_COMPILER=$(CLANG)

test-environment:
	@scripts/install-packages.sh test
	@scripts/python-environment.sh tests

other-environments: test-environment
	@scripts/python-environment.sh paddle
	@scripts/python-environment.sh optimum-onnx
	@scripts/python-environment.sh optimum-intel

lint-environment:
	@scripts/install-packages.sh test
	@scripts/python-environment.sh lint
	@scripts/conda-environment.sh clang clang-tools=22.1.0 clang-22=22.1.0

llama-cpp:
	@scripts/conda-environment.sh llama.cpp 'llama.cpp=9222=cpu*'
