// Sums, extremes and their running forms.
#include <algorithm>

#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

// Integers add up in 64 bits, unless a dtype is asked for.
Tensor accumulated_self(Call& c) {
  const Tensor x = c.self().at_least_1d();
  return x.to(c.dtype("dtype", is_float(x.dtype()) ? x.dtype() : DType::kInt64));
}

Tensor reduce_over_dim(Call& c, const Tensor& x, Reduction reduction) {
  const Ints axes = reduced_axes(x, c.integers("dim"));
  return finish_reduction(c, x.reduce(reduction, axes), axes);
}

Tensor accumulate(Call& c) {
  return reduce_over_dim(c, accumulated_self(c), c.variant<Reduction>());
}

Tensor extreme(Call& c, Reduction reduction) {
  return reduce_over_dim(c, c.self().at_least_1d(), reduction);
}

Tensor any_or_all(Call& c) {
  const Tensor x = c.self().at_least_1d().to(DType::kBool);
  const bool has_no_axes = c.has("dim") && c.integers("dim").empty();
  const Tensor result = has_no_axes ? x : reduce_over_dim(c, x, c.variant<Reduction>());
  c.ignore({"keepdim"});
  return c.self().dtype() == DType::kUInt8 ? result.to(DType::kUInt8) : result;
}

Tensor position_of_extreme(Call& c) {
  const Tensor x = c.self().at_least_1d();
  const Ints axes = reduced_axes(x, c.integers("dim"));
  const auto reduction = c.variant<Reduction>();
  const Tensor positions = c.has("dim") ? x.arg_reduce(reduction, axes.at(0))
                                        : x.flatten().arg_reduce(reduction, 0).along(0, x.rank());
  return finish_reduction(c, positions, axes);
}

Tensors max_or_min(Call& c) {
  const auto reduction = c.variant<Reduction>();
  if (c.has("other")) {
    const DType dtype = c.common_dtype({0, 1});
    return {apply(reduction == Reduction::kMax ? ScalarFn::kMax : ScalarFn::kMin, c.as(0, dtype),
                  c.as(1, dtype))};
  }
  if (!c.has("dim")) return {extreme(c, reduction)};
  return {extreme(c, reduction), position_of_extreme(c)};
}

Tensor without_nan(const Tensor& x) {
  return is_float(x.dtype()) ? where(x.is_nan(), 0, x) : x;
}

Tensor mean_ignoring_nan(Call& c) {
  const Tensor x = accumulated_self(c);
  const Tensor wide = x.widened();
  return (reduce_over_dim(c, without_nan(wide), Reduction::kSum) /
          reduce_over_dim(c, (wide == wide).to(wide.dtype()), Reduction::kSum))
      .to(x.dtype());
}

Tensor log_sum_exp(Call& c) {
  const Tensor x = c.wide(0).at_least_1d();
  const Ints axes = reduced_axes(x, c.integers("dim"));
  const Tensor peak = x.reduce(Reduction::kMax, axes);
  const Tensor shift = where(peak.is_inf(), 0, peak);
  return finish_reduction(c, (x - shift).exp().sum(axes).log() + shift, axes);
}

Tensor sum_to_size(Call& c) {
  const Tensor x = c.self().to(c.result_dtype());
  const Shape shape = c.sizes("size");
  const int dropped = x.rank() - static_cast<int>(shape.size());
  Ints axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis < dropped || shape[axis - dropped] == 1) axes.push_back(axis);
  }
  return x.sum(axes).reshape(shape);
}

Tensor running_total(Call& c) {
  const Tensor x = accumulated_self(c);
  return x.scan(c.variant<Reduction>(), x.axis(c.integer("dim")));
}

// Each index is the last at which the extreme so far occurred.
Tensors running_extreme(Call& c) {
  const Tensor x = c.self().at_least_1d();
  const int axis = x.axis(c.integer("dim"));
  const Tensor values = x.scan(c.variant<Reduction>(), axis);
  return {values,
          where((x == values) | x.is_nan(), x.positions(axis), 0).scan(Reduction::kMax, axis)};
}

// By doubling, because one shift for the whole axis would let early entries underflow.
Tensor running_log_sum_exp(Call& c) {
  constexpr int64_t kLongestAxis = int64_t{1} << 32;
  Tensor x = c.wide(0).at_least_1d();
  const int axis = x.axis(c.integer("dim"));
  const Size length = x.size(axis);
  for (int64_t reach = 1; reach < std::min(length.range().max, kLongestAxis); reach *= 2) {
    const Size shift = min(reach, length);
    x = log_add_exp(x, x.pad(axis, shift, -shift, -std::numeric_limits<double>::infinity()));
  }
  return x;
}

