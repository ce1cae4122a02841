// Reading and writing through tensors of indices, as Python's subscripts do.
#include <algorithm>

#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

bool is_mask(const Tensor& index) {
  return index.dtype() == DType::kBool || index.dtype() == DType::kUInt8;
}

// A subscript, rearranged for the IR, whose indices pick along a tensor's first axes.
class Subscript {
 public:
  Subscript(Call& c, const Tensor& x, const Tensors& given) {
    int axis = 0;
    for (const Tensor& index : given) {
      if (!index) {
        ++axis;
        continue;
      }
      for (const Tensor& each : is_mask(index) ? from_mask(c, x, axis, index) : Tensors{index}) {
        indices_.push_back(each);
        order_.push_back(x.axis(axis++));
      }
    }
    if (indices_.empty()) refuse("it has no index");
    // The indices' axes take the place of the axes that they pick along, if those are adjacent.
    const bool are_adjacent = order_.back() - order_.front() + 1 == order_.size();
    place_ = are_adjacent ? static_cast<int>(order_.front()) : 0;
    for (axis = 0; axis < x.rank(); ++axis) {
      if (std::count(order_.begin(), order_.end(), axis) == 0) order_.push_back(axis);
    }
  }

  Tensor read(const Tensor& x) const {
    const Tensor picked = x.permute(order_).gather(indices_, true);
    return picked.permute(result_order(x));
  }

  Tensor write(const Tensor& x, Tensor values, Reduction reduction) const {
    const Ints order = result_order(x);
    const int rank = static_cast<int>(order.size());
    while (values.rank() > rank) values = values.squeeze(0);
    values = values.along(rank - values.rank(), rank).permute(inverse_permutation(order));
    return x.permute(order_)
        .scatter(indices_, values, reduction, true)
        .permute(inverse_permutation(order_));
  }

 private:
  static Tensors from_mask(Call& c, const Tensor& x, int axis, const Tensor& mask) {
    if (mask.rank() == 0) refuse("it has a mask with no axes");
    for (int i = 0; i < mask.rank(); ++i) {
      c.builder().require_equal(mask.size(i), x.size(axis + i), "a mask's and its tensor's sizes");
    }
    return true_indices(c, mask.to(DType::kBool));
  }

  Ints result_order(const Tensor& x) const {
    const auto index_rank = static_cast<int>(broadcast_shape(indices_).size());
    Ints order = identity_order(index_rank + x.rank() - static_cast<int>(indices_.size()));
    std::rotate(order.begin(), order.begin() + index_rank, order.begin() + index_rank + place_);
    return order;
  }

  Tensors indices_;
  Ints order_;
  int place_ = 0;
};

// Where one mask takes the same values everywhere, no size depends on data.
Tensor put_by_mask(const Tensor& x, const Tensors& indices, const Tensor& values,
                   bool accumulates) {
  const auto is_set = [](const Tensor& index) { return static_cast<bool>(index); };
  if (std::count_if(indices.begin(), indices.end(), is_set) != 1) return {};
  const auto mask = std::find_if(indices.begin(), indices.end(), is_set);
  const auto axis = static_cast<int>(mask - indices.begin());
  const int trailing = x.rank() - axis - mask->rank();
  if (!is_mask(*mask) || (values.rank() > trailing && values.count() != 1)) return {};
  const Tensor fill = values.count() == 1 ? values.reshape({}) : values;
  return where(mask->to(DType::kBool).along(axis, x.rank()), accumulates ? x + fill : fill, x);
}

Tensor index_put(Call& c) {
  c.ignore({"unsafe"});
  const Tensor x = c.self();
  const Tensors indices = c.tensors("indices");
  const Tensor values = c.stored_as("values", x.dtype());
  const bool accumulates = c.flag("accumulate");
  if (const Tensor masked = put_by_mask(x, indices, values, accumulates)) return masked;
  return Subscript(c, x, indices)
      .write(x, values, accumulates ? Reduction::kSum : Reduction::kNone);
}

// The indices may be anything where the mask is false.
Tensors clamped_indices(Call& c) {
  Tensors indices = c.tensors("indices");
  for (int axis = 0; axis < indices.size(); ++axis) {
    Tensor& index = indices[axis];
    const Size& size = c.self().size(axis);
    if (index) index = clamp(index, index.scalar_size(-size), index.scalar_size(size - 1));
  }
  if (c.self().count() == 0) refuse("its tensor is empty");
  return indices;
}

Tensor masked_index(Call& c) {
  const Tensor x = c.self();
  return where(c.tensor("mask"), Subscript(c, x, clamped_indices(c)).read(x),
               c.stored_as("fill", x.dtype()));
}

