#include <fmt/core.h>

#include "backends/cuda/compile/gemm/families.h"
#include "backends/cuda/compile/gemm/gemm_source.h"
#include "backends/cuda/compile/gemm/wgmma_config.h"
#include "backends/cuda/compile/nvrtc.h"
#include "backends/cuda/compile/wgmma_source.h"

namespace ingot::cuda::gemm {
namespace {

constexpr int kFirstNvrtcWithMixedSigns = 12040;

// An integer product finishes its strips in fewer steps, with less to hold meanwhile.
int bookkeeping_registers(const Problem& problem) {
  return is_float(problem.dtype()) ? 48 : 36;
}

// The columns as four axes, whose order gives the shuffle that epilogue.cuh relies on.
TensorMap weight_map(const Problem& problem, const WgmmaConfig& config, const WgmmaLayout& layout) {
  const TensorRef& weights = problem.weights;
  const int strip = layout.strip;
  const TensorRef split =
      *weights.reshaped({weights.size(0).value() / (4 * strip), 4, strip / 2, 2, weights.size(1)});
  return {.tensor = split.permuted({0, 2, 1, 3, 4}),
          .box = {config.columns / config.pair / (4 * strip), strip / 2, 4, 2, layout.slice_depth},
          .swizzle_bytes = config.row_bytes};
}

TensorMap activation_map(const Problem& problem, const WgmmaConfig& config,
                         const WgmmaLayout& layout) {
  TensorMap map{.tensor = problem.activations,
                .box = {64 * config.tile_blocks(), layout.slice_depth},
                .swizzle_bytes = config.row_bytes};
  map.tensor.shape.back() = problem.channels() - problem.foreign_channels;
  if (config.source == SourceKind::kPatch) {
    map.box = {1, layout.patch_height, layout.patch_width, layout.slice_depth};
  } else if (config.source == SourceKind::kIm2col) {
    const Window& window = *problem.window;
    map.steps = {1, window.stride[0], window.stride[1], 1};
    for (int i = 0; i < 2; ++i) {
      map.lower_corner.push_back(-window.pad[i]);
      map.upper_corner.push_back(upper_corner(problem, i));
    }
  }
  return map;
}

std::string config_struct(const Problem& problem, const WgmmaConfig& config,
                          const WgmmaLayout& layout, const Size& blocks) {
  const bool one_tile_each = blocks == ceil_div(layout.row_tiles, config.pair) *
                                           layout.column_tiles * config.pair * config.splits;
  const std::string writer =
      writer_constants(problem, layout.strip, config.blocks, config.columns,
                       config.free_registers() - bookkeeping_registers(problem));
  // Blocks that run together should share the larger operand, which then leaves memory once.
  const bool rows_first =
      !config.keeps_weights && problem.rows().hint() < problem.columns().value();
  return fmt::format(
      "struct Config {{\n  using Sum = {};\n{}"
      "  static constexpr int kRowBytes = {}, kGroups = {}, kBlocks = {}, kTileBlocks = {},\n"
      "    kColumns = {}, kSplits = {}, kPair = {}, kSliceStages = {}, kWeightStages = {},\n"
      "    kChannels = {},\n"
      "    kSliceDepth = {}, kSlices = {}, kColumnTiles = {}, kSharedBytes = {};\n"
      "  static constexpr bool kAlternates = {}, kKeepsWeights = {}, kTradesRegisters = {},\n"
      "    kRowsFirst = {}, kWeightsAreConstant = {}, kOneTileEach = {};\n{}}};\n",
      storage_type(problem.sum_dtype()), writer, config.row_bytes, config.groups, config.blocks,
      config.tile_blocks(), config.columns, config.splits, config.pair, config.slice_stages,
      config.weight_stages, problem.channels().value(), layout.slice_depth, layout.slices,
      layout.column_tiles, shared_bytes(config, layout), config.alternates, config.keeps_weights,
      config.trades_registers(), rows_first, problem.weights.is_constant(), one_tile_each,
      wgmma_function("multiply", {problem.dtype(), config.columns}));
}

std::string source_statement(KernelSource& source, const Problem& problem,
                             const WgmmaConfig& config, const WgmmaLayout& layout) {
  const std::string map = source.tensor_map(activation_map(problem, config, layout));
  const auto as_int = [&](const Size& size) { return fmt::format("int({})", source.size(size)); };
  if (config.source == SourceKind::kMatrix) {
    return fmt::format("  const MatrixSource<Config> source{{{{{}, {}}}}};\n", map,
                       as_int(problem.rows()));
  }
  const std::string extent = as_int(problem.result.size(1)) + ", " + as_int(problem.result.size(2));
  if (config.source == SourceKind::kIm2col) {
    return fmt::format("  const Im2colSource<Config, Window> source{{{{{}, {}}}, {}}};\n", map,
                       as_int(problem.rows()), extent);
  }
  return fmt::format("  const PatchSource<Config, Window> source{{{}, {}, {}}};\n", map,
                     as_int(problem.result.size(0)), extent);
}

Launch make_launch(const Problem& problem, const WgmmaConfig& config, const Target& target) {
  const WgmmaLayout layout(problem, config);
  const Size blocks = block_count(config, layout, target);
  KernelSource source;
  std::string body = source_statement(source, problem, config, layout);
  const std::string weights = source.tensor_map(weight_map(problem, config, layout));
  body += epilogue_statements(source, problem, layout.strip);
  body += fmt::format("  WgmmaGemm<Config, decltype(source)>(source, {}, {}).run(epilogue);",
                      weights, source.size(layout.row_tiles));

  Launch launch =
      source.finish("#include \"gemm/wgmma_gemm.cuh\"\n" + window_struct(problem) +
                        config_struct(problem, config, layout, blocks) + epilogue_function(problem),
                    body, config.threads(), config.residents);
  launch.grid = {blocks, row_limit_guard(problem.rows()), 1};
  launch.cluster = {config.splits * config.pair, 1, 1};
  launch.shared_bytes = shared_bytes(config, layout);
  return launch;
}

bool has_broadcast_axis(const TensorRef& tensor) {
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.size(axis) != 1 && tensor.stride(axis) == 0) return true;
  }
  return false;
}

