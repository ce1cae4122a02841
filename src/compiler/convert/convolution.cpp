// Convolutions, transposed ones included, and the operators that unfold and fold their windows.
#include <algorithm>

#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

Tensor convolve(const Tensor& x, const Tensor& weight, WindowSpec spec, int64_t groups) {
  return x.with(x.builder().conv(x.value(), weight.value(), std::move(spec), groups)).to(x.dtype());
}

int64_t constant_size(const Tensor& weight, int axis) {
  if (!weight.size(axis).is_constant()) refuse("its window's size must not be dynamic");
  return weight.size(axis).value();
}

WindowSpec window_spec(Call& c, const Tensor& weight) {
  const int count = weight.rank() - 2;
  WindowSpec spec = {c.per_axis("stride", count, 1), c.per_axis("dilation", count, 1)};
  if (std::any_of(spec.strides.begin(), spec.strides.end(), [](int64_t s) { return s < 1; })) {
    refuse("its strides must be positive");
  }
  if (c.operand("padding").kind != Operand::Kind::kOther) {
    spec.pad_before = spec.pad_after = c.per_axis("padding", count, 0);
    return spec;
  }
  for (int i = 0; i < count; ++i) {
    const int64_t reach = (constant_size(weight, 2 + i) - 1) * spec.dilations[i];
    const int64_t total = c.text("padding") == "same" ? reach : 0;
    spec.pad_before.push_back(total / 2);
    spec.pad_after.push_back(total - total / 2);
  }
  return spec;
}

// Puts zeros between the taps along one axis.
Tensor dilate(const Tensor& weight, int axis, int64_t dilation) {
  if (dilation == 1) return weight;
  return weight.unsqueeze(axis + 1)
      .pad(axis + 1, 0, dilation - 1)
      .merge_axes(axis, axis + 2)
      .pad(axis, 0, 1 - dilation);
}

// Output q * stride + r of a transposed convolution sums x[q - j] * w[j * stride + r] over j. So it
// is an ordinary convolution with one set of channels for each phase r, interleaved afterwards, and
// no product is spent on inserted zeros.
class SubPixelConvolution {
 public:
  SubPixelConvolution(const Tensor& x, const Tensor& weight, const WindowSpec& spec,
                      const Ints& output_padding, int64_t groups)
      : x_(x), count_(weight.rank() - 2), groups_(groups), strides_(spec.strides) {
    inner_ = {Ints(count_, 1), Ints(count_, 1)};
    weight_ = weight.reshape_axes(0, 1, {groups, floor_div(weight.size(0), groups)});
    for (int i = 0; i < count_; ++i) {
      split_axis(i, spec.dilations[i], spec.pad_before[i], output_padding[i]);
    }
  }

  Tensor result() const {
    const Size channels = weight_.size(2);
    const Tensor phases = convolve(x_, packed_weight(), inner_, groups_);
    Tensor y = phases.reshape_axes(
        1, 2, join(join({groups_}, {strides_.begin(), strides_.end()}), {channels}));
    // [N, group, phases..., channel, positions...] to [N, group, channel, (position, phase)...]
    Ints order = {0, 1, 2 + count_};
    Shape shape = {x_.size(0), channels * groups_};
    for (int i = 0; i < count_; ++i) {
      order.insert(order.end(), {3 + count_ + i, 2 + i});
      shape.push_back(phases.size(2 + i) * strides_[i]);
    }
    y = y.permute(order).reshape(shape);
    for (int i = 0; i < count_; ++i) y = y.slice(2 + i, crops_[i], sizes_[i]);
    return y;
  }

 private:
  // Turns a window axis of the weight into (tap, phase), with the taps reversed.
  void split_axis(int i, int64_t dilation, int64_t padding, int64_t output_padding) {
    const int axis = 3 + 2 * i;
    const int64_t stride = strides_[i];
    weight_ = dilate(weight_, axis, dilation);
    const int64_t window = constant_size(weight_, axis);
    const int64_t taps = ceil_div(window, stride).value();
    weight_ = weight_.pad(axis, 0, taps * stride - window)
                  .reshape_axes(axis, axis + 1, {taps, stride})
                  .flip(axis);

    const int64_t skipped = std::min(padding / stride, taps - 1);
    const int64_t overhang = window + output_padding - padding;
    inner_.pad_before.push_back(taps - 1 - skipped);
    inner_.pad_after.push_back(std::max<int64_t>(floor_div(overhang - 1, stride).value(), 0));
    crops_.push_back(padding - skipped * stride);
    sizes_.push_back((x_.size(2 + i) - 1) * stride + overhang - padding);
    x_.builder().require_at_least_zero(sizes_.back(),
                                       "a transposed convolution's input is too small");
  }

