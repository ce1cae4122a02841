// Map, iota and pad.
#include "backends/cpu/run/kernels/elementwise.h"

#include "backends/cpu/run/elements.h"
#include "backends/cpu/run/kernel_list.h"
#include "backends/cpu/run/kernels/tiling.h"
#include "backends/cpu/run/tile_program.h"

namespace ingot::cpu {
namespace {

// Whether the program only passes input 0 on, or converts it as copy_tile can.
bool is_copy(std::span<const ScalarInstr> program) {
  if (program[0].fn != ScalarFn::kInput || program[0].operands[0] != 0) return false;
  if (program.size() == 1) return true;
  const DType from = program[0].dtype;
  const DType to = program[1].dtype;
  return program.size() == 2 && program[1].fn == ScalarFn::kCast &&
         (compute_type(from) == to || from == compute_type(to));
}

class MapKernel final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    INGOT_TRY(program_.prepare(setup.step.program(), setup.isa, setup.allocator));
    is_copy_ = is_copy(setup.step.program());
    return {};
  }

  bool suits(const Operands& operands) const override {
    if (operands.output_count() != 1 || operands.input_count() < program_.input_count())
      return false;
    for (int index = 0; index < program_.input_count(); ++index) {
      const TensorView& input = operands.input(index);
      if (!same_shape(input, operands.output()) || !program_.accepts_input(index, input.dtype)) {
        return false;
      }
    }
    return program_.accepts_output(operands.output().dtype);
  }

  Status run(const KernelCall& call) const override {
    if (is_copy_) {
      copy_tensor(call.input(0), call.output(), call.pool, call.isa);
      return {};
    }
    const TensorView* operands[kMostOperands] = {&call.output()};
    const int input_count = program_.input_count();
    for (int index = 0; index < input_count; ++index) operands[index + 1] = &call.input(index);
    Tiling::of_elements(operands, input_count + 1)
        .for_each(call.pool, [&](const TileSet& set, int) {
          call.report(program_.run(set.tiles + 1, set.tiles[0], set.rows, set.columns));
        });
    return {};
  }

 private:
  TileProgram program_;
  bool is_copy_ = false;
};

class IotaKernel final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    start_ = setup.step.attributes().sizes("start");
    step_ = setup.step.attributes().sizes("step");
    return start_.size() == 1 && step_.size() == 1 ? Status() : malformed_step();
  }

  bool suits(const Operands& operands) const override {
    return operands.output_count() == 1 && operands.output().rank == 1 &&
           operands.output().dtype == DType::kInt64;
  }

  Status run(const KernelCall& call) const override {
    const TensorView& y = call.output();
    const int64_t start = call.sizes[start_[0]];
    const int64_t step = call.sizes[step_[0]];
    for (int64_t index = 0; index < y.shape[0]; ++index) {
      static_cast<int64_t*>(y.data)[index * y.strides[0]] = add(start, multiply(index, step));
    }
    return {};
  }

 private:
  std::span<const SizeId> start_;
  std::span<const SizeId> step_;
};

TensorView sliced(TensorView tensor, int axis, int64_t start, int64_t count) {
  tensor.data = tile_of(tensor, start * tensor.strides[axis], 0, 0).data;
  tensor.shape[axis] = count;
  return tensor;
}

class PadKernel final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    before_ = setup.step.attributes().sizes("before");
    fill_ = setup.step.attributes().real("fill");
    return {};
  }

  bool suits(const Operands& operands) const override {
    if (operands.input_count() != 1 || operands.output_count() != 1) return false;
    const TensorView& x = operands.input(0);
    const TensorView& y = operands.output();
    return x.dtype == y.dtype && x.rank == y.rank && before_.size() == y.rank;
  }

  // Fills the two margins of each axis in turn, and copies x into what is left.
  Status run(const KernelCall& call) const override {
    const TensorView& x = call.input(0);
    TensorView inside = call.output();
    for (int axis = 0; axis < x.rank; ++axis) {
      const int64_t before = call.sizes[before_[axis]];
      if (before < 0 || before > inside.shape[axis] - x.shape[axis]) return malformed_step();
      const int64_t end = before + x.shape[axis];
      fill(sliced(inside, axis, 0, before), call);
      fill(sliced(inside, axis, end, inside.shape[axis] - end), call);
      inside = sliced(inside, axis, before, x.shape[axis]);
    }
    copy_tensor(x, inside, call.pool, call.isa);
    return {};
  }

 private:
  void fill(const TensorView& margin, const KernelCall& call) const {
    double value = fill_;
    // The greatest int64 has no double, and rounds up out of range.
    int64_t element = INT64_MAX;
    if (margin.dtype != DType::kInt64 || value != 0x1p63) {
      store_tile<double>(call.isa, {&value, 0}, {&element, margin.dtype}, 1, 1);
    }
    TensorView source = margin;
    source.data = &element;
    std::fill_n(source.strides, source.rank, 0);
    copy_tensor(source, margin, call.pool, call.isa);
  }

  std::span<const SizeId> before_;
  double fill_ = 0;
};

}  // namespace

void copy_tensor(const TensorView& from, const TensorView& to, ThreadPool& pool, Isa isa) {
  if (to.element_count() == 0) return;
  const TensorView* operands[] = {&to, &from};
  Tiling::of_elements(operands, 2).for_each(pool, [&](const TileSet& set, int) {
    INGOT_FOR_ISA(isa, copy_tile)(set.tiles[1], set.tiles[0], set.rows, set.columns);
  });
}

Status make_map(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<MapKernel>(setup, kernel);
}

Status make_iota(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<IotaKernel>(setup, kernel);
}

Status make_pad(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<PadKernel>(setup, kernel);
}

}  // namespace ingot::cpu
