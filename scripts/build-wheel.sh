#!/usr/bin/env bash
# Leaves a wheel in build/wheel that needs none of the system's libraries but the C and C++ ones.
set -euo pipefail
export PATH=$WEIGHTCAST_CACHE/python/wheel/bin:$PATH
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

# The build folder lies as deep as build/ does, so that ccache sees the same relative paths.
trap 'rm -rf build-wheel' EXIT
rm -rf build/wheel
CMAKE_CXX_COMPILER_LAUNCHER=$(command -v ccache || true) \
  pip wheel --quiet --no-deps --no-build-isolation --config-settings build-dir=build-wheel \
  --wheel-dir build-wheel/plain .
auditwheel repair --wheel-dir build/wheel build-wheel/plain/*.whl
