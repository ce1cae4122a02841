// (a [..., M, K], b [..., N, K] or [N, K], epilogue...) -> [..., M, N]
#include <algorithm>

#include "backends/cpu/run/fast/gemm.h"
#include "backends/cpu/run/kernel_list.h"

namespace ingot::cpu {
namespace {

// One of the matrices that a tensor's last two axes make.
Tile matrix_in_batch(const TensorView& tensor, int64_t batch) {
  int64_t offset = 0;
  for (int axis = tensor.rank - 3; axis >= 0; --axis) {
    offset += batch % tensor.shape[axis] * tensor.strides[axis];
    batch /= tensor.shape[axis];
  }
  return {static_cast<std::byte*>(tensor.data) + offset * size_of(tensor.dtype), tensor.dtype,
          tensor.strides[tensor.rank - 2], tensor.strides[tensor.rank - 1]};
}

class MatrixFactors final : public Factors {
 public:
  MatrixFactors(const TensorView& a, const TensorView& b)
      : a_(a), b_(b), is_one_product_(b.rank == 2 && as_matrix(a, all_rows_)) {}

  bool is_one_product() const { return is_one_product_; }

  EvenRows locate(int64_t batch, int64_t row, int count, const Chunk& chunk, const float** rows,
                  int /*pitch*/) const override {
    const Tile a = is_one_product_ ? all_rows_ : matrix_in_batch(a_, batch);
    const void* start = is_one_product_ ? a_.data : a.data;
    const float* first = static_cast<const float*>(start) + row * a.row_stride + chunk.offset;
    for (int index = 0; index < count; ++index) rows[index] = first + index * a.row_stride;
    return {INT64_MAX, a.row_stride};
  }

  Tile right(int64_t batch) const override {
    const Tile b = matrix_in_batch(b_, batch);
    return {b.data, b.dtype, b.column_stride, b.row_stride};
  }

 private:
  const TensorView& a_;
  const TensorView& b_;
  Tile all_rows_;
  bool is_one_product_;
};

class MatMul final : public Kernel {
 public:
  Status prepare(const KernelSetup& setup) override {
    INGOT_TRY(epilogue_.prepare(setup, 2, /*can_be_late=*/true));
    packer_ = Packer(setup.isa, setup.typical.input(0).dtype == DType::kBFloat16);
    const TensorView& b = setup.typical.input(1);
    if (b.rank != 2 || !setup.is_constant(1)) return {};
    return packer_.pack_weight(setup, 1, 1, packer_.panel_width(b.shape[0]), panels_);
  }

  bool suits(const Operands& operands) const override {
    const TensorView& a = operands.input(0);
    const TensorView& b = operands.input(1);
    const TensorView& result = operands.output();
    const int rank = a.rank;
    if (rank < 2 || result.rank != rank || (b.rank != 2 && b.rank != rank)) return false;
    return are_factors(a, b) && std::equal(a.shape, a.shape + rank - 1, result.shape) &&
           std::equal(b.shape, b.shape + b.rank - 2, a.shape) &&
           b.shape[b.rank - 2] == result.shape[rank - 1] &&
           b.shape[b.rank - 1] == a.shape[rank - 1] && epilogue_.suits(operands);
  }

  Status run(const KernelCall& call) const override {
    FactorViews views = FactorViews::of(call, packer_);
    const TensorView& a = views.left;
    const TensorView& result = call.output();
    const MatrixFactors factors(a, views.right);
    const int64_t columns = result.shape[a.rank - 1];
    const int64_t all_rows = result.element_count() / columns;
    const int64_t rows = factors.is_one_product() ? all_rows : a.shape[a.rank - 2];
    const Gemm gemm = {.batches = all_rows / rows,
                       .rows = rows,
                       .columns = columns,
                       .depth = a.shape[a.rank - 1],
                       .batch_rows = rows,
                       .panels = panels_};
    return run_gemm(gemm, views, factors, packer_, Destination(epilogue_, call), call);
  }

 private:
  Epilogue epilogue_;
  Packer packer_;
  const float* panels_ = nullptr;
};

}  // namespace

Status make_matmul(const KernelSetup& setup, Owned<Kernel>& kernel) {
  return make_kernel<MatMul>(setup, kernel);
}

}  // namespace ingot::cpu
