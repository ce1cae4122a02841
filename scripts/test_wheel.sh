#!/usr/bin/env bash
# Tests what `make wheel` left in dist/: the one wheel under the oldest and the newest Python and
# PyTorch, each in an environment of its own, and then the sdist. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
unset INGOT_LIBRARY PYTHONPATH
tests=$(sed 's/==.*//' scripts/requirements{-demo,-audio,}.txt | grep -vE '^(#|nvidia-|torch$|uv$|ruff$|mypy$)')

# test_wheel PYTHON TORCH PYTEST_ARGUMENT...
test_wheel() {
  local environment=$PWD/.tools/python$1
  [[ -x $environment/bin/python ]] || uv venv --quiet --python "$1" "$environment"
  # shellcheck disable=SC2086
  uv pip install --quiet --python "$environment" "$2" setuptools $tests
  uv pip install --quiet --python "$environment" --reinstall --no-deps dist/torch_ingot-*.whl
  "$environment/bin/ingot" doctor | grep PyTorch
  PATH=$environment/bin:$PATH OMP_NUM_THREADS=1 "$environment/bin/python" -m pytest -q "${@:3}"
}

test_wheel 3.10 'torch==2.9.*' "$@"
test_wheel 3.13 torch "$@"

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
python -m venv "$scratch"
CXX=${CXX:-c++} "$scratch/bin/pip" install --quiet dist/torch_ingot-*.tar.gz
"$scratch/bin/python" -c 'import ingot; print("The sdist installs:", ingot.build_info()["version"])'
