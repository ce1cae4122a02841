#include <fmt/core.h>

#include <cmath>

#include "backends/cuda/compile/gemm/families.h"
#include "backends/cuda/compile/gemm/gemm_source.h"

namespace ingot::cuda::gemm {
namespace {

// The choices that make one kernel out of kernels/gemm/mma_gemm.cuh.
struct MmaConfig {
  int warps_down = 2;
  int warps_across = 2;
  int blocks = 2;    // of 16 rows, for each warp
  int columns = 32;  // for each warp
  int row_bytes = 128;
  int stages = 3;
  int splits = 1;  // parts of the depth, whose sums a second kernel adds

  int tile_rows() const { return warps_down * blocks * 16; }
  int tile_columns() const { return warps_across * columns; }
  int threads() const { return 32 * warps_down * warps_across; }
  int stage_bytes() const { return (tile_rows() + tile_columns()) * row_bytes; }

  std::string name() const {
    return fmt::format("mma {}x{} warps={} depth={} stages={}{}", tile_rows(), tile_columns(),
                       threads() / 32, row_bytes, stages,
                       splits > 1 ? fmt::format(" split={}", splits) : "");
  }
};

constexpr MmaConfig kShapes[] = {
    {2, 1, 1, 32}, {2, 2, 1, 32}, {4, 1, 1, 32}, {2, 2, 2, 32}, {4, 1, 2, 32},
    {4, 1, 1, 96}, {4, 1, 2, 64}, {2, 2, 2, 64}, {2, 2, 4, 64}, {4, 2, 4, 64},
};

Size tile_count(const Problem& problem, const MmaConfig& config) {
  return problem.batch() * ceil_div(problem.rows(), config.tile_rows()) *
         ceil_div(problem.columns(), config.tile_columns());
}

int64_t step_count(const Problem& problem, const MmaConfig& config) {
  const Size slices = ceil_div(problem.depth() * size_of(problem.dtype()), config.row_bytes);
  return ceil_div(slices, config.splits).hint();
}

double estimate_seconds(const Problem& problem, const MmaConfig& config, const Target& target) {
  constexpr double kStartSeconds = 1.5e-6;
  constexpr double kStepLatencySeconds = 0.5e-6;
  const double rounds = std::ceil(static_cast<double>(tile_count(problem, config).hint()) *
                                  config.splits / target.multiprocessors);
  const auto steps = static_cast<double>(step_count(problem, config));
  const double elements = static_cast<double>(config.tile_rows()) * config.tile_columns();
  // Hopper runs these instructions at about half of its peak.
  const double flops_per_second = target.half_flops_per_second / target.multiprocessors *
                                  (target.has_wgmma ? 0.5 : 0.9) *
                                  std::min(config.threads() / 128.0, 1.0);
  const double products = elements * config.row_bytes / flops_per_second;
  const double loads = config.stage_bytes() / 55e9;
  const double step = std::max(products, loads) + 0.3 * std::min(products, loads);
  const double epilogue = elements * epilogue_instructions(problem) / 150e9;
  const double compute = std::max(rounds * (steps * step + epilogue),
                                  steps * kStepLatencySeconds / (config.stages - 1));
  const double memory = problem.memory_seconds(target);
  return kStartSeconds * (config.splits > 1 ? 2.2 : 1) + std::max(compute, memory) +
         0.2 * std::min(compute, memory);
}

std::string source_statement(KernelSource& source, const Problem& problem) {
  const TensorRef& a = problem.activations;
  const std::string data = source.reads(a);
  if (!problem.window) {
    return fmt::format("  const Source source{{{} + {}, {}}};\n", data,
                       flat_offset(source, a, a.rank() - 2, "matrix"), source.size(a.stride(-2)));
  }
  std::string members = data;
  for (int axis = 0; axis < 3; ++axis) members += ", " + source.size(a.stride(axis));
  for (const Size& size : {a.size(1), a.size(2), problem.result.size(1), problem.result.size(2)}) {
    members += fmt::format(", unsigned({})", source.size(size));
  }
  return fmt::format("  const Source source{{{}}};\n", members);
}

int strip_of(const Problem& problem, const MmaConfig& config) {
  constexpr int kSpareRegisters = 48;
  return strip_width(problem, config.blocks, config.columns, kSpareRegisters);
}

std::string preamble(const Problem& problem, const MmaConfig& config) {
  const char* type = storage_type(problem.dtype());
  const int sum_registers = config.blocks * config.columns / 2;
  const std::string writer = writer_constants(problem, strip_of(problem, config), config.blocks,
                                              config.columns, sum_registers > 64 ? 0 : 24);
  const std::string source_type =
      problem.window
          ? fmt::format("WindowRows<{}, Window, {}, {}>", type, problem.channels().value(),
                        problem.channels().value() - problem.foreign_channels)
          : fmt::format("MatrixRows<{}>", type);
  return fmt::format(
      "#include \"gemm/mma_gemm.cuh\"\n{}struct Config {{\n  using Element = {};\n  using Weight = "
      "{};\n{}"
      "  static constexpr int kWarpsDown = {}, kWarpsAcross = {}, kBlocks = {}, kColumns = {},\n"
      "    kRowBytes = {}, kStages = {}, kSplits = {};\n"
      "  static constexpr bool kWeightsAreConstant = {};\n}};\nusing Source = {};\n{}",
      window_struct(problem), type, storage_type(problem.weights.dtype), writer, config.warps_down,
      config.warps_across, config.blocks, config.columns, config.row_bytes, config.stages,
      config.splits, problem.weights.is_constant(), source_type, epilogue_function(problem));
}

// With splits, `written` is the problem whose result is the partial sums, one part after another.
Launch make_launch(const Problem& problem, const Problem& written, const MmaConfig& config) {
  KernelSource source;
  const TensorRef& b = problem.weights;
  const Size all_rows = problem.batch() * problem.rows();
  std::string body = fmt::format(
      "  const GemmExtent extent{{int({}), int({}), int({})}};\n"
      "  const unsigned matrix = {};\n",
      source.size(problem.rows()), source.size(problem.columns()), source.size(problem.depth()),
      problem.batch() == 1 ? "0" : "MmaGemm<Config, Source>::matrix_index(extent)");
  body += source_statement(source, problem);
  body += epilogue_statements(source, written, strip_of(written, config));
  body += fmt::format(
      "  MmaGemm<Config, Source>(source, {{{} + {}, {}}}, extent)\n"
      "      .run(epilogue, blockIdx.z * int({}) + matrix * extent.rows);",
      source.reads(b), flat_offset(source, b, b.rank() - 2, "matrix"), source.size(b.stride(-2)),
      source.size(all_rows));

  Launch launch = source.finish(preamble(written, config), body, config.threads());
  launch.grid = {tile_count(problem, config), row_limit_guard(all_rows * config.splits),
                 config.splits};
  launch.shared_bytes = config.stages * config.stage_bytes();
  return launch;
}

void add_split_actions(const Problem& problem, const MmaConfig& config, Tactic& tactic) {
  Shape shape = problem.result.shape;
  shape.insert(shape.begin(), config.splits);
  Problem partial = problem;
  partial.result = temporary(problem.sum_dtype(), shape);
  partial.epilogue = ScalarProgram::identity(problem.sum_dtype());
  partial.epilogue_inputs.clear();
  tactic.actions.emplace_back(make_launch(problem, partial, config));

  // The parts are few, so one map adds them and runs the epilogue.
  shape[0] = 1;
  Operation total{.op = Op::kMap, .outputs = {problem.result.broadcast(shape)}};
  std::vector<int> operands;
  const auto read = [&](const TensorRef& tensor) {
    total.inputs.push_back(tensor);
    return total.program.add_input(static_cast<int>(total.inputs.size()) - 1, tensor.dtype);
  };
  int sum = read(partial.result.sliced(0, 0, 1));
  for (int part = 1; part < config.splits; ++part) {
    sum = total.program.add(ScalarFn::kAdd, {sum, read(partial.result.sliced(0, part, 1))});
  }
  operands.push_back(is_float(problem.dtype()) ? total.program.add_cast(sum, problem.dtype())
                                               : sum);
  for (const TensorRef& input : problem.epilogue_inputs)
    operands.push_back(read(input.broadcast(shape)));
  total.program.add_program(problem.epilogue, operands);
  tactic.actions.emplace_back(std::move(total));
}

std::vector<MmaConfig> configs_for(const Problem& problem, const TacticContext& context) {
  const Target& target = context.target;
  const int64_t workspace = context.options->workspace_size;
  const int64_t part_bytes = element_count(problem.result.shape).hint() * 4;
  std::vector<MmaConfig> configs;
  for (MmaConfig config : kShapes) {
    const bool is_large = config.tile_rows() + config.tile_columns() >= 256;
    const bool is_shallow = problem.depth().hint() * size_of(problem.dtype()) <= 192;
    config.row_bytes = is_large || is_shallow ? 64 : 128;
    for (const int splits : {1, 2, 4, 8}) {
      config.splits = splits;
      const int64_t blocks = tile_count(problem, config).hint() * splits;
      if (splits > 1 && (target.has_wgmma || problem.read_moments || problem.written_moments ||
                         blocks > 2 * target.multiprocessors || step_count(problem, config) < 4 ||
                         problem.result.rank() == kMaxRank ||
                         problem.epilogue_inputs.size() + splits > kMaxScalarInputs ||
                         (workspace >= 0 && part_bytes * splits > workspace))) {
        break;
      }
      // A lone block on its multiprocessor has only its own stages to hide latency with.
      const int64_t wanted = blocks <= target.multiprocessors ? 8 : 4;
      const int64_t fitting = std::min(target.shared_bytes, 100 * 1024) / config.stage_bytes();
      config.stages =
          static_cast<int>(std::min({wanted, fitting, step_count(problem, config) + 1}));
      if (config.stages >= 2) configs.push_back(config);
    }
  }
  return configs;
}

}  // namespace

void add_mma_tactics(const Problem& problem, const TacticContext& context,
                     std::vector<Tactic>& tactics) {
  std::vector<Estimate<MmaConfig>> estimates;
  for (const MmaConfig& config : configs_for(problem, context)) {
    estimates.push_back({config, estimate_seconds(problem, config, context.target)});
  }
  keep_best(estimates, context);
  for (const auto& [config, seconds] : estimates) {
    Tactic& tactic = tactics.emplace_back(Tactic{config.name(), problem.preparation, seconds});
    if (config.splits > 1) {
      add_split_actions(problem, config, tactic);
    } else {
      tactic.actions.emplace_back(make_launch(problem, problem, config));
    }
  }
}

}  // namespace ingot::cuda::gemm
