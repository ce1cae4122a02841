# What setup.sh and doctor.sh share: the table in needs.txt, and how to look for each thing in it.
# It suits macOS's old Bash too, and needs no Python.
# shellcheck shell=bash

root=$(cd "${BASH_SOURCE[0]%/*}/.." && pwd)
# What is taken from conda-forge, for a user who is not root.
tools=${INGOT_TOOLS_PREFIX:-$root/.tools}
environment=${VENV:-${VIRTUAL_ENV:-${CONDA_PREFIX:-$root/.venv}}}
[[ $environment == /* ]] || environment=$PWD/$environment
PATH=$environment/bin:$tools/bin:$PATH
least_cmake=3.25

has_program() { command -v "$1" >/dev/null; }

# Runs the C++ compiler on standard input, as the build would.
compile() {
  # shellcheck disable=SC2086
  ${CXX:-c++} ${CXXFLAGS:-} -isystem "$tools/include" -isystem "$environment/include" \
    -idirafter /opt/homebrew/include -x c++ - "$@"
}

has_header() {
  printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" | compile -E >/dev/null 2>&1
}

is_there() {
  case $1 in
    program) if [[ $2 == c++ ]]; then has_program "${CXX:-c++}" || compile --version; else has_program "$2"; fi ;;
    header) has_header "$2" ;;
    folder) [[ -d $2 ]] ;;
    module) python3 -c "import $2" ;;
    python-header) [[ -f $(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/$2 ]] ;;
    arm-library) [[ $(arm-none-eabi-g++ -print-file-name="$2") == /* ]] ;;
    clang-library) compgen -G "$(clang++ -print-resource-dir)/lib/*/$2*.a" ;;
  esac >/dev/null 2>&1 </dev/null
}

# Prints "name|Debian's packages|conda-forge's" for each thing of these groups that is not there.
list_missing() {
  local group probe debian conda kind name
  while IFS='|' read -r group probe debian conda; do
    [[ " $* " == *" ${group// /} "* ]] || continue
    read -r kind name <<<"$probe"
    read -r debian <<<"$debian"
    read -r conda <<<"$conda"
    is_there "$kind" "$name" || echo "$name|$debian|$conda"
  done <"$root/scripts/needs.txt"
}

# Whether the version $1 is before $2, going by the first two numbers.
is_older() {
  local major minor least_major least_minor
  IFS=. read -r major minor _ <<<"$1"
  IFS=. read -r least_major least_minor _ <<<"$2"
  ((major < least_major || (major == least_major && ${minor:-0} < ${least_minor:-0})))
}

# The first version number that a command prints, or 0.
version_of() {
  [[ $("$@" 2>&1) =~ [0-9]+(\.[0-9]+)+ ]] && echo "${BASH_REMATCH[0]}" || echo 0
}

find_conda() {
  command -v micromamba || command -v mamba || command -v conda
}
