// Sorting, order statistics and searching.
#include <algorithm>
#include <bit>
#include <limits>

#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

Tensors first_sorted(const Tensor& x, int axis, bool descending, const Size& count) {
  const auto [values, indices] = x.builder().sort(x.value(), axis, descending, count);
  return {x.with(values), x.with(indices)};
}

Tensors sort_along_dim(Call& c) {
  c.ignore({"stable"});
  const Tensor x = c.self().at_least_1d();
  const int axis = x.axis(c.integer("dim", -1));
  return first_sorted(x, axis, c.flag("descending"), x.size(axis));
}

Tensors top_k(Call& c) {
  c.ignore({"sorted"});
  const Tensor x = c.self().at_least_1d();
  return first_sorted(x, x.axis(c.integer("dim", -1)), c.flag("largest", true), c.size("k"));
}

Tensors kth_value(Call& c) {
  const Tensor x = c.self().at_least_1d();
  const int axis = x.axis(c.integer("dim", -1));
  const Size k = c.size("k");
  Tensors results = first_sorted(x, axis, false, k);
  for (Tensor& result : results) result = finish_reduction(c, result.slice(axis, k - 1, 1), {axis});
  return results;
}

Tensor count_numbers(const Tensor& x, int axis) {
  return (x == x).to(DType::kInt64).sum({axis});
}

// NaN sorts last, so the first of them stands right after the numbers.
Tensors median(Call& c) {
  const Tensor x = c.has("dim") ? c.self().at_least_1d() : c.self().flatten();
  if (x.count() == 0 && !c.has("dim")) return {x.scalar(std::numeric_limits<double>::quiet_NaN())};
  const int axis = x.axis(c.integer("dim", 0));
  const Tensor numbers = count_numbers(x, axis);
  Tensor rank = maximum(numbers - 1, 0) / 2;
  if (!c.variant<bool>()) rank = where(numbers < numbers.scalar_size(x.size(axis)), numbers, rank);
  const auto [values, indices] = sort(x, axis);
  Tensors results = {finish_reduction(c, values.take_along(axis, rank), {axis})};
  if (c.has("dim")) results.push_back(finish_reduction(c, indices.take_along(axis, rank), {axis}));
  return results;
}

// The end of the first of the longest runs of equal values.
Tensors mode(Call& c) {
  const Tensor x = c.self().at_least_1d();
  const int axis = x.axis(c.integer("dim", -1));
  const auto [values, indices] = sort(x, axis);
  const Tensor positions = x.positions(axis);
  const Tensor starts =
      where(values != values.pad(axis, 1, -1), positions, 0).scan(Reduction::kMax, axis);
  const Tensor best = (positions - starts).arg_reduce(Reduction::kMax, axis);
  return {finish_reduction(c, values.take_along(axis, best), {axis}),
          finish_reduction(c, indices.take_along(axis, best), {axis})};
}

Tensor search(Call& c, Slot sequence, Slot sought) {
  const DType dtype = c.common_dtype({sequence, sought});
  Tensor sorted = c.as(sequence, dtype);
  if (c.has("sorter")) sorted = sorted.take_along(-1, c.tensor("sorter"));
  const bool right = c.text("side", c.flag("right") ? "right" : "left") == "right";
  return search_sorted(sorted, c.stored_as(sought, dtype), right)
      .to(c.flag("out_int32") ? DType::kInt32 : DType::kInt64);
}

Tensor is_in(Call& c) {
  c.ignore({"assume_unique"});
  const DType dtype = c.common_dtype({0, 1});
  const Tensor matches = c.stored_as(0, dtype).unsqueeze(-1) == c.stored_as(1, dtype).flatten();
  const Tensor found = matches.reduce(Reduction::kMax, {-1}).squeeze(-1);
  return c.flag("invert") ? ~found : found;
}

}  // namespace

std::pair<Tensor, Tensor> sort(const Tensor& x, int axis, bool descending) {
  const Tensors sorted = first_sorted(x, axis, descending, x.size(axis));
  return {sorted[0], sorted[1]};
}

// A binary search, unrolled for the longest that the axis can be.
Tensor search_sorted(const Tensor& sorted, const Tensor& values, bool right) {
  constexpr int64_t kLongestAxis = int64_t{1} << 36;
  const Size& length = sorted.size(-1);
  const Tensor padded = sorted.pad(-1, 0, 1);  // so that a finished search reads in bounds
  Tensor low = values.iota(1).reshape({}).broadcast(values.shape());
  Tensor high = low.scalar_size(length);
  const int steps = std::bit_width<uint64_t>(std::min(length.range().max, kLongestAxis));
  for (int step = 0; step < steps; ++step) {
    const Tensor middle = apply(ScalarFn::kShiftRight, low + high, 1);
    const Tensor probe = padded.take_along(-1, middle);
    const Tensor goes_right = (low < high) & ~(right ? probe > values : probe >= values);
    high = where(goes_right, high, middle);
    low = where(goes_right, middle + 1, low);
  }
  return low;
}

void add_sort_converters(ConverterTable& table) {
  table.add("sort", sort_along_dim);
  table.add("argsort", [](Call& c) { return sort_along_dim(c)[1]; });
  table.add("msort", [](Call& c) { return sort(c.self().at_least_1d(), 0).first; });
  table.add("topk", top_k);
  table.add("kthvalue", kth_value);
  table.add("median", median, false);
  table.add("nanmedian", median, true);
  table.add("mode", mode);
  table.add("searchsorted", [](Call& c) { return search(c, 0, 1); });
  table.add("bucketize", [](Call& c) { return search(c, 1, 0); });
  table.add("isin", is_in);
}

}  // namespace ingot::frontend
