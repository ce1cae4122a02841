// A depthwise convolution with the pointwise one before it, after it, or both, a line at a time, so
// that the wide tensors between them never leave the cache.
//
// (x, depthwise weight, [expanding weight, its bias], [depthwise bias, projecting weight],
// epilogue...) {expands, projects}. The epilogue is that of the last convolution.
#include <algorithm>

#include "backends/cpu/run/fast/depthwise_filter.h"
#include "backends/cpu/run/fast/epilogue.h"
#include "backends/cpu/run/fast/panels.h"
#include "backends/cpu/run/kernel_list.h"

namespace ingot::cpu {
namespace {

// A pointwise convolution with constant weights.
class Pointwise {
 public:
  Status prepare(const KernelSetup& setup, int input) {
    if (!setup.is_constant(input)) return malformed_step();
    packer_ = Packer(setup.isa);
    outputs_ = setup.typical.input(input).shape[0];
    channels_ = setup.typical.input(input).shape[1];
    return packer_.pack_weight(setup, input, 1, packer_.panel_width(outputs_), panels_);
  }

  int64_t channels() const { return channels_; }
  int64_t outputs() const { return outputs_; }

  void apply(const float* pixels, int64_t pitch, int64_t count, float* out, int64_t out_pitch,
             const Finish& finish) const {
    TileProduct product = {.depth = channels_,
                           .panels = panels_,
                           .panel_width = packer_.panel_width(outputs_),
                           .panel_depth = channels_,
                           .columns = outputs_,
                           .out = out,
                           .out_pitch = out_pitch,
                           .finish = finish};
    multiply_rows(packer_.multiplier(), pixels, pitch, count, product);
  }

 private:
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
    return has_shape(bias, {channels}) && has_float_rows(bias);
  }

  Finish finish(const Operands& operands) const {
    Finish finish = activation_;
    finish.bias = static_cast<const float*>(operands.input(bias_input_).data);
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

// The start of a thread's scratch. The floats of a ring of expanded lines follow, which outlive a
// task since the next one needs some of them, and then those of one filtered line.
struct alignas(kBufferAlignment) HeldLines {
  int64_t numbers[kMaxDepthwiseLines];  // counting through the batch

  float* floats() { return reinterpret_cast<float*>(this + 1); }
};

class Bottleneck final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    const AttributesView attributes = setup.step.attributes();
    expands_ = attributes.integer("expands") != 0;
    projects_ = attributes.integer("projects") != 0;
    const int own_inputs = 2 + 2 * expands_ + 2 * projects_;
    INGOT_TRY(epilogue_.prepare(setup, own_inputs));
    INGOT_TRY(filter_.prepare(setup));
    if (filter_.inputs() != filter_.channels()) return malformed_step();
    pitch_ = round_up_to(filter_.channels(), kLineFloats);
    if (expands_) {
      INGOT_TRY(expand_.prepare(setup, 2));
      INGOT_TRY(expanded_.prepare(setup, 3, "expanded_", "expanded_function"));
      ring_lines_ = filter_.window().height.taps;
      if (expand_.outputs() != filter_.channels() || filter_.window().height.dilation != 1) {
        return malformed_step();
      }
    }
    if (projects_) {
      INGOT_TRY(project_.prepare(setup, own_inputs - 1));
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
           result.shape[kChannelAxis] == (projects_ ? project_.outputs() : channels) &&
           (!expands_ || expanded_.suits(operands, channels)) &&
           (!projects_ || filtered_.suits(operands, channels));
  }

  Status run(const KernelCall& call) const override {
    const TensorView& result = call.output();
    const int64_t pixels = ring_lines_ * call.input(0).shape[kWidthAxis] + result.shape[kWidthAxis];
    INGOT_TRY(call.scratch.reserve(sizeof(HeldLines) + pixels * pitch_ * sizeof(float)));
    for (int thread = 0; thread < call.pool.thread_count(); ++thread) {
      std::fill_n(call.scratch.of_thread<HeldLines>(thread)->numbers, ring_lines_, -1);
    }
    const Destination destination(epilogue_, call);
    call.pool.for_each(
        result.shape[kBatchAxis] * result.shape[kHeightAxis], [&](int64_t line, int thread) {
          run_line(call, destination, line, *call.scratch.of_thread<HeldLines>(thread));
        });
    return {};
  }

 private:
  void run_line(const Operands& operands, const Destination& destination, int64_t number,
                HeldLines& held) const {
    const TensorView& x = operands.input(0);
    const TensorView& result = operands.output();
    const int64_t width = result.shape[kWidthAxis];
    const int64_t batch = number / result.shape[kHeightAxis];
    float* out = destination.sums(number * width, 0);
    const Finish finish = destination.finish(number * width, 0);

    float* filtered = held.floats() + ring_lines_ * x.shape[kWidthAxis] * pitch_;
    const DepthwiseLine line = {.image_width = x.shape[kWidthAxis],
                                .pixel_stride = expands_ ? pitch_ : x.strides[kWidthAxis],
                                .width = width,
                                .channels = filter_.channels(),
                                .out = projects_ ? filtered : out,
                                .out_pitch = projects_ ? pitch_ : destination.pitch(),
                                .finish = projects_ ? filtered_.finish(operands) : finish};
    filter_.convolve(line, number % result.shape[kHeightAxis], x.shape[kHeightAxis], 0,
                     [&](int64_t y) { return wide_line(operands, batch, y, held); });
    if (projects_) {
      filtered_.apply_function({filtered, DType::kFloat32, pitch_}, width, filter_.channels());
      project_.apply(filtered, pitch_, width, out, destination.pitch(), finish);
    }
    destination.run_program(number * width, 0, width, result.shape[kChannelAxis]);
  }

  // A line of the depthwise convolution's input.
  const float* wide_line(const Operands& operands, int64_t batch, int64_t y,
                         HeldLines& held) const {
    const TensorView& x = operands.input(0);
    const float* given = static_cast<const float*>(x.data) + batch * x.strides[kBatchAxis] +
                         y * x.strides[kHeightAxis];
    if (!expands_) return given;

    const int64_t number = batch * x.shape[kHeightAxis] + y;
    const int64_t slot = y % ring_lines_;
    float* wide = held.floats() + slot * x.shape[kWidthAxis] * pitch_;
    if (held.numbers[slot] != number) {
      held.numbers[slot] = number;
      expand_.apply(given, x.strides[kWidthAxis], x.shape[kWidthAxis], wide, pitch_,
                    expanded_.finish(operands));
      expanded_.apply_function({wide, DType::kFloat32, pitch_}, x.shape[kWidthAxis],
                               filter_.channels());
    }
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
  int64_t ring_lines_ = 0;
};

}  // namespace

Status make_bottleneck(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<Bottleneck>(setup, kernel);
}

}  // namespace ingot::cpu
