#!/usr/bin/env bash
# Installs whatever the given groups lack, saying what first. A second run changes nothing.
# Usage: [VENV=folder] scripts/setup.sh GROUP...   (those of needs.txt, audio, nemo and serving)
set -euo pipefail
source "$(dirname "$0")/needs.sh"
groups=" $* "

stop() {
  printf '%s\n' "$@" >&2
  exit 1
}

can_use_apt() {
  has_program apt-get || return 1
  [[ $(id -u) == 0 ]] && return
  has_program sudo && { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }
}

install_with_apt() {
  local as_root=env
  [[ $(id -u) == 0 ]] || as_root=sudo
  echo "Installing with apt: $*"
  $as_root apt-get update -qq
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

install_from_conda_forge() {
  local verb=create
  [[ -d $tools/conda-meta ]] && verb=install
  echo "Installing from conda-forge into $tools: $*"
  "$(find_conda)" $verb --yes --quiet --prefix "$tools" --override-channels -c conda-forge "$@"
}

install_system_packages() {
  local name debian conda for_apt="" for_conda="" only_apt=""
  while IFS='|' read -r name debian conda; do
    for_apt+=" $debian"
    for_conda+=${conda:+ $conda}
    # CMake fetches a library that is missing.
    [[ -n $conda || $name == *.h ]] || only_apt+=" $debian"
  done < <(list_missing "$@")
  [[ -n $for_apt ]] || return 0

  # shellcheck disable=SC2086
  if can_use_apt; then
    install_with_apt $for_apt
  elif [[ -z $for_conda$only_apt ]]; then
    return
  elif [[ -z $only_apt ]] && find_conda >/dev/null; then
    install_from_conda_forge $for_conda
  else
    stop "Packages are missing. As root, run this, or its like on your system:" \
      "  apt-get install$for_apt" \
      "Without root, install micromamba and run make again: all but the cross toolchains then" \
      "come from conda-forge."
  fi
}

# The environment is ours to change if we made it. Any other is the user's.
ours=$environment/.ingot-requirements

make_environment() {
  [[ -x $environment/bin/python ]] && return
  echo "Making the Python environment $environment"
  python3 -m venv "$environment"
  touch "$ours"
}

pip_install() {
  local python=$environment/bin/python
  "$python" -m pip --version >/dev/null 2>&1 || "$python" -m ensurepip >/dev/null
  "$python" -m pip install --quiet "$@"
}

update_cmake() {
  is_older "$(version_of cmake --version)" $least_cmake || return 0
  echo "CMake is older than $least_cmake: installing a newer one into $environment"
  install_system_packages python
  make_environment
  pip_install "cmake>=$least_cmake"
  hash -r
}

# uv is many times faster than pip, but does not read pip's settings for a mirror or a proxy.
install_quickly() {
  has_program uv || pip_install "$(grep '^uv==' "$root/scripts/requirements-demo.txt")"
  SSL_CERT_FILE=${SSL_CERT_FILE:-${PIP_CERT:-/etc/ssl/certs/ca-certificates.crt}} \
    UV_HTTP_TIMEOUT=${UV_HTTP_TIMEOUT:-300} \
    uv pip install --quiet --python "$environment/bin/python" "$@" || pip_install "$@"
}

list_installed() {
  "$environment/bin/python" -c 'import importlib.metadata as m
for name in {d.name for d in m.distributions()} - {"torch-ingot", "torch_ingot", None}:
    print(f"{name}=={m.version(name)}")'
}

install_python_packages() {
  local requirements=$root/scripts/$1 record=$environment/.ingot-$1
  make_environment
  cmp -s "$requirements" "$record" && return
  echo "Installing into $environment$2:"
  grep -v '^#' "$requirements" | xargs | fold -s -w 98 | sed 's/^/  /'
  # The pinned releases need Python 3.11.
  if [[ -e $ours ]] && ! is_older "$(version_of python3 --version)" 3.11; then
    install_quickly -r "$requirements" -c "$root/scripts/requirements-demo.txt"
  else
    echo "What it has stays as it is, so the versions may differ from these."
    list_installed >"$record.kept"
    sed 's/==.*//' "$requirements" >"$record.wanted"
    install_quickly -r "$record.wanted" -c "$record.kept"
    rm "$record.kept" "$record.wanted"
  fi
  cp "$requirements" "$record"
}

# pip, unlike uv, counts what the main environment has as installed.
install_nemo() {
  local requirements=$root/scripts/requirements-nemo.txt folder=$tools/nemo
  local packages='import sysconfig; print(sysconfig.get_path("purelib"))'
  cmp -s "$requirements" "$folder/requirements.txt" && return
  echo "Installing NeMo into $folder"
  "$environment/bin/python" -m venv --without-pip "$folder"
  echo "import site; site.addsitedir(r'$("$environment/bin/python" -c "$packages")')" \
    >"$("$folder/bin/python" -c "$packages")/main.pth"
  list_installed | grep -i '^torch==\|^transformers==' >"$folder/kept.txt"
  environment=$folder pip_install --no-compile --no-warn-conflicts -r "$requirements" -c "$folder/kept.txt"
  cp "$requirements" "$folder/requirements.txt"
}

install_peers() {
  local requirements=$root/scripts/requirements-peers.txt folder=$tools/peers
  cmp -s "$requirements" "$folder/requirements.txt" && return
  echo "Installing OpenVINO and ExecuTorch into $folder"
  install_quickly --no-deps --upgrade --target "$folder" -r "$requirements" ||
    { echo "They could not be installed, so the benchmark leaves them out."; return; }
  cp "$requirements" "$folder/requirements.txt"
}

# Only the server's program is wanted from this package, whose Python part needs an older NumPy.
install_triton_server() {
  [[ -x $environment/triton/pytriton/tritonserver/bin/tritonserver ]] && return
  echo "Installing Triton Inference Server into $environment/triton"
  pip_install --no-deps --no-compile --only-binary :all: --target "$environment/triton" \
    nvidia-pytriton==0.7.0 || stop "Triton could not be installed. It needs glibc 2.35 or later."
}

install_manylinux_toolchain() {
  [[ -d $root/.tools/manylinux/conda-meta ]] && return
  find_conda >/dev/null || stop "A wheel for old systems needs conda-forge's GCC: install micromamba first."
  local platform=linux-64
  [[ $(uname -m) == x86_64 ]] || platform=linux-$(uname -m)
  tools=$root/.tools/manylinux install_from_conda_forge "gxx_impl_$platform=12" "sysroot_$platform=2.28"
  # This GCC would write its own folder into every program's run path.
  sed -i 's|-rpath [^ }]*||' "$root"/.tools/manylinux/lib/gcc/*/*/specs
}

install_system_packages "$@"
[[ $groups != *" build "* ]] || update_cmake
[[ $groups != *" python "* ]] ||
  install_python_packages requirements-demo.txt ", about 6 GB with PyTorch's CUDA libraries"
[[ $groups != *" test "* && $groups != *" lint "* ]] || install_python_packages requirements.txt ""
[[ $groups != *" test "* && $groups != *" audio "* ]] || install_python_packages requirements-audio.txt ""
[[ $groups != *" nemo "* ]] || install_nemo
[[ $groups != *" peers "* ]] || install_peers
if [[ $groups == *" serving "* ]]; then
  install_python_packages requirements-serving.txt ""
  install_triton_server
fi
[[ $groups != *" zig "* ]] || install_python_packages requirements-zig.txt ""
if [[ $groups == *" release "* ]]; then
  install_python_packages requirements-release.txt ""
  install_manylinux_toolchain
fi
