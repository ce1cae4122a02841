// Reading an image at computed coordinates: grid_sample, affine_grid and torchvision's roi_align.
#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

// As PyTorch numbers them.
enum class Interpolation : uint8_t { kLinear, kNearest, kCubic };
enum class Padding : uint8_t { kZeros, kBorder, kReflection };

// One of the pixels along an axis that a sample draws on.
struct Tap {
  Tensor index;   // always inside the axis
  Tensor weight;  // zero for a pixel outside
  Tensor is_inside;
};

Tap tap_at(const Tensor& position, const Tensor& weight, const Size& length) {
  const Tensor is_inside = (position >= 0) & (position <= position.scalar_size(length - 1));
  return {where(is_inside, position, 0).to(DType::kInt64), where(is_inside, weight, 0), is_inside};
}

// Sums over every combination of one tap for each remaining axis. `pixels` has its channels last.
Tensor blend(const Tensor& pixels, const Tensors& indices, const Tap& so_far,
             const std::vector<std::vector<Tap>>& taps) {
  const size_t axis = indices.size() - 1;
  if (axis == taps.size()) {
    const Tensor values = pixels.gather(indices).widened();
    return where(so_far.is_inside.unsqueeze(-1), values * so_far.weight.unsqueeze(-1), 0);
  }
  Tensor sum;
  for (const Tap& tap : taps[axis]) {
    Tensors more = indices;
    more.push_back(tap.index);
    const Tap both =
        axis == 0 ? tap : Tap{{}, so_far.weight * tap.weight, so_far.is_inside & tap.is_inside};
    const Tensor term = blend(pixels, more, both, taps);
    sum = sum ? sum + term : term;
  }
  return sum;
}

struct GridAxis {
  Size length;
  Padding padding = Padding::kZeros;
  bool aligns_corners = false;

  Tensor to_pixels(const Tensor& normal) const {
    if (aligns_corners) return (normal + 1) / 2 * normal.scalar_size(length - 1);
    return ((normal + 1) * normal.scalar_size(length) - 1) / 2;
  }

  Tensor reflected(const Tensor& position) const {
    const double edge = aligns_corners ? 0 : -0.5;
    const Tensor span = position.scalar_size(max(aligns_corners ? length - 1 : length, 1));
    const Tensor phase = apply(ScalarFn::kFmod, (position - edge).abs(), span * 2);
    return minimum(phase, span * 2 - phase) + edge;
  }

  Tensor padded(const Tensor& position) const {
    if (padding == Padding::kZeros) return position;
    const Tensor inside = padding == Padding::kReflection ? reflected(position) : position;
    return where(inside > 0, minimum(inside, position.scalar_size(length - 1)), 0);
  }

  std::vector<Tap> taps(const Tensor& normal, Interpolation interpolation) const {
    const Tensor source = to_pixels(normal);
    std::vector<Tap> taps;
    if (interpolation == Interpolation::kCubic) {
      for (int offset = -1; offset <= 2; ++offset) {
        const Tensor position = source.floor() + offset;
        taps.push_back(tap_at(padded(position), cubic_weight(source - position, -0.75), length));
      }
      return taps;
    }
    const Tensor inside = padded(source);
    if (interpolation == Interpolation::kNearest) {
      return {tap_at(inside.apply(ScalarFn::kRound), inside.scalar(1), length)};
    }
    const Tensor below = inside.floor();
    return {tap_at(below, below + 1 - inside, length), tap_at(below + 1, inside - below, length)};
  }
};

Tensor grid_sample(Call& c) {
  const Tensor x = c.self();
  const Tensor grid = c.as("grid", compute_type(x.dtype()));
  const int count = x.rank() - 2;
  const auto interpolation = static_cast<Interpolation>(c.integer("interpolation_mode"));
  std::vector<std::vector<Tap>> taps;
  for (int i = 0; i < count; ++i) {
    const GridAxis axis = {x.size(2 + i), static_cast<Padding>(c.integer("padding_mode")),
                           c.flag("align_corners")};
    taps.push_back(axis.taps(grid.select(-1, count - 1 - i), interpolation));
  }
  const Tensor images = x.iota(x.size(0)).along(0, count + 1);
  return blend(x.move_axis(1, -1), {images}, {}, taps).to(x.dtype()).move_axis(-1, 1);
}

