#include "compiler/plan/tensor_ref.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/ir/builder.h"

namespace ingot {

std::vector<Run> runs_of(const TensorRef& tensor, const Ints& axes) {
  std::vector<Run> runs;
  for (const int64_t axis : axes) {
    const Run run = {tensor.shape[axis], tensor.strides[axis]};
    if (run.size == 1) continue;
    if (!runs.empty() && runs.back().stride == run.size * run.stride) {
      runs.back() = {runs.back().size * run.size, run.stride};
    } else {
      runs.push_back(run);
    }
  }
  return runs;
}

TensorRef TensorRef::permuted(const Ints& axes) const {
  TensorRef result = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    result.shape[axis] = shape[axes[axis]];
    result.strides[axis] = strides[axes[axis]];
  }
  return result;
}

TensorRef TensorRef::sliced(int axis, const Size& start, const Size& count,
                            const Size& step) const {
  axis = normalize_axis(axis, rank());
  TensorRef result = *this;
  result.offset = offset + start * strides[axis];
  result.shape[axis] = count;
  result.strides[axis] = strides[axis] * step;
  return result;
}

TensorRef TensorRef::broadcast(const Shape& to) const {
  TensorRef result = *this;
  result.shape = to;
  result.strides.assign(to.size(), 0);
  for (int back = 1; back <= rank(); ++back) {
    if (size(-back) != 1) result.strides.at(to.size() - back) = stride(-back);
  }
  return result;
}

std::optional<TensorRef> TensorRef::reshaped(const Shape& to) const {
  TensorRef result = *this;
  result.shape = to;
  result.strides = dense_strides(to, {});
  if (element_count(shape) == 0) return result;

  // From the innermost outward, each new axis takes a factor of the current run.
  std::vector<Run> runs = runs_of(*this, identity_order(rank()));
  Run current{1, 1};
  for (int axis = static_cast<int>(to.size()) - 1; axis >= 0; --axis) {
    if (current.size == 1 && to[axis] != 1 && !runs.empty()) {
      current = runs.back();
      runs.pop_back();
    }
    result.strides[axis] = current.stride;
    current.stride = current.stride * to[axis];
    const std::optional<Size> rest = divide_exactly(current.size, to[axis]);
    // The element counts are equal, so the last run must divide even where that cannot be proved.
    if (!rest && !runs.empty()) return std::nullopt;
    current.size = rest.value_or(1);
  }
  return result;
}

Ints TensorRef::order() const {
  // Axes of size one and broadcast axes say nothing about the layout, so they keep their places.
  Ints places;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != 0) places.push_back(axis);
  }
  // A hint of one would hide which of two axes is the outer.
  const auto spread = [](const Symbol& symbol) { return Size(std::max<int64_t>(symbol.hint, 2)); };
  Ints distances;
  for (const Size& stride : strides) distances.push_back(stride.substitute(spread).value());
  Ints sorted = places;
  std::stable_sort(sorted.begin(), sorted.end(),
                   [&](int64_t a, int64_t b) { return distances[a] > distances[b]; });
  Ints result = identity_order(rank());
  for (size_t i = 0; i < places.size(); ++i) result[places[i]] = sorted[i];
  return result;
}

bool TensorRef::is_dense(const Ints& order) const {
  if (element_count(shape) == 0) return true;
  const std::vector<Run> runs = runs_of(*this, order.empty() ? identity_order(rank()) : order);
  return runs.empty() || (runs.size() == 1 && runs[0].stride == 1);
}

std::optional<Size> TensorRef::row_pitch(const Ints& order) const {
  if (rank() == 0) return 1;
  const Ints axes = order.empty() ? identity_order(rank()) : order;
  const Size& width = shape[axes.back()];
  if (element_count(shape) == 0) return width;
  if (width != 1 && strides[axes.back()] != 1) return std::nullopt;
  const std::vector<Run> runs = runs_of(*this, Ints(axes.begin(), axes.end() - 1));
  if (runs.size() > 1) return std::nullopt;
  return runs.empty() ? width : runs[0].stride;
}

bool TensorRef::is_aligned(int64_t elements) const {
  // Windows that step by one have two such axes, and so begin at every element.
  int contiguous_axes = 0;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == 1 || is_multiple_of(strides[axis], elements)) continue;
    if (strides[axis] != 1 || ++contiguous_axes > 1) return false;
  }
  return is_multiple_of(offset, elements);
}

Size TensorRef::extent() const {
  Size last = 0;
  for (int axis = 0; axis < rank(); ++axis) last = last + (shape[axis] - 1) * strides[axis];
  return last + 1;
}

std::string TensorRef::to_string() const {
  return fmt::format("{}{}:{}+{}", name_of(dtype), ingot::to_string(shape),
                     ingot::to_string(strides), offset.to_string());
}

Sizes dense_strides(const Shape& shape, const Ints& order) {
  Sizes strides(shape.size());
  Size stride = 1;
  for (int place = static_cast<int>(shape.size()) - 1; place >= 0; --place) {
    const int64_t axis = order.empty() ? place : order[place];
    strides[axis] = stride;
    stride = stride * shape[axis];
  }
  return strides;
}

TensorRef temporary(DType dtype, Shape shape, const Ints& order) {
  auto buffer = std::make_shared<Buffer>();
  buffer->bytes = element_count(shape) * size_of(dtype);
  Sizes strides = dense_strides(shape, order);
  return {std::move(buffer), dtype, 0, std::move(shape), std::move(strides)};
}

TensorRef constant_tensor(ConstantPtr constant) {
  const Shape shape(constant->shape.begin(), constant->shape.end());
  const DType dtype = constant->dtype;
  auto buffer = std::make_shared<Buffer>();
  buffer->storage = Storage::kConstant;
  buffer->bytes = static_cast<int64_t>(constant->byte_count());
  buffer->constant = std::move(constant);
  return {std::move(buffer), dtype, 0, shape, dense_strides(shape, {})};
}

}  // namespace ingot
