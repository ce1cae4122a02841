// Operators that copy elements into a new arrangement: joining, repeating, flipping, masking.
#include <algorithm>

#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

Tensors promoted_list(Call& c) {
  const DType dtype = c.common_dtype({0});
  Tensors parts = c.tensors(0);
  for (Tensor& part : parts) part = part.to(dtype);
  return parts;
}

// An empty vector may stand among tensors of any rank.
Tensor cat(Tensors parts, int axis) {
  const Tensor first = parts.at(0);
  std::erase_if(parts, [](const Tensor& part) { return part.shape() == Shape{0}; });
  return parts.empty() ? first : concat(parts, axis);
}

Tensors with_leading_axes(Tensors parts, int rank) {
  for (Tensor& part : parts) {
    if (part.rank() < rank) part = part.along(rank - part.rank(), rank);
  }
  return parts;
}

Tensors with_trailing_axes(Tensors parts, int rank) {
  for (Tensor& part : parts) {
    if (part.rank() < rank) part = part.along(0, rank);
  }
  return parts;
}

Tensor repeat_axis(const Tensor& x, int axis, const Size& times, bool each_element) {
  if (times == 1) return x;
  const int copies = each_element ? axis + 1 : axis;
  return x.unsqueeze(copies).broadcast_axis(copies, times).merge_axes(axis, axis + 2);
}

Tensor repeat(Call& c) {
  Sizes times = c.sizes(1);
  Tensor x = with_leading_axes({c.self()}, static_cast<int>(times.size()))[0];
  times.insert(times.begin(), x.rank() - times.size(), 1);
  for (int axis = 0; axis < x.rank(); ++axis) {
    x = x.size(axis) == 1 ? x.broadcast_axis(axis, times[axis])
                          : repeat_axis(x, axis, times[axis], false);
  }
  return x;
}

// Each position i, counts[i] times.
Tensor repeated_positions(Call& c, const Tensor& counts) {
  const Tensor wide = counts.to(DType::kInt64);
  const Size total = c.has("output_size") ? c.size("output_size") : c.read_count(wide.sum({0}));
  return search_sorted(wide.scan(Reduction::kSum, 0), wide.iota(total), true);
}

Tensor repeat_interleave(Call& c) {
  if (!c.has("self")) return repeated_positions(c, c.self()).to(c.self().dtype());
  const Tensor x = c.has("dim") ? c.self().at_least_1d() : c.self().flatten();
  const int axis = x.axis(c.integer("dim", 0));
  c.ignore({"output_size"});
  if (!c.operand("repeats").is_tensor()) return repeat_axis(x, axis, c.size("repeats"), true);
  return x.take(axis, repeated_positions(c, c.tensor("repeats").broadcast({x.size(axis)})));
}

Tensor roll_axis(const Tensor& x, int axis, const Size& shift) {
  const Size& length = x.size(axis);
  const Size moved = mod(shift, length);
  return concat({x.slice(axis, length - moved, moved), x.slice(axis, 0, length - moved)}, axis);
}

Tensor roll(Call& c) {
  const Sizes shifts = c.sizes("shifts");
  const Ints axes = c.integers("dims");
  Tensor x = c.self().at_least_1d();
  if (axes.empty()) return roll_axis(x.flatten(), 0, shifts.at(0)).reshape(x.shape());
  for (size_t i = 0; i < axes.size(); ++i) x = roll_axis(x, x.axis(axes[i]), shifts.at(i));
  return x;
}

Tensor flip(Call& c) {
  Tensor x = c.self().at_least_1d();
  for (const int64_t axis : c.integers("dims")) x = x.flip(x.axis(axis));
  return x;
}

Tensor rotate(Call& c) {
  const Ints axes = c.has("dims") ? c.integers("dims") : Ints{0, 1};
  Tensor x = c.self();
  const int first = x.axis(axes.at(0));
  const int second = x.axis(axes.at(1));
  const int64_t turns = c.integer("k", 1) & 3;
  if (turns == 1 || turns == 2) x = x.flip(second);
  if (turns >= 2) x = x.flip(first);
  return turns % 2 == 1 ? x.transpose(first, second) : x;
}

Tensor triangle(Call& c) {
  const Tensor x = c.self();
  const Tensor rows = x.iota(x.size(-2), c.size("diagonal", 0)).unsqueeze(1);
  const Tensor columns = x.iota(x.size(-1));
  return where(c.variant<bool>() ? rows <= columns : rows >= columns, x, 0);
}

Tensor embed_diagonal(const Tensor& x, int64_t offset, int64_t first, int64_t second) {
  const Tensor padded = x.pad(-1, std::max<int64_t>(offset, 0), std::max<int64_t>(-offset, 0));
  const Size& size = padded.size(-1);
  const Tensor matrices =
      where(x.iota(size, offset).unsqueeze(1) == x.iota(size), padded.unsqueeze(-2), 0);
  const int rows = matrices.axis(first);
  const int columns = matrices.axis(second);
  return matrices.move_axis(-2, rows - (rows > columns ? 1 : 0)).move_axis(-1, columns);
}

