// Views and layout rules, in terms of strides.
#pragma once

#include <optional>

#include "compiler/backend.h"

namespace ingot {

// Whether the back end runs `node`, as an Operation.
bool is_kernel(const Node& node);
// How many of its first operands an operation changes, and gives as its first results. As with a
// scatter's data, a back end's results already hold them, and it receives only the other operands.
inline constexpr Key<int> kUpdatedInputs{"updated_inputs"};  // of an Op::kCustom
inline int updated_count(Op op, const Attributes& attributes) {
  return op == Op::kScatter ? 1 : attributes.get(kUpdatedInputs);
}
inline bool is_update(Value value) {
  return value.index < updated_count(value.op(), value.node->attributes);
}
// Views and bitcasts: nodes whose result can share their operand's memory.
bool is_alias(const Node& node);
// Those that show every element of their operand exactly once.
bool is_rearrangement(const Node& node);

// Where an alias's result lies, given its operand's place. None if that needs a copy.
std::optional<TensorRef> apply_view(const Node& view, const TensorRef& operand);
// Where a rearrangement's operand has to lie for its result to lie at `result`.
std::optional<TensorRef> undo_view(const Node& view, const TensorRef& result);

// Where each part of a concatenation lies within `whole`.
std::vector<TensorRef> concat_slices(const Node& concat, const TensorRef& whole);

bool is_empty(const Shape& shape);  // for every value of the symbols
bool is_broadcast(const TensorRef& tensor);
bool is_same_place(const TensorRef& a, const TensorRef& b);
TensorRef without_broadcast(TensorRef tensor);  // stretched axes get size one

bool satisfies(const TensorRef& tensor, const LayoutRule& rule);
// Whether walking `tensor` in `order` moves along its innermost axis first.
bool follows(const TensorRef& tensor, const Ints& order);

}  // namespace ingot
