#!/usr/bin/env bash
# Installs whatever is missing for building and testing Ingot, saying what first.
# Usage: scripts/setup.sh VENV
set -euo pipefail
venv=$1
requirements=$(dirname "$0")/requirements.txt

packages=(
  g++ binutils cmake ninja-build ccache git ca-certificates clang-format clang-tidy
  python3 python3-venv python3-dev
  flatbuffers-compiler libflatbuffers-dev libhwy-dev nlohmann-json3-dev libcli11-dev libfmt-dev
  libxxhash-dev zlib1g-dev libstb-dev libgtest-dev libgmock-dev
)

install_system_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu: going on with the tools at hand (see docs/building.md)."
    return
  fi
  local package missing=() as_root=()
  for package in "${packages[@]}"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Packages are missing. As root, run: apt-get install ${missing[*]}" >&2
      exit 1
    fi
    as_root=(sudo)
  fi
  echo "Installing with apt: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

install_python_packages() {
  local record=$venv/.ingot-requirements
  cmp -s "$requirements" "$record" && return
  echo "Installing into $venv, about 6 GB with PyTorch's CUDA libraries:"
  grep -v '^#' "$requirements" | xargs | fold -s -w 98 | sed 's/^/  /'
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"

  # uv is many times faster than pip, but does not read pip's settings for a mirror or a proxy.
  "$venv/bin/python" -m pip install --quiet "$(grep '^uv==' "$requirements")"
  SSL_CERT_FILE=${SSL_CERT_FILE:-${PIP_CERT:-/etc/ssl/certs/ca-certificates.crt}} \
    UV_HTTP_TIMEOUT=${UV_HTTP_TIMEOUT:-300} \
    "$venv/bin/uv" pip install --quiet --python "$venv/bin/python" -r "$requirements" ||
    "$venv/bin/python" -m pip install -r "$requirements"
  cp "$requirements" "$record"
}

install_system_packages
install_python_packages
