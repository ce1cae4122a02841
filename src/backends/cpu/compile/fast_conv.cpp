// Chooses among the convolution kernels. See run/fast/conv_window.h for their operands.
#include <fmt/core.h>

#include <algorithm>

#include "backends/cpu/compile/fast_steps.h"
#include "backends/cpu/compile/steps.h"
#include "backends/cpu/run/fast/depthwise.h"
#include "compiler/ir/builder.h"

namespace ingot::cpu::fast {
namespace {

constexpr int kSpatialAxes = 3;
constexpr int kChannelAxis = kSpatialAxes + 1;
constexpr Key<int64_t> kSquare{"square"};

// With fewer channels than this, a single tap is too short a run for the product.
constexpr int64_t kFewChannels = 8;
// Multiplications that a core can do while memory brings it one weight, less those that overlap.
constexpr double kWeightCost = 7;
// The cost in multiplications of transforming one point of one channel, on its way in or out.
constexpr double kTransformCost = 10;
// Winograd's weights take more memory, so it has to do clearly better than the direct sum.
constexpr double kRequiredGain = 0.85;

struct WinogradForm {
  int stride;
  int side;  // of a square of outputs
  int points;
  int weights;
};
constexpr WinogradForm kWinogradForms[] = {{1, 2, 16, 16}, {1, 4, 36, 36}, {2, 4, 81, 36}};

bool all_are(const Ints& values, int64_t value) {
  return std::all_of(values.begin(), values.end(), [&](int64_t each) { return each == value; });
}

// Such an image goes through the stage_image kernel, which takes any layout.
bool has_few_channels(const Size& channels, int64_t groups) {
  return groups == 1 && channels.hint() < kFewChannels;
}

class ConvSelector {
 public:
  explicit ConvSelector(const Operation& operation)
      : list_{operation.origin},
        step_(kernel_step(operation, "conv")),
        image_(as_image(operation.inputs[0])),
        weight_(operation.inputs[1]),
        result_(as_image(operation.outputs[0])),
        taps_(for_three_axes(hints({weight_.shape.begin() + 1, weight_.shape.end() - 1}), 1)),
        strides_(for_three_axes(operation.get(attr::kStrides), 1)),
        dilations_(for_three_axes(operation.get(attr::kDilations), 1)),
        pads_(for_three_axes(operation.get(attr::kPadBefore), 0)),
        groups_(operation.get(attr::kGroups)) {}

  std::vector<Step> select(std::optional<int> chosen_square) && {
    flatten_weight();
    const bool is_readable = image_.dtype == DType::kFloat32 || has_pairs() || is_depthwise();
    if (!is_readable || has_few_channels(image_.size(kChannelAxis), groups_)) stage_image();
    step_.attributes = window_attributes();
    if (is_pointwise()) {
      step_.kernel = "matmul";
      step_.attributes = {};
    } else if (is_depthwise()) {
      step_.kernel = "depthwise";
    }
    step_.label = step_.kernel;
    if (const int square = chosen_square.value_or(cheapest_square()); square > 0) {
      step_.kernel = "winograd";
      step_.label = fmt::format("winograd {0}x{0}", square);
      step_.attributes.set(kSquare, square);
    }
    step_.inputs[0] = image_;
    step_.inputs[1] = weight_;
    for (size_t i = 2; i < step_.inputs.size(); ++i) step_.inputs[i] = as_image(step_.inputs[i]);
    step_.outputs = {result_};
    list_.add_with_epilogue(std::move(step_), 2, is_half(weight_.dtype));
    return std::move(list_.steps);
  }

  std::vector<int> possible_squares() const {
    std::vector<int> squares = {0};
    for (const WinogradForm& form : kWinogradForms) {
      if (suits(form)) squares.push_back(form.side);
    }
    return squares;
  }

 private:
  Attributes window_attributes() const {
    Attributes attributes;
    attributes.set(attr::kWindow, taps_).set(attr::kStrides, strides_);
    attributes.set(attr::kDilations, dilations_).set(attr::kPadBefore, pads_);
    return attributes.set(attr::kGroups, groups_);
  }

  // Makes the padding part of the image.
  void stage_image() {
    Shape shape = image_.shape;
    for (int axis = 0; axis < kSpatialAxes; ++axis) {
      const int64_t reach = (taps_[axis] - 1) * dilations_[axis] + 1;
      shape[axis + 1] = max((result_.size(axis + 1) - 1) * strides_[axis] + reach, 0);
    }
    const bool keeps_pairs =
        weight_.dtype == DType::kBFloat16 && groups_ == 1 && has_fixed_weight();
    if (keeps_pairs) shape.back() = pad_weight_to_pairs();
    const TensorRef staged = temporary(keeps_pairs ? DType::kBFloat16 : DType::kFloat32, shape);
    list_.steps.push_back({.kernel = "stage_image",
                           .inputs = {image_},
                           .outputs = {staged},
                           .attributes = window_attributes(),
                           .label = "stage_image",
                           .origin = list_.origin});
    image_ = staged;
    pads_.assign(kSpatialAxes, 0);
  }

