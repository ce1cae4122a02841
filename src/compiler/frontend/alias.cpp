#include "compiler/frontend/alias.h"

#include <algorithm>
#include <span>

#include "compiler/error.h"

namespace ingot::frontend {
namespace {

using Chain = std::span<const Node* const>;

Value replay(Builder& builder, const Node& step, Value parent) {
  if (step.inputs[0] == parent) return step.result();
  Node node = step;
  node.inputs[0] = parent;
  if (step.op != Op::kBitcast) node.results[0].dtype = parent.dtype();
  return builder.add(std::move(node)).result();
}

// Whether several elements of the view may be one element of its parent.
bool may_repeat(const Node& step) {
  return step.op == Op::kBroadcast || step.op == Op::kWindows || step.op == Op::kGather;
}

// Sends the parent's element numbers through the views, and scatters to the places that come out.
Value write_by_position(Builder& builder, Chain chain, Value parent, Value value) {
  const Size count = element_count(parent.shape());
  Value positions = builder.reshape(builder.iota(count), parent.shape());
  for (const Node* step : chain) {
    if (step->op != Op::kBitcast) positions = replay(builder, *step, positions);
  }
  const Value flat =
      builder.scatter(builder.reshape(parent, {count}), builder.bitcast(value, parent.dtype()),
                      {positions}, Reduction::kNone, false);
  return builder.reshape(flat, parent.shape());
}

// A scatter lets a back end update a large buffer in place; a concatenation fuses better.
Value write_slice(Builder& builder, const Node& slice, Value parent, Value value, bool in_place) {
  const int axis = slice.get(attr::kAxis);
  const Size& start = slice.get(attr::kStart)[0];
  const Size& step = slice.get(attr::kStep)[0];
  const Size& count = value.size(axis);
  if (step != 1 || in_place) {
    const Value changed =
        builder.scatter(builder.move_axis(parent, axis, 0), builder.move_axis(value, axis, 0),
                        {builder.iota(count, start, step)}, Reduction::kNone, false);
    return builder.move_axis(changed, 0, axis);
  }
  const Size rest = parent.size(axis) - start - count;
  std::vector<Value> parts;
  if (start != 0) parts.push_back(builder.slice(parent, axis, 0, start));
  parts.push_back(value);
  if (rest != 0) parts.push_back(builder.slice(parent, axis, start + count, rest));
  return builder.concat(std::move(parts), axis);
}

// What `parent` becomes when its view through `chain` is given `value`.
Value write_through(Builder& builder, Chain chain, Value parent, Value value, bool in_place) {
  if (chain.empty()) return value;
  const Node& step = *chain.front();
  if (may_repeat(step)) return write_by_position(builder, chain, parent, value);
  const Value child =
      write_through(builder, chain.subspan(1), replay(builder, step, parent), value, in_place);
  switch (step.op) {
    case Op::kReshape: return builder.reshape(child, parent.shape());
    case Op::kPermute: return builder.permute(child, inverse_permutation(step.get(attr::kAxes)));
    case Op::kBitcast: return builder.bitcast(child, parent.dtype());
    default: return write_slice(builder, step, parent, child, in_place);
  }
}

void lose_entangled(const Storage& storage, const Storage& written) {
  for (const auto& link : storage.entangled) {
    const auto other = link.lock();
    if (!other || other.get() == &written || !other->lost_because.empty()) continue;
    other->lost_because =
        "the model writes to memory that is shared through a view which only PyTorch can run; "
        "clone the tensor before writing to it";
    lose_entangled(*other, written);
  }
}

}  // namespace

Alias::Alias(Value value, const TensorMeta& meta)
    : storage_(std::make_shared<Storage>(Storage{value, &meta})), meta_(&meta), value_(value) {}

Alias Alias::view(Value value, const TensorMeta& meta) const {
  std::vector<const Node*> steps;
  Value from = value;
  while (from != value_ && from != storage_->contents) {
    expect(is_view(from.op()) || from.op() == Op::kBitcast || from.op() == Op::kGather,
           "a view's converter to add nothing but views");
    steps.push_back(from.node);
    from = from.node->inputs[0];
  }
  Alias result = *this;
  if (from != value_) result.chain_.clear();
  result.chain_.insert(result.chain_.end(), steps.rbegin(), steps.rend());
  result.meta_ = &meta;
  result.value_ = value;
  return result;
}

void Alias::entangle_with(const Alias& other) const {
  storage_->entangled.push_back(other.storage_);
  other.storage_->entangled.push_back(storage_);
}

Value Alias::read(Builder& builder) {
  if (!storage_->lost_because.empty()) refuse("{}", storage_->lost_because);
  if (version_ != storage_->version) {
    value_ = storage_->contents;
    for (const Node* step : chain_) value_ = replay(builder, *step, value_);
    version_ = storage_->version;
  }
  return value_;
}

void Alias::write(Builder& builder, Value value) {
  Storage& storage = *storage_;
  storage.contents = write_through(builder, chain_, storage.contents, value, storage.outlives_call);
  ++storage.version;
  lose_entangled(storage, storage);
  // Reading this view again need not go through the storage.
  if (std::none_of(chain_.begin(), chain_.end(), [](const Node* s) { return may_repeat(*s); })) {
    value_ = value;
    version_ = storage.version;
  }
}

}  // namespace ingot::frontend
