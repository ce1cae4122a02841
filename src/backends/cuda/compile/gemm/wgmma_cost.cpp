// How long a wgmma kernel should take. The model only has to put the best few first. Its constants
// were fitted to the tuner's timings on an H200, and count that card's cycles.
#include <algorithm>
#include <cmath>

#include "backends/cuda/compile/gemm/gemm_source.h"
#include "backends/cuda/compile/gemm/wgmma_config.h"

namespace ingot::cuda::gemm {
namespace {

constexpr double kCyclesPerSecond = 1.98e9;
constexpr double kHandOverCycles = 2100;   // from the kernel before, with the first load
constexpr double kLoadBytesPerCycle = 70;  // from L2, for one multiprocessor
constexpr double kLoadLatency = 650;
constexpr double kShortestStep = 135;  // a wait, a few products and a release

// Two activities that run side by side, though never perfectly.
double overlapped(double a, double b, double interference) {
  return std::max(a, b) + interference * std::min(a, b);
}

class Estimator {
 public:
  Estimator(const Problem& problem, const WgmmaConfig& config, const Target& target)
      : problem_(problem),
        config_(config),
        layout_(problem, config),
        load_(static_cast<double>(layout_.row_tiles.hint()) * layout_.column_tiles * config.splits /
              target.multiprocessors),
        rounds_(std::max(std::ceil(load_), 1.0)),
        sharers_(std::min<double>(rounds_, config.residents)) {}

  double cycles() const {
    const double main_loop = main_loop_cycles();
    const double epilogue = epilogue_cycles();
    const double first = main_loop + epilogue + exchange_cycles();
    const bool hides_epilogue = config_.alternates || sharers_ > 1;
    const double each_further =
        hides_epilogue ? std::max(main_loop, epilogue) + 0.36 * epilogue : first;
    return first + (rounds_ - 1) * each_further + late_start_cycles() + crowding() * main_loop;
  }

 private:
  double parts() const { return static_cast<double>(layout_.own_slices) * layout_.taps_per_slice; }
  double weight_bytes() const { return static_cast<double>(config_.columns) * config_.row_bytes; }
  double elements() const { return 64.0 * config_.tile_blocks() * config_.columns; }

  double main_loop_cycles() const {
    // A narrow instruction waits for shared memory rather than for the tensor cores.
    const double instruction = std::max(config_.columns / 2.0, 16 + config_.columns / 3.5);
    const double steps = config_.keeps_weights ? layout_.own_slices : parts();
    const double products =
        std::max(parts() * config_.tile_blocks() * config_.row_bytes / 32 * instruction,
                 steps * kShortestStep);

    const double slices = layout_.own_slices;
    const double streamed_parts =
        config_.keeps_weights ? 0 : std::max(parts() - config_.weight_stages / rounds_, 0.0);
    const double narrow_row_penalty = config_.row_bytes == 128 ? 1 : 1.5;
    const double bytes = slices * config_.tile_blocks() * layout_.block_bytes * narrow_row_penalty +
                         streamed_parts * weight_bytes() / (config_.pair > 1 ? 1.15 : 1);
    const double laps = std::max(
        std::max(slices - config_.slice_stages / rounds_, 0.0) / (config_.slice_stages - 1),
        streamed_parts / std::max(config_.weight_stages - 1, 1));
    return std::max(overlapped(products, bytes / kLoadBytesPerCycle, 0.26),
                    laps * kLoadLatency / sharers_);
  }

  double epilogue_cycles() const {
    const double lanes_per_cycle = config_.groups == 2 && !config_.alternates ? 94 : 88;
    const double stored = elements() / config_.splits * size_of(problem_.result.dtype);
    return 110 +
           std::max(elements() * epilogue_instructions(problem_) / lanes_per_cycle, stored / 21);
  }

  double exchange_cycles() const {
    return config_.splits == 1 ? 0 : 540 + 100 * config_.splits + elements() * 4 / 14;
  }

  // A block that finds no room beside the kernel before cannot fetch its weights early.
  double late_start_cycles() const {
    const double late_share = std::clamp(2 * load_ / config_.residents - 1, 0.0, 1.0);
    return late_share *
           (300 + std::min<double>(parts(), config_.weight_stages) * weight_bytes() / 85);
  }

  // Blocks that start early go wherever there is room, so two may share a multiprocessor.
  double crowding() const {
    return config_.residents > 1 && rounds_ == 1 ? std::max(2 * load_ - 1, 0.0) : 0;
  }

  const Problem& problem_;
  const WgmmaConfig& config_;
  WgmmaLayout layout_;
  double load_;  // blocks' worth of tiles for each multiprocessor
  double rounds_;
  double sharers_;
};

}  // namespace

double estimate_seconds(const Problem& problem, const WgmmaConfig& config, const Target& target) {
  const double compute = Estimator(problem, config, target).cycles() / kCyclesPerSecond;
  return kHandOverCycles / kCyclesPerSecond +
         overlapped(compute, 0.85 * problem.memory_seconds(target), 0.49);
}

}  // namespace ingot::cuda::gemm
