#!/usr/bin/env bash
# Usage: download-model.sh OWNER/NAME [FILE]...
# Fetches a model's config, weights and any further files from the Hugging Face Hub, once, and
# prints the folder that holds them.
set -euo pipefail
repository=$1
shift
folder=$WEIGHTCAST_CACHE/models/$repository
mkdir -p "$folder"

progress=--silent
[[ ! -t 2 ]] || progress=--progress-bar
for file in config.json model.safetensors "$@"; do
  [[ ! -f $folder/$file ]] || continue
  echo "Downloading $file of $repository" >&2
  curl --fail --location --show-error "$progress" --retry 3 --output "$folder/.$file.partial" \
    "${HF_ENDPOINT:-https://huggingface.co}/$repository/resolve/main/$file"
  mv "$folder/.$file.partial" "$folder/$file"
done
echo "$folder"
