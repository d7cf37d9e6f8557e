#!/usr/bin/env bash
# Usage: conda-environment.sh NAME PACKAGE...
# Makes $WEIGHTCAST_CACHE/conda/NAME from conda-forge, unless it already has these packages.
set -euo pipefail
folder=$WEIGHTCAST_CACHE/conda/$1
shift

[[ $(cat "$folder/requested" 2>/dev/null) != "$*" ]] || exit 0
if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
  echo "This needs $* from conda-forge. Please install micromamba, mamba or conda." >&2
  exit 1
fi
echo "Installing $* in $folder"
rm -rf "$folder"
"$installer" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@" >/dev/null
echo "$*" >"$folder/requested"
