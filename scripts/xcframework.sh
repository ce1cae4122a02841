#!/usr/bin/env bash
# Makes dist/apple/Ingot.xcframework, which Swift imports as Ingot. Arguments go to CMake.
set -euo pipefail
cd "$(dirname "$0")/.."
if ! command -v xcodebuild >/dev/null; then
  echo "An XCFramework needs macOS and Xcode. make macos-zig compiles for a Mac from here." >&2
  exit 1
fi
output=dist/apple

slices=()
for preset in macos ios ios-simulator; do
  cmake --preset $preset "$@"
  cmake --build --preset $preset
  cmake --install build-$preset --prefix $output/$preset >/dev/null
  cp integrations/apple/module.modulemap $output/$preset/include
  slices+=(-library "$output/$preset/lib/libingot_runtime.a" -headers "$output/$preset/include")
done
rm -rf $output/Ingot.xcframework
xcodebuild -create-xcframework "${slices[@]}" -output $output/Ingot.xcframework
echo "The output is $output/Ingot.xcframework: drag it into an Xcode project, and import Ingot"
