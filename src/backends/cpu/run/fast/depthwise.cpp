// A convolution over two axes with constant weights, whose groups are one channel or a few. Each
// thread widens the lines that it needs of an image of a half type.

#include <algorithm>

#include "backends/cpu/run/fast/depthwise_filter.h"
#include "backends/cpu/run/fast/epilogue.h"
#include "backends/cpu/run/fast/held_lines.h"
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
    INGOT_TRY(epilogue_.prepare(setup, 2, /*can_be_late=*/true));
    return filter_.prepare(setup);
  }

  bool suits(const Operands& operands) const override {
    const TensorView& x = operands.input(0);
    const TensorView& result = operands.output();
    return DepthwiseFilter::suits(x, result) && epilogue_.suits(operands) &&
           (x.dtype == DType::kFloat32 || filter_.reach() <= kMaxDepthwiseLines) &&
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
    const int64_t pitch = round_up_to(block, kLineFloats);
    INGOT_TRY(HeldLines::reserve(
        call, (ring_pixels(call) + (destination.is_late() ? width : 0)) * pitch));
    const auto run_lines = [&](int64_t begin, int64_t end, int thread) {
      HeldLines& held = *call.scratch.of_thread<HeldLines>(thread);
      for (int64_t index = begin; index < end; ++index) {
        const int64_t channel = index / lines * block;
        run_line(call, destination, held,
                 {index % lines * width, channel, width, std::min(block, channels - channel),
                  held.floats() + ring_pixels(call) * pitch, pitch});
      }
    };
    call.pool.for_each_range(divide_up(channels, block) * lines,
                             divide_up(kTaskOutputs, width * block), run_lines);
    return {};
  }

 private:
  int64_t ring_pixels(const Operands& operands) const {
    const TensorView& x = operands.input(0);
    return x.dtype == DType::kFloat32 ? 0 : filter_.reach() * x.shape[kWidthAxis];
  }

  // `line` points at scratch, and has the pitch of the ring.
  void run_line(const KernelCall& call, const Destination& destination, HeldLines& held,
                const Strip& line) const {
    const TensorView& x = call.input(0);
    const int64_t height = call.output().shape[kHeightAxis];
    const int64_t number = line.row / line.rows;
    const bool widens = x.dtype != DType::kFloat32;
    const auto locate = [&](int64_t y) {
      const Tile given = line_of(x, number / height, y).at(0, filter_.inputs_for(line.column));
      if (!widens) return static_cast<float*>(given.data);
      const int64_t slot = y % filter_.reach();
      float* wide = held.floats() + slot * x.shape[kWidthAxis] * line.pitch;
      if (held.claim(slot, (number / height * x.shape[kHeightAxis] + y) * filter_.channels() +
                               line.column)) {
        INGOT_FOR_ISA(call.isa, copy_tile)
        (given, {wide, DType::kFloat32, line.pitch}, x.shape[kWidthAxis],
         filter_.inputs_for(line.columns));
      }
      return wide;
    };
    const Strip sums = destination.place(line);
    filter_.convolve({.image_width = x.shape[kWidthAxis],
                      .pixel_stride = widens ? line.pitch : x.strides[kWidthAxis],
                      .width = sums.rows,
                      .channels = sums.columns,
                      .out = sums.sums,
                      .out_pitch = sums.pitch,
                      .finish = destination.finish(sums.row, sums.column)},
                     number % height, x.shape[kHeightAxis], sums.column, locate);
    destination.complete(sums);
  }

  DepthwiseFilter filter_;
  Epilogue epilogue_;
};

}  // namespace

Status make_depthwise(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<Depthwise>(setup, kernel);
}

}  // namespace ingot::cpu
