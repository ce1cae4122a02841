#include "backends/cpu/compile/decode.h"

#include <algorithm>

#include "backends/cpu/compile/fast.h"
#include "backends/cpu/compile/fast_steps.h"
#include "backends/cpu/compile/steps.h"
#include "backends/cpu/run/decode/narrow_product.h"
#include "backends/cpu/run/decode/one_query.h"
#include "compiler/ir/builder.h"

namespace ingot::cpu::decode {
namespace {

constexpr int kQuantizedInputs = 4;

bool has_packable_codes(const Node& product) {
  const auto weights = std::span(product.inputs).subspan(1, kQuantizedInputs - 1);
  const auto is_packable = [](Value x) {
    return x.op() == Op::kConstant && element_count(x.shape()) != 0;
  };
  const Value scales = product.inputs[2];
  return std::ranges::all_of(weights, is_packable) &&
         (scales.dtype() == DType::kFloat16 || scales.dtype() == DType::kFloat32) &&
         is_multiple_of(product.inputs[0].size(-1), scales.size(1).value() * kRunLength);
}

bool has_half_weights(const Step& product) {
  const TensorRef& weights = product.inputs[1];
  return weights.is_constant() && weights.rank() == 2 && is_static(weights.shape) &&
         element_count(weights.shape) != 0 && is_multiple_of(weights.size(1), kRunLength) &&
         fast::as_matrix(product.inputs[0]);
}

bool is_one_query(const Operation& attention) {
  const auto has_whole_rows = [](const TensorRef& cache) {
    return cache.stride(3) == 1 && is_multiple_of(cache.size(3), kOneQueryColumns) &&
           compute_type(cache.dtype) == DType::kFloat32;
  };
  const bool is_masked = attention.op == Op::kAttention &&
                         (attention.inputs.size() > 3 || attention.get(attr::kCausal));
  return !is_masked && attention.inputs[0].size(2) == 1 && has_whole_rows(attention.inputs[1]) &&
         has_whole_rows(attention.inputs[2]);
}

std::vector<Step> select_quantized(const Operation& operation) {
  fast::StepList list{operation.origin};
  Step step = kernel_step(operation, "matmul_quantized");
  TensorRef& a = step.inputs[0];
  if (!fast::as_matrix(a)) a = list.dense_copy(a, DType::kFloat32);
  list.add_with_epilogue(std::move(step), kQuantizedInputs, /*is_late=*/true);
  return std::move(list.steps);
}

// The step is that of the ordinary kernel, which takes over on some processors.
std::vector<Step> select_half(const Operation& operation, const CompileOptions& options) {
  std::vector<Step> steps = fast::select(operation, options);
  Step& product = steps.back();
  if (product.kernel == "matmul" && has_half_weights(product)) {
    product.kernel = product.label = "matmul_half";
  }
  return steps;
}

}  // namespace

bool takes(const Node& node) {
  if (node.op != Op::kRangedAttention && node.op != Op::kQuantizedMatMul) return false;
  if (compute_type(node.inputs[0].dtype()) != DType::kFloat32) return false;
  return node.op == Op::kRangedAttention ? node.program.empty() : has_packable_codes(node);
}

LayoutRules layout_rules(const Node& node) {
  if (node.op == Op::kRangedAttention) return {};
  const Ints order = identity_order(node.inputs[0].rank());
  return {.inputs = {{order, Packing::kAny}}, .outputs = {{order, Packing::kRows}}};
}

std::vector<Step> select(const Operation& operation, const CompileOptions& options) {
  switch (operation.op) {
    case Op::kQuantizedMatMul: return select_quantized(operation);
    case Op::kMatMul:
      if (!is_half(operation.inputs[1].dtype)) return {};
      return select_half(operation, options);
    case Op::kAttention:
      if (!is_one_query(operation)) return {};
      [[fallthrough]];
    case Op::kRangedAttention:
      return {
          kernel_step(operation, is_one_query(operation) ? "attention_one_query" : "attention")};
    default: return {};
  }
}

}  // namespace ingot::cpu::decode
