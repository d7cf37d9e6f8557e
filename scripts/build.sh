#!/usr/bin/env bash
# Usage: [WEIGHTCAST_BUILD=FOLDER] build.sh TARGET JOBS [CMAKE_OPTION]...
set -euo pipefail
target=$1 jobs=$2 folder=${WEIGHTCAST_BUILD:-build}
shift 2

launcher=$(command -v ccache || true)
# Relative paths let every checkout share one cache.
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

cmake -S . -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER_LAUNCHER="$launcher" "$@" >/dev/null
cmake --build "$folder" --target "$target" --parallel "$jobs"
