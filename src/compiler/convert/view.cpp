// Views that reshape or reorder a whole tensor, and conversions that may be views.
#include <algorithm>

#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"
#include "compiler/frontend/alias.h"
#include "compiler/frontend/eager_layout.h"

namespace ingot::frontend {
namespace {

// Fills in a size of -1.
Shape complete_shape(Shape shape, const Size& count) {
  const auto open = std::find(shape.begin(), shape.end(), Size(-1));
  if (open == shape.end()) return shape;
  *open = 1;
  const Size rest = element_count(shape);
  const auto exact = divide_exactly(count, rest);
  *open = exact ? *exact : floor_div(count, rest);
  return shape;
}

// Eager PyTorch copies where the strides allow no view.
Tensor reshaped(Call& c, const Tensor& result) {
  if (!c.layout_of(0).can_view_as(c.result_layout().sizes)) c.mark_as_copy();
  return result;
}

Tensor reshape(Call& c) {
  c.ignore({"stride"});
  return reshaped(c, c.self().reshape(complete_shape(c.sizes(1), c.self().count())));
}

Tensor view(Call& c) {
  const Tensor x = c.self();
  if (c.has("dtype")) return c.wrap(c.builder().bitcast(x.value(), c.dtype("dtype", x.dtype())));
  return x.reshape(complete_shape(c.sizes(1), x.count()));
}

Tensor flatten(Call& c) {
  const Tensor x = c.self().at_least_1d();
  return reshaped(
      c, x.merge_axes(x.axis(c.integer("start_dim", 0)), x.axis(c.integer("end_dim", -1)) + 1));
}

Tensor unflatten(Call& c) {
  const Tensor x = c.self();
  const int axis = x.axis(c.integer("dim"));
  return x.reshape_axes(axis, axis + 1, complete_shape(c.sizes("sizes"), x.size(axis)));
}

// A dynamic size stays, as the export assumed, and must then not be 1.
Tensor squeeze(Call& c) {
  const Tensor x = c.self().at_least_1d();
  Ints axes = c.has("dim") ? c.integers("dim") : identity_order(x.rank());
  for (int64_t& axis : axes) axis = x.axis(axis);

  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size& size = x.size(axis);
    const bool is_named = std::count(axes.begin(), axes.end(), axis) > 0;
    if (is_named && c.symbols().example(size) == 1) continue;
    if (is_named) {
      c.builder().require_at_least_zero(
          -is_equal(size, 1),
          "squeeze was exported for a size other than 1, and would now drop it");
    }
    shape.push_back(size);
  }
  return x.reshape(shape);
}

Tensor expand(const Tensor& x, Shape shape) {
  for (int back = 1; back <= std::min<int>(x.rank(), shape.size()); ++back) {
    Size& size = shape[shape.size() - back];
    if (size == -1) size = x.size(-back);
  }
  return x.broadcast(shape);
}

Tensor move_axes(Call& c) {
  const Tensor x = c.self().at_least_1d();
  const Ints sources = c.integers("source");
  const Ints destinations = c.integers("destination");
  Ints order(x.rank(), -1);
  for (size_t i = 0; i < sources.size(); ++i)
    order[x.axis(destinations.at(i))] = x.axis(sources[i]);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::count(order.begin(), order.end(), axis) > 0) continue;
    order.at(std::find(order.begin(), order.end(), -1) - order.begin()) = axis;
  }
  return x.permute(order);
}

Tensor reverse_axes(Call& c) {
  const Ints order = identity_order(c.self().rank());
  return c.self().permute({order.rbegin(), order.rend()});
}

Tensors each_tensor(Call& c) {
  return c.operand(0).is_tensor() ? Tensors{c.self()} : c.tensors(0);
}

Tensors at_least_rank(Call& c) {
  Tensors results = each_tensor(c);
  for (Tensor& x : results) {
    while (x.rank() < std::min(c.variant<int>(), 2)) x = x.unsqueeze(0);
    if (x.rank() < c.variant<int>()) x = x.unsqueeze(-1);
  }
  return results;
}

Tensors broadcast_together(Tensors tensors) {
  const Shape shape = broadcast_shape(tensors);
  for (Tensor& x : tensors) x = x.broadcast(shape);
  return tensors;
}

Tensors meshgrid(Call& c) {
  Tensors axes = c.tensors(0);
  const int rank = static_cast<int>(axes.size());
  const bool swaps = c.text("indexing") == "xy" && rank > 1;
  for (int i = 0; i < rank; ++i)
    axes[i] = axes[i].flatten().along(swaps && i < 2 ? 1 - i : i, rank);
  return broadcast_together(axes);
}

// A view only if nothing about the tensor changes.
Tensor convert_tensor(Call& c) {
  c.ignore({"dtype", "other"});
  const Tensor x = c.self();
  const bool changes = x.dtype() != c.result_dtype() || c.changes_device() ||
                       !c.layout_of(0).has_same_strides(c.result_layout());
  if (c.flag("copy") || changes) c.mark_as_copy();
  return x.to(c.result_dtype());
}

