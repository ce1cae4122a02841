// Matrix products and convolutions of any dtype and strides, for what no tuned kernel takes.
#include "backends/cpu/run/kernel_list.h"
#include "backends/cpu/run/kernels/dot.h"
#include "backends/cpu/run/kernels/loop_nest.h"
#include "backends/cpu/run/kernels/window.h"

namespace ingot::cpu {
namespace {

class PlainMatMulKernel final : public Kernel {
 public:
  Status prepare(const KernelSetup& /*setup*/) override { return {}; }

  bool suits(const Operands& operands) const override {
    if (operands.input_count() != 2 || operands.output_count() != 1) return false;
    const TensorView& a = operands.input(0);
    const TensorView& b = operands.input(1);
    const TensorView& y = operands.output();
    if (a.rank < 2 || b.rank < 2) return false;
    const int last = a.rank - 1;
    return same_shape(a, y, 1U << last) && (b.rank == 2 || same_shape(a, b, 1U << (last - 1))) &&
           b.shape[b.rank - 1] == a.shape[last] && b.shape[b.rank - 2] == y.shape[last];
  }

  Status run(const KernelCall& call) const override {
    return with_compute_type(call.input(0).dtype, [&]<typename T>(T) { return multiply<T>(call); });
  }

 private:
  static constexpr int64_t kBlock = 32;

  static Tile matrix_of(const TensorView& tensor, int64_t offset) {
    return tile_of(tensor, offset, tensor.strides[tensor.rank - 2],
                   tensor.strides[tensor.rank - 1]);
  }

  template <typename T>
  static Status multiply(const KernelCall& call) {
    const TensorView& a = call.input(0);
    const TensorView& b = call.input(1);
    const TensorView& y = call.output();
    const int64_t m = y.shape[y.rank - 2];
    const int64_t n = y.shape[y.rank - 1];
    const int64_t depth = a.shape[a.rank - 1];
    LoopNest batch(3);
    for (int axis = 0; axis < y.rank - 2; ++axis) {
      batch.add(
          {y.shape[axis], {a.strides[axis], b.rank > 2 ? b.strides[axis] : 0, y.strides[axis]}});
    }
    const int64_t down = divide_up(m, kBlock);
    const int64_t across = divide_up(n, kBlock);
    INGOT_TRY(call.scratch.reserve(2 * kBlock * depth * sizeof(T)));
    call.pool.for_each(batch.count() * down * across, [&](int64_t task, int thread) {
      int64_t offsets[3];
      batch.locate(task / across / down, offsets);
      const int64_t row = task / across % down * kBlock;
      const int64_t column = task % across * kBlock;
      const int64_t rows = std::min(kBlock, m - row);
      const int64_t columns = std::min(kBlock, n - column);
      T* buffer = call.scratch.of_thread<T>(thread);
      const Rows<T> left =
          read_rows(call.isa, matrix_of(a, offsets[0]).at(row, 0), rows, depth, buffer);
      const Rows<T> right = read_rows(call.isa, matrix_of(b, offsets[1]).at(column, 0), columns,
                                      depth, buffer + kBlock * depth);
      T sums[kBlock * kBlock];
      for (int64_t i = 0; i < rows; ++i) {
        dot_each_row(call.isa, right, columns, depth, left[i], sums + i * kBlock);
      }
      store_tile<T>(call.isa, {sums, kBlock}, matrix_of(y, offsets[2]).at(row, column), rows,
                    columns);
    });
    return {};
  }
};

// Each output pixel of each group is the product of its filters with the patch under the window.
template <typename T>
class PlainConvolution {
 public:
  PlainConvolution(const KernelCall& call, const Window& window, int64_t groups)
      : call_(call),
        x_(call.input(0)),
        y_(call.output()),
        input_(x_),
        output_(y_),
        window_(window),
        groups_(groups),
        channels_(x_.shape[1] / groups),
        filters_(y_.shape[1] / groups),
        taps_(window.sizes[0] * window.sizes[1] * window.sizes[2]),
        depth_(taps_ * channels_) {}

  Status run() const {
    INGOT_TRY(
        call_.scratch.reserve((depth_ + filters_) * sizeof(T), y_.shape[1] * depth_ * sizeof(T)));
    load_filters();
    const int64_t count = y_.shape[0] * groups_ * output_.pixel_count();
    call_.pool.for_each_range(count, items_per_task(depth_ * filters_ / 8),
                              [&](int64_t begin, int64_t end, int thread) {
                                for (int64_t index = begin; index < end; ++index) {
                                  convolve(index, call_.scratch.template of_thread<T>(thread));
                                }
                              });
    return {};
  }

