#include "backends/cuda/compile/tuner/candidates.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <set>

#include "backends/cuda/compile/decode/tactics.h"
#include "backends/cuda/compile/steps.h"
#include "compiler/error.h"

namespace ingot::cuda {
namespace {

constexpr int kExhaustiveLevel = 5;
// How many of our own tactics each lower level usually times.
constexpr double kTimedByLevel[kExhaustiveLevel] = {1, 2, 4, 6, 16};
// Past the first few, a tactic whose estimate is this many times the best one's hardly ever wins.
constexpr double kHopeless = 1.3;
constexpr size_t kAlwaysTimed = 3;

// Libraries have no dependent launch, and start slowly.
constexpr double kLibraryLatency = 3e-6;

// No kernel gains from a greater alignment, in elements.
constexpr int64_t kUsefulAlignment = 128;

template <typename StepOrOperation>
std::vector<TensorRef> operands_of(const StepOrOperation& work) {
  std::vector<TensorRef> operands = work.inputs;
  operands.insert(operands.end(), work.outputs.begin(), work.outputs.end());
  return operands;
}

std::vector<TensorRef> operands_of(const Action& action) {
  if (const auto* launch = std::get_if<Launch>(&action)) {
    return operands_of(launch_step(*launch, nullptr));
  }
  const auto* step = std::get_if<Step>(&action);
  return step != nullptr ? operands_of(*step) : operands_of(std::get<Operation>(action));
}

// At the shapes that are tuned for.
int64_t scratch_bytes(const Tactic& tactic, const Operation& operation) {
  std::set<BufferPtr> seen;
  for (const TensorRef& tensor : operands_of(operation)) seen.insert(tensor.buffer);
  int64_t bytes = 0;
  for (const Action& action : tactic.actions) {
    for (const TensorRef& tensor : operands_of(action)) {
      if (seen.insert(tensor.buffer).second && !tensor.is_constant()) {
        bytes += tensor.buffer->bytes.hint();
      }
    }
  }
  return bytes;
}

void keep_forced(std::vector<Tactic>& tactics) {
  const char* text = std::getenv("INGOT_CUDA_TACTIC");
  if (text == nullptr) return;
  const auto is_other = [&](const Tactic& tactic) {
    return tactic.name.find(text) == std::string::npos;
  };
  if (!std::all_of(tactics.begin(), tactics.end(), is_other)) std::erase_if(tactics, is_other);
}

void keep_chained(std::vector<Tactic>& tactics) {
  const auto is_other = [](const Tactic& tactic) { return tactic.name != decode::kChainedTactic; };
  if (!std::ranges::all_of(tactics, is_other)) std::erase_if(tactics, is_other);
}

void keep_within_workspace(std::vector<Tactic>& tactics, const Operation& operation,
                           int64_t limit) {
  if (limit < 0) return;
  int64_t least = kUnbounded;
  std::erase_if(tactics, [&](const Tactic& tactic) {
    const int64_t bytes = scratch_bytes(tactic, operation);
    least = std::min(least, bytes);
    return bytes > limit;
  });
  if (tactics.empty()) {
    raise(INGOT_INVALID_ARGUMENT, "workspace_size is {} bytes, but {} needs at least {}", limit,
          summary(operation), least);
  }
}

// The expected loss from timing n tactics falls about as 1 / n, so a fixed total is best spent in
// proportion to the root of each problem's share.
size_t count_to_time(std::span<const Tactic> by_estimate, int level, double share) {
  if (level >= kExhaustiveLevel) return by_estimate.size();
  const double wanted = kTimedByLevel[level] * std::clamp(std::sqrt(share / kUsualShare), 0.5, 1.5);
  size_t count = std::min<size_t>(std::lround(wanted), by_estimate.size());
  while (count > kAlwaysTimed &&
         by_estimate[count - 1].estimated_seconds > kHopeless * by_estimate[0].estimated_seconds) {
    --count;
  }
  return count;
}

std::string describe_symbols(const std::vector<TensorRef>& tensors) {
  std::set<std::string> symbols;
  const auto add = [&](const Symbol& symbol) {
    symbols.insert(
        fmt::format(" {}={}:{}:{}", symbol.name, symbol.range.min, symbol.hint, symbol.range.max));
  };
  for (const TensorRef& tensor : tensors) {
    for (const Size& size : tensor.shape) size.for_each_symbol(add);
    for (const Size& stride : tensor.strides) stride.for_each_symbol(add);
  }
  std::string text;
  for (const std::string& symbol : symbols) text += symbol;
  return text;
}

}  // namespace

std::vector<Tactic> all_tactics(const Operation& operation, const TacticContext& context) {
  std::vector<Tactic> tactics;
  add_plain_tactics(operation, context, tactics);
  add_gemm_tactics(operation, context, tactics);
  add_attention_tactics(operation, context, tactics);
  decode::add_tactics(operation, context, tactics);
  if (!context.options->driver_only) add_library_tactics(operation, context, tactics);
  if (tactics.empty()) refuse("there is no GPU kernel for {}", operation.to_string());
  return tactics;
}

std::vector<Tactic> shortlist(std::vector<Tactic> tactics, const Operation& operation,
                              const CompileOptions& options, bool can_time, double share) {
  if (!can_time) {
    std::erase_if(tactics,
                  [](const Tactic& tactic) { return std::isinf(tactic.estimated_seconds); });
  }
  keep_forced(tactics);
  keep_chained(tactics);
  keep_within_workspace(tactics, operation, options.workspace_size);
  std::stable_sort(tactics.begin(), tactics.end(), [](const Tactic& a, const Tactic& b) {
    return a.estimated_seconds < b.estimated_seconds;
  });
  if (!can_time) {
    tactics.resize(1);
    return tactics;
  }
  const auto libraries = std::stable_partition(
      tactics.begin(), tactics.end(), [](const Tactic& tactic) { return !uses_library(tactic); });
  const size_t count =
      count_to_time({tactics.begin(), libraries}, options.optimization_level, share);
  tactics.erase(tactics.begin() + count, libraries);
  return tactics;
}

double library_floor(const Operation& operation, const Target& target) {
  return kLibraryLatency + operation.flops().hint() / target.half_flops_per_second;
}

bool uses_library(const Tactic& tactic) {
  return std::any_of(tactic.actions.begin(), tactic.actions.end(),
                     [](const Action& action) { return std::holds_alternative<Step>(action); });
}

std::string problem_key(const Operation& operation) {
  Operation placeless = operation;
  for (std::vector<TensorRef>* tensors : {&placeless.inputs, &placeless.outputs}) {
    for (TensorRef& tensor : *tensors) tensor.offset = mod(tensor.offset, kUsefulAlignment);
  }
  std::string key = placeless.to_string();
  const std::vector<TensorRef> operands = operands_of(operation);
  for (const TensorRef& tensor : operands) {
    size_t first_in_buffer = 0;
    while (operands[first_in_buffer].buffer != tensor.buffer) ++first_in_buffer;
    const Storage storage = tensor.buffer->storage;
    const bool is_external = storage == Storage::kInput || storage == Storage::kOutput;
    key += fmt::format(" {}{}", is_external ? 'x' : 'b', first_in_buffer);
  }
  return key + describe_symbols(operands);
}

std::string fingerprint(const std::vector<Tactic>& tactics) {
  std::string text;
  for (const Tactic& tactic : tactics) {
    text += '\n' + tactic.name;
    for (const Action& action : tactic.actions) {
      if (const auto* launch = std::get_if<Launch>(&action)) {
        text += launch->source;
        text += fmt::format("{} {}", launch->threads, launch->shared_bytes);
        for (const Size& blocks : launch->grid) text += ' ' + blocks.to_string();
      } else if (const auto* step = std::get_if<Step>(&action)) {
        text += step->attributes.to_string();
      } else {
        text += problem_key(std::get<Operation>(action));
      }
    }
  }
  return text;
}

std::string summary(const Operation& operation) {
  const TensorRef& result = operation.outputs.front();
  std::string text =
      fmt::format("{} {}{}", name_of(operation.op), name_of(result.dtype), to_string(result.shape));
  if (operation.op == Op::kConv || operation.op == Op::kMatMul) {
    text += " by " + to_string(operation.inputs[1].shape);
  }
  return text;
}

}  // namespace ingot::cuda