// Keeps the first elements in memory, and leaves any further ones unspecified.
Tensor resize(Call& c) {
  const Shape shape = c.operand(1).is_tensor() ? c.tensor(1).shape() : c.sizes(1);
  const EagerLayout layout = c.layout_of(0);
  const bool is_whole = c.operand(0).storage->contents.shape() == c.self().shape();
  const Size extra = element_count(shape) - c.self().count();
  if (!layout.is_dense() || c.result_layout().order() != identity_order(shape.size()) ||
      !(is_whole || known_less_equal(extra, 0))) {
    refuse("it resizes a tensor that does not fill its memory, or changes its layout");
  }
  if (!known_less_equal(extra, 0)) c.mark_as_copy();
  return c.self().permute(layout.order()).flatten().pad(0, 0, extra).reshape(shape);
}

// The storage's elements in the order that eager PyTorch keeps them.
Tensor storage_in_memory_order(Call& c, const Tensor& contents, int64_t& first_offset) {
  const EagerLayout layout(*c.operand(0).storage->meta, c.symbols());
  if (!layout.is_dense() || contents.dtype() != c.self().dtype()) {
    refuse("its tensor's memory has gaps, whose contents are unknown");
  }
  first_offset = layout.offset;
  return contents.permute(layout.order()).flatten();
}

// Where each element of the view lies in `memory`.
Tensor strided_positions(Call& c, const Tensor& memory, int64_t first_offset) {
  const Sizes sizes = c.sizes("size");
  const Sizes strides = c.sizes("stride");
  const Size start =
      (c.has("storage_offset") ? c.size("storage_offset") : c.offset_of(0)) - first_offset;
  Tensor positions = c.wrap(c.builder().from_size(start));
  Size last = start;
  for (int axis = 0; axis < sizes.size(); ++axis) {
    positions = positions + memory.iota(sizes[axis], 0, strides.at(axis)).along(axis, sizes.size());
    last = last + (sizes[axis] - 1) * strides[axis];
  }
  if (element_count(sizes) != 0) {
    c.builder().require_at_least_zero(min(start, memory.count() - 1 - last),
                                      "as_strided reaches memory outside its tensor");
  }
  return positions;
}

Tensor as_strided(Call& c) {
  int64_t first_offset = 0;
  const Tensor x = c.self();
  const Tensor contents = x.with(c.operand(0).storage->contents);
  const Tensor memory = storage_in_memory_order(c, contents, first_offset);
  return memory.gather({strided_positions(c, memory, first_offset)});
}

Tensor as_strided_scatter(Call& c) {
  const Tensor x = c.self();
  if (c.operand(0).storage->contents != x.value()) refuse("its tensor is a view of another");
  int64_t first_offset = 0;
  const Tensor memory = storage_in_memory_order(c, x, first_offset);
  const Ints order = c.layout_of(0).order();
  return memory.scatter({strided_positions(c, memory, first_offset)}, c.as("src", x.dtype()))
      .reshape(x.permute(order).shape())
      .permute(inverse_permutation(order));
}

void add_reshapes(ConverterTable& table) {
  table.add_view("view _unsafe_view", view);
  table.add_view("reshape _reshape_alias", reshape);
  table.add_view("view_as reshape_as",
                 [](Call& c) { return reshaped(c, c.self().reshape(c.tensor(1).shape())); });
  table.add_view("flatten", flatten);
  table.add_view("ravel", [](Call& c) {
    const EagerLayout layout = c.layout_of(0);
    if (!layout.is_dense() || layout.order() != identity_order(c.self().rank())) c.mark_as_copy();
    return c.self().flatten();
  });
  table.add_view("unflatten", unflatten);
  table.add_view("squeeze", squeeze);
  table.add_view("unsqueeze", [](Call& c) { return c.self().unsqueeze(c.integer("dim")); });
  table.add_view("atleast_1d", at_least_rank, 1);
  table.add_view("atleast_2d", at_least_rank, 2);
  table.add_view("atleast_3d", at_least_rank, 3);
  table.add_view("resize resize_as", resize);
}

void add_reorderings(ConverterTable& table) {
  table.add_view("permute", [](Call& c) { return c.self().permute(c.integers("dims")); });
  table.add_view("transpose swapaxes swapdims", [](Call& c) {
    return c.self().at_least_1d().transpose(c.integer(1), c.integer(2));
  });
  table.add_view("t numpy_T matrix_H", reverse_axes);
  table.add_view("mT mH adjoint", [](Call& c) {
    return c.self().rank() == 0 ? c.self() : c.self().transpose(-1, -2);
  });
  table.add_view("movedim moveaxis", move_axes);
  table.add_view("expand broadcast_to", [](Call& c) { return expand(c.self(), c.sizes(1)); });
  table.add_view("expand_as", [](Call& c) { return c.self().broadcast(c.tensor(1).shape()); });
  table.add_view("broadcast_tensors", [](Call& c) { return broadcast_together(c.tensors(0)); });
  table.add_view("meshgrid", meshgrid);
  table.add_view("as_strided", as_strided);
  table.add("as_strided_scatter", as_strided_scatter);
}

}  // namespace

void add_view_converters(ConverterTable& table) {
  add_reshapes(table);
  add_reorderings(table);
  const auto same = [](Call& c) { return c.self(); };
  table.add_view(
      "alias detach lift lift_fresh positive conj conj_physical resolve_conj resolve_neg real",
      same);
  table.add_view("to type_as contiguous", convert_tensor);
  table.add("_to_copy prims.convert_element_type", convert_tensor);
  table.add("clone _lazy_clone", same);
}

}  // namespace ingot::frontend