  // [group, in, out, (tap, phase)...] to [(group, phases..., out), taps..., in]
  Tensor packed_weight() const {
    Ints order = {0};
    for (int i = 0; i < count_; ++i) order.push_back(4 + 2 * i);
    order.push_back(2);
    for (int i = 0; i < count_; ++i) order.push_back(3 + 2 * i);
    order.push_back(1);
    return weight_.permute(order).merge_axes(0, count_ + 2);
  }

  Tensor x_;
  Tensor weight_;
  int count_;
  int64_t groups_;
  Ints strides_;
  WindowSpec inner_;
  Ints crops_;
  Sizes sizes_;
};

Tensor convolution(Call& c) {
  c.ignore({"benchmark", "deterministic", "allow_tf32"});
  const Tensor weight = c.tensor("weight");
  const bool is_batched = c.self().rank() == weight.rank();
  const Tensor x = is_batched ? c.self() : c.self().unsqueeze(0);
  if (!is_float(x.dtype())) refuse("Ingot convolves floats only, not {}", name_of(x.dtype()));
  if (x.dtype() != weight.dtype()) refuse("its input and weight differ in dtype");

  const WindowSpec spec = window_spec(c, weight);
  const Ints output_padding = c.per_axis("output_padding", weight.rank() - 2, 0);
  const int64_t groups = c.integer("groups", 1);
  Tensor y = c.flag("transposed", c.variant<bool>())
                 ? SubPixelConvolution(x, weight, spec, output_padding, groups).result()
                 : convolve(x, weight.move_axis(1, -1), spec, groups);
  if (c.has("bias")) y = y + c.as("bias", y.dtype()).along(1, y.rank());
  return is_batched ? y : y.squeeze(0);
}

// [..., H, W] to [..., window rows, window columns, positions]
Tensor unfold_windows(Call& c, Tensor x) {
  const Ints window = c.per_axis("kernel_size", 2, 1);
  const Ints dilations = c.per_axis("dilation", 2, 1);
  const Ints strides = c.per_axis("stride", 2, 1);
  const int first = x.rank() - 2;
  for (int i = 0; i < 2; ++i) {
    const int64_t reach = (window[i] - 1) * dilations[i] + 1;
    x = x.with(x.builder().windows(x.value(), first + i, reach, strides[i]))
            .slice(-1, 0, window[i], dilations[i]);
  }
  return x.move_axis(first, -1).move_axis(first, -1).merge_axes(first + 2, first + 4);
}

Tensor im2col(Call& c) {
  const Ints padding = c.per_axis("padding", 2, 0);
  const Tensor x = c.self().pad(-2, padding[0], padding[0]).pad(-1, padding[1], padding[1]);
  return unfold_windows(c, x).merge_axes(x.rank() - 3, x.rank());
}

// Adds each entry back to the place that im2col would have taken it from.
Tensor col2im(Call& c) {
  const Tensor x = c.self();
  const Ints padding = c.per_axis("padding", 2, 0);
  const Sizes size = c.sizes("output_size");
  const Shape padded = {size.at(0) + 2 * padding[0], size.back() + 2 * padding[1]};
  const Tensor places =
      unfold_windows(c, x.iota(element_count(padded)).reshape(padded)).merge_axes(0, 2);
  const Size channels = floor_div(x.size(-2), places.size(0));
  const Tensor entries =
      x.reshape_axes(x.rank() - 2, x.rank(), {channels, places.count()}).move_axis(-1, 0);
  const Shape leading = entries.sizes(1, entries.rank());
  return x.full(join({element_count(padded)}, leading), 0)
      .scatter({places.flatten()}, entries, Reduction::kSum)
      .move_axis(0, -1)
      .reshape(join(leading, padded))
      .slice(-2, padding[0], size[0])
      .slice(-1, padding[1], size.back());
}

}  // namespace

void add_convolution_converters(ConverterTable& table) {
  table.add("conv1d conv2d conv3d convolution _convolution _convolution_mode", convolution, false);
  table.add("conv_transpose1d conv_transpose2d conv_transpose3d", convolution, true);
  table.add("im2col", im2col);
  table.add("col2im", col2im);
}

}  // namespace ingot::frontend
