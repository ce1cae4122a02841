#!/usr/bin/env bash
# Makes dist/android/ingot.aar. Arguments go to CMake, as -DINGOT_MODELS=model.ingot does.
set -euo pipefail
cd "$(dirname "$0")/.."
if [[ ! -f ${ANDROID_NDK:-}/build/cmake/android.toolchain.cmake ]]; then
  echo "Set ANDROID_NDK to an NDK, release 26 or later. make doctor says how to get one." >&2
  exit 1
fi
output=${OUTPUT:-dist/android}
contents=$(mktemp -d)
trap 'rm -r "$contents"' EXIT

for abi in ${ANDROID_ABIS:-arm64-v8a x86_64}; do
  cmake --fresh --preset android -B "build-android-$abi" -DANDROID_ABI="$abi" "$@"
  cmake --build "build-android-$abi"
  cmake --install "build-android-$abi" --prefix "$contents/$abi" --strip >/dev/null
  mkdir -p "$contents/aar/jni/$abi"
  cp "$contents/$abi/lib/libingot_jni.so" "$contents/aar/jni/$abi"
done

javac --release 8 -Xlint:-options -d "$contents/classes" integrations/android/java/ingot/*.java
jar --create --no-manifest --file "$contents/aar/classes.jar" -C "$contents/classes" .
cp integrations/android/{AndroidManifest.xml,proguard.txt} "$contents/aar"
touch "$contents/aar/R.txt"
mkdir -p "$output"
jar --create --no-manifest --file "$output/ingot.aar" -C "$contents/aar" .
echo "The output is $output/ingot.aar: add it to an app with implementation(files(...))"
