#!/usr/bin/env bash
# Installs the system packages for the given groups (build, test, sanitize, slow), if any is missing.
# Where there is no apt, it lists what is missing instead.
set -euo pipefail

# group | Debian package | what it is | how to tell that it is there on any system
needs='
build | g++                  | a C++20 compiler     | has "${CXX:-c++}"
build | cmake                | CMake 3.22           | has cmake
build | ninja-build          | Ninja                | has ninja
build | pkg-config           | pkg-config           | has pkg-config
build | ca-certificates      | CA certificates      | true
build | libhwy-dev           | Highway 1.0          | has_library libhwy
build | libfmt-dev           | fmt 9                | has_library fmt
build | libcli11-dev         | CLI11 2.1            | has_library CLI11
build | nlohmann-json3-dev   | nlohmann/json 3.11   | has_library nlohmann_json
build | libpugixml-dev       | pugixml 1.11         | has_library pugixml
build | libeigen3-dev        | Eigen 3.4            | has_library eigen3
build | libre2-dev           | RE2                  | has_library re2
build | libutf8proc-dev      | utf8proc             | has_library libutf8proc
build | libssl-dev           | OpenSSL              | has_library libcrypto
build | libcurl4-openssl-dev | libcurl 7.68         | has_library libcurl
build | libyaml-dev          | LibYAML              | has_library yaml-0.1
build | zlib1g-dev           | zlib                 | has_library zlib
build | libpng-dev           | libpng               | has_library libpng
test  | libgtest-dev         | GoogleTest           | has_library gtest
test  | libgmock-dev         | GoogleMock           | has_library gmock
test  | libbenchmark-dev     | Google Benchmark     | has_library benchmark
test  | ccache               | ccache               | true
test  | time                 | GNU time             | has /usr/bin/time
test  | openssl              | the openssl command  | has openssl
test  | zsh                  | zsh                  | has zsh
test  | fish                 | fish                 | has fish
test  | libgomp1             | OpenMP, for Paddle   | true
test  | python3-dev          | headers of Python    | true
test  | python3-venv         | Python 3.11 and venv | python3 -c "import ensurepip, venv"
sanitize | clang-19          | Clang 19             | has "${CLANG:-clang++-19}"
sanitize | libclang-rt-19-dev | its sanitizers      | true
sanitize | llvm-19           | its symbolizer       | true
slow  | g++-aarch64-linux-gnu | g++ for aarch64     | has aarch64-linux-gnu-g++
slow  | qemu-user            | QEMU for programs    | has qemu-aarch64
slow  | chromium             | Chromium             | has chromium
'

has() { command -v "$1"; }
has_library() { pkg-config --exists "$1"; }
is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1") == installed ]]; }

uses_apt=false
if has apt-get >/dev/null && has dpkg-query >/dev/null; then uses_apt=true; fi

missing=()
while IFS='|' read -r group package description check; do
  [[ -n $package && " $* " == *" ${group// /} "* ]] || continue
  if $uses_apt; then
    is_installed "${package// /}" 2>/dev/null || missing+=("${package// /}")
  else
    eval "$check" >/dev/null 2>&1 || missing+=("$description (Debian: ${package// /})")
  fi
done <<<"$needs"
((${#missing[@]} > 0)) || exit 0

sudo=()
((EUID == 0)) || sudo=(sudo)
if ! $uses_apt || { ((EUID != 0)) && ! has sudo >/dev/null; }; then
  echo "Please install these, then run the command again:" >&2
  printf '  %s\n' "${missing[@]}" >&2
  exit 1
fi

echo "Installing with ${sudo[*]:+sudo }apt-get: ${missing[*]}"
"${sudo[@]}" apt-get update -qq
"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
