// What cuBLASLt and cuDNN have in common: a plan is made for one problem, and run many times.
#pragma once

#include "backends/cuda/run/kernel.h"
#include "base/allocator.h"

namespace ingot::cuda {

inline constexpr int kMaxLibraryOperands = 5;
inline constexpr int kMaxLibraryRank = 5;

// These two have only 8-byte fields, so that they can be compared as bytes.
struct LibraryOperand {
  int64_t dtype_code = 0;
  int64_t rank = 0;
  int64_t shape[kMaxLibraryRank] = {};
  int64_t strides[kMaxLibraryRank] = {};  // zero for an axis of size one
  int64_t alignment = 0;                  // of the address, in bytes

  DType dtype() const { return static_cast<DType>(dtype_code); }
};

struct LibraryProblem {
  int64_t kind_code = 0;
  int64_t operand_count = 0;
  LibraryOperand operands[kMaxLibraryOperands];  // the step's inputs, then its output
  LibrarySettings settings;

  KernelKind kind() const { return static_cast<KernelKind>(kind_code); }
  int output_index() const { return static_cast<int>(operand_count) - 1; }
  int bias_index() const { return 2; }
  int residual_index() const { return output_index() - 1; }
  const LibraryOperand& output() const { return operands[output_index()]; }
};

class LibraryPlan {
 public:
  virtual ~LibraryPlan() = default;

  virtual size_t workspace_bytes() const = 0;
  // Whether graphs that captured the plan's kernels need it to stay alive.
  virtual bool owns_code() const = 0;
  // `addresses` are in the order of the problem's operands.
  virtual Status enqueue(void* const* addresses, void* workspace, CUstream stream) = 0;
};

// A library's handle, which must outlive its plans.
class Library {
 public:
  virtual ~Library() = default;
  virtual Status plan(const LibraryProblem& problem, Owned<LibraryPlan>& plan) = 0;
};

// A version is zero where the library, or its header when Ingot was built, was not found.
size_t cublas_version();
size_t cudnn_version();
Status open_cublas(const ingot_allocator& allocator, Owned<Library>& library);
Status open_cudnn(const ingot_allocator& allocator, Owned<Library>& library);

}  // namespace ingot::cuda
