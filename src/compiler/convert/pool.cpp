// Pooling. Each converter's variant is its number of spatial axes.
#include <algorithm>

#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

struct Pooling {
  Ints window;
  WindowSpec spec;
};

// ceil_mode is more padding at the end, though never enough for a window to start outside.
Pooling pooling_as_asked(Call& c) {
  const int count = c.variant<int>();
  Pooling pooling = {c.per_axis("kernel_size", count, 1)};
  WindowSpec& spec = pooling.spec;
  spec.strides = c.integers("stride").empty() ? pooling.window : c.per_axis("stride", count, 1);
  spec.dilations = c.per_axis("dilation", count, 1);
  spec.pad_before = spec.pad_after = c.per_axis("padding", count, 0);
  for (int i = 0; i < count && c.flag("ceil_mode"); ++i) {
    spec.pad_after[i] = std::min(spec.pad_before[i] + spec.strides[i] - 1,
                                 (pooling.window[i] - 1) * spec.dilations[i]);
  }
  return pooling;
}

Tensor pool(const Tensor& x, Reduction reduction, const Pooling& pooling) {
  if (x.rank() == pooling.window.size() + 1)
    return pool(x.unsqueeze(0), reduction, pooling).squeeze(0);
  return x.with(x.builder().pool(x.value(), reduction, pooling.window, pooling.spec));
}

// The positions along one axis that each window covers, as [windows, taps].
struct Taps {
  Tensor positions;  // clamped to the axis
  Tensor is_inside;
};

Taps taps_between(const Tensor& starts, const Tensor& ends, const Size& count, int64_t dilation) {
  const Tensor positions = starts.unsqueeze(1) + starts.iota(count, 0, dilation);
  const Tensor last = ends.unsqueeze(-1) - 1;
  return {clamp(positions, 0, last), (positions >= 0) & (positions <= last)};
}

Taps adaptive_taps(const Tensor& x, int axis, const Size& outputs) {
  const Size& length = x.size(axis);
  const Tensor starts = x.iota(outputs, 0, length);
  const Tensor divisor = starts.scalar_size(outputs);
  const Tensor ends = x.iota(outputs, length + outputs - 1, length) / divisor;
  return taps_between(starts / divisor, ends, min(ceil_div(length, outputs) + 1, length), 1);
}

// Each maximum's position within its plane: the first, or else the last NaN.
Tensor positions_of_maxima(const Tensor& x, const Tensor& maxima, const std::vector<Taps>& taps) {
  const int count = static_cast<int>(taps.size());
  const int first = x.rank() - count;
  Tensor flat = x.iota(1).reshape({});
  Tensor is_inside = flat == 0;
  for (int i = 0; i < count; ++i) {
    Shape shape(2 * count, 1);
    shape[i] = taps[i].positions.size(0);
    shape[count + i] = taps[i].positions.size(1);
    flat = flat * flat.scalar_size(x.size(first + i)) + taps[i].positions.reshape(shape);
    is_inside = is_inside & taps[i].is_inside.reshape(shape);
  }
  flat = flat.merge_axes(count, 2 * count);
  is_inside = is_inside.merge_axes(count, 2 * count);
  const Tensor values = x.merge_axes(first, x.rank()).take(first, flat);
  const Tensor first_equal =
      where(is_inside & (values == maxima.unsqueeze(-1)), flat, flat.highest());
  const Tensor last_nan = where(is_inside & values.is_nan(), flat, 0);
  return where(maxima.is_nan(), last_nan.reduce(Reduction::kMax, {-1}).squeeze(-1),
               first_equal.reduce(Reduction::kMin, {-1}).squeeze(-1));
}

Tensors max_pool(Call& c) {
  const Tensor x = c.self();
  const Pooling pooling = pooling_as_asked(c);
  const Tensor maxima = pool(x, Reduction::kMax, pooling);
  if (!c.uses_result(1)) return {maxima};
  std::vector<Taps> taps;
  for (int i = 0; i < c.variant<int>(); ++i) {
    const int axis = i - c.variant<int>();
    const WindowSpec& spec = pooling.spec;
    const Tensor starts = x.iota(maxima.size(axis), -spec.pad_before[i], spec.strides[i]);
    taps.push_back(taps_between(starts, starts.scalar_size(x.size(axis)), pooling.window[i],
                                spec.dilations[i]));
  }
  return {maxima, positions_of_maxima(x, maxima, taps)};
}

