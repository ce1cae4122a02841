#include "backends/cpu/compile/integer.h"

#include <algorithm>

#include "backends/cpu/compile/fast_steps.h"
#include "backends/cpu/compile/steps.h"
#include "backends/cpu/run/integer/multiply.h"
#include "compiler/ir/builder.h"

namespace ingot::cpu::integer {
namespace {

using fast::for_three_axes;

constexpr int kSpatialAxes = 3;
constexpr int kChannelAxis = kSpatialAxes + 1;
constexpr Key<int64_t> kLeftOffset{"left_offset"};
// Makes int8 into uint8.
constexpr int kSignOffset = 128;

// [..., M, C] as an image of one line.
TensorRef as_line(const TensorRef& tensor) {
  TensorRef line = *fast::as_matrix(tensor);
  line.shape.insert(line.shape.begin(), kSpatialAxes, 1);
  line.strides.insert(line.strides.begin(), kSpatialAxes, 0);
  return line;
}

// In the form that the tile interpreter runs in vectors.
ScalarProgram offsetting_program() {
  ScalarProgram program;
  const auto with = [&](ScalarFn fn, int value, double constant) {
    return program.add(fn, {value, program.add_constant(constant, DType::kFloat32)});
  };
  int value = program.add_cast(program.add_input(0, DType::kInt8), DType::kFloat32);
  value = program.add(ScalarFn::kRound, {with(ScalarFn::kAdd, value, kSignOffset)});
  program.add_cast(with(ScalarFn::kMin, with(ScalarFn::kMax, value, 0), UINT8_MAX), DType::kUInt8);
  return program;
}

class ProductSelector {
 public:
  explicit ProductSelector(const Operation& operation)
      : operation_(operation),
        is_conv_(operation.op == Op::kConv),
        list_{operation.origin},
        image_(arranged(operation.inputs[0])),
        result_(arranged(operation.outputs[0])) {
    if (!is_conv_) return;
    const Shape& weight = operation.inputs[1].shape;
    taps_ = for_three_axes(hints({weight.begin() + 1, weight.end() - 1}), 1);
    strides_ = for_three_axes(operation.get(attr::kStrides), 1);
    dilations_ = for_three_axes(operation.get(attr::kDilations), 1);
    pads_ = for_three_axes(operation.get(attr::kPadBefore), 0);
    groups_ = operation.get(attr::kGroups);
  }

  std::vector<Step> select() && {
    const TensorRef& weight = operation_.inputs[1];
    const bool is_signed = image_.dtype == DType::kInt8;
    if (is_signed) remove_sign();
    if (needs_margins(is_signed) || !has_whole_words()) add_margins(is_signed ? kSignOffset : 0);

    Step step = kernel_step(operation_, "integer_conv");
    step.label = is_conv_ ? "integer conv" : "integer matmul";
    step.inputs = {
        image_, *weight.reshaped({weight.size(0),
                                  element_count({weight.shape.begin() + 1, weight.shape.end()})})};
    step.outputs = {result_};
    step.attributes = {};
    step.attributes.set(attr::kWindow, taps_).set(attr::kStrides, strides_);
    step.attributes.set(attr::kDilations, dilations_).set(attr::kPadBefore, pads_);
    step.attributes.set(attr::kGroups, groups_).set(kLeftOffset, is_signed ? kSignOffset : 0);

    std::vector<TensorRef> extras;
    for (size_t index = 2; index < operation_.inputs.size(); ++index) {
      extras.push_back(as_rows(operation_.inputs[index]));
    }
    const ScalarProgram& program = operation_.program;
    add_epilogue(program.empty() ? ScalarProgram::identity(DType::kInt32) : program, extras, step);
    list_.steps.push_back(std::move(step));
    return std::move(list_.steps);
  }

 private:
  TensorRef arranged(const TensorRef& tensor) const {
    return is_conv_ ? fast::as_image(tensor) : as_line(tensor);
  }

  // For an input of the epilogue, which may have any strides.
  TensorRef as_rows(TensorRef tensor) {
    if (is_conv_) tensor = fast::as_image(tensor);
    if (!fast::as_matrix(tensor)) tensor = list_.dense_copy(tensor, tensor.dtype);
    return is_conv_ ? tensor : as_line(tensor);
  }

  int64_t group_channels() const { return operation_.inputs[1].size(-1).value(); }