 private:
  Rows<T> filters(int64_t group) const {
    return {call_.scratch.template shared<T>() + group * filters_ * depth_, depth_};
  }

  void load_filters() const {
    const TensorView* weight = &call_.input(1);
    const int last = weight->rank - 1;
    const LoopNest taps(&weight, 1, first_axes(last) & ~1U);
    for (int64_t tap = 0; tap < taps_; ++tap) {
      int64_t offset = 0;
      taps.locate(tap, &offset);
      load_tile<T>(call_.isa, tile_of(*weight, offset, weight->strides[0], weight->strides[last]),
                   {filters(0).data + tap * channels_, depth_}, y_.shape[1], channels_);
    }
  }

  void convolve(int64_t index, T* patch) const {
    TapRange taps[kSpatialAxes];
    int64_t x_offset = 0;
    int64_t y_offset = 0;
    for (int axis = kSpatialAxes - 1; axis >= 0; --axis) {
      const int64_t position = index % output_.sizes[axis];
      index /= output_.sizes[axis];
      taps[axis] = window_.taps(axis, position, input_);
      x_offset += taps[axis].position * input_.strides[axis];
      y_offset += position * output_.strides[axis];
    }
    const int64_t image = index / groups_;
    const int64_t group = index % groups_;
    x_offset += image * x_.strides[0] + group * channels_ * x_.strides[1];
    y_offset += image * y_.strides[0] + group * filters_ * y_.strides[1];

    load_patch(taps, x_offset, patch);
    T* sums = patch + depth_;
    dot_each_row(call_.isa, filters(group), filters_, depth_, patch, sums);
    store_tile<T>(call_.isa, {sums, 0}, tile_of(y_, y_offset, 0, y_.strides[1]), 1, filters_);
  }

  void load_patch(const TapRange* taps, int64_t offset, T* patch) const {
    const auto step = [&](int axis) { return window_.dilations[axis] * input_.strides[axis]; };
    std::fill_n(patch, depth_, T{0});
    for (int64_t i = 0; i < taps[0].count; ++i) {
      for (int64_t j = 0; j < taps[1].count; ++j) {
        const int64_t line = (taps[0].first + i) * window_.sizes[1] + taps[1].first + j;
        const Rows<T> to{patch + (line * window_.sizes[2] + taps[2].first) * channels_, channels_};
        const Tile from = tile_of(x_, offset + i * step(0) + j * step(1), step(2), x_.strides[1]);
        load_tile(call_.isa, from, to, taps[2].count, channels_);
      }
    }
  }

  const KernelCall& call_;
  const TensorView& x_;
  const TensorView& y_;
  Image input_;
  Image output_;
  const Window& window_;
  int64_t groups_;
  int64_t channels_;  // of a group
  int64_t filters_;   // of a group
  int64_t taps_;
  int64_t depth_;
};

class PlainConvKernel final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    attributes_ = setup.step.attributes();
    groups_ = attributes_.integer("groups");
    return groups_ >= 1 ? Status() : malformed_step();
  }

  bool suits(const Operands& operands) const override {
    if (operands.input_count() != 2 || operands.output_count() != 1) return false;
    const TensorView& x = operands.input(0);
    const TensorView& weight = operands.input(1);
    const TensorView& y = operands.output();
    return x.rank >= 3 && weight.rank == x.rank && same_shape(x, y, ~1U) &&
           x.shape[1] % groups_ == 0 && y.shape[1] % groups_ == 0 &&
           weight.shape[0] == y.shape[1] && weight.shape[x.rank - 1] == x.shape[1] / groups_;
  }

  Status run(const KernelCall& call) const override {
    // A weight that is not a constant may change its window from call to call.
    const TensorView& weight = call.input(1);
    Window window;
    if (!window.read(attributes_, {weight.shape + 1, weight.shape + weight.rank - 1})) {
      return malformed_step();
    }
    return with_compute_type(weight.dtype, [&]<typename T>(T) {
      return PlainConvolution<T>(call, window, groups_).run();
    });
  }

 private:
  AttributesView attributes_{nullptr, nullptr};
  int64_t groups_ = 1;
};

}  // namespace

Status make_plain_matmul(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<PlainMatMulKernel>(setup, kernel);
}

Status make_plain_conv(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<PlainConvKernel>(setup, kernel);
}

}  // namespace ingot::cpu
