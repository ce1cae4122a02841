// Finds layers between dequantise and quantise nodes, as convert/quantized.cpp spells those.
#include <algorithm>
#include <cmath>

#include "compiler/passes/patterns.h"
#include "compiler/quantize/codes.h"
#include "compiler/quantize/weight_set.h"

namespace ingot {
namespace {

using enum ScalarFn;

// (codes - zero) * step, where a step of one and a zero of zero are unset.
struct Dequantized {
  Value codes;
  Value step;
  Value zero;
};

std::optional<Dequantized> as_dequantized(Value value) {
  Dequantized found;
  if (is(value, kMul)) {
    found.step = operand(value, 1);
    value = operand(value);
  }
  if (is(value, kSub)) {
    found.zero = operand(value, 1);
    value = operand(value);
  }
  if (!is(value, kCast) || !is_byte(operand(value).dtype())) return std::nullopt;
  found.codes = operand(value);
  return found;
}

std::optional<double> number_or(Value value, double absent) {
  return value ? literal_value(value) : absent;
}

// One step and one zero for the whole tensor, which views and max pools may have moved since.
std::optional<Dequantized> as_activation(Builder& b, Value value) {
  const Node& node = *value.node;
  if (passes_codes(node) && node.inputs.size() == 1) {
    std::optional<Dequantized> found = as_activation(b, node.inputs[0]);
    const bool keeps_order = found && number_or(found->step, 1).value_or(0) > 0;
    if (!found || (node.op == Op::kPool && !keeps_order)) return std::nullopt;
    found->codes = on_codes(b, node, {found->codes});
    return found;
  }
  std::optional<Dequantized> found = as_dequantized(value);
  if (!found) return std::nullopt;
  for (Value* number : {&found->step, &found->zero}) {
    if (!*number) continue;
    if (!varies_only_along(*number, -1)) return std::nullopt;
    *number = b.reshape(compact(b, *number), {});
  }
  return found;
}

// A step for each row, and whole numbers in float32.
struct RowsOfCodes {
  Value whole;
  Value steps;
};

std::optional<RowsOfCodes> as_weight(Builder& b, Value value, int row_axis = 0) {
  const Node& node = *value.node;
  if (node.op == Op::kPermute || node.op == Op::kReshape) {
    const std::optional<int> axis = axis_before(node, row_axis);
    std::optional<RowsOfCodes> found = axis ? as_weight(b, node.inputs[0], *axis) : std::nullopt;
    if (found) found->whole = reapply(b, node, found->whole);
    return found;
  }
  const std::optional<Dequantized> found = as_dequantized(value);
  if (!found || !found->step || !varies_only_along(found->step, row_axis)) return std::nullopt;
  return RowsOfCodes{operand(value), as_vector(b, found->step, row_axis)};
}

bool is_code(double number, DType dtype) {
  const double least = dtype == DType::kInt8 ? INT8_MIN : 0;
  return number == std::trunc(number) && number >= least && number <= least + UINT8_MAX;
}

struct Int8Rows {
  ConstantPtr codes;
  ConstantPtr sums;  // float32
};

// None if a zero point takes a weight out of int8's range.
std::optional<Int8Rows> as_int8(const Constant& whole) {
  const int64_t rows = whole.shape[0];
  const auto codes = allocate_constant(DType::kInt8, whole.shape);
  auto* next = reinterpret_cast<int8_t*>(codes->storage.get());
  std::vector<float> sums(rows);
  std::vector<float> row(whole.element_count() / rows);
  for (int64_t n = 0; n < rows; ++n) {
    read_row(whole, n, row);
    for (const float x : row) {
      if (!is_code(x, DType::kInt8)) return std::nullopt;
      *next++ = static_cast<int8_t>(x);
      sums[n] += x;
    }
  }
  return Int8Rows{codes, copy_constant(DType::kFloat32, {rows}, sums.data())};
}

// Methods that share a weight share its codes.
struct KnownWeights {
  WeightSet weights;
  std::map<Value, std::optional<Int8Rows>> rows;
};

Value integer_product(Rewriter& b, const Node& node, KnownWeights& known,
                      const CompileOptions& options) {
  if (!suits_integers(node) || !b.is_constant(node.inputs[1])) return {};
  const std::optional<Dequantized> x = as_activation(b, node.inputs[0]);
  const std::optional<RowsOfCodes> weight = x ? as_weight(b, node.inputs[1]) : std::nullopt;
  if (!x || !weight) return {};
  const double zero = number_or(x->zero, 0).value_or(NAN);
  if (reads_padding(node) && !is_code(zero, x->codes.dtype())) return {};

  const Value whole = known.weights.identify(weight->whole);
  if (!whole) return {};
  const auto [entry, is_new] = known.rows.try_emplace(whole);
  std::optional<Int8Rows>& rows = entry->second;
  if (is_new) rows = as_int8(*compute(whole, options));
  if (!rows) return {};

  const Value scales = x->step ? b.apply(kMul, {weight->steps, x->step}) : weight->steps;
  Value shifts;
  if (x->zero) {
    const Value sums = b.apply(kMul, {b.constant(rows->sums), b.apply(kNeg, {x->zero})});
    shifts = b.apply(kMul, {sums, scales});
  }
  return integer_layer(b, node, x->codes, zero, b.constant(rows->codes), scales, shifts);
}

// Quantising what was dequantised in the same way, as on both sides of a max pool or a view.
Value round_trip(Rewriter& b, const Node& node) {
  const DType dtype = node.results[0].dtype;
  if (!is(node.result(), kCast) || !is_byte(dtype)) return {};
  const double least = dtype == DType::kInt8 ? INT8_MIN : 0;
  const auto top = with_literal(node.inputs[0], kMin);
  const auto bottom = top ? with_literal(top->other, kMax) : std::nullopt;
  if (!top || !bottom || bottom->number != least || top->number != least + UINT8_MAX) return {};
  const WithLiteral shifted =
      with_literal(bottom->other, kAdd).value_or(WithLiteral{bottom->other, 0});
  if (!is(shifted.other, kRound)) return {};
  const std::optional<WithLiteral> scaled = with_literal(operand(shifted.other), kMul);
  const std::optional<Dequantized> x = scaled ? as_activation(b, scaled->other) : std::nullopt;
  if (!scaled || !x || x->codes.dtype() != dtype) return {};
  const bool is_same = is_close(number_or(x->step, 1).value_or(0) * scaled->number, 1) &&
                       number_or(x->zero, 0) == shifted.number && is_code(shifted.number, dtype);
  return is_same ? x->codes : Value{};
}

}  // namespace

Rewrites recognize_quantized_layers(const CompileOptions& options) {
  return {{"integer product",
           [&options, known = std::make_shared<KnownWeights>()](Rewriter& b, const Node& node) {
             return integer_product(b, node, *known, options);
           }},
          {"round trip of codes", round_trip}};
}

}  // namespace ingot
