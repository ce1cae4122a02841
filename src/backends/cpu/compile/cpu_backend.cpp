// The CPU's side of compiler/backend.h.
#include <utility>

#include "backends/cpu/compile/decode.h"
#include "backends/cpu/compile/fast.h"
#include "backends/cpu/compile/fast_steps.h"
#include "backends/cpu/compile/integer.h"
#include "backends/cpu/compile/steps.h"
#include "backends/cpu/compile/tuner.h"
#include "backends/cpu/run/kernel.h"
#include "compiler/error.h"
#include "compiler/ir/builder.h"

namespace ingot::cpu {
namespace {

// Kernels are chosen and weights packed at load, so one engine serves every processor.
constexpr const char* kTarget = "cpu";

const char* general_kernel_of(Op op) {
  switch (op) {
    case Op::kMap: return "map";
    case Op::kIota: return "iota";
    case Op::kPad: return "pad";
    case Op::kReduce: return "reduce";
    case Op::kArgReduce: return "arg_reduce";
    case Op::kScan: return "scan";
    case Op::kSort: return "sort";
    case Op::kGather: return "gather";
    case Op::kScatter: return "scatter";
    case Op::kMatMul: return "plain_matmul";
    case Op::kConv: return "plain_conv";
    case Op::kPool: return "pool";
    case Op::kSuppress: return "suppress";
    case Op::kSoftmax: return "softmax";
    case Op::kNorm: return "norm";
    case Op::kRecurrent: return "recurrent";
    default: refuse("the CPU back end has no kernel for '{}'", name_of(op));
  }
}

bool runs_own_program(Op op) {
  return op == Op::kMap || op == Op::kSoftmax || op == Op::kNorm;
}

bool is_float_row_operation(const Node& node) {
  return (node.op == Op::kSoftmax || node.op == Op::kNorm) &&
         compute_type(node.inputs[0].dtype()) == DType::kFloat32;
}

// A tuned kernel may turn an operation down after its epilogue was fused. That becomes a map again.
std::vector<Step> with_separate_epilogue(const Operation& operation) {
  const TensorRef& output = operation.outputs[0];
  const TensorRef sums =
      temporary(compute_type(operation.inputs[0].dtype), output.shape, output.order());
  const int own_count = operation.own_input_count();

  Operation bare = operation;
  bare.program = {};
  bare.inputs.resize(own_count);
  bare.outputs = {sums};

  Operation epilogue{.program = operation.program,
                     .inputs = {sums},
                     .outputs = {output},
                     .origin = operation.origin};
  epilogue.inputs.insert(epilogue.inputs.end(), operation.inputs.begin() + own_count,
                         operation.inputs.end());
  return {kernel_step(bare, general_kernel_of(bare.op)), kernel_step(epilogue, "map")};
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(const CompileOptions& options, bool is_for_this_host, TacticLog* log)
      : options_(options), tuner_(options, is_for_this_host, log) {}

  CompiledEngine new_engine() override {
    return {.device = INGOT_CPU, .target = kTarget, .version = kEngineVersion};
  }

  bool keeps_whole(const Node& composite) const override {
    return composite.op == Op::kRecurrent || is_float_row_operation(composite) ||
           fast::takes(composite) || integer::takes(composite) || decode::takes(composite);
  }

  bool accepts_epilogue(const Node& node) const override {
    return is_float_row_operation(node) || fast::takes(node) || integer::takes(node) ||
           (node.op == Op::kQuantizedMatMul && decode::takes(node));
  }

  Graph after_fusion(Graph graph) const override { return fast::after_fusion(graph, options_); }

  // General kernels take any strides, and only pooling is much quicker with some.
  LayoutRules layout_rules(const Node& node) const override {
    if (integer::takes(node)) return integer::layout_rules(node);
    if (decode::takes(node)) return decode::layout_rules(node);
    if (fast::takes(node)) return fast::layout_rules(node);
    if (node.op != Op::kPool) return {};
    const Ints order = channels_last(node.inputs[0].rank());
    return {{{order, Packing::kInner}}, {{order, Packing::kAny}}};
  }

  std::vector<std::vector<Step>> select(std::span<const Operation> operations) override {
    std::vector<std::vector<Step>> steps;
    steps.reserve(operations.size());
    tuner_.survey(operations);
    for (const Operation& operation : operations) steps.push_back(select_one(operation));
    return steps;
  }

 private:
  std::vector<Step> select_one(const Operation& operation) {
    if (const auto square = tuner_.choose_square(operation))
      return fast::select_conv(operation, square);
    if (std::vector<Step> steps = integer::select(operation); !steps.empty()) return steps;
    if (std::vector<Step> steps = decode::select(operation, options_); !steps.empty()) return steps;
    if (std::vector<Step> steps = fast::select(operation, options_); !steps.empty()) return steps;
    if (operation.program.empty() || runs_own_program(operation.op)) {
      return {kernel_step(operation, general_kernel_of(operation.op))};
    }
    return with_separate_epilogue(operation);
  }

  const CompileOptions& options_;
  Tuner tuner_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const CompileOptions& options, const std::string& target) {
  return make_backend(options, target, nullptr);
}

std::unique_ptr<Backend> make_backend(const CompileOptions& options, const std::string& target,
                                      TacticLog* log) {
  const bool is_for_this_host = target.empty() || target == kTarget;
  for (const char* known : {"", kTarget, "x86-64", "arm64"}) {
    if (target == known) return std::make_unique<CpuBackend>(options, is_for_this_host, log);
  }
  raise(INGOT_INVALID_ARGUMENT, "a CPU target should be cpu, x86-64 or arm64, but is '{}'", target);
}

}  // namespace ingot::cpu