// Choices with the same tile tend to share the model's error, so timing others teaches more.
void favour_variety(std::vector<Estimate<WgmmaConfig>>& sorted) {
  const auto tile = [](const WgmmaConfig& config) {
    return std::array{config.tile_blocks(), config.columns, config.splits, config.residents};
  };
  for (size_t i = 0; i < sorted.size(); ++i) {
    for (size_t earlier = 0; earlier < i; ++earlier) {
      if (tile(sorted[earlier].config) == tile(sorted[i].config)) sorted[i].seconds *= 1.04;
    }
  }
}

}  // namespace

void add_wgmma_tactics(Problem problem, const TacticContext& context,
                       std::vector<Tactic>& tactics) {
  TensorRef& weights = problem.weights;
  if (weights.rank() != 2 || !is_static(weights.shape) || !problem.channels().is_constant() ||
      has_broadcast_axis(weights) || has_broadcast_axis(problem.activations)) {
    return;
  }
  if (problem.dtype() == DType::kUInt8 && nvrtc_version() < kFirstNvrtcWithMixedSigns) return;
  if (!is_multiple_of(weights.size(0), 32)) {
    if (!is_dense_constant(weights)) return;
    weights =
        padded_constant(weights, {round_up(weights.size(0), 32).value(), weights.size(1).value()});
  }

  std::vector<Estimate<WgmmaConfig>> estimates;
  for (const WgmmaConfig& config : wgmma_configs(problem, context.target)) {
    estimates.push_back({config, estimate_seconds(problem, config, context.target)});
  }
  keep_best(estimates, context);
  favour_variety(estimates);
  for (const auto& [config, seconds] : estimates) {
    Tactic& tactic = tactics.emplace_back(Tactic{config.name(), problem.preparation, seconds});
    tactic.actions.emplace_back(make_launch(problem, config, context.target));
  }
}

}  // namespace ingot::cuda::gemm
