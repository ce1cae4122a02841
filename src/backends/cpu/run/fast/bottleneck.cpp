// A depthwise convolution with the pointwise one before it, after it, or both, a line at a time, so
// that the wide tensors between them never leave the cache.
//
// (x, depthwise weight, [expanding weight, its bias], [depthwise bias, projecting weight],
// epilogue...) {expands, projects}. The epilogue is that of the last convolution. What lies between
// the convolutions is never rounded to a half type.
#include <algorithm>

#include "backends/cpu/run/fast/depthwise_filter.h"
#include "backends/cpu/run/fast/epilogue.h"
#include "backends/cpu/run/fast/held_lines.h"
#include "backends/cpu/run/fast/panels.h"
#include "backends/cpu/run/kernel_list.h"

namespace ingot::cpu {
namespace {

// A pointwise convolution with constant weights.
class Pointwise {
 public:
  Status prepare(const KernelSetup& setup, int input, bool is_given_bfloat16) {
    if (!setup.is_constant(input)) return malformed_step();
    // A line is too short for the tile unit.
    packer_ = Packer(std::min(setup.isa, Isa::kAvx512Bf16),
                     is_given_bfloat16 && has_pair_rows(setup.typical.input(input)));
    outputs_ = setup.typical.input(input).shape[0];
    channels_ = setup.typical.input(input).shape[1];
    return packer_.pack_weight(setup, input, 1, packer_.panel_width(outputs_), panels_);
  }

  int64_t channels() const { return channels_; }
  int64_t outputs() const { return outputs_; }
  DType pixel_dtype() const { return packer_.takes_pairs() ? DType::kBFloat16 : DType::kFloat32; }

  // Whether `apply` can read these where they lie.
  bool takes(const Tile& pixels) const {
    return pixels.dtype == pixel_dtype() && pixels.row_stride % per_word() == 0 &&
           reinterpret_cast<uintptr_t>(pixels.data) % sizeof(float) == 0;
  }

  void apply(const Tile& pixels, int64_t count, float* out, int64_t out_pitch,
             const Finish& finish) const {
    const int64_t depth = channels_ / per_word();
    TileProduct product = {.depth = depth,
                           .panels = panels_,
                           .panel_width = packer_.panel_width(outputs_),
                           .panel_depth = depth,
                           .columns = outputs_,
                           .out = out,
                           .out_pitch = out_pitch,
                           .finish = finish};
    multiply_rows(packer_.multiplier(), static_cast<const float*>(pixels.data),
                  pixels.row_stride / per_word(), count, product);
  }

 private:
  int64_t per_word() const { return packer_.takes_pairs() ? 2 : 1; }

  Packer packer_;
  int64_t channels_ = 0;
  int64_t outputs_ = 0;
  const float* panels_ = nullptr;
};

// The epilogue of a convolution that is not the last: a bias, an activation in registers, and
// perhaps one function of the result.
class InnerEpilogue {
 public:
  Status prepare(const KernelSetup& setup, int bias_input, const char* prefix,
                 const char* function_name) {
    bias_input_ = bias_input;
    activation_ = read_activation(setup.step.attributes(), prefix);
    const auto function = static_cast<ScalarFn>(setup.step.attributes().integer(function_name));
    if (function == ScalarFn::kInput) return {};
    if (!is_inner_function(function)) return malformed_step();
    instrs_[1].fn = function;
    return program_.prepare(instrs_, setup.isa, setup.allocator);
  }

  bool suits(const Operands& operands, int64_t channels) const {
    const TensorView& bias = operands.input(bias_input_);
    return has_shape(bias, {channels}) && has_widening_rows(bias);
  }

  // Copies the bias into `floats`.
  Finish finish(const KernelCall& call, float* floats) const {
    const TensorView& bias = call.input(bias_input_);
    INGOT_FOR_ISA(call.isa, copy_tile)({bias.data, bias.dtype}, {floats}, 1, bias.shape[0]);
    Finish finish = activation_;
    finish.bias = floats;
    return finish;
  }

  void apply_function(const Tile& line, int64_t pixels, int64_t channels) const {
    if (instrs_[1].fn != ScalarFn::kInput) program_.run(&line, line, pixels, channels);
  }

 private:
  int bias_input_ = 0;
  Finish activation_;
  ScalarInstr instrs_[2];
  TileProgram program_;
};

// What all the lines of a call share.
struct Layout {
  Finish expanded;
  Finish filtered;
  // In floats from the start of a thread's ring, each a line.
  int64_t staged = 0;
  int64_t filtered_line = 0;
  int64_t late_sums = 0;
};

class Bottleneck final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    const AttributesView attributes = setup.step.attributes();
    expands_ = attributes.integer("expands") != 0;
    projects_ = attributes.integer("projects") != 0;
    const int own_inputs = 2 + 2 * expands_ + 2 * projects_;
    INGOT_TRY(epilogue_.prepare(setup, own_inputs, /*can_be_late=*/true));
    INGOT_TRY(filter_.prepare(setup));
    if (filter_.inputs() != filter_.channels() || filter_.window().height.dilation != 1) {
      return malformed_step();
    }
    pitch_ = round_up_to(filter_.channels(), kLineFloats);
    if (expands_) {
      INGOT_TRY(expand_.prepare(setup, 2, setup.typical.input(0).dtype == DType::kBFloat16));
      INGOT_TRY(expanded_.prepare(setup, 3, "expanded_", "expanded_function"));
      if (expand_.outputs() != filter_.channels()) return malformed_step();
    }
    if (projects_) {
      INGOT_TRY(project_.prepare(setup, own_inputs - 1, /*is_given_bfloat16=*/false));
      INGOT_TRY(filtered_.prepare(setup, own_inputs - 2, "filtered_", "filtered_function"));
      if (project_.channels() != filter_.channels()) return malformed_step();
    }
    return {};
  }

