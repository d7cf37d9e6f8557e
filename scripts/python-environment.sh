#!/usr/bin/env bash
# Usage: python-environment.sh NAME     makes $WEIGHTCAST_CACHE/python/NAME from environments/NAME.lock
#        python-environment.sh --lock   writes every lock file from the .in file beside it
set -euo pipefail
environments=$(dirname "$0")/environments
installer=$WEIGHTCAST_CACHE/python/uv-0.14.0

# uv links packages from its cache, so the environments share one copy of torch.
uv() {
  if ! "$installer/bin/uv" --version >/dev/null 2>&1; then
    python3 -m venv "$installer"
    "$installer/bin/python" -m pip install --quiet "uv==${installer##*-}"
  fi
  UV_CACHE_DIR=$WEIGHTCAST_CACHE/uv "$installer/bin/uv" --quiet --system-certs "$@"
}

if [[ $1 == --lock ]]; then
  for wanted in "$environments"/*.in; do
    uv pip compile --universal --python-version 3.11 --no-header --no-annotate \
      "$wanted" --output-file "${wanted%.in}.lock"
  done
  exit
fi

folder=$WEIGHTCAST_CACHE/python/$1
lock=$environments/$1.lock
if cmp -s "$lock" "$folder/installed.lock" && "$folder/bin/python" -c ''; then exit; fi
echo "Installing the Python packages of $lock in $folder"
python3 -m venv --clear --without-pip "$folder"
uv pip sync --python "$folder/bin/python" "$lock"
cp "$lock" "$folder/installed.lock"
