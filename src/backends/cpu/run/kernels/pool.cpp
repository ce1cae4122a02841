#include "backends/cpu/run/codes.h"
#include "backends/cpu/run/elements.h"
#include "backends/cpu/run/kernel_list.h"
#include "backends/cpu/run/kernels/loop_nest.h"
#include "backends/cpu/run/kernels/window.h"
#include "backends/cpu/run/row_functions.h"

namespace ingot::cpu {
namespace {

class PoolKernel final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    const AttributesView attributes = setup.step.attributes();
    reduction_ = static_cast<Reduction>(attributes.integer("reduction"));
    return window_.read(attributes, attributes.integers("window")) ? Status() : malformed_step();
  }

  bool suits(const Operands& operands) const override {
    return operands.input_count() == 1 && operands.output_count() == 1 &&
           operands.output().rank == window_.rank &&
           same_shape(operands.input(0), operands.output(), ~first_axes(2));
  }

  Status run(const KernelCall& call) const override {
    const TensorView& y = call.output();
    const Image output(y);
    const int64_t channels = y.shape[1];
    INGOT_TRY(call.scratch.reserve(2 * channels * sizeof(double)));
    const int64_t lines = y.shape[0] * output.sizes[0] * output.sizes[1];
    call.pool.for_each_range(lines, items_per_task(4 * output.sizes[2] * channels),
                             [&](int64_t begin, int64_t end, int thread) {
                               for (int64_t line = begin; line < end; ++line) {
                                 pool_line(call, line, thread);
                               }
                             });
    return {};
  }

 private:
  void pool_line(const KernelCall& call, int64_t line, int thread) const {
    const TensorView& x = call.input(0);
    const TensorView& y = call.output();
    const Image input(x);
    const Image output(y);
    const int64_t row = line % output.sizes[1];
    const int64_t plane = line / output.sizes[1] % output.sizes[0];
    const int64_t image = line / output.sizes[1] / output.sizes[0];
    const Tile results =
        tile_of(y, image * y.strides[0] + plane * output.strides[0] + row * output.strides[1],
                output.strides[2], y.strides[1]);

    TapRange taps[kSpatialAxes] = {window_.taps(0, plane, input), window_.taps(1, row, input)};
    for (int64_t column = 0; column < output.sizes[2]; ++column) {
      taps[2] = window_.taps(2, column, input);
      PoolWindow window;
      int64_t offset = image * x.strides[0];
      for (int axis = 0; axis < kSpatialAxes; ++axis) {
        offset += taps[axis].position * input.strides[axis];
        window.counts[axis] = taps[axis].count;
        window.strides[axis] = window_.dilations[axis] * input.strides[axis];
      }
      window.first = tile_of(x, offset, 0, 0).data;
      pool_channels(call, window, results.at(column, 0), thread);
    }
  }

  void pool_channels(const KernelCall& call, const PoolWindow& window, const Tile& results,
                     int thread) const {
    const TensorView& x = call.input(0);
    const int64_t channels = x.shape[1];
    if (reduction_ == Reduction::kMax && is_code(x.dtype) && results.dtype == x.dtype &&
        x.strides[1] == 1 && results.column_stride == 1) {
      return INGOT_FOR_ISA(call.isa, pool_codes)(x.dtype, window, channels, results.data);
    }
    if (compute_type(x.dtype) != DType::kFloat32 || (x.strides[1] != 1 && channels > 1)) {
      return with_wide_type(x.dtype, [&]<typename T>(T) {
        pool_plainly(call, window, results, call.scratch.of_thread<T>(thread));
      });
    }
    const bool is_direct = is_rows_of<float>(results, channels);
    float* totals =
        is_direct ? static_cast<float*>(results.data) : call.scratch.of_thread<float>(thread);
    INGOT_FOR_ISA(call.isa, pool_pixel)(reduction_, x.dtype, window, channels, totals);
    if (!is_direct) store_tile<float>(call.isa, {totals, 0}, results, 1, channels);
  }

  template <typename T>
  void pool_plainly(const KernelCall& call, const PoolWindow& window, const Tile& results,
                    T* totals) const {
    const TensorView& x = call.input(0);
    const int64_t channels = x.shape[1];
    const Tile taps{const_cast<void*>(window.first), x.dtype, 1, x.strides[1]};
    LoopNest nest(1);
    for (int axis = 0; axis < kSpatialAxes; ++axis) {
      nest.add({window.counts[axis], {window.strides[axis]}});
    }
    std::fill_n(totals, channels, identity_of<T>(reduction_, x.dtype));
    for (int64_t tap = 0; tap < nest.count(); ++tap) {
      int64_t offset = 0;
      nest.locate(tap, &offset);
      const T* values =
          read_rows(call.isa, taps.at(offset, 0), 1, channels, totals + channels).data;
      for (int64_t k = 0; k < channels; ++k) totals[k] = combine(reduction_, totals[k], values[k]);
    }
    if (reduction_ == Reduction::kMean) {
      for (int64_t k = 0; k < channels; ++k) totals[k] = mean_of(totals[k], nest.count());
    }
    store_tile<T>(call.isa, {totals, 0}, results, 1, channels);
  }

  Reduction reduction_ = Reduction::kMax;
  Window window_;
};

}  // namespace

Status make_pool(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<PoolKernel>(setup, kernel);
}

}  // namespace ingot::cpu
