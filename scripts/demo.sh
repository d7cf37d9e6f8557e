#!/usr/bin/env bash
# Usage: demo.sh [MODEL]
set -euo pipefail
model=${1:-hf://google/flan-t5-small}
model=${model/#\~\//$HOME/} # Not every shell expands the ~ in MODEL=~/file.
output=build/demo-Q4_K_M.gguf

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

show build/weightcast convert "$model" "$output" --type q4_k_m --force
# Status 1 says that the two differ, as they must.
show build/weightcast diff "$model" "$output" --top 10 || [[ $? == 1 ]]
