#!/usr/bin/env bash
# Checks what building Ingot needs, and prints the command that fixes each problem. It changes
# nothing. A "problem" stops the usual build and makes the status 1; a "note" closes only one route.
set -uo pipefail
source "${0%/*}/needs.sh"
problems=0

ok() { printf 'ok       %s\n' "$1"; }
note() { printf 'note     %s\n         fix: %s\n' "$1" "$2"; }
problem() {
  printf 'problem  %s\n         fix: %s\n' "$1" "$2"
  problems=$((problems + 1))
}

# Takes Debian's packages and conda-forge's.
install_command() {
  if has_program apt-get && [[ $(id -u) == 0 ]]; then
    echo "apt-get install $1"
  elif [[ -z $2 ]] || { has_program apt-get && has_program sudo; }; then
    echo "sudo apt-get install $1"
  else
    local conda verb=create
    conda=$(find_conda) || conda=micromamba
    [[ -d $tools/conda-meta ]] && verb=install
    echo "${conda##*/} $verb -p $tools -c conda-forge $2"
  fi
}

# check_group GROUP problem|note WHAT_IT_IS_FOR
check_group() {
  local name debian conda is_whole=true
  while IFS='|' read -r name debian conda; do
    is_whole=false
    # Nothing can be said of headers without a compiler.
    [[ $name == *.h* && $name != Python.h && $compiler_works == false ]] && continue
    "$2" "$name is missing ($3)" "$(install_command "$debian" "$conda")"
  done < <(list_missing "$1")
  if $is_whole; then ok "$3"; fi
}

check_compiler() {
  local compiler=${CXX:-c++} family version least=12 output
  compiler_works=false
  is_there program c++ || return
  read -r family version < <(printf '#ifdef __clang__\nClang __clang_major__\n#else\nGCC __GNUC__\n#endif\n' |
    CXXFLAGS="" compile -E -P 2>/dev/null | grep .)
  [[ $family == Clang ]] && least=16
  if ((${version:-0} < least)); then
    problem "the compiler $compiler is $family $version, and Ingot needs GCC 12 or Clang 16" \
      "$(install_command "g++-12 && export CXX=g++-12" gxx=12)"
    return
  fi
  # shellcheck disable=SC2086
  if output=$(printf '#include <span>\nint main() {}\n' | compile -std=c++20 ${LDFLAGS:-} -o /dev/null 2>&1); then
    compiler_works=true
    ok "compiler: $family $version"
  elif [[ -n ${CXXFLAGS:-}${LDFLAGS:-} ]]; then
    problem "the compiler fails with your CXXFLAGS and LDFLAGS: ${output%%$'\n'*}" \
      "unset CXXFLAGS LDFLAGS"
  else
    problem "the compiler cannot build a C++20 program: ${output%%$'\n'*}" \
      "$(install_command "--reinstall g++ libstdc++-12-dev" gxx=12)"
  fi
}

# check_version NAME PROGRAM LEAST FIX
check_version() {
  has_program "$2" || return
  local version
  version=$(version_of "$2" --version)
  if is_older "$version" "$3"; then
    problem "$1 is $version, and Ingot needs $3 or later" "$4"
  else
    ok "$1 $version"
  fi
}

check_flatbuffers() {
  has_program flatc && has_header flatbuffers/base.h || return
  local headers program
  headers=$(printf '#include <flatbuffers/base.h>\nFLATBUFFERS_VERSION_MAJOR FLATBUFFERS_VERSION_MINOR FLATBUFFERS_VERSION_REVISION\n' |
    compile -E -P 2>/dev/null | tail -n 1)
  program=$(version_of flatc --version)
  [[ $program == "${headers// /.}" ]] && return
  problem "flatc is $program but FlatBuffers' headers are ${headers// /.}, and they must agree" \
    "remove $(command -v flatc) from the PATH; $(install_command flatbuffers-compiler flatbuffers)"
}

check_environment() {
  if [[ -e $environment/pyvenv.cfg ]] && ! "$environment/bin/python" -c '' 2>/dev/null; then
    problem "the Python environment $environment has lost its interpreter" \
      "rm -r '$environment' && make setup"
  elif [[ -d $environment && ! -w $environment ]]; then
    problem "the Python environment $environment is read-only" "make VENV=.venv"
  else
    ok "Python packages go into $environment"
  fi
}