// The area of each strip between neighbouring samples.
Tensor trapezoid_strips(Call& c, int axis) {
  const Tensor y = c.wide(0);
  const auto ends = [&](const Tensor& t, ScalarFn fn) {
    const Size count = max(t.size(axis) - 1, 0);
    return apply(fn, t.slice(axis, t.size(axis) - count, count), t.slice(axis, 0, count));
  };
  if (!c.has("x")) return ends(y, ScalarFn::kAdd) * c.wide("dx", 1) / 2;
  const Tensor x = c.wide("x");
  if (x.rank() > y.rank()) refuse("its sample points have more axes than its samples");
  const Tensor aligned = x.along(x.rank() == 1 ? axis : y.rank() - x.rank(), y.rank());
  return ends(y, ScalarFn::kAdd) * ends(aligned, ScalarFn::kSub) / 2;
}

Tensor trapezoid(Call& c) {
  if (!is_float(c.self().dtype())) refuse("Ingot integrates floats only");
  const int axis = c.self().axis(c.integer("dim", -1));
  const Tensor strips = trapezoid_strips(c, axis);
  return c.variant<bool>() ? strips.scan(Reduction::kSum, axis) : strips.sum({axis}).squeeze(axis);
}

}  // namespace

Ints reduced_axes(const Tensor& x, Ints axes) {
  for (int64_t& axis : axes) axis = x.axis(axis);
  return axes.empty() ? identity_order(x.rank()) : axes;
}

Tensor drop_axes(const Tensor& reduced, const Ints& axes) {
  Shape shape;
  for (int axis = 0; axis < reduced.rank(); ++axis) {
    if (std::count(axes.begin(), axes.end(), axis) == 0) shape.push_back(reduced.size(axis));
  }
  return reduced.reshape(shape);
}

Tensor finish_reduction(Call& call, const Tensor& reduced, const Ints& axes) {
  return call.flag("keepdim") ? reduced : drop_axes(reduced, axes);
}

void add_reduction_converters(ConverterTable& table) {
  table.add("sum", accumulate, Reduction::kSum);
  table.add("prod", accumulate, Reduction::kProduct);
  table.add("mean", accumulate, Reduction::kMean);
  table.add("nansum", [](Call& c) {
    const Tensor x = without_nan(c.self().at_least_1d()).to(accumulated_self(c).dtype());
    return reduce_over_dim(c, x, Reduction::kSum);
  });
  table.add("nanmean", mean_ignoring_nan);
  table.add("count_nonzero", [](Call& c) {
    return reduce_over_dim(c, (c.self().at_least_1d() != 0).to(DType::kInt64), Reduction::kSum);
  });
  table.add("sum_to_size", sum_to_size);
  table.add("trace", [](Call& c) { return accumulated_self(c).diagonal(0, 0, 1).sum({0}); });
  table.add("logsumexp special_logsumexp", log_sum_exp);

  table.add("any _is_any_true", any_or_all, Reduction::kMax);
  table.add("all _is_all_true", any_or_all, Reduction::kMin);
  table.add("amax", [](Call& c) { return extreme(c, Reduction::kMax); });
  table.add("amin", [](Call& c) { return extreme(c, Reduction::kMin); });
  table.add("aminmax", [](Call& c) {
    return Tensors{extreme(c, Reduction::kMin), extreme(c, Reduction::kMax)};
  });
  table.add("max", max_or_min, Reduction::kMax);
  table.add("min", max_or_min, Reduction::kMin);
  table.add("argmax", position_of_extreme, Reduction::kMax);
  table.add("argmin", position_of_extreme, Reduction::kMin);

  table.add("cumsum", running_total, Reduction::kSum);
  table.add("cumprod", running_total, Reduction::kProduct);
  table.add("cummax", running_extreme, Reduction::kMax);
  table.add("cummin", running_extreme, Reduction::kMin);
  table.add("logcumsumexp", running_log_sum_exp);
  table.add("trapezoid trapz", trapezoid, false);
  table.add("cumulative_trapezoid", trapezoid, true);
}

}  // namespace ingot::frontend
