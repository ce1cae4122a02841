// F.interpolate in every mode, one axis at a time. Coordinates are computed in the same precision
// and order as PyTorch's, because which pixel is nearest depends on their rounding.
#include <algorithm>
#include <cmath>

#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

enum class Filter : uint8_t {
  kNearest,
  kNearestExact,
  kLinear,
  kCubic,
  kSmoothLinear,
  kSmoothCubic
};

// How one axis is resized.
struct Stretch {
  Size from;
  Size to;
  double factor = 0;  // as the caller gave it; otherwise the sizes decide
  bool aligns_corners = false;

  // Input pixels for each output pixel, in the dtype of `like`.
  Tensor scale(const Tensor& like) const {
    if (aligns_corners) {
      return like.scalar_size((from - 1) * is_less_equal(2, to)) / like.scalar_size(max(to - 1, 1));
    }
    return factor > 0 ? like.scalar(1 / factor) : like.scalar_size(from) / like.scalar_size(to);
  }

  Tensor outputs(const Tensor& like) const { return like.iota(to).to(like.dtype()); }

  Tensor source_coordinates(const Tensor& like) const {
    return aligns_corners ? scale(like) * outputs(like) : scale(like) * (outputs(like) + 0.5) - 0.5;
  }

  Tensor clamped(const Tensor& coordinates) const {
    const Tensor index = coordinates.to(DType::kInt64);
    return clamp(index, 0, index.scalar_size(from - 1));
  }
};

// The whole number of times that nearest-neighbour resizing repeats each pixel; else 0.
int64_t repetition(const Stretch& stretch) {
  const auto ratio = divide_exactly(stretch.to, stretch.from);
  if (!ratio || !ratio->is_constant()) return 0;
  const int64_t times = ratio->value();
  // Where the float that PyTorch multiplies by was rounded down, some pixels start one place late.
  const bool is_even = static_cast<double>(1.0F / times) * times >= 1;
  return is_even && (stretch.factor == 0 || stretch.factor == times) ? times : 0;
}

Tensor repeat_pixels(const Tensor& x, const std::vector<Stretch>& stretches) {
  Shape single = x.sizes(0, 2);
  Shape repeated = single;
  Shape result = single;
  for (const Stretch& stretch : stretches) {
    single = join(single, {stretch.from, 1});
    repeated = join(repeated, {stretch.from, repetition(stretch)});
    result.push_back(stretch.to);
  }
  return x.reshape(single).broadcast(repeated).reshape(result);
}

Tensor nearest(const Tensor& x, int axis, const Stretch& stretch, bool is_exact) {
  const Tensor like = x.scalar(0).to(DType::kFloat32);
  const Tensor outputs = stretch.outputs(like);
  const Tensor source = (is_exact ? outputs + 0.5 : outputs) * stretch.scale(like);
  return x.take(axis, stretch.clamped(source.floor()));
}

Tensor linear_blend(const Tensor& x, int axis, const Stretch& stretch) {
  const Tensor like = x.scalar(0).widened();
  const Tensor source = maximum(stretch.source_coordinates(like), 0);
  const Tensor below = stretch.clamped(source);
  const Tensor weight = clamp(source - below.to(like.dtype()), 0, 1).along(axis, x.rank());
  return x.take(axis, below).widened() * (1 - weight) +
         x.take(axis, stretch.clamped(below + 1)).widened() * weight;
}

Tensor cubic_blend(const Tensor& x, int axis, const Stretch& stretch) {
  const Tensor source = stretch.source_coordinates(x.scalar(0).widened());
  Tensor sum;
  for (int tap = -1; tap <= 2; ++tap) {
    const Tensor position = source.floor() + tap;
    const Tensor weight = cubic_weight(source - position, -0.75).along(axis, x.rank());
    const Tensor term = x.take(axis, stretch.clamped(position)).widened() * weight;
    sum = sum ? sum + term : term;
  }
  return sum;
}

// With antialiasing, the filter widens to cover all the input that an output pixel stands for.
Tensor smooth_blend(const Tensor& x, int axis, const Stretch& stretch, int radius) {
  const Tensor like = x.scalar(0).widened();
  const Tensor scale = stretch.scale(like);
  const Tensor width = maximum(scale, 1);
  const Size widest = stretch.factor > 0 && !stretch.aligns_corners
                          ? Size(static_cast<int64_t>(std::ceil(1 / stretch.factor)))
                          : ceil_div(stretch.from, max(stretch.to - 1, 1));
  const Tensor center = (scale * (stretch.outputs(like) + 0.5)).unsqueeze(1);
  const Tensor first = maximum((center - width * radius + 0.5).apply(ScalarFn::kTrunc), 0);
  const Tensor end =
      minimum((center + width * radius + 0.5).floor(), like.scalar_size(stretch.from));
  const Tensor taps = first + like.iota(widest * (2 * radius) + 1).to(like.dtype());

  const Tensor distance = (taps - center + 0.5) / width;
  const Tensor response =
      radius == 1 ? maximum(1 - distance.abs(), 0) : cubic_weight(distance, -0.5);
  Tensor weights = where(taps < end, response, 0);
  const Tensor total = weights.sum({1});
  weights = where(total == 0, weights, weights / total).along(axis, x.rank() + 1);
  const Tensor terms = x.take(axis, stretch.clamped(taps)).widened() * weights;
  return where((taps < end).along(axis, terms.rank()), terms, 0).sum({axis + 1}).squeeze(axis + 1);
}