check_cuda() {
  if [[ -n ${CUDA_HOME:-} && ! -f $CUDA_HOME/include/cuda.h ]]; then
    note "CUDA_HOME is $CUDA_HOME, which has no include/cuda.h" "unset CUDA_HOME"
  fi
  local header folder missing=""
  for header in cuda.h nvrtc.h cublasLt.h cudnn.h crt/host_defines.h nv/target; do
    for folder in "${CUDA_HOME:-}" /usr/local/cuda /usr "$environment"/lib/python3*/site-packages/nvidia/*; do
      [[ -e $folder/include/$header || -e $folder/include/cccl/$header ]] && continue 2
    done
    missing+=" $header"
  done
  if [[ -n $missing ]]; then
    note "CUDA headers are missing, so the build will be for the CPU only:$missing" \
      "make setup   (it takes them from NVIDIA's Python packages; no toolkit is needed)"
  else
    ok "CUDA headers"
  fi
  if has_program nvidia-smi && ! nvidia-smi -L >/dev/null 2>&1; then
    note "the NVIDIA driver does not answer, so models will build but not run on the GPU" \
      "reboot after a driver's update; in a container, pass --gpus all"
  fi
}

check_ccache() {
  check_group ccache note "ccache, which makes a second build quick"
  has_program ccache || return
  local folder
  folder=$(ccache --get-config cache_dir 2>/dev/null)
  while [[ $folder == /?* && ! -e $folder ]]; do folder=${folder%/*}; done
  [[ -z $folder || (-d $folder && -w $folder) ]] ||
    problem "ccache cannot write under $folder" "export CCACHE_DIR=\$HOME/.cache/ccache"
}

check_ndk() {
  if [[ -z ${ANDROID_NDK:-} ]]; then
    note "ANDROID_NDK is not set (make android)" \
      "sdkmanager 'ndk;27.2.12479018' && export ANDROID_NDK=\$ANDROID_HOME/ndk/27.2.12479018"
  elif [[ ! -f $ANDROID_NDK/build/cmake/android.toolchain.cmake ]]; then
    note "ANDROID_NDK is $ANDROID_NDK, which is not an NDK" \
      "export ANDROID_NDK=<the folder that holds build/cmake/android.toolchain.cmake>"
  elif is_older "$(version_of cat "$ANDROID_NDK/source.properties")" 26; then
    note "the NDK is older than release 26, and lacks parts of C++20" "sdkmanager 'ndk;27.2.12479018'"
  else
    ok "Android NDK"
  fi
}

check_build_folders() {
  local cache source
  for cache in "$root"/build*/CMakeCache.txt; do
    [[ -f $cache ]] || continue
    source=$(sed -n 's/^CMAKE_HOME_DIRECTORY:INTERNAL=//p' "$cache")
    [[ $source -ef $root ]] ||
      problem "${cache%/*} was configured for a checkout at $source" "rm -r '${cache%/*}'"
  done
}

check_disk() {
  local free_kilobytes
  read -r _ _ _ free_kilobytes _ < <(df -Pk "$root" | tail -n 1)
  ((free_kilobytes > 8000000)) ||
    note "the disk has $((free_kilobytes / 1000)) MB free, and a first make install takes 8 GB" \
      "make VENV=<a folder on another disk> install"
}

check_compiler
check_group build problem "the build's tools and libraries"
check_version CMake cmake $least_cmake "make setup   (it installs a newer one beside the old)"
check_flatbuffers
check_group python problem "Python and its venv module"
check_version Python python3 3.10 "micromamba create -n ingot -c conda-forge python=3.12 && micromamba activate ingot"
check_environment
check_build_folders
check_disk
check_ccache
check_cuda
check_group test note "the tests' tools, for make test"
check_group lint note "the linters, for make lint"
check_group arm64 note "the Arm64 toolchain, for make arm64"
check_group cortex-m note "the Cortex-M toolchain, for make cortex-m"
check_group java note "a JDK, for make android and make jni"
check_ndk

if ((problems > 0)); then
  echo "Problems: $problems. Each make target first installs the packages that it lacks."
  exit 1
fi
echo "Ready: make help lists the routes."
