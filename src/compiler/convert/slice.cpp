// Views of part of a tensor, and the operators that replace such a part.
#include <algorithm>

#include "compiler/convert/table.h"
#include "compiler/frontend/alias.h"

namespace ingot::frontend {
namespace {

// Python's rule for a slice's bound: from the end if negative, then clamped.
Size clamped_bound(const Size& bound, const Size& length) {
  constexpr int64_t kBeyondAnyAxis = int64_t{1} << 60;
  if (known_less_equal(kBeyondAnyAxis, bound)) return length;
  if (known_less_equal(bound, -kBeyondAnyAxis)) return 0;
  Size from_start = min(bound, length);
  if (known_less_equal(0, bound)) return from_start;
  const Size from_end = max(bound + length, 0);
  return known_less(bound, 0) ? from_end : choose(is_less_equal(0, bound), from_start, from_end);
}

Tensor slice_between(const Tensor& x, int axis, const Size& start, const Size& end,
                     const Size& step = 1) {
  const Size first = clamped_bound(start, x.size(axis));
  const Size span = max(clamped_bound(end, x.size(axis)) - first, 0);
  return x.slice(axis, first, ceil_div(span, step), step);
}

Tensor slice(Call& c) {
  const Tensor x = c.self();
  return slice_between(x, x.axis(c.integer("dim", 0)), c.size("start", 0),
                       c.size("end", kUnbounded), c.size("step", 1));
}

Size from_start(const Size& index, const Size& length) {
  return index + length * is_less_equal(index, -1);
}

Size checked_index(Builder& builder, const Size& index, const Size& length) {
  Size position = from_start(index, length);
  builder.require_at_least_zero(
      min(position, length - 1 - position),
      fmt::format("index {} is out of range for size {}", index.to_string(), length.to_string()));
  return position;
}

Tensor select(Call& c) {
  const Tensor x = c.self();
  const int axis = x.axis(c.integer("dim"));
  return x.select(axis, checked_index(c.builder(), c.size("index"), x.size(axis)));
}

Tensor narrow(Call& c) {
  const Tensor x = c.self();
  const int axis = x.axis(c.integer("dim"));
  const Size& length = x.size(axis);
  const Size count = c.size("length");
  Size start;
  if (c.operand("start").is_tensor()) {
    const Tensor given = c.as("start", DType::kInt64);
    start = c.read_count(where(given < 0, given + given.scalar_size(length), given), length);
  } else {
    start = from_start(c.size("start"), length);
  }
  c.builder().require_at_least_zero(min(start, length - start - count),
                                    "narrow reaches outside its tensor");
  return x.slice(axis, start, count);
}

Tensor diagonal(Call& c) {
  return c.self().diagonal(c.integer("offset", 0), c.integer("dim1", 0), c.integer("dim2", 1));
}

Tensor unfold(Call& c) {
  const Tensor x = c.self().at_least_1d();
  const Tensor windows = c.wrap(
      c.builder().windows(x.value(), c.integer("dimension"), c.size("size"), c.size("step")));
  return c.self().rank() == 0 ? windows.select(0, 0) : windows;
}

Tensors split_into(const Tensor& x, int axis, const Sizes& sizes) {
  Tensors parts;
  Size start;
  for (const Size& size : sizes) {
    x.builder().require_at_least_zero(size,
                                      "a tensor is split into another number of parts than "
                                      "when it was exported");
    parts.push_back(x.slice(axis, start, size));
    start = start + size;
  }
  x.builder().require_equal(start, x.size(axis), "a split's total and its tensor's size");
  return parts;
}

// The number of parts is fixed by the export, and the last takes what is left.
Tensors split_evenly(Call& c, int axis, const Size& size) {
  const Tensor x = c.self();
  Sizes sizes(std::max<size_t>(c.result_count(), 1), size);
  sizes.back() = x.size(axis) - size * (static_cast<int64_t>(sizes.size()) - 1);
  if (sizes.size() > 1 && x.size(axis) != 0) {
    c.builder().require_at_least_zero(sizes.back() - 1, "a split gives fewer parts than exported");
  }
  c.builder().require_at_least_zero(size - sizes.back(), "a split gives more parts than exported");
  return split_into(x, axis, sizes);
}

Tensors split(Call& c) {
  const int axis = c.self().axis(c.integer("dim", 0));
  if (c.operand(1).kind == Operand::Kind::kList) return split_into(c.self(), axis, c.sizes(1));
  return split_evenly(c, axis, c.size(1));
}

Tensors chunk(Call& c) {
  const int axis = c.self().axis(c.integer("dim", 0));
  return split_evenly(c, axis, ceil_div(c.self().size(axis), c.size("chunks")));
}

// Where to split may also come from a tensor, whose entries are then read at run time.
Sizes split_points(Call& c, const Size& length) {
  if (!c.operand(1).is_tensor()) return c.sizes(1);
  const Tensor given = c.tensor(1);
  const Tensor size = given.scalar_size(length);
  const Tensor points = clamp(where(given < 0, given + size, given), 0, size);
  Sizes sizes;
  for (int64_t i = 0; i + 1 < c.result_count(); ++i)
    sizes.push_back(c.read_count(points.select(0, i), length));
  return sizes;
}

Tensors split_like_numpy(Call& c, int axis) {
  const Tensor x = c.self();
  if (c.operand(1).is_number()) {
    const int64_t count = c.integer(1);
    Sizes sizes;
    for (int64_t i = 0; i < count; ++i)
      sizes.push_back(floor_div(x.size(axis) + count - 1 - i, count));
    return split_into(x, axis, sizes);
  }
  Tensors parts;
  Size start;
  for (const Size& end : join(split_points(c, x.size(axis)), {kUnbounded})) {
    parts.push_back(slice_between(x, axis, start, end));
    start = end;
  }
  return parts;
}

Tensors unbind(Call& c) {
  const Tensor x = c.self();
  const int axis = x.axis(c.integer("dim", 0));
  Tensors parts = split_into(x, axis, Sizes(c.result_count(), 1));
  for (Tensor& part : parts) part = part.squeeze(axis);
  return parts;
}

// `self` with the view that `kView` takes of it replaced by `src`.
template <Tensor (*kView)(Call&)>
Tensor replace_view(Call& c) {
  const Operand& self = c.operand(0);
  const Tensor part = kView(c);
  const Alias whole(self.value, *self.meta);
  whole.storage().outlives_call = self.value.op() == Op::kState;
  const Tensor source = c.as("src", part.dtype()).broadcast(part.shape());
  whole.view(part.value(), *self.meta).write(c.builder(), source.value());
  return c.wrap(whole.storage().contents);
}

}  // namespace

void add_slice_converters(ConverterTable& table) {
  table.add_view("slice", slice);
  table.add_view("select", select);
  table.add_view("narrow", narrow);
  table.add_view("diagonal", diagonal);
  table.add_view("linalg_diagonal", [](Call& c) {
    return c.self().diagonal(c.integer("offset", 0), c.integer("dim1", -2), c.integer("dim2", -1));
  });
  table.add_view("unfold", unfold);

  table.add_view("split unsafe_split split_with_sizes unsafe_split_with_sizes", split);
  table.add_view("chunk unsafe_chunk", chunk);
  table.add_view("unbind", unbind);
  table.add_view("tensor_split", [](Call& c) { return split_like_numpy(c, c.integer("dim", 0)); });
  table.add_view("hsplit",
                 [](Call& c) { return split_like_numpy(c, c.self().rank() > 1 ? 1 : 0); });
  table.add_view("vsplit", [](Call& c) { return split_like_numpy(c, 0); });
  table.add_view("dsplit", [](Call& c) { return split_like_numpy(c, 2); });

  table.add("slice_scatter", replace_view<slice>);
  table.add("select_scatter", replace_view<select>);
  table.add("diagonal_scatter", replace_view<diagonal>);
}

}  // namespace ingot::frontend
