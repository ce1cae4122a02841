// Tensors once they have a place in memory.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/storage.h"
#include "compiler/ir/attributes.h"

namespace ingot {

// Two tensors share memory exactly when they point to the same Buffer.
struct Buffer {
  Storage storage = Storage::kArena;
  Size bytes;
  ConstantPtr constant;  // a constant's contents, or a state's initial ones
  std::string name;      // of a state
  int index = 0;         // of an input or an output
};
using BufferPtr = std::shared_ptr<const Buffer>;

// Neighbouring axes that step through memory as one.
struct Run {
  Size size;
  Size stride;
};

// A strided view of a buffer. Strides are never negative, and that of an axis of size one means
// nothing. An "order" lists axes from the outermost in memory to the innermost.
struct TensorRef {
  BufferPtr buffer;
  DType dtype = DType::kFloat32;
  Size offset;  // in elements, as the strides are
  Shape shape;
  Sizes strides;

  int rank() const { return static_cast<int>(shape.size()); }
  const Size& size(int axis) const { return shape.at(axis < 0 ? axis + rank() : axis); }
  const Size& stride(int axis) const { return strides.at(axis < 0 ? axis + rank() : axis); }
  bool is_constant() const { return buffer->storage == Storage::kConstant; }

  TensorRef permuted(const Ints& axes) const;
  TensorRef sliced(int axis, const Size& start, const Size& count, const Size& step = 1) const;
  TensorRef broadcast(const Shape& to) const;
  std::optional<TensorRef> reshaped(const Shape& to) const;  // none if that needs a copy

  Ints order() const;  // by the strides' hints, with ties left in place
  bool is_dense(const Ints& order) const;
  // The distance between rows, if the innermost axis is contiguous and the others act as one.
  std::optional<Size> row_pitch(const Ints& order) const;
  // Whether the offset and every stride but a contiguous axis's are multiples of `elements`.
  bool is_aligned(int64_t elements) const;
  Size extent() const;  // elements from the first to just past the last, if there are any

  std::string to_string() const;  // without the buffer
};

std::vector<Run> runs_of(const TensorRef& tensor, const Ints& axes);
Sizes dense_strides(const Shape& shape, const Ints& order);
// A new arena buffer, dense in `order` (row-major if empty). It is live from its first use to its
// last.
TensorRef temporary(DType dtype, Shape shape, const Ints& order = {});
TensorRef constant_tensor(ConstantPtr constant);

}  // namespace ingot
