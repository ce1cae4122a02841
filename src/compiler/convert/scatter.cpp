// Operators that write or accumulate at given indices along one axis.
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

Reduction reduction_named(const std::string& name) {
  if (name == "sum" || name == "add") return Reduction::kSum;
  if (name == "prod" || name == "multiply") return Reduction::kProduct;
  if (name == "amax" || name == "max") return Reduction::kMax;
  if (name == "amin" || name == "min") return Reduction::kMin;
  if (name == "mean") return Reduction::kMean;
  refuse("it asks for the unknown reduction '{}'", name);
}

Tensor identity_of(Reduction reduction, const Tensor& x) {
  if (reduction == Reduction::kMax) return x.lowest();
  if (reduction == Reduction::kMin) return x.highest();
  return x.scalar(reduction == Reduction::kProduct ? 1 : 0);
}

// The call's `reduce` and `include_self` take precedence over the table's reduction.
Tensor scatter_as_asked(Call& c, Tensor x, const Tensors& indices, const Tensor& updates) {
  const Reduction reduction =
      c.has("reduce") ? reduction_named(c.text("reduce")) : c.variant<Reduction>();
  const bool includes_self = c.flag("include_self", true);
  if (!includes_self) x = x.scatter(indices, identity_of(reduction, x));
  if (reduction != Reduction::kMean) return x.scatter(indices, updates, reduction);

  const Tensor wide = x.widened();
  const Tensor total = wide.scatter(indices, updates.widened(), Reduction::kSum);
  const Tensor counts =
      wide.full(x.shape(), includes_self ? 1 : 0).scatter(indices, wide.scalar(1), Reduction::kSum);
  const ScalarFn divide = is_float(x.dtype()) ? ScalarFn::kDiv : ScalarFn::kFloorDiv;
  return apply(divide, total, maximum(counts, 1)).to(x.dtype());
}

Tensor scatter(Call& c) {
  const Tensor x = c.self().at_least_1d();
  const int axis = x.axis(c.integer("dim"));
  const Tensor index = c.tensor("index").at_least_1d();
  Tensor updates = c.stored_as(3, x.dtype());
  if (index.count() == 0) {
    c.ignore({"reduce", "include_self"});
    return x;
  }
  Tensors indices;
  for (int other = 0; other < x.rank(); ++other) {
    indices.push_back(other == axis ? index : index.positions(other));
    if (updates.rank() == 0) continue;
    c.builder().require_at_least_zero(updates.size(other) - index.size(other),
                                      "scatter's index is larger than its source");
    updates = updates.slice(other, 0, index.size(other));
  }
  return scatter_as_asked(c, x, indices, updates);
}

// Whole slices go to the places that a vector of indices gives.
Tensor scatter_slices(Call& c) {
  const Tensor x = c.self().at_least_1d();
  const int axis = x.axis(c.integer("dim"));
  Tensor updates = c.tensor("source").at_least_1d().move_axis(axis, 0);
  if (c.has("alpha")) updates = updates * c.as("alpha", x.dtype());
  return scatter_as_asked(c, x.move_axis(axis, 0), {c.tensor("index").flatten()}, updates)
      .move_axis(0, axis);
}

Tensor index_fill(Call& c) {
  const Tensor x = c.self().at_least_1d();
  const int axis = x.axis(c.integer("dim"));
  return x.move_axis(axis, 0)
      .scatter({c.tensor("index").flatten()}, c.stored_as("value", x.dtype()), Reduction::kNone,
               true)
      .move_axis(0, axis);
}

Tensor put(Call& c) {
  const Reduction reduction = c.flag("accumulate") ? Reduction::kSum : Reduction::kNone;
  return c.self()
      .flatten()
      .scatter({c.tensor("index").flatten()}, c.tensor("source").flatten(), reduction, true)
      .reshape(c.self().shape());
}

// Each true element takes the next of the source's. A source that is too short is reported as an
// index out of range.
Tensor masked_scatter(Call& c) {
  const Shape shape = broadcast_shape({c.self(), c.tensor("mask")});
  const Tensor mask = c.as("mask", DType::kBool).broadcast(shape);
  const Tensor ranks = mask.flatten().to(DType::kInt64).scan(Reduction::kSum, 0).reshape(shape);
  return where(mask, c.tensor("source").flatten().pad(0, 1, 0).gather({ranks}), c.self());
}

Tensor max_unpool(Call& c) {
  const Shape size = c.sizes("output_size");
  c.ignore({"stride", "padding"});
  const int first = c.self().rank() - static_cast<int>(size.size());
  const auto as_rows = [&](const Tensor& x) {
    return x.merge_axes(first, x.rank()).merge_axes(0, first);
  };
  const Tensor values = as_rows(c.self());
  return values.full({values.size(0), element_count(size)}, 0)
      .scatter({values.positions(0), as_rows(c.tensor("indices"))}, values)
      .reshape(join(c.self().sizes(0, first), size));
}

}  // namespace

void add_scatter_converters(ConverterTable& table) {
  table.add("scatter scatter_reduce", scatter, Reduction::kNone);
  table.add("scatter_add", scatter, Reduction::kSum);
  table.add("index_copy index_reduce", scatter_slices, Reduction::kNone);
  table.add("index_add", scatter_slices, Reduction::kSum);
  table.add("index_fill", index_fill);
  table.add("put", put);
  table.add("masked_scatter", masked_scatter);
  table.add("max_unpool2d max_unpool3d", max_unpool);
}

}  // namespace ingot::frontend
