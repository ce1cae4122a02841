// Operators whose results have sizes that depend on the data.
#include <cmath>

#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

// The positions of the first `count` true elements; -1 where there are no more.
Tensor first_true_positions(const Tensor& flat_mask, const Size& count) {
  const Tensor ranks = flat_mask.to(DType::kInt64).scan(Reduction::kSum, 0) - 1;
  // Every element that is not wanted goes to one spare place at the end.
  const Tensor spare = ranks.scalar_size(count);
  return ranks.full({count + 1}, -1)
      .scatter({where(flat_mask, minimum(ranks, spare), spare)}, ranks.positions(0))
      .slice(0, 0, count);
}

Tensors unravel(Tensor flat, const Shape& shape) {
  Tensors indices(shape.size(), flat);
  for (size_t axis = shape.size(); axis-- > 1;) {
    const Tensor size = flat.scalar_size(max(shape[axis], 1));
    indices[axis] = apply(ScalarFn::kFmod, flat, size);
    flat = flat / size;
    indices[0] = flat;
  }
  return indices;
}

Tensor as_rows(const Tensor& flat, const Shape& shape) {
  return shape.empty() ? flat.full({flat.count(), 0}, 0) : stack(unravel(flat, shape), 1);
}

Tensor nonzero_static(Call& c) {
  const Tensor mask = c.as(0, DType::kBool);
  const Tensor flat = first_true_positions(mask.flatten(), c.size("size"));
  return where(flat.unsqueeze(1) < 0, c.real("fill_value", -1), as_rows(flat, mask.shape()));
}

Tensor masked_select(Call& c) {
  const Shape shape = broadcast_shape({c.self(), c.tensor("mask")});
  const Tensor positions = true_positions(c, c.as("mask", DType::kBool).broadcast(shape));
  return c.self().broadcast(shape).flatten().gather({positions});
}

struct Runs {
  Tensor values;
  Tensor numbers;  // for each element, which run it is in
  Tensor lengths;
};

Runs runs_of(Call& c, const Tensor& x) {
  const Tensor previous = x.pad(0, 1, 0).slice(0, 0, x.count());
  const Tensor is_start = (x != previous) | (x.positions(0) == 0);
  const Tensor starts = true_positions(c, is_start);
  const Tensor ends = concat({starts, starts.scalar_size(x.count()).flatten()}, 0);
  return {x.gather({starts}), is_start.to(DType::kInt64).scan(Reduction::kSum, 0) - 1,
          ends.slice(0, 1, starts.count()) - starts};
}

Tensors unique_results(Call& c, const Runs& runs, const Tensor& inverse) {
  c.distrust_record();  // it gives the inverse and the counts the input's dtype
  const Tensor none = inverse.full({0}, 0);
  Tensors results = {runs.values,
                     c.flag("return_inverse") ? inverse.reshape(c.self().shape()) : none,
                     c.flag("return_counts") ? runs.lengths : none};
  results.resize(c.result_count());
  return results;
}

Tensors unique(Call& c) {
  c.ignore({"sorted"});
  const auto [sorted, order] = sort(c.self().flatten(), 0);
  const Runs runs = runs_of(c, sorted);
  return unique_results(c, runs, order.full(order.shape(), 0).scatter({order}, runs.numbers));
}

Tensors unique_consecutive(Call& c) {
  const Runs runs = runs_of(c, c.self().flatten());
  return unique_results(c, runs, runs.numbers);
}

Tensor bincount(Call& c) {
  const Tensor x = c.as(0, DType::kInt64);
  const Tensor largest = maximum(x.reduce(Reduction::kMax, {0}), -1);
  const Size bins = c.read_count(maximum(largest + 1, c.real("minlength", 0)));
  c.distrust_record();  // it gives the result the input's dtype
  Tensor weights = c.has("weights") ? c.tensor("weights") : x.scalar(1);
  if (c.has("weights") && weights.dtype() != DType::kFloat32) weights = weights.to(DType::kFloat64);
  return weights.full({bins}, 0).scatter({x}, weights, Reduction::kSum);
}

// Equal limits mean the data's own, and data that is constant gets a width of two. On a GPU
// PyTorch also takes integers, and then drops the limits' fractions.
Tensor histogram(Call& c) {
  const DType dtype = c.self().dtype();
  const bool is_whole = !is_float(dtype);
  const Tensor x = (is_whole ? c.self().to(DType::kFloat64) : c.wide(0)).flatten();
  const auto limit = [&](const char* name) {
    return is_whole ? std::trunc(c.real(name, 0)) : c.real(name, 0);
  };
  const int64_t bins = c.integer("bins", 100);
  Tensor low = x.full({}, limit("min"));
  Tensor high = x.full({}, limit("max"));
  if (limit("min") == limit("max") && x.count() != 0) {
    low = x.reduce(Reduction::kMin, {0});
    high = x.reduce(Reduction::kMax, {0});
  }
  const Tensor margin = (low == high).to(x.dtype());
  low = low - margin;
  high = high + margin;
  const Tensor is_inside = (x >= low) & (x <= high);
  const Tensor bin = where(is_inside, minimum((x - low) * bins / (high - low), bins - 1), 0);
  return x.full({bins}, 0)
      .scatter({bin.to(DType::kInt64)}, is_inside.to(x.dtype()), Reduction::kSum)
      .to(dtype);
}

Tensor non_maximum_suppression(Call& c) {
  const Tensor order = sort(c.tensor("scores"), 0, true).second;
  const Tensor boxes = c.tensor("dets").widened().gather({order});
  const Tensor kept = c.wrap(c.builder().suppress(boxes.value(), c.real("iou_threshold")));
  return order.gather({true_positions(c, kept)});
}

}  // namespace

Tensor true_positions(Call& call, const Tensor& mask) {
  const Tensor flat = mask.flatten();
  return first_true_positions(flat, call.read_count(flat.to(DType::kInt64).sum({0}), flat.count()));
}

Tensors true_indices(Call& call, const Tensor& mask) {
  return unravel(true_positions(call, mask), mask.shape());
}

void add_selection_converters(ConverterTable& table) {
  table.add("nonzero argwhere", [](Call& c) {
    return as_rows(true_positions(c, c.as(0, DType::kBool)), c.self().shape());
  });
  table.add("nonzero_numpy",
            [](Call& c) { return true_indices(c, c.as(0, DType::kBool).at_least_1d()); });
  table.add("nonzero_static", nonzero_static);
  table.add("masked_select", masked_select);
  table.add("_unique _unique2", unique);
  table.add("unique_consecutive", unique_consecutive);
  table.add("bincount", bincount);
  table.add("histc", histogram);
  table.add("torchvision.nms", non_maximum_suppression);
}

}  // namespace ingot::frontend
