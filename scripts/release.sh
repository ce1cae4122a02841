#!/usr/bin/env bash
# Makes the wheel, the sdist and the runtime's tarball in dist/. `make wheel` sets up for it.
set -euo pipefail
cd "$(dirname "$0")/.."
toolchain=$PWD/cmake/toolchains/manylinux.cmake
platform=manylinux_2_28_$(uname -m)
version=$(sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

python -m build --no-isolation --sdist --outdir dist
python -m build --no-isolation --wheel --outdir "$scratch" -Cbuild-dir=build-manylinux \
  -Ccmake.define.CMAKE_TOOLCHAIN_FILE="$toolchain" -Ccmake.define.INGOT_CUDA=ON
# This fails if anything in the wheel needs a newer system.
auditwheel repair --plat "$platform" --only-plat --wheel-dir dist "$scratch"/*.whl
if [[ -n $(find dist -name "*$version*$platform*.whl" -size +15000000c) ]]; then
  echo "The wheel is above its limit of 15 MB" >&2
  exit 1
fi

runtime=ingot-runtime-$version-$platform
cmake --preset runners -B build-manylinux-runtime --toolchain "$toolchain" -DINGOT_CUDA=ON
cmake --build build-manylinux-runtime
cmake --install build-manylinux-runtime --prefix "$scratch/$runtime" --strip >/dev/null
cp LICENSE "$scratch/$runtime"
tar -czf "dist/$runtime.tar.gz" --owner=0 --group=0 -C "$scratch" "$runtime"

echo "The output is in dist/:"
du -h dist/*"$version"*
