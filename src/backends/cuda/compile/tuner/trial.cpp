#include "backends/cuda/compile/tuner/trial.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/cuda/compile/codes.h"
#include "backends/cuda/compile/tuner/candidates.h"
#include "backends/cuda/run/recording.h"
#include "compiler/error.h"

namespace ingot::cuda {
namespace {

// A timing repeats a tactic for about this long, so that the cost of the launch hardly counts.
constexpr double kTimingSeconds = 400e-6;
constexpr double kMaxRounds = 24;
constexpr int kTimings = 3;

// One launch alone takes up to this much longer than it does in a graph.
constexpr double kLoneLaunchSeconds = 15e-6;
constexpr double kClearlySlower = 1.5;

// Where a small change in a sum can change the result greatly, so many elements may differ.
constexpr double kShareAtJumps = 0.02;

// Tactics sum in different orders and round at different points; a fault is far larger.
float tolerance_of(const Operation& operation, Precision precision) {
  float tolerance = precision == Precision::kTf32 ? 2e-2F : 1e-3F;
  for (const std::vector<TensorRef>* tensors : {&operation.inputs, &operation.outputs}) {
    for (const TensorRef& tensor : *tensors) {
      if (tensor.dtype == DType::kFloat16) tolerance = std::max(tolerance, 2e-2F);
      if (tensor.dtype == DType::kBFloat16) tolerance = std::max(tolerance, 1e-1F);
    }
  }
  return tolerance;
}

bool is_smooth(const ScalarProgram& program, const ScalarInstr& instr) {
  switch (instr.fn) {
    case ScalarFn::kInput:
    case ScalarFn::kConstant:
    case ScalarFn::kAdd:
    case ScalarFn::kSub:
    case ScalarFn::kMul:
    case ScalarFn::kMin:
    case ScalarFn::kMax:
    case ScalarFn::kNeg:
    case ScalarFn::kAbs:
    case ScalarFn::kTanh:
    case ScalarFn::kErf: return true;
    case ScalarFn::kCast:
      return is_float(instr.dtype) || !is_float(program.instrs[instr.operands[0]].dtype);
    case ScalarFn::kDiv: return program.instrs[instr.operands[1]].fn == ScalarFn::kConstant;
    default: return instr.fn >= ScalarFn::kRelu && instr.fn <= ScalarFn::kHardSwish;
  }
}

bool has_jumps(const Operation& operation) {
  const ScalarProgram program = before_rounding(operation.program).value_or(operation.program);
  return operation.op != Op::kMap &&
         !std::all_of(program.instrs.begin(), program.instrs.end(),
                      [&](const ScalarInstr& instr) { return is_smooth(program, instr); });
}

// Where the element at `index` of the tensor's buffer lies in the tensor.
std::string position_of(const TensorRef& tensor, int64_t index, const Operands& operands) {
  int64_t rest = index - operands.value(tensor.offset);
  Shape position(tensor.rank(), 0);
  for (const int64_t axis : tensor.order()) {
    const int64_t stride = operands.value(tensor.strides[axis]);
    if (rest < 0 || stride == 0) continue;
    position[axis] = std::min(rest / stride, operands.value(tensor.shape[axis]) - 1);
    rest -= position[axis].value() * stride;
  }
  return rest == 0 ? to_string(position) : fmt::format("{}, outside the tensor,", index);
}

}  // namespace

Trial::Trial(Bench& bench, const Operation& operation, const std::vector<Step>& reference,
             const CompileOptions& options, const TrialSizes& sizes)
    : bench_(bench),
      operation_(operation),
      options_(options),
      is_timed_(sizes.is_optimum() && !bench.is_sanitized()),
      memory_(bench),
      operands_(bench, operation, sizes) {
  for (const TensorRef& output : operation.outputs) {
    expected_.push_back(bench.allocate(operands_.place(output.buffer).bytes));
  }
  const MemoryScope memory(bench);
  BoundSteps steps(bench, operands_, reference);

  run_once(steps, "the reference tactic of " + summary(operation));
  for (size_t i = 0; i < expected_.size(); ++i) {
    const Placed result = operands_.place(operation.outputs[i].buffer);
    bench.copy(result.data, expected_[i], result.bytes);
  }
}

void Trial::run(const std::vector<Step>& steps, double seconds_to_beat, TacticReport& report) {
  const std::string what = fmt::format("tactic {} of {}", report.name, operation_.to_string());
  const MemoryScope memory(bench_);
  try {
    BoundSteps bound(bench_, operands_, steps);
    prepare_libraries(bound);
    run_once(bound, what);
    for (int i = 0; i < expected_.size(); ++i) compare(i, report);
    if (report.failure.empty() && is_timed_) {
      report.seconds = time(bound, seconds_to_beat, what);
    }
  } catch (const CompileError& error) {
    report.failure = error.what();
    report.is_unsupported = error.code() == INGOT_UNSUPPORTED;
    bench_.finish(what);  // a fault in a kernel lasts, and raises here again
    if (error.code() == INGOT_OUT_OF_MEMORY) throw;
  }
}

// That takes the host long and the GPU no time, so another build may have a turn meanwhile.
void Trial::prepare_libraries(const BoundSteps& steps) {
  for (const Kernel& kernel : steps.once()) {
    if (kernel.kind == KernelKind::kLaunch) continue;
    const GpuTurn::Pause pause(bench_.turn());
    raise_if_failed(bench_.launcher().libraries().prepare(kernel, steps.bindings()));
  }
}

void Trial::run_once(BoundSteps& steps, const std::string& what) {
  operands_.reset_outputs();
  raise_if_failed(
      bench_.launcher().enqueue_in_order(steps.once(), steps.bindings(), bench_.stream()));
  bench_.finish(what);
}

void Trial::compare(int output, TacticReport& report) {
  const TensorRef& tensor = operation_.outputs[output];
  const Placed result = operands_.place(tensor.buffer);
  const Comparison found =
      bench_.compare({.dtype = static_cast<int>(tensor.dtype),
                      .data = result.data,
                      .count = static_cast<int64_t>(result.bytes / size_of(tensor.dtype)),
                      .reference = expected_[output],
                      .tolerance = tolerance_of(operation_, options_.precision),
                      .holds_codes = output == 0 && gives_codes(operation_.program)});
  const auto error = std::bit_cast<float>(static_cast<uint32_t>(found.worst >> 32));
  report.error = std::max<double>(report.error, error);

  const int64_t count = operands_.value(element_count(tensor.shape));
  const double allowed = has_jumps(operation_) ? std::ceil(kShareAtJumps * count) : 0;
  if (found.wrong_count <= allowed) return;
  report.failure = fmt::format("{} of the {} elements of output {} differ from the reference; {}",
                               found.wrong_count, count, output,
                               describe_element(output, ~static_cast<uint32_t>(found.worst)));
}

std::string Trial::describe_element(int output, int64_t index) {
  const TensorRef& tensor = operation_.outputs[output];
  const auto read = [&](const std::byte* buffer) {
    const std::shared_ptr<Constant> value = allocate_constant(tensor.dtype, {});
    bench_.download(buffer + index * size_of(tensor.dtype), value->storage.get(),
                    value->byte_count());
    return value->element(0);
  };
  return fmt::format("element {} is {:.6g}, not {:.6g}", position_of(tensor, index, operands_),
                     read(operands_.place(tensor.buffer).data), read(expected_[output]));
}

double Trial::time(BoundSteps& steps, double seconds_to_beat, const std::string& what) {
  Launcher& launcher = bench_.launcher();
  Stopwatch stopwatch;
  // Arranging the cache also keeps the GPU busy while the host queues what is timed.
  const auto measure = [&](const auto& enqueue) {
    operands_.arrange_cache();
    raise_if_failed(stopwatch.start(bench_.stream()));
    raise_if_failed(enqueue());
    raise_if_failed(stopwatch.stop(bench_.stream()));
    bench_.finish(what);
    double seconds = 0;
    raise_if_failed(stopwatch.read(seconds));
    return seconds;
  };
  const auto best_of = [&](std::span<const Kernel> kernels, int timings) {
    Recording recording;
    raise_if_failed(recording.record(launcher, kernels, steps.bindings(), /*branches=*/false));
    double best = INFINITY;
    for (int i = 0; i < timings; ++i) {
      best = std::min(best, measure([&] { return recording.launch(bench_.stream()); }));
    }
    return best;
  };

  const double alone = best_of(steps.once(), 2);
  if (alone > kClearlySlower * seconds_to_beat + kLoneLaunchSeconds) return alone;
  const double rounds = std::clamp(std::ceil(kTimingSeconds / alone), 1.0, kMaxRounds);
  const int timings = options_.optimization_level > 3 ? 3 * kTimings : kTimings;
  // The first launch of a graph also uploads it.
  return best_of(steps.repeated(static_cast<size_t>(rounds)), 1 + timings) / rounds;
}

}  // namespace ingot::cuda
