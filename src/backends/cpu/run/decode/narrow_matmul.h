// The part of a matmul by narrow weights that does not depend on their format: staging the left
// factor, and sharing out the work.
#pragma once

#include "backends/cpu/run/decode/narrow_product.h"
#include "backends/cpu/run/fast/epilogue.h"

namespace ingot::cpu {

// (a [..., M, K], the weights' inputs, epilogue...) -> [..., M, N]. K is a multiple of kRunLength,
// and `a` is a matrix as `as_matrix` has it.
class NarrowMatMul : public Kernel {
 public:
  bool suits(const Operands& operands) const final;
  Status run(const KernelCall& call) const final;

 protected:
  struct Panels {
    const std::byte* data = nullptr;
    int64_t pitch = 0;  // from one panel to the next, in bytes
  };

  // Packs a constant input [N, any], whose rows it takes for numbers of `unit`.
  Status pack(const KernelSetup& setup, int input, DType unit, Panels& panels) const;

  // For `prepare` to set.
  Epilogue epilogue_;
  const NarrowMultiplier* multiplier_ = nullptr;
  int64_t columns_ = 0;
  NarrowProduct format_;  // only what is the same for every tile and panel
  Panels weights_;
  Panels scales_;  // these two for codes alone
  Panels offsets_;

 private:
  int64_t depth() const { return format_.blocks * format_.block_runs * kRunLength; }
  int64_t tile_rows() const { return multiplier_->tile_rows; }
  int64_t staged_row_bytes() const;
  void stage(const KernelCall& call, int64_t rows) const;
  void multiply(const Strip& block, const std::byte* staged) const;
};

}  // namespace ingot::cpu