  // Gives the new number of channels.
  int64_t pad_weight_to_pairs() {
    const int64_t taps = taps_[0] * taps_[1] * taps_[2];
    const int64_t outputs = weight_.size(0).value();
    const int64_t channels = weight_.size(1).value() / taps;
    if (channels % 2 == 0 && has_pair_rows(weight_)) return channels;
    const int64_t even = channels + channels % 2;
    const auto padded = allocate_constant(DType::kBFloat16, {outputs, taps * even});
    const uint16_t* from =
        weight_.buffer->constant->elements<uint16_t>().data() + weight_.offset.value();
    auto* to = reinterpret_cast<uint16_t*>(padded->storage.get());
    const Ints strides = hints(weight_.strides);
    for (int64_t output = 0; output < outputs; ++output) {
      for (int64_t index = 0; index < taps * channels; ++index) {
        to[(output * taps + index / channels) * even + index % channels] =
            from[output * strides[0] + index * strides[1]];
      }
    }
    weight_ = constant_tensor(padded);
    return even;
  }

  void flatten_weight() {
    const Shape matrix = {weight_.size(0),
                          element_count({weight_.shape.begin() + 1, weight_.shape.end()})};
    const std::optional<TensorRef> view = weight_.reshaped(matrix);
    weight_ = view ? *view : *list_.dense_copy(weight_, weight_.dtype).reshaped(matrix);
  }

  bool has_fixed_weight() const {
    return weight_.is_constant() && weight_.offset.is_constant() && is_static(weight_.shape) &&
           is_static(weight_.strides);
  }

  bool has_pairs() const {
    return has_pair_rows(image_) && has_pair_rows(weight_) &&
           is_multiple_of(image_.size(kChannelAxis), 2 * groups_) &&
           image_.size(kChannelAxis).hint() >= kFewChannels * groups_;
  }

  bool is_planar() const {
    return taps_[0] == 1 && pads_[0] == 0 && image_.size(1) == 1 && result_.size(1) == 1;
  }

  bool is_pointwise() const {
    return groups_ == 1 && all_are(taps_, 1) && all_are(strides_, 1) && all_are(pads_, 0) &&
           std::equal(image_.shape.begin(), image_.shape.end() - 1, result_.shape.begin()) &&
           as_matrix(image_);
  }

  bool is_depthwise() const {
    const int64_t lines =
        image_.dtype == DType::kFloat32 ? taps_[1] : (taps_[1] - 1) * dilations_[1] + 1;
    return has_fixed_weight() && is_planar() && lines <= kMaxDepthwiseLines && groups_ > 1 &&
           is_narrow_group(image_.size(kChannelAxis).hint() / groups_,
                           weight_.size(0).value() / groups_);
  }

  bool suits(const WinogradForm& form) const {
    return has_fixed_weight() && weight_.dtype == DType::kFloat32 && groups_ == 1 && is_planar() &&
           taps_ == Ints{1, 3, 3} && strides_[1] == form.stride && strides_[2] == form.stride &&
           all_are(dilations_, 1);
  }

  // The side of the square that should be quickest, or zero for the direct sum.
  int cheapest_square() const {
    const Ints shape = hints(result_.shape);
    const auto channels = static_cast<double>(image_.size(kChannelAxis).hint());
    const auto outputs = static_cast<double>(shape[kChannelAxis]);
    const auto count_squares = [&](int side) {
      const Size squares = ceil_div(shape[2], side) * ceil_div(shape[3], side) * shape[0];
      return static_cast<double>(squares.value());
    };
    int best = 0;
    double least = kRequiredGain * 9 * channels * outputs * (count_squares(1) + kWeightCost);
    for (const WinogradForm& form : kWinogradForms) {
      if (!suits(form)) continue;
      const double cost = form.points * count_squares(form.side) *
                              (channels * outputs + kTransformCost * (channels + outputs)) +
                          form.weights * channels * outputs * kWeightCost;
      if (cost < least) {
        best = form.side;
        least = cost;
      }
    }
    return best;
  }

  StepList list_;
  Step step_;
  TensorRef image_;
  TensorRef weight_;
  TensorRef result_;
  Ints taps_;
  Ints strides_;
  Ints dilations_;
  Ints pads_;
  int64_t groups_;
};

}  // namespace

TensorRef as_image(const TensorRef& tensor) {
  TensorRef image = tensor.permuted(channels_last(tensor.rank()));
  if (image.rank() == kChannelAxis) {
    image.shape.insert(image.shape.begin() + 1, 1);
    image.strides.insert(image.strides.begin() + 1, 0);
  }
  return image;
}

Ints for_three_axes(Ints values, int64_t first) {
  values.insert(values.begin(), kSpatialAxes - values.size(), first);
  return values;
}

LayoutRules conv_layout_rules(const Node& node) {
  const Value x = node.inputs[0];
  const Ints order = channels_last(x.rank());
  const bool takes_any = has_few_channels(x.size(1), node.get(attr::kGroups));
  return {.inputs = {{order, takes_any ? Packing::kAny : Packing::kInner}},
          .outputs = {{order, Packing::kRows}}};
}

std::vector<Step> select_conv(const Operation& operation, std::optional<int> square) {
  return ConvSelector(operation).select(square);
}

std::vector<int> possible_squares(const Operation& operation) {
  if (operation.op != Op::kConv || operation.inputs[1].dtype != DType::kFloat32) return {};
  const TensorRef& weight = operation.inputs[1];
  if (!is_static(weight.shape) || !weight.is_dense(identity_order(weight.rank()))) return {};
  if (element_count(operation.outputs[0].shape).hint() == 0) return {};
  return ConvSelector(operation).possible_squares();
}

}  // namespace ingot::cpu::fast
