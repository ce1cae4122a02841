// A convolution over two axes with a constant filter for each channel.
#include "backends/cpu/run/fast/depthwise.h"

#include <algorithm>

#include "backends/cpu/run/fast/conv_window.h"
#include "backends/cpu/run/fast/epilogue.h"
#include "backends/cpu/run/fast/panels.h"
#include "backends/cpu/run/kernel_list.h"

namespace ingot::cpu {
namespace {

// Outputs that make a task worth handing to another thread.
constexpr int64_t kTaskOutputs = 4096;
// A multiple of every vector and cache line.
constexpr int64_t kChannelGrain = 16;
constexpr int64_t kMaxBlockChannels = 128;

class Depthwise final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    INGOT_TRY(window_.read(setup.step.attributes()));
    INGOT_TRY(epilogue_.prepare(setup));
    if (!setup.is_constant(1)) return malformed_step();
    convolve_ = INGOT_FOR_ISA(setup.isa, convolve_depthwise);
    const Packer packer(setup.isa);
    lanes_ = packer.multiplier().lanes;
    return packer.pack_weight(setup, 1, 1, lanes_, weights_);
  }

  bool suits(const Operands& operands) const override {
    const TensorView& x = operands.input(0);
    const TensorView& result = operands.output();
    return window_.suits(operands) && has_float_rows(x) && epilogue_.suits(operands) &&
           window_.depth.taps == 1 && x.shape[kDepthAxis] == 1 && result.shape[kDepthAxis] == 1 &&
           x.shape[kChannelAxis] == window_.groups && result.shape[kChannelAxis] == window_.groups;
  }

  Status run(const KernelCall& call) const override {
    const TensorView& result = call.output();
    const Destination destination(epilogue_, call);
    const int64_t channels = window_.groups;
    const int64_t width = result.shape[kWidthAxis];
    const int64_t lines = result.shape[kBatchAxis] * result.shape[kHeightAxis];
    // Threads share out the longer side, as they do in the products before and after.
    const int64_t block = lines * width > channels
                              ? channels
                              : round_up_to(even_piece(channels, kMaxBlockChannels), kChannelGrain);
    call.pool.for_each_range(divide_up(channels, block) * lines,
                             divide_up(kTaskOutputs, width * block),
                             [&](int64_t begin, int64_t end, int /*thread*/) {
                               for (int64_t index = begin; index < end; ++index) {
                                 const int64_t channel = index / lines * block;
                                 run_line(call, destination, index % lines, channel,
                                          std::min(block, channels - channel));
                               }
                             });
    return {};
  }

 private:
  void run_line(const Operands& operands, const Destination& destination, int64_t line,
                int64_t channel, int64_t channels) const {
    const TensorView& x = operands.input(0);
    const int64_t height = operands.output().shape[kHeightAxis];
    const int64_t width = operands.output().shape[kWidthAxis];
    const WindowAxis& down = window_.height;
    const int64_t y = line % height;
    int64_t first = 0;
    int64_t end = down.taps;
    while (first < end && down.source(y, first) < 0) ++first;
    while (first < end && down.source(y, end - 1) >= x.shape[kHeightAxis]) --end;

    const int64_t offset =
        line / height * x.strides[kBatchAxis] + down.source(y, first) * x.strides[kHeightAxis];
    convolve_({.image = static_cast<const float*>(x.data) + (first < end ? offset + channel : 0),
               .lines = end - first,
               .line_stride = down.dilation * x.strides[kHeightAxis],
               .image_width = x.shape[kWidthAxis],
               .pixel_stride = x.strides[kWidthAxis],
               .weights = weights_ + channel * window_.taps() + first * window_.width.taps * lanes_,
               .weight_stride = window_.taps() * lanes_,
               .taps = window_.width.taps,
               .stride = window_.width.stride,
               .dilation = window_.width.dilation,
               .pad = window_.width.pad,
               .width = width,
               .channels = channels,
               .out = destination.sums(line * width, channel),
               .out_pitch = destination.pitch(),
               .finish = destination.finish(line * width, channel)});
    destination.run_program(line * width, channel, width, channels);
  }

  ConvWindow window_;
  Epilogue epilogue_;
  void (*convolve_)(const DepthwiseLine&) = nullptr;
  int64_t lanes_ = 0;
  const float* weights_ = nullptr;
};

}  // namespace

Status make_depthwise(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<Depthwise>(setup, kernel);
}

}  // namespace ingot::cpu
