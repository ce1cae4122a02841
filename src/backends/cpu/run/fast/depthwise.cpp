// A convolution over two axes with constant weights, whose groups are one channel or a few.

#include <algorithm>

#include "backends/cpu/run/fast/depthwise_filter.h"
#include "backends/cpu/run/fast/epilogue.h"
#include "backends/cpu/run/fast/panels.h"
#include "backends/cpu/run/kernel_list.h"

namespace ingot::cpu {
namespace {

// Outputs that make a task worth handing to another thread.
constexpr int64_t kTaskOutputs = 4096;

constexpr int64_t kMaxBlockChannels = 128;

class Depthwise final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    INGOT_TRY(epilogue_.prepare(setup));
    return filter_.prepare(setup);
  }

  bool suits(const Operands& operands) const override {
    const TensorView& x = operands.input(0);
    const TensorView& result = operands.output();
    return DepthwiseFilter::suits(x, result) && epilogue_.suits(operands) &&
           x.shape[kChannelAxis] == filter_.inputs() &&
           result.shape[kChannelAxis] == filter_.channels();
  }

  Status run(const KernelCall& call) const override {
    const TensorView& result = call.output();
    const Destination destination(epilogue_, call);
    const int64_t channels = filter_.channels();
    const int64_t width = result.shape[kWidthAxis];
    const int64_t lines = result.shape[kBatchAxis] * result.shape[kHeightAxis];
    // Threads share out the longer side, as they do in the products before and after.
    const int64_t block = lines * width > channels
                              ? channels
                              : round_up_to(even_piece(channels, kMaxBlockChannels), kLineFloats);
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
    const float* image = static_cast<const float*>(x.data) + line / height * x.strides[kBatchAxis];
    filter_.convolve({.image_width = x.shape[kWidthAxis],
                      .pixel_stride = x.strides[kWidthAxis],
                      .width = width,
                      .channels = channels,
                      .out = destination.sums(line * width, channel),
                      .out_pitch = destination.pitch(),
                      .finish = destination.finish(line * width, channel)},
                     line % height, x.shape[kHeightAxis], channel,
                     [&](int64_t y) { return image + y * x.strides[kHeightAxis]; });
    destination.run_program(line * width, channel, width, channels);
  }

  DepthwiseFilter filter_;
  Epilogue epilogue_;
};

}  // namespace

Status make_depthwise(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<Depthwise>(setup, kernel);
}

}  // namespace ingot::cpu