  bool suits(const Operands& operands) const override {
    const TensorView& x = operands.input(0);
    const TensorView& result = operands.output();
    const int64_t channels = filter_.channels();
    return DepthwiseFilter::suits(x, result) && epilogue_.suits(operands) &&
           x.shape[kChannelAxis] == (expands_ ? expand_.channels() : channels) &&
           (expand_.pixel_dtype() == DType::kFloat32 || expand_.pixel_dtype() == x.dtype) &&
           result.shape[kChannelAxis] == (projects_ ? project_.outputs() : channels) &&
           (!expands_ || expanded_.suits(operands, channels)) &&
           (!projects_ || filtered_.suits(operands, channels));
  }

  Status run(const KernelCall& call) const override {
    const TensorView& x = call.input(0);
    const TensorView& result = call.output();
    const auto floats_in_line = [](const TensorView& image, int64_t channels) {
      return image.shape[kWidthAxis] * round_up_to(channels, kLineFloats);
    };
    Layout layout;
    layout.staged = filter_.reach() * floats_in_line(x, pitch_);
    layout.filtered_line = layout.staged + floats_in_line(x, x.shape[kChannelAxis]);
    layout.late_sums = layout.filtered_line + floats_in_line(result, pitch_);
    INGOT_TRY(HeldLines::reserve(
        call, layout.late_sums + floats_in_line(result, result.shape[kChannelAxis]),
        2 * pitch_ * sizeof(float)));
    if (expands_) layout.expanded = expanded_.finish(call, call.scratch.shared<float>());
    if (projects_) layout.filtered = filtered_.finish(call, call.scratch.shared<float>() + pitch_);

    const Destination destination(epilogue_, call);
    call.pool.for_each(
        result.shape[kBatchAxis] * result.shape[kHeightAxis], [&](int64_t line, int thread) {
          run_line(call, layout, destination, line, *call.scratch.of_thread<HeldLines>(thread));
        });
    return {};
  }

 private:
  bool has_ring(const TensorView& x) const { return expands_ || x.dtype != DType::kFloat32; }

  void run_line(const KernelCall& call, const Layout& layout, const Destination& destination,
                int64_t number, HeldLines& held) const {
    const TensorView& x = call.input(0);
    const TensorView& result = call.output();
    const int64_t width = result.shape[kWidthAxis];
    const int64_t outputs = result.shape[kChannelAxis];
    const int64_t batch = number / result.shape[kHeightAxis];
    const Strip sums =
        destination.place({number * width, 0, width, outputs, held.floats() + layout.late_sums,
                           round_up_to(outputs, kLineFloats)});
    const Finish finish = destination.finish(sums.row, 0);

    float* filtered = held.floats() + layout.filtered_line;
    const DepthwiseLine line = {.image_width = x.shape[kWidthAxis],
                                .pixel_stride = has_ring(x) ? pitch_ : x.strides[kWidthAxis],
                                .width = width,
                                .channels = filter_.channels(),
                                .out = projects_ ? filtered : sums.sums,
                                .out_pitch = projects_ ? pitch_ : sums.pitch,
                                .finish = projects_ ? layout.filtered : finish};
    filter_.convolve(line, number % result.shape[kHeightAxis], x.shape[kHeightAxis], 0,
                     [&](int64_t y) { return wide_line(call, layout, batch, y, held); });
    if (projects_) {
      const Tile pixels = {filtered, DType::kFloat32, pitch_};
      filtered_.apply_function(pixels, width, filter_.channels());
      project_.apply(pixels, width, sums.sums, sums.pitch, finish);
    }
    destination.complete(sums);
  }

  // A line of the depthwise convolution's input.
  const float* wide_line(const KernelCall& call, const Layout& layout, int64_t batch, int64_t y,
                         HeldLines& held) const {
    const TensorView& x = call.input(0);
    Tile given = line_of(x, batch, y);
    if (!has_ring(x)) return static_cast<const float*>(given.data);

    const int64_t width = x.shape[kWidthAxis];
    const int64_t slot = y % filter_.reach();
    float* wide = held.floats() + slot * width * pitch_;
    if (!held.claim(slot, batch * x.shape[kHeightAxis] + y)) return wide;

    const CopyTile copy = INGOT_FOR_ISA(call.isa, copy_tile);
    const int64_t channels = x.shape[kChannelAxis];
    const Tile line = {wide, DType::kFloat32, pitch_};
    if (!expands_) {
      copy(given, line, width, channels);
      return wide;
    }
    if (!expand_.takes(given)) {
      const Tile staged = {held.floats() + layout.staged, expand_.pixel_dtype(), channels};
      copy(given, staged, width, channels);
      given = staged;
    }
    expand_.apply(given, width, wide, pitch_, layout.expanded);
    expanded_.apply_function(line, width, filter_.channels());
    return wide;
  }

  bool expands_ = false;
  bool projects_ = false;
  Pointwise expand_;
  InnerEpilogue expanded_;
  DepthwiseFilter filter_;
  InnerEpilogue filtered_;
  Pointwise project_;
  Epilogue epilogue_;
  int64_t pitch_ = 0;  // between the pixels of a line in scratch
};

}  // namespace

Status make_bottleneck(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<Bottleneck>(setup, kernel);
}

}  // namespace ingot::cpu
