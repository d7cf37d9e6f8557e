#!/usr/bin/env bash
# Usage: python-environment.sh NAME REQUIREMENTS
# Makes $WEIGHTCAST_CACHE/python/NAME, unless it already has these requirements.
set -euo pipefail
folder=$WEIGHTCAST_CACHE/python/$1

if cmp -s "$2" "$folder/requirements.txt" && "$folder/bin/python" -c ''; then exit 0; fi
echo "Installing the Python packages of $2 in $folder"
python3 -m venv "$folder"
"$folder/bin/python" -m pip install --quiet --requirement "$2"
cp "$2" "$folder/requirements.txt"
