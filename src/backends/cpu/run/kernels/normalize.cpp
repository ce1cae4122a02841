// Softmax and norm over the last axis, for float32 and the half types, with any epilogue.
#include "backends/cpu/run/elements.h"
#include "backends/cpu/run/kernel_list.h"
#include "backends/cpu/run/kernels/tiling.h"
#include "backends/cpu/run/row_functions.h"
#include "backends/cpu/run/tile_program.h"

namespace ingot::cpu {
namespace {

class RowKernel : public Kernel {
 public:
  explicit RowKernel(int own_input_count) : own_input_count_(own_input_count) {}

  Status prepare(const KernelSetup& setup) override {
    has_epilogue_ = !setup.step.program().empty();
    if (!has_epilogue_) return {};
    INGOT_TRY(epilogue_.prepare(setup.step.program(), setup.isa, setup.allocator));
    extra_count_ = std::max(epilogue_.input_count() - 1, 0);
    return {};
  }

  bool suits(const Operands& operands) const override {
    if (operands.input_count() < own_input_count_ + extra_count_) return false;
    if (operands.output_count() != 1) return false;
    const TensorView& y = operands.output();
    for (int index = 0; index < extra_count_; ++index) {
      const TensorView& extra = operands.input(own_input_count_ + index);
      if (!same_shape(extra, y) || !epilogue_.accepts_input(index + 1, extra.dtype)) return false;
    }
    return y.rank > 0 && same_shape(operands.input(0), y) &&
           (!has_epilogue_ ||
            (epilogue_.accepts_input(0, DType::kFloat32) && epilogue_.accepts_output(y.dtype)));
  }

 protected:
  // Calls transform(x, y, y's pitch) on blocks of rows, after `start` once scratch is reserved.
  template <typename Start, typename Transform>
  Status run_rows(const KernelCall& call, size_t shared_bytes, const Start& start,
                  const Transform& transform) const {
    const TensorView* operands[kMostOperands] = {&call.output(), &call.input(0)};
    for (int index = 0; index < extra_count_; ++index) {
      operands[index + 2] = &call.input(own_input_count_ + index);
    }
    const Tiling tiling = Tiling::of_lines(operands, extra_count_ + 2, call.output().rank - 1);
    // The gap keeps long rows out of each other's cache sets while they are transposed.
    const int64_t length = call.output().shape[call.output().rank - 1];
    const int64_t pitch = length % 256 == 0 ? length + 16 : length;
    INGOT_TRY(call.scratch.reserve(tiling.most_rows() * pitch * sizeof(float), shared_bytes));
    start();
    tiling.for_each(call.pool, [&](TileSet set, int thread) {
      const Rows<float> buffer{call.scratch.of_thread<float>(thread), pitch};
      Tile& x = set.tiles[1];
      if (!is_rows_of<float>(x, length)) {
        load_tile(call.isa, x, buffer, set.rows, length);
        x = buffer.tile();
      }
      const FloatBlock block{static_cast<float*>(x.data), x.row_stride, set.rows, length};
      const Tile& y = set.tiles[0];
      if (!has_epilogue_ && is_rows_of<float>(y, set.columns)) {
        return transform(block, static_cast<float*>(y.data), y.row_stride);
      }
      transform(block, buffer.data, buffer.pitch);
      if (!has_epilogue_) return store_tile(call.isa, buffer, y, set.rows, set.columns);
      x = buffer.tile();
      call.report(epilogue_.run(set.tiles + 1, y, set.rows, set.columns));
    });
    return {};
  }

 private:
  int own_input_count_;
  int extra_count_ = 0;  // the epilogue's inputs
  bool has_epilogue_ = false;
  TileProgram epilogue_;
};

class SoftmaxKernel final : public RowKernel {
 public:
  SoftmaxKernel() : RowKernel(1) {}

  Status prepare(const KernelSetup& setup) override {
    const AttributesView attributes = setup.step.attributes();
    options_ = {attributes.integer("log") != 0, attributes.integer("zero_empty_rows") != 0};
    return RowKernel::prepare(setup);
  }

  Status run(const KernelCall& call) const override {
    const auto softmax = [&](const FloatBlock& x, float* y, int64_t pitch) {
      INGOT_FOR_ISA(call.isa, softmax_rows)(x, options_, y, pitch);
    };
    return run_rows(
        call, 0, [] {}, softmax);
  }

 private:
  SoftmaxOptions options_ = {};
};

class NormKernel final : public RowKernel {
 public:
  NormKernel() : RowKernel(3) {}

  Status prepare(const KernelSetup& setup) override {
    epsilon_ = setup.step.attributes().real("epsilon");
    is_centered_ = setup.step.attributes().integer("centered") != 0;
    return RowKernel::prepare(setup);
  }

  bool suits(const Operands& operands) const override {
    if (!RowKernel::suits(operands)) return false;
    const int64_t length = operands.output().shape[operands.output().rank - 1];
    return has_shape(operands.input(1), {length}) && has_shape(operands.input(2), {length});
  }

  Status run(const KernelCall& call) const override {
    const int64_t length = call.input(1).shape[0];
    NormOptions options{nullptr, nullptr, epsilon_, is_centered_};
    const auto read_parameters = [&] {
      const auto read = [&](const TensorView& vector, float* buffer) {
        return read_rows(call.isa, tile_of(vector, 0, 0, vector.strides[0]), 1, length, buffer)
            .data;
      };
      options.weight = read(call.input(1), call.scratch.shared<float>());
      options.bias = read(call.input(2), call.scratch.shared<float>() + length);
    };
    const auto norm = [&](const FloatBlock& x, float* y, int64_t pitch) {
      INGOT_FOR_ISA(call.isa, norm_rows)(x, options, y, pitch);
    };
    return run_rows(call, 2 * length * sizeof(float), read_parameters, norm);
  }

 private:
  double epsilon_ = 0;
  bool is_centered_ = false;
};

}  // namespace

Status make_softmax(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<SoftmaxKernel>(setup, kernel);
}

Status make_norm(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<NormKernel>(setup, kernel);
}

}  // namespace ingot::cpu
