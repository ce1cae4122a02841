#include "backends/cpu/compile/fast.h"

#include <algorithm>

#include "backends/cpu/compile/fast_steps.h"
#include "backends/cpu/compile/steps.h"
#include "compiler/ir/builder.h"

namespace ingot::cpu::fast {
namespace {

// `dtype` and `shape` are those of the operation's second operand.
bool has_kernel(Op op, DType dtype, const Shape& shape) {
  if (compute_type(dtype) != DType::kFloat32) return false;
  if (op == Op::kConv) return is_static({shape.begin() + 1, shape.end() - 1});
  return op == Op::kMatMul || op == Op::kAttention;
}

// A right factor that is the same throughout the batch can be packed once.
TensorRef without_repeats(TensorRef b) {
  const int batch_axes = b.rank() - 2;
  for (int axis = 0; axis < batch_axes; ++axis) {
    if (b.size(axis) != 1 && b.stride(axis) != 0) return b;
  }
  // An empty batch may have no memory behind it.
  if (!b.is_constant()) return b;
  b.shape.erase(b.shape.begin(), b.shape.begin() + batch_axes);
  b.strides.erase(b.strides.begin(), b.strides.begin() + batch_axes);
  return b;
}

std::vector<Step> select_matmul(const Operation& operation) {
  StepList list{operation.origin};
  Step step = kernel_step(operation, "matmul");
  TensorRef& a = step.inputs[0];
  if (a.dtype != DType::kFloat32 && !(has_pair_rows(a) && has_pair_rows(step.inputs[1]))) {
    a = list.dense_copy(a, DType::kFloat32);
  }
  step.inputs[1] = without_repeats(step.inputs[1]);
  list.add_with_epilogue(std::move(step), 2, is_half(operation.inputs[1].dtype));
  return std::move(list.steps);
}

}  // namespace

bool takes(const Node& node) {
  if (is_bottleneck(node.op, node.attributes)) return true;
  if (node.inputs.size() < 2 || (node.op == Op::kAttention && !node.program.empty())) return false;
  return has_kernel(node.op, node.inputs[1].dtype(), node.inputs[1].shape());
}

LayoutRules layout_rules(const Node& node) {
  if (node.op == Op::kCustom) return bottleneck_layout_rules(node);
  if (node.op == Op::kConv) return conv_layout_rules(node);
  const Ints order = identity_order(node.inputs[0].rank());
  if (node.op == Op::kAttention) return {};
  const bool is_copied = node.inputs[0].dtype() == DType::kFloat16;
  return {.inputs = {{order, is_copied ? Packing::kAny : Packing::kInner}},
          .outputs = {{order, Packing::kRows}}};
}

Graph after_fusion(const Graph& graph, const CompileOptions& options) {
  // Someone who is bisecting wants no rewrite that the limit does not count.
  return options.rewrite_limit >= 0 ? graph : join_bottlenecks(graph);
}

std::vector<Step> select(const Operation& operation, const CompileOptions& /*options*/) {
  if (is_bottleneck(operation.op, operation.attributes)) return select_bottleneck(operation);
  if (operation.inputs.size() < 2 ||
      !has_kernel(operation.op, operation.inputs[1].dtype, operation.inputs[1].shape)) {
    return {};
  }
  if (operation.op == Op::kConv) return select_conv(operation);
  if (operation.op == Op::kMatMul) return select_matmul(operation);
  return {kernel_step(operation, "attention")};
}

}  // namespace ingot::cpu::fast