  bool has_whole_words() const {
    for (int axis = 0; axis < kChannelAxis; ++axis) {
      if (image_.size(axis) != 1 && !is_multiple_of(image_.stride(axis), kWordBytes)) return false;
    }
    return group_channels() % kWordBytes == 0 && image_.stride(kChannelAxis) == 1;
  }

  Size padded_size(int axis) const {
    const int64_t reach = (taps_[axis] - 1) * dilations_[axis] + 1;
    return (result_.size(axis + 1) - 1) * strides_[axis] + reach;
  }

  // The kernel itself pads only with zeros, and only segments of a limited length.
  bool needs_margins(bool is_signed) const {
    if (!is_signed && taps_[2] * group_channels() <= int64_t{kMaxTileDepth} * kWordBytes) {
      return false;
    }
    for (int axis = 0; axis < kSpatialAxes; ++axis) {
      const Size& size = image_.size(axis + 1);
      if (pads_[axis] > 0 || max(padded_size(axis) - pads_[axis], size) != size) return true;
    }
    return false;
  }

  void add_step(const char* kernel, const Operation& operation) {
    list_.steps.push_back(kernel_step(operation, kernel));
    list_.steps.back().origin = list_.origin;
  }

  void remove_sign() {
    const TensorRef shifted = temporary(DType::kUInt8, image_.shape);
    add_step("map", {.program = offsetting_program(), .inputs = {image_}, .outputs = {shifted}});
    image_ = shifted;
  }

  // Makes the padding part of the image, and each group's channels whole words.
  void add_margins(double fill) {
    TensorRef grouped = image_;
    grouped.shape.back() = groups_;
    grouped.shape.emplace_back(group_channels());
    grouped.strides.insert(grouped.strides.end() - 1, image_.stride(-1) * group_channels());

    Shape shape = grouped.shape;
    Sizes before(shape.size(), 0);
    for (int axis = 0; axis < kSpatialAxes; ++axis) {
      const int64_t margin = std::max<int64_t>(pads_[axis], 0);
      pads_[axis] -= margin;
      before[axis + 1] = margin;
      shape[axis + 1] = max(padded_size(axis) - pads_[axis], shape[axis + 1] + margin);
    }
    shape.back() = ceil_div(shape.back(), kWordBytes) * kWordBytes;
    const TensorRef padded = temporary(DType::kUInt8, shape);
    Operation pad = {.op = Op::kPad, .inputs = {grouped}, .outputs = {padded}};
    pad.attributes.set(attr::kBefore, before).set(attr::kFill, fill);
    add_step("pad", pad);

    image_ = padded;
    image_.shape[kChannelAxis] = shape.back() * groups_;
    image_.shape.pop_back();
    image_.strides.erase(image_.strides.begin() + kChannelAxis);
  }

  const Operation& operation_;
  bool is_conv_;
  fast::StepList list_;
  TensorRef image_;
  TensorRef result_;
  Ints taps_ = Ints(kSpatialAxes, 1);
  Ints strides_ = taps_;
  Ints dilations_ = taps_;
  Ints pads_ = Ints(kSpatialAxes, 0);
  int64_t groups_ = 1;
};

}  // namespace

bool takes(const Node& node) {
  if (!is_integer_product(node)) return false;
  const Value weight = node.inputs[1];
  return weight.op() == Op::kConstant && element_count(weight.shape()) != 0 &&
         (node.op == Op::kConv || weight.rank() == 2);
}

LayoutRules layout_rules(const Node& node) {
  const int rank = node.inputs[0].rank();
  const LayoutRule weight = {identity_order(node.inputs[1].rank()), Packing::kDense};
  if (node.op == Op::kMatMul) {
    const LayoutRule rows = {identity_order(rank), Packing::kRows};
    return {{rows, weight}, {rows}};
  }
  // Channels that are not whole words are copied anyway.
  const bool is_copied = !is_multiple_of(node.inputs[1].size(-1), kWordBytes);
  const Ints order = channels_last(rank);
  return {{is_copied ? LayoutRule{} : LayoutRule{order, Packing::kInner}, weight},
          {{order, Packing::kRows}}};
}

std::vector<Step> select(const Operation& operation) {
  const bool is_product = operation.op == Op::kMatMul || operation.op == Op::kConv;
  if (!is_product || !is_integer_product(operation.inputs[0].dtype, operation.inputs[1].dtype)) {
    return {};
  }
  return ProductSelector(operation).select();
}

}  // namespace ingot::cpu::integer
