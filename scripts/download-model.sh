#!/usr/bin/env bash
# Usage: download-model.sh OWNER/NAME [FILE]...
# Fetches a model's config, weights and any further files from the Hugging Face Hub, once, and
# prints the folder that holds them.
set -euo pipefail
repository=$1
shift
folder=$WEIGHTCAST_CACHE/models/$repository
weightcast=${WEIGHTCAST_COMMAND:-$(dirname "$0")/../build/weightcast}

missing=()
for file in config.json model.safetensors "$@"; do
  [[ -f $folder/$file ]] || missing+=("--include=$file")
done
((${#missing[@]} == 0)) || "$weightcast" pull "$repository" --to "$folder" "${missing[@]}" >/dev/null
echo "$folder"
