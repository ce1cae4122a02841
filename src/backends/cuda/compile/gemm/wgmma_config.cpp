#include "backends/cuda/compile/gemm/wgmma_config.h"

#include <fmt/core.h>

#include <algorithm>

#include "backends/cuda/compile/gemm/gemm_source.h"

namespace ingot::cuda::gemm {
namespace {

constexpr int kMostStages = 16;
constexpr int kReservedSharedBytes = 1024;  // by the system, for each block
constexpr int kFewestOtherRegisters = 36;   // that a thread needs beside its sums
constexpr int kFewestBesideInputs = 20;     // and the inputs of its epilogue

int64_t divide_up(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

// The copy engine's limits on an im2col map of rank four.
bool suits_im2col(const Problem& problem) {
  const Window& window = *problem.window;
  for (int i = 0; i < 2; ++i) {
    const int64_t reach = (window.size[i] - 1) * window.dilation[i];
    if (window.stride[i] > 8 || std::abs(window.pad[i]) + reach > 100) return false;
    // Padding to a fixed length grows as the image shrinks, so this must hold at every size.
    if (!known_less_equal(upper_corner(problem, i), 127)) return false;
  }
  return true;
}

// Where neighbouring windows overlap, and the halo stays small.
bool suits_patches(const Window& window) {
  const auto reach = [&](int i) { return (window.size[i] - 1) * window.dilation[i]; };
  return window.stride[1] == 1 && window.stride[0] <= 2 && reach(0) >= window.stride[0] &&
         reach(0) <= 8 && reach(1) <= 8;
}

// A tensor map has at least one element along each axis.
bool may_be_all_padding(const Problem& problem, int axis) {
  return !known_less(0, problem.activations.size(axis)) && known_less(0, problem.result.size(axis));
}

std::vector<SourceKind> sources_for(const Problem& problem) {
  if (!problem.window) return {SourceKind::kMatrix};
  if (may_be_all_padding(problem, 1) || may_be_all_padding(problem, 2)) return {};
  std::vector<SourceKind> sources;
  if (suits_im2col(problem)) sources.push_back(SourceKind::kIm2col);
  if (suits_patches(*problem.window)) sources.push_back(SourceKind::kPatch);
  return sources;
}

// The widest slice that wastes little on channels that do not exist.
int row_bytes_for(const Problem& problem) {
  const int64_t bytes = problem.channels().value() * size_of(problem.dtype());
  if (bytes <= 32) return 32;
  return divide_up(bytes, 128) * 128 * 4 > divide_up(bytes, 64) * 64 * 5 ? 64 : 128;
}

int64_t tile_count(const WgmmaLayout& layout) {
  return layout.row_tiles.hint() * layout.column_tiles;
}

// Gives the rings as many stages as fit and can be of use. False if that is too few.
bool fit_stages(WgmmaConfig& config, const WgmmaLayout& layout, const Target& target) {
  const int budget =
      (target.shared_bytes + kReservedSharedBytes) / config.residents - kReservedSharedBytes;
  const int taps = layout.taps_per_slice;
  const int64_t rounds = divide_up(tile_count(layout), target.multiprocessors * config.residents);
  const int64_t slices = std::max<int64_t>(layout.own_slices * rounds, 2);
  const int64_t parts = config.keeps_weights ? slices : slices * taps;
  for (int64_t stages = std::min<int64_t>(parts, kMostStages);
       stages >= std::min<int64_t>(parts, 3); --stages) {
    config.weight_stages = config.keeps_weights ? layout.own_slices * taps : stages;
    config.slice_stages = config.keeps_weights || taps == 1 ? stages : 2;
    if (shared_bytes(config, layout) <= budget) return true;
  }
  return false;
}

// Leaves out what cannot run, and what could never be the fastest.
bool is_sensible(const Problem& problem, const WgmmaConfig& config, const WgmmaLayout& layout,
                 const Target& target) {
  const int64_t tiles = tile_count(layout);
  const bool loops = tiles > target.multiprocessors * config.residents;
  if (config.free_registers() < kFewestOtherRegisters) return false;
  // An integer product's scales are wide, and spilling them triples its time.
  if (!is_float(problem.dtype()) &&
      config.free_registers() <
          kFewestBesideInputs + input_registers(problem, layout.strip, config.blocks))
    return false;
  if (layout.column_tiles * config.columns >= problem.columns().value() * 5 / 4 + 32) return false;
  if (config.alternates && (!loops || config.residents > 1)) return false;
  if (config.pair > 1 && (config.columns % 64 != 0 || config.groups < 2 || config.residents > 1 ||
                          tiles < target.multiprocessors * 2 / 3)) {
    return false;
  }
  if (config.keeps_weights && loops && layout.column_tiles > 8) return false;
  return config.splits == 1 || (config.splits <= layout.slices && config.blocks == 1 &&
                                tiles * config.splits <= target.multiprocessors * config.residents);
}

std::vector<WgmmaConfig> tile_shapes() {
  std::vector<WgmmaConfig> shapes;
  for (const int columns : {32, 64, 96, 128, 160, 192, 256}) {
    for (const int blocks : {1, 2}) {
      shapes.push_back({.groups = 1, .blocks = blocks, .columns = columns});
      shapes.push_back({.groups = 2, .blocks = blocks, .columns = columns});
      shapes.push_back({.groups = 2, .blocks = blocks, .columns = columns, .alternates = true});
    }
  }
  return shapes;
}

// The ways of sharing work between blocks.
std::vector<WgmmaConfig> sharing_schemes(const WgmmaConfig& plain) {
  std::vector<WgmmaConfig> schemes = {plain};
  schemes.emplace_back(plain).pair = 2;
  schemes.emplace_back(plain).keeps_weights = true;
  for (const int splits : {2, 3, 4, 6, 8}) {
    schemes.emplace_back(plain).splits = splits;
    schemes.emplace_back(WgmmaConfig(schemes.back())).keeps_weights = true;
  }
  return schemes;
}

void add_fitting(const Problem& problem, WgmmaConfig config, const Target& target,
                 std::vector<WgmmaConfig>& configs) {
  const WgmmaLayout layout(problem, config);
  const bool has_one_round = tile_count(layout) * config.splits <= target.multiprocessors;
  for (const int residents : {2, 1}) {
    config.residents = residents;
    if (!is_sensible(problem, config, layout, target) || !fit_stages(config, layout, target))
      continue;
    // For a single tile, a ring that holds all of the weights is a slower way to keep them.
    const bool holds_weights = config.weight_stages >= layout.own_slices * layout.taps_per_slice;
    if (has_one_round && holds_weights && !config.keeps_weights) return;
    configs.push_back(config);
    if (has_one_round && holds_weights && config.slice_stages >= layout.own_slices) return;
  }
}

}  // namespace

int WgmmaConfig::register_limit() const {
  if (trades_registers()) return 232;
  // Each of a multiprocessor's four schedulers has 512 registers a lane.
  const int64_t warps_per_scheduler = divide_up(threads() / 32 * residents, 4);
  return std::min(static_cast<int>(512 / warps_per_scheduler) / 8 * 8, 255);
}

std::string WgmmaConfig::name() const {
  constexpr const char* kSources[] = {"", " im2col", " patch"};
  return fmt::format("wgmma{} {}x{}{}{}{}{} stages={}+{} residents={}",
                     kSources[static_cast<int>(source)], 64 * tile_blocks(), columns,
                     groups == 1  ? ""
                     : alternates ? " alternating"
                                  : " shared",
                     splits > 1 ? fmt::format(" split={}", splits) : "", pair > 1 ? " paired" : "",
                     keeps_weights ? " kept" : "", slice_stages, weight_stages, residents);
}

WgmmaLayout::WgmmaLayout(const Problem& problem, const WgmmaConfig& config)
    : strip(strip_width(problem, config.blocks, config.columns / config.pair,
                        config.free_registers() - kFewestBesideInputs)),
      slice_depth(config.row_bytes / size_of(problem.dtype())),
      slices(static_cast<int>(divide_up(problem.channels().value(), slice_depth))),
      taps_per_slice(1),
      block_bytes(64 * config.row_bytes),
      column_tiles(divide_up(problem.columns().value(), config.columns)) {
  Size blocks = ceil_div(problem.rows(), 64);
  if (config.source == SourceKind::kPatch) {
    const Window& window = *problem.window;
    const TensorRef& result = problem.result;
    taps_per_slice = static_cast<int>(problem.taps());
    patch_height =
        static_cast<int>(7 * window.stride[0] + 1 + (window.size[0] - 1) * window.dilation[0]);
    patch_width = static_cast<int>(8 + (window.size[1] - 1) * window.dilation[1]);
    block_bytes =
        static_cast<int>(divide_up(patch_height * patch_width * config.row_bytes, 1024) * 1024);
    blocks = result.size(0) * ceil_div(result.size(1), 8) * ceil_div(result.size(2), 8);
  } else {
    slices *= static_cast<int>(problem.taps());
  }
  row_tiles = ceil_div(blocks, config.tile_blocks());
  own_slices = static_cast<int>(divide_up(slices, config.splits));
}

// The kernel asserts that it comes to the same total.
int64_t shared_bytes(const WgmmaConfig& config, const WgmmaLayout& layout) {
  const int64_t inbox_bands =
      divide_up(8 * config.tile_blocks(), config.splits) * (config.splits - 1);
  const int barriers =
      2 * (config.slice_stages + (config.keeps_weights ? 1 : config.weight_stages)) + 3;
  return int64_t{config.slice_stages} * config.tile_blocks() * layout.block_bytes +
         int64_t{config.weight_stages} * config.columns * config.row_bytes +
         inbox_bands * config.columns * 32 + 8 * barriers;
}

Size upper_corner(const Problem& problem, int axis) {
  const Window& window = *problem.window;
  const Size last = (problem.result.size(1 + axis) - 1) * window.stride[axis] - window.pad[axis];
  return last - (problem.activations.size(1 + axis) - 1);
}

Size block_count(const WgmmaConfig& config, const WgmmaLayout& layout, const Target& target) {
  const Size tiles = ceil_div(layout.row_tiles, config.pair) * layout.column_tiles;
  if (config.splits > 1) return tiles * config.splits;
  int64_t most = target.multiprocessors * config.residents / config.pair;
  if (config.keeps_weights) most = std::max(most - most % layout.column_tiles, layout.column_tiles);
  return min(tiles, most) * config.pair;
}

std::vector<WgmmaConfig> wgmma_configs(const Problem& problem, const Target& target) {
  std::vector<WgmmaConfig> configs;
  for (const SourceKind source : sources_for(problem)) {
    for (WgmmaConfig shape : tile_shapes()) {
      shape.source = source;
      shape.row_bytes = row_bytes_for(problem);
      for (const WgmmaConfig& config : sharing_schemes(shape)) {
        add_fitting(problem, config, target, configs);
      }
    }
  }
  return configs;
}

}  // namespace ingot::cuda::gemm
