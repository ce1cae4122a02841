// Turns tensors that share memory, and writes to them, into SSA values.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compiler/frontend/source.h"
#include "compiler/ir/builder.h"

namespace ingot::frontend {

// The memory behind a tensor and all its views.
struct Storage {
  Value contents;  // in the shape of the tensor that was made with it
  const TensorMeta* meta = nullptr;
  int version = 0;
  bool outlives_call = false;  // an input or a buffer

  // A view that only PyTorch understands has a storage of its own. A write to either of the two
  // cannot be carried to the other, which must then never be read again.
  std::vector<std::weak_ptr<Storage>> entangled;
  std::string lost_because;
};

// A source tensor: a storage, seen through a chain of views.
class Alias {
 public:
  Alias() = default;
  // A tensor with memory of its own.
  Alias(Value value, const TensorMeta& meta);

  // `value` must come from this tensor's current value, or from its storage's contents, through
  // views, bitcasts and gathers alone.
  Alias view(Value value, const TensorMeta& meta) const;
  void entangle_with(const Alias& other) const;

  Value read(Builder& builder);
  void write(Builder& builder, Value value);
  // Supplies the current value, as computed some other way.
  void remember(Value value) { value_ = value; }

  const TensorMeta& meta() const { return *meta_; }
  Storage& storage() const { return *storage_; }

 private:
  std::shared_ptr<Storage> storage_;
  std::vector<const Node*> chain_;  // each is applied to what the one before it gives
  const TensorMeta* meta_ = nullptr;
  Value value_;  // up to date if `version_` is the storage's
  int version_ = 0;
};

}  // namespace ingot::frontend