Tensor affine_grid(Call& c) {
  const Tensor theta = c.wide(0);
  const Sizes size = c.sizes("size");
  const int count = static_cast<int>(size.size()) - 2;
  const auto column = [&](int i) { return theta.select(2, i).reshape_axes(1, 1, Shape(count, 1)); };
  Tensor grid = column(count);
  for (int i = 0; i < count; ++i) {
    const Size& length = size[2 + i];
    const Tensor steps = theta.iota(length, 1 - length, 2).to(theta.dtype()) /
                         theta.scalar_size(c.flag("align_corners") ? max(length - 1, 1) : length);
    grid = grid + steps.along(1 + i, count + 2) * column(count - 1 - i);
  }
  return grid;
}

// The samples along one axis of every region, as [regions, bins, samples in a bin].
class RegionAxis {
 public:
  RegionAxis(Call& c, const Tensor& regions, int column, const Size& bins) {
    const bool is_aligned = c.flag("aligned");
    const auto edge = [&](int i) {
      return regions.slice(1, i, 1).unsqueeze(2) * c.real("spatial_scale") - (is_aligned ? 0.5 : 0);
    };
    const Tensor start = edge(column);
    const Tensor extent =
        is_aligned ? edge(column + 2) - start : maximum(edge(column + 2) - start, 1);
    const Tensor bin_size = extent / extent.scalar_size(bins);

    // With no fixed ratio, each region takes about one sample for each pixel.
    Size most = c.size("sampling_ratio");
    Tensor samples = extent.scalar_size(most);
    if (known_less_equal(most, 0)) {
      samples = bin_size.apply(ScalarFn::kCeil);
      most = c.read_count(maximum(samples.flatten().reduce(Reduction::kMax, {0}), 1));
    }
    const Tensor numbers = regions.iota(most).to(regions.dtype());
    positions_ = start + regions.iota(bins).to(regions.dtype()).unsqueeze(1) * bin_size +
                 (numbers + 0.5) * bin_size / samples;
    is_taken_ = numbers < samples;
    share_ = 1 / maximum(samples, 1);
  }

  // `place` is where the bins and samples go among [regions, rows, samples, columns, samples].
  std::vector<Tap> taps(const Size& length, int place) const {
    const auto placed = [&](const Tensor& x) {
      const Tensor full = x.broadcast(positions_.shape());
      return place == 1 ? full.along(0, 5) : full.reshape_axes(1, 1, {1, 1});
    };
    const Tensor last = positions_.scalar_size(length - 1);
    const Tensor counts = is_taken_ & (positions_ >= -1) & (positions_ <= last + 1);
    const Tensor inside = where(counts, clamp(positions_, 0, last), 0);
    const Tensor below = inside.floor();
    const auto tap = [&](const Tensor& position, const Tensor& weight) {
      return Tap{placed(position.to(DType::kInt64)), placed(weight * share_), placed(counts)};
    };
    return {tap(below, below + 1 - inside), tap(minimum(below + 1, last), inside - below)};
  }

 private:
  Tensor positions_;
  Tensor is_taken_;
  Tensor share_;
};

Tensor roi_align(Call& c) {
  const Tensor x = c.self();
  const Tensor regions = c.as("rois", compute_type(x.dtype()));
  const RegionAxis rows(c, regions, 2, c.size("pooled_height"));
  const RegionAxis columns(c, regions, 1, c.size("pooled_width"));
  const Tensor images = regions.select(1, 0).to(DType::kInt64).along(0, 5);
  const Tensor samples = blend(x.move_axis(1, -1), {images}, {},
                               {rows.taps(x.size(2), 1), columns.taps(x.size(3), 3)});
  return drop_axes(samples.sum({2, 4}), {2, 4}).to(x.dtype()).move_axis(-1, 1);
}

}  // namespace

void add_sampling_converters(ConverterTable& table) {
  table.add("grid_sampler grid_sampler_2d grid_sampler_3d", grid_sample);
  table.add("affine_grid_generator", affine_grid);
  table.add("torchvision.roi_align", roi_align);
}

}  // namespace ingot::frontend
