// How long a wgmma kernel should take. The model only has to put the best few first.
#include <algorithm>
#include <cmath>

#include "backends/cuda/compile/gemm/gemm_source.h"
#include "backends/cuda/compile/gemm/wgmma_config.h"

namespace ingot::cuda::gemm {
namespace {

constexpr double kCyclesPerSecond = 1.7e9;
constexpr double kStartCycles = 2800;      // the hand-over between kernels, and the first load
constexpr double kLoadBytesPerCycle = 52;  // from L2, for one multiprocessor
constexpr double kLoadLatency = 1000;
constexpr double kSplitCycles = 500;
constexpr double kLateStartCycles = 900;  // where there is no room beside the kernel before

}  // namespace

double estimate_seconds(const Problem& problem, const WgmmaConfig& config, const Target& target) {
  const WgmmaLayout layout(problem, config);
  const double tiles = static_cast<double>(layout.row_tiles.hint()) * layout.column_tiles;
  const double rounds = std::ceil(tiles * config.splits / target.multiprocessors);
  const double slices = layout.own_slices;
  const double parts = slices * layout.taps_per_slice;

  // A narrow instruction waits for shared memory rather than for the tensor cores.
  const double instruction = std::max(config.columns / 2.0, 18 + config.columns / 4.0);
  const double products = parts * config.tile_blocks() * config.row_bytes / 32 * instruction;

  const double weight_bytes = static_cast<double>(config.columns) * config.row_bytes;
  const double streamed_parts =
      config.keeps_weights ? 0 : std::max(parts - config.weight_stages / rounds, 0.0);
  const double narrow_row_penalty = config.row_bytes == 128 ? 1 : config.row_bytes == 64 ? 1.3 : 2;
  const double loaded = slices * config.tile_blocks() * layout.block_bytes * narrow_row_penalty +
                        streamed_parts * weight_bytes / (config.pair > 1 ? 1.6 : 1);

  const double sharers = std::min<double>(rounds, config.residents);
  const double ring_trips =
      std::max(std::max(slices - config.slice_stages / rounds, 0.0) / (config.slice_stages - 1),
               streamed_parts / std::max(config.weight_stages - 1, 1));
  const double main_loop =
      std::max({products, loaded / kLoadBytesPerCycle, ring_trips * kLoadLatency / sharers}) +
      0.15 * std::min(products, loaded / kLoadBytesPerCycle);

  const double elements = 64.0 * config.tile_blocks() * config.columns;
  const bool overlaps = config.alternates || sharers > 1;
  const double issue_rate = config.groups == 2 && !config.alternates ? 100 : 75;
  const double epilogue =
      200 + std::max(elements * epilogue_instructions(problem) / issue_rate,
                     elements / config.splits * size_of(problem.result.dtype) / 24);

  double cycles = main_loop + epilogue;
  cycles +=
      (rounds - 1) * (overlaps ? std::max(main_loop, epilogue * 0.7) + 0.1 * epilogue : cycles);
  if (config.splits > 1) cycles += kSplitCycles + elements * 4 / 32;
  if (config.residents == 1) cycles += kLateStartCycles;

  const double compute = cycles / kCyclesPerSecond;
  const double memory = problem.memory_seconds(target);
  return kStartCycles / kCyclesPerSecond + std::max(compute, memory) +
         0.2 * std::min(compute, memory);
}

}  // namespace ingot::cuda::gemm