Tensor masked_accumulate(Call& c) {
  const Tensor values = where(c.tensor("mask"), c.tensor("values"), 0);
  return Subscript(c, c.self(), clamped_indices(c)).write(c.self(), values, Reduction::kSum);
}

Tensor gather(Call& c) {
  Tensor x = c.self().at_least_1d();
  const Tensor index = c.tensor("index").at_least_1d();
  const int axis = x.axis(c.integer("dim"));
  if (index.count() == 0) return x.full(index.shape(), 0);
  for (int other = 0; other < x.rank(); ++other) {
    if (other == axis) continue;
    c.builder().require_at_least_zero(x.size(other) - index.size(other),
                                      "gather's index is larger than its tensor");
    x = x.slice(other, 0, index.size(other));
  }
  return x.take_along(axis, index);
}

Tensor take_along_dim(Call& c) {
  const Tensor x = c.has("dim") ? c.self() : c.self().flatten();
  const Tensor index = c.has("dim") ? c.tensor("indices") : c.tensor("indices").flatten();
  const int axis = x.axis(c.integer("dim", 0));
  return x.take_along(axis, where(index < 0, index + index.scalar_size(x.size(axis)), index));
}

Tensor index_select(Call& c) {
  const Tensor x = c.self().at_least_1d();
  return x.take(x.axis(c.integer("dim")), c.tensor("index").at_least_1d());
}

Tensor embedding(Call& c) {
  c.ignore({"padding_idx", "scale_grad_by_freq", "sparse"});
  return c.tensor("weight").gather({c.tensor("indices")});
}

// Scales down the rows that are looked up and are too long.
Tensor embedding_renorm(Call& c) {
  const Tensor indices = c.tensor("indices").flatten();
  const Tensor rows = c.self().gather({indices}, true).widened();
  const Tensor norms = vector_norm(rows, c.real("norm_type"), {1});
  const double limit = c.real("max_norm");
  const Tensor scaled = rows * where(norms > limit, limit / (norms + 1e-7), 1);
  return c.self().scatter({indices}, scaled.to(c.self().dtype()), Reduction::kNone, true);
}

// Entries that belong to no bag go to a spare one at the end.
Tensors embedding_bag(Call& c) {
  constexpr int64_t kMean = 1;
  constexpr int64_t kMax = 2;
  c.ignore({"scale_grad_by_freq", "sparse"});
  const Tensor table = c.tensor("weight");
  const Tensor indices = c.as("indices", DType::kInt64).flatten();
  const Tensor offsets = c.as("offsets", DType::kInt64);
  const Size bag_count = offsets.count() - (c.flag("include_last_offset") ? 1 : 0);
  Tensor bags = search_sorted(offsets.slice(0, 0, bag_count), indices.positions(0), true) - 1;
  Size padding = c.size("padding_idx", -1);
  // Only the public operator counts from the end; for the others, -1 means none.
  if (c.variant<bool>() && c.has("padding_idx")) padding = mod(padding, table.size(0));
  if (!known_less(padding, 0)) {
    bags = where(indices == indices.scalar_size(padding), bags.scalar_size(bag_count), bags);
  }

  Tensor rows = table.gather({indices}).widened();
  if (c.has("per_sample_weights"))
    rows = rows * c.as("per_sample_weights", rows.dtype()).flatten().unsqueeze(1);
  const int64_t mode = c.integer("mode", 0);
  const Tensor counts =
      rows.full({bag_count + 1, 1}, 0).scatter({bags}, rows.scalar(1), Reduction::kSum);
  const Tensor start = mode == kMax ? rows.lowest() : rows.scalar(0);
  Tensor result = start.broadcast({bag_count + 1, table.size(1)})
                      .scatter({bags}, rows, mode == kMax ? Reduction::kMax : Reduction::kSum);
  if (mode == kMean) result = result / maximum(counts, 1);
  if (mode == kMax) result = where(counts == 0, 0, result);
  return {result.slice(0, 0, bag_count).to(table.dtype())};
}

}  // namespace

void add_index_converters(ConverterTable& table) {
  table.add("index _unsafe_index",
            [](Call& c) { return Subscript(c, c.self(), c.tensors("indices")).read(c.self()); });
  table.add("index_put _unsafe_index_put _index_put_impl", index_put);
  table.add("_unsafe_masked_index", masked_index);
  table.add("_unsafe_masked_index_put_accumulate", masked_accumulate);
  table.add("gather", gather);
  table.add("take_along_dim", take_along_dim);
  table.add("index_select", index_select);
  table.add("take", [](Call& c) { return c.self().flatten().gather({c.tensor("index")}, true); });
  table.add("embedding", embedding);
  table.add("embedding_renorm", embedding_renorm);
  table.add("embedding_bag", embedding_bag, true);
  table.add("_embedding_bag _embedding_bag_forward_only", embedding_bag, false);
}

}  // namespace ingot::frontend
