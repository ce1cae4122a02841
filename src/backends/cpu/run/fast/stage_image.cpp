// (x [N, D, H, W, C], any strides) {pad_before} -> dense float32 or x's dtype, with zeros wherever
// x has nothing. That may be in further channels too.
//
// An image of few channels goes through this on its way to a convolution, which can then treat a
// whole line of its window as one run of memory.
#include "backends/cpu/run/fast/stage_image.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/run/fast/conv_window.h"
#include "backends/cpu/run/fast/epilogue.h"
#include "backends/cpu/run/fast/panels.h"
#include "backends/cpu/run/kernel_list.h"

namespace ingot::cpu {
namespace {

class StageImage final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    if (setup.typical.input_count() != 1 || setup.typical.output_count() != 1) {
      return malformed_step();
    }
    copy_ = INGOT_FOR_ISA(setup.isa, copy_tile);
    interleave_three_ = INGOT_FOR_ISA(setup.isa, interleave_three);
    interleave_and_pad_ = INGOT_FOR_ISA(setup.isa, interleave_and_pad);
    INGOT_TRY(window_.read(setup.step.attributes()));
    return window_.width.pad >= 0 ? Status() : malformed_step();
  }

  bool suits(const Operands& operands) const override {
    const TensorView& x = operands.input(0);
    const TensorView& staged = operands.output();
    if (x.rank != kImageRank || staged.rank != kImageRank) return false;
    const int64_t channels = staged.shape[kChannelAxis];
    Tile pixels;
    return widens_to_float(x.dtype) && has_widening_rows(staged) &&
           (staged.dtype == DType::kFloat32 || staged.dtype == x.dtype) &&
           as_matrix(staged, pixels) &&
           (pixels.row_stride == channels || staged.element_count() <= channels) &&
           staged.shape[kBatchAxis] == x.shape[kBatchAxis] && x.shape[kChannelAxis] <= channels;
  }

  Status run(const KernelCall& call) const override {
    const TensorView& staged = call.output();
    const int64_t line_elements = staged.shape[kWidthAxis] * staged.shape[kChannelAxis];
    call.pool.for_each_range(staged.element_count() / line_elements,
                             divide_up(kTaskElements, line_elements),
                             [&](int64_t begin, int64_t end, int /*thread*/) {
                               for (int64_t line = begin; line < end; ++line) {
                                 stage_line(call.input(0), staged, line);
                               }
                             });
    return {};
  }

 private:
  void stage_line(const TensorView& x, const TensorView& staged, int64_t line) const {
    const int64_t channels = x.shape[kChannelAxis];
    const int64_t pitch = staged.shape[kChannelAxis];
    const int64_t width = staged.shape[kWidthAxis];
    const int64_t plane = line / staged.shape[kHeightAxis];
    const int64_t y = line % staged.shape[kHeightAxis] - window_.height.pad;
    const int64_t z = plane % staged.shape[kDepthAxis] - window_.depth.pad;
    const bool is_inside = is_within(y, x.shape[kHeightAxis]) && is_within(z, x.shape[kDepthAxis]);
    const int64_t before = std::min(window_.width.pad, width);
    const int64_t count = is_inside ? std::min(x.shape[kWidthAxis], width - before) : 0;

    const Tile pixels = Tile{staged.data, staged.dtype, pitch}.at(line * width, 0);
    const auto clear = [&](int64_t first, int64_t end) {
      std::memset(pixels.at(first, 0).data, 0, (end - first) * pitch * size_of(staged.dtype));
    };
    clear(0, before);
    clear(before + count, width);
    if (count == 0) return;

    const int64_t offset = plane / staged.shape[kDepthAxis] * x.strides[kBatchAxis] +
                           z * x.strides[kDepthAxis] + y * x.strides[kHeightAxis];
    const Tile from = {static_cast<std::byte*>(x.data) + offset * size_of(x.dtype), x.dtype,
                       x.strides[kWidthAxis], x.strides[kChannelAxis]};
    const Tile to = pixels.at(before, 0);
    const bool has_three_planes = channels == 3 && from.row_stride == 1;
    if (has_three_planes && pitch == 3 && from.dtype == DType::kFloat32) {
      interleave_three_(static_cast<const float*>(from.data), from.column_stride, count,
                        static_cast<float*>(to.data));
    } else if (has_three_planes && pitch == 4 && is_half(to.dtype)) {
      interleave_and_pad_(static_cast<const uint16_t*>(from.data), from.column_stride, count,
                          static_cast<uint16_t*>(to.data));
    } else if (pitch == channels && from.row_stride == channels &&
               (from.column_stride == 1 || channels == 1)) {
      copy_({from.data, from.dtype}, {to.data, to.dtype}, 1, count * channels);
    } else {
      if (pitch != channels) clear(before, before + count);
      copy_(from, to, count, channels);
    }
  }

  ConvWindow window_;
  CopyTile copy_ = nullptr;
  decltype(&portable::interleave_three) interleave_three_ = nullptr;
  decltype(&portable::interleave_and_pad) interleave_and_pad_ = nullptr;
};

}  // namespace

Status make_stage_image(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<StageImage>(setup, kernel);
}

}  // namespace ingot::cpu