Tensor resize_axis(const Tensor& x, int axis, const Stretch& stretch, Filter filter) {
  const bool is_same = stretch.from == stretch.to;
  if (is_same && (stretch.factor == 0 || stretch.factor == 1 || filter == Filter::kLinear))
    return x;
  switch (filter) {
    case Filter::kNearest: return nearest(x, axis, stretch, false);
    case Filter::kNearestExact: return nearest(x, axis, stretch, true);
    case Filter::kLinear: return linear_blend(x, axis, stretch);
    case Filter::kCubic: return cubic_blend(x, axis, stretch);
    default:
      return is_same ? x : smooth_blend(x, axis, stretch, filter == Filter::kSmoothLinear ? 1 : 2);
  }
}

Size scaled_size(Call& c, const Size& size, double factor) {
  const double scaled_at_least = size.is_constant() ? size.value() * factor : factor;
  const bool is_sound = scaled_at_least >= 0 && scaled_at_least < 0x1p59;
  if (!is_sound) refuse("its scale factor {} is out of range", factor);
  if (size.is_constant()) return static_cast<int64_t>(std::floor(size.value() * factor));
  if (const auto exact = Fraction::from(factor))
    return floor_div(size * exact->numerator, exact->denominator);
  const Tensor scaled = c.wrap(c.builder().from_size(size)).to(DType::kFloat64) * factor;
  return c.read_count(scaled.floor(), size * static_cast<int64_t>(std::ceil(factor)));
}

double given_factor(Call& c, int axis, int count) {
  constexpr const char* kNames[] = {"scales_d", "scales_h", "scales_w"};
  if (!c.has("scale_factors")) return c.real(count == 1 ? "scales" : kNames[3 - count + axis], 0);
  const auto factor = c.operand("scale_factors").items.at(axis).constant();
  if (!factor) refuse("its scale factors must be constants");
  return *factor;
}

std::vector<Stretch> stretches_as_asked(Call& c) {
  const Tensor x = c.self();
  const int count = x.rank() - 2;
  const Sizes sizes = c.sizes("output_size");
  if (count < 1 || count > 3) refuse("it must have one to three spatial axes");
  std::vector<Stretch> stretches;
  for (int i = 0; i < count; ++i) {
    const double factor = given_factor(c, i, count);
    const Size& from = x.size(2 + i);
    stretches.push_back({from, sizes.empty() ? scaled_size(c, from, factor) : sizes.at(i), factor,
                         c.flag("align_corners")});
  }
  return stretches;
}

// Channels go last meanwhile, so that each gather copies whole runs of them.
Tensor resize(Call& c) {
  const Tensor x = c.self();
  const auto filter = c.variant<Filter>();
  const bool blends = filter >= Filter::kLinear;
  if (blends && !is_float(x.dtype()))
    refuse("Ingot blends floats only, not {}", name_of(x.dtype()));
  const std::vector<Stretch> stretches = stretches_as_asked(c);
  if (!blends && std::all_of(stretches.begin(), stretches.end(), repetition)) {
    return repeat_pixels(x, stretches);
  }
  Tensor y = x.move_axis(1, -1);
  for (int axis = static_cast<int>(stretches.size()); axis >= 1; --axis) {
    y = resize_axis(y, axis, stretches[axis - 1], filter);
  }
  return y.to(x.dtype()).move_axis(-1, 1);
}

}  // namespace

Tensor cubic_weight(const Tensor& distance, double sharpness) {
  const Tensor d = distance.abs();
  const Tensor near = ((sharpness + 2) * d - (sharpness + 3)) * d.square() + 1;
  const Tensor far = (((d - 5) * d + 8) * d - 4) * sharpness;
  return where(d < 1, near, where(d >= 2, 0, far));
}

void add_resize_converters(ConverterTable& table) {
  table.add("upsample_nearest1d upsample_nearest2d upsample_nearest3d", resize, Filter::kNearest);
  table.add("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d", resize,
            Filter::kNearestExact);
  table.add("upsample_linear1d upsample_bilinear2d upsample_trilinear3d", resize, Filter::kLinear);
  table.add("upsample_bicubic2d", resize, Filter::kCubic);
  table.add("_upsample_bilinear2d_aa", resize, Filter::kSmoothLinear);
  table.add("_upsample_bicubic2d_aa", resize, Filter::kSmoothCubic);
}

}  // namespace ingot::frontend
