#!/usr/bin/env bash
# Runs every tactic of every GPU kernel family under compute-sanitizer.
#
#   tests/sanitize_gpu.sh [BUILD_FOLDER [TOOL...]]
#
# The tools default to memcheck and racecheck. Each test program is split among SHARDS processes,
# whose logs go to LOGS.
set -u
programs=${1:-build}/bin
tools=("${@:2}")
((${#tools[@]})) || tools=(memcheck racecheck)
shards=${SHARDS:-4}
logs=${LOGS:-$(mktemp -d)}
export INGOT_CUDA_SANITIZE=1

run_shard() {
  local tool=$1 program=$2 filter=$3 shard=$4
  local log=$logs/$tool-$program-$shard.log
  GTEST_TOTAL_SHARDS=$shards GTEST_SHARD_INDEX=$shard \
    compute-sanitizer --tool "$tool" --error-exitcode 1 --print-limit 20 \
    "$programs/$program" --gtest_filter="$filter" >"$log" 2>&1
  local status=$?
  # A test that is skipped for want of a GPU shows nothing.
  if ((status != 0)) || grep -q 'SKIPPED' "$log"; then
    echo "FAILED: $log"
    return 1
  fi
  echo "clean: $tool, $(grep -c '^\[       OK' "$log") cases of $program"
}

jobs=()
for tool in "${tools[@]}"; do
  for ((shard = 0; shard < shards; ++shard)); do
    run_shard "$tool" gemm_test '*Agree*' "$shard" &
    jobs+=($!)
    run_shard "$tool" conformance_test '*TacticsAgree*' "$shard" &
    jobs+=($!)
  done
done

failed=0
for job in "${jobs[@]}"; do wait "$job" || failed=1; done
exit $failed
