#include "compiler/lower/strides.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/ir/builder.h"

namespace ingot {
namespace {

std::optional<TensorRef> reshaped(const TensorRef& tensor, const Shape& shape) {
  if (auto result = tensor.reshaped(shape)) return result;
  // The two shapes may be known to match only through a guard, as [n] and [n / 2, 2] are.
  if (!is_empty(shape) && !tensor.is_dense(identity_order(tensor.rank()))) return std::nullopt;
  TensorRef result = tensor;
  result.shape = shape;
  result.strides = dense_strides(shape, identity_order(result.rank()));
  return result;
}

TensorRef windows(const Node& view, TensorRef tensor) {
  const int axis = view.get(attr::kAxis);
  const Size stride = tensor.stride(axis);
  tensor.strides[axis] = stride * view.get(attr::kStep).front();
  tensor.strides.push_back(stride);
  tensor.shape = view.results.front().shape;
  return tensor;
}

TensorRef with_dtype(TensorRef tensor, DType dtype) {
  tensor.dtype = dtype;
  return tensor;
}

bool moves_along(const TensorRef& tensor, int64_t axis) {
  return tensor.shape[axis] != 1 && tensor.strides[axis] != 0;
}

bool is_packed(const TensorRef& tensor, const LayoutRule& rule) {
  if (rule.packing == Packing::kAny || tensor.rank() == 0) return true;
  const Ints order = rule.order.empty() ? identity_order(tensor.rank()) : rule.order;
  switch (rule.packing) {
    case Packing::kDense: return tensor.is_dense(order);
    case Packing::kRows: return tensor.row_pitch(order).has_value();
    default: return tensor.shape[order.back()] == 1 || tensor.strides[order.back()] == 1;
  }
}

}  // namespace

bool is_kernel(const Node& node) {
  switch (node.op) {
    case Op::kInput:
    case Op::kConstant:
    case Op::kState:
    case Op::kConcat:
    case Op::kReadSize:
    case Op::kHostCall:
    case Op::kIf:
    case Op::kWhile: return false;
    default: return !is_alias(node);
  }
}

bool is_alias(const Node& node) {
  return is_view(node.op) || node.op == Op::kBitcast;
}

bool is_rearrangement(const Node& node) {
  return node.op == Op::kReshape || node.op == Op::kPermute || node.op == Op::kBitcast;
}

std::optional<TensorRef> apply_view(const Node& view, const TensorRef& operand) {
  const TensorType& type = view.results.front();
  switch (view.op) {
    case Op::kReshape: return reshaped(operand, type.shape);
    case Op::kPermute: return operand.permuted(view.get(attr::kAxes));
    case Op::kBroadcast: return operand.broadcast(type.shape);
    case Op::kWindows: return windows(view, operand);
    case Op::kBitcast: return with_dtype(operand, type.dtype);
    case Op::kSlice: {
      const int axis = view.get(attr::kAxis);
      return operand.sliced(axis, view.get(attr::kStart).front(), type.shape[axis],
                            view.get(attr::kStep).front());
    }
    default: raise(INGOT_INTERNAL, "internal error: {} is not a view", name_of(view.op));
  }
}

std::optional<TensorRef> undo_view(const Node& view, const TensorRef& result) {
  switch (view.op) {
    case Op::kReshape: return reshaped(result, view.inputs[0].shape());
    case Op::kPermute: return result.permuted(inverse_permutation(view.get(attr::kAxes)));
    case Op::kBitcast: return with_dtype(result, view.inputs[0].dtype());
    default: return std::nullopt;
  }
}

std::vector<TensorRef> concat_slices(const Node& concat, const TensorRef& whole) {
  const int axis = concat.get(attr::kAxis);
  std::vector<TensorRef> slices;
  Size start = 0;
  for (Value part : concat.inputs) {
    slices.push_back(whole.sliced(axis, start, part.size(axis)));
    start = start + part.size(axis);
  }
  return slices;
}

bool is_empty(const Shape& shape) {
  return std::find(shape.begin(), shape.end(), Size(0)) != shape.end();
}

bool is_broadcast(const TensorRef& tensor) {
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] == 0) return true;
  }
  return false;
}

bool is_same_place(const TensorRef& a, const TensorRef& b) {
  if (a.buffer != b.buffer || a.offset != b.offset || a.shape != b.shape) return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] != 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

TensorRef without_broadcast(TensorRef tensor) {
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    // An axis that may be empty stays, for then there may be no element to read.
    if (tensor.strides[axis] == 0 && known_less(0, tensor.shape[axis])) tensor.shape[axis] = 1;
  }
  return tensor;
}

bool satisfies(const TensorRef& tensor, const LayoutRule& rule) {
  return is_packed(tensor, rule) && (rule.alignment <= 1 || tensor.is_aligned(rule.alignment));
}

bool follows(const TensorRef& tensor, const Ints& order) {
  const auto first = std::find_if(order.rbegin(), order.rend(),
                                  [&](int64_t axis) { return moves_along(tensor, axis); });
  if (first == order.rend()) return true;
  const int64_t stride = tensor.strides[*first].hint();
  return std::none_of(order.begin(), order.end(), [&](int64_t axis) {
    return moves_along(tensor, axis) && tensor.strides[axis].hint() < stride;
  });
}

}  // namespace ingot
