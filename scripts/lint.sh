#!/usr/bin/env bash
# Checks all code; with --fix, formats it instead.
set -euo pipefail
clang=$WEIGHTCAST_CACHE/conda/clang/bin
python=$WEIGHTCAST_CACHE/python/lint/bin

mapfile -t sources < <(find include src python tests bench fuzz -name '*.h' -o -name '*.cpp' | sort)

if [[ ${1:-} == --fix ]]; then
  "$clang/clang-format" -i "${sources[@]}"
  "$python/ruff" check --quiet --fix-only
  exec "$python/ruff" format --quiet
fi

"$clang/clang-format" --dry-run --Werror "${sources[@]}"
"$python/ruff" format --check
"$python/ruff" check
"$python/python" scripts/check_layers.py
"$python/python" scripts/tidy.py "$clang/clang-tidy" "$WEIGHTCAST_CACHE/tidy"