Tensor average_pool(Call& c) {
  const Tensor x = c.self();
  if (!is_float(x.dtype())) refuse("Ingot averages floats only, not {}", name_of(x.dtype()));
  const Pooling pooling = pooling_as_asked(c);
  const WindowSpec& spec = pooling.spec;
  const bool counts_padding =
      c.flag("count_include_pad", true) && spec.pad_before != Ints(spec.pad_before.size(), 0);
  if (!counts_padding && !c.has("divisor_override")) return pool(x, Reduction::kMean, pooling);

  const Tensor sums = pool(x, Reduction::kSum, pooling);
  if (c.has("divisor_override")) return sums / c.real("divisor_override");
  // Padding counts, but not what ceil_mode lets a window overhang it by.
  Tensor divisor = x.iota(1, 1).reshape({});
  for (int i = 0; i < c.variant<int>(); ++i) {
    const int axis = x.axis(i - c.variant<int>());
    const Tensor room =
        x.iota(sums.size(axis), x.size(axis) + 2 * spec.pad_before[i], -spec.strides[i]);
    divisor = c.flag("ceil_mode") ? divisor * minimum(room, pooling.window[i]).along(axis, x.rank())
                                  : divisor * pooling.window[i];
  }
  return (sums.widened() / divisor.to(compute_type(x.dtype()))).to(x.dtype());
}

Sizes adaptive_sizes(Call& c) {
  Sizes sizes = c.sizes("output_size");
  if (sizes.size() == 1) sizes.assign(c.variant<int>(), Size(sizes[0]));
  if (sizes.size() != c.variant<int>()) refuse("it has the wrong number of output sizes");
  return sizes;
}

Tensor adaptive_pool_axis(const Tensor& x, int axis, const Size& outputs, Reduction reduction) {
  if (outputs == x.size(axis)) return x;
  if (outputs == 1) return x.reduce(reduction, {axis});
  const Taps taps = adaptive_taps(x, axis, outputs);
  const Tensor values = x.take(axis, taps.positions);
  // A clamped tap repeats the window's last, which cannot change a maximum.
  if (reduction == Reduction::kMax) return values.reduce(reduction, {axis + 1}).squeeze(axis + 1);
  const Tensor is_inside = taps.is_inside.along(axis, values.rank());
  const Tensor sums = where(is_inside, values, 0).sum({axis + 1});
  return (sums / is_inside.to(x.dtype()).sum({axis + 1})).squeeze(axis + 1);
}

Tensor adaptive_pool(const Tensor& x, const Sizes& sizes, Reduction reduction) {
  const int first = x.rank() - static_cast<int>(sizes.size());
  if (x.sizes(first, x.rank()) == sizes) return x;
  if (element_count(sizes) == 1) return x.reduce(reduction, axes_between(first, x.rank()));
  if (element_count(sizes) == 0) return x.full(join(x.sizes(0, first), sizes), 0);

  Ints window;
  for (int axis = first; axis < x.rank(); ++axis) {
    const auto ratio = divide_exactly(x.size(axis), sizes[axis - first]);
    if (ratio && ratio->is_constant()) window.push_back(ratio->value());
  }
  if (window.size() == sizes.size() && (first == 1 || first == 2)) {
    const Ints none(window.size(), 0);
    return pool(x, reduction, {window, {window, Ints(window.size(), 1), none, none}});
  }
  Tensor y = x.widened();
  for (int axis = x.rank() - 1; axis >= first; --axis) {
    y = adaptive_pool_axis(y, axis, sizes[axis - first], reduction);
  }
  return y.to(x.dtype());
}

Tensors adaptive_max_pool(Call& c) {
  const Tensor x = c.self();
  const Sizes sizes = adaptive_sizes(c);
  const Tensor maxima = adaptive_pool(x, sizes, Reduction::kMax);
  if (!c.uses_result(1)) return {maxima};
  if (maxima.count() == 0) return {maxima, maxima.to(DType::kInt64)};
  std::vector<Taps> taps;
  taps.reserve(sizes.size());
  for (int i = 0; i < sizes.size(); ++i)
    taps.push_back(adaptive_taps(x, i - c.variant<int>(), sizes[i]));
  return {maxima, positions_of_maxima(x, maxima, taps)};
}

}  // namespace

void add_pool_converters(ConverterTable& table) {
  const auto adaptive_average = [](Call& c) {
    return adaptive_pool(c.self(), adaptive_sizes(c), Reduction::kMean);
  };
  for (int count = 1; count <= 3; ++count) {
    table.add(fmt::format("max_pool{0}d max_pool{0}d_with_indices", count), max_pool, count);
    table.add(fmt::format("avg_pool{}d", count), average_pool, count);
    table.add(fmt::format("adaptive_max_pool{}d", count), adaptive_max_pool, count);
    table.add(fmt::format("adaptive_avg_pool{}d", count), adaptive_average, count);
    if (count > 1) table.add(fmt::format("_adaptive_avg_pool{}d", count), adaptive_average, count);
  }
}

}  // namespace ingot::frontend