Tensor block_diagonal(Call& c) {
  Tensors blocks = with_leading_axes(promoted_list(c), 2);
  Size width;
  for (const Tensor& block : blocks) width = width + block.size(1);
  Size start;
  for (Tensor& block : blocks) {
    const Size end = start + block.size(1);
    block = block.pad(1, start, width - end);
    start = end;
  }
  return concat(blocks, 0);
}

Tensor cartesian_product(Call& c) {
  Tensors columns = c.tensors(0);
  if (columns.size() == 1) return columns[0];
  for (int i = 0; i < columns.size(); ++i) columns[i] = columns[i].along(i, columns.size());
  const Shape shape = broadcast_shape(columns);
  for (Tensor& column : columns) column = column.broadcast(shape).flatten();
  return stack(columns, 1);
}

Tensor pixel_shuffle(Call& c) {
  const Tensor x = c.self();
  const int64_t factor = c.integer(1);
  const int first = x.axis(-3);
  return x
      .reshape_axes(first, first + 1, {floor_div(x.size(first), factor * factor), factor, factor})
      .move_axis(-3, -1)
      .move_axis(-4, -3)
      .reshape_axes(first + 1, first + 5, {x.size(-2) * factor, x.size(-1) * factor});
}

Tensor pixel_unshuffle(Call& c) {
  const Tensor x = c.self();
  const int64_t factor = c.integer(1);
  const int first = x.axis(-3);
  const Shape blocks = {floor_div(x.size(-2), factor), factor, floor_div(x.size(-1), factor),
                        factor};
  return x.reshape_axes(first + 1, first + 3, blocks)
      .move_axis(-3, -4)
      .move_axis(-1, -3)
      .merge_axes(first, first + 3);
}

Tensor channel_shuffle(Call& c) {
  const Tensor x = c.self();
  const Size groups = c.size("groups");
  return x.reshape_axes(1, 2, {groups, floor_div(x.size(1), groups)})
      .transpose(1, 2)
      .merge_axes(1, 3);
}

Tensor difference(Call& c) {
  const DType dtype = c.common_dtype({0, "prepend", "append"});
  const int64_t order = c.integer("n", 1);
  const int axis = c.self().axis(c.integer("dim", -1));
  if (order == 0) return c.self();
  Tensors parts;
  for (const Slot slot : {Slot("prepend"), Slot(0), Slot("append")}) {
    if (c.has(slot)) parts.push_back(c.as(slot, dtype));
  }
  Tensor x = concat(parts, axis);
  for (int64_t i = 0; i < order; ++i) {
    const Size count = max(x.size(axis) - 1, 0);
    x = apply(dtype == DType::kBool ? ScalarFn::kXor : ScalarFn::kSub,
              x.slice(axis, x.size(axis) - count, count), x.slice(axis, 0, count));
  }
  return x;
}

void add_stacking(ConverterTable& table) {
  table.add("cat concat concatenate",
            [](Call& c) { return cat(promoted_list(c), c.integer("dim", 0)); });
  table.add("stack", [](Call& c) { return stack(promoted_list(c), c.integer("dim", 0)); });
  table.add("hstack", [](Call& c) {
    const Tensors parts = with_leading_axes(promoted_list(c), 1);
    return cat(parts, parts.at(0).rank() > 1 ? 1 : 0);
  });
  table.add("vstack row_stack",
            [](Call& c) { return cat(with_leading_axes(promoted_list(c), 2), 0); });
  table.add("column_stack",
            [](Call& c) { return cat(with_trailing_axes(promoted_list(c), 2), 1); });
  table.add("dstack", [](Call& c) {
    return cat(with_trailing_axes(with_leading_axes(promoted_list(c), 2), 3), 2);
  });
  table.add("block_diag", block_diagonal);
  table.add("cartesian_prod", cartesian_product);
}

}  // namespace

void add_join_converters(ConverterTable& table) {
  add_stacking(table);
  table.add("repeat tile", repeat);
  table.add("repeat_interleave", repeat_interleave);
  table.add("roll", roll);
  table.add("flip", flip);
  table.add("flipud", [](Call& c) { return c.self().flip(0); });
  table.add("fliplr", [](Call& c) { return c.self().flip(1); });
  table.add("rot90", rotate);
  table.add("pixel_shuffle", pixel_shuffle);
  table.add("pixel_unshuffle", pixel_unshuffle);
  table.add("channel_shuffle native_channel_shuffle", channel_shuffle);
  table.add("diff", difference);

  table.add("tril", triangle, false);
  table.add("triu", triangle, true);
  table.add("diag_embed", [](Call& c) {
    return embed_diagonal(c.self(), c.integer("offset", 0), c.integer("dim1", -2),
                          c.integer("dim2", -1));
  });
  table.add("diagflat", [](Call& c) {
    return embed_diagonal(c.self().flatten(), c.integer("offset", 0), 0, 1);
  });
  table.add("diag", [](Call& c) {
    const int64_t offset = c.integer("diagonal", 0);
    return c.self().rank() == 1 ? embed_diagonal(c.self(), offset, 0, 1)
                                : c.self().diagonal(offset, 0, 1);
  });
}

}  // namespace ingot::frontend
