// Describes a convolution or an attention to cuDNN, as a graph of its operations.
#pragma once

#include "backends/cuda/run/library/cudnn_api.h"

namespace ingot::cuda {

class CudnnGraph {
 public:
  Status build(cudnnHandle_t handle, const LibraryProblem& problem);
  Descriptor descriptor() const { return graph_; }

  // The variant pack that gives the graph's tensors their addresses.
  Descriptor bind(void* const* addresses, void* workspace, Descriptors& owner);

 private:
  struct Layout {
    cudnnDataType_t type = CUDNN_DATA_FLOAT;
    int64_t rank = 0;
    int64_t shape[kMaxLibraryRank] = {};
    int64_t strides[kMaxLibraryRank] = {};
  };

  // Where a tensor that is not virtual lies: in one of the problem's operands, or in `scalar`.
  struct Source {
    int64_t id = 0;
    int operand = -1;
    float scalar = 0;
  };

  struct Pointwise {
    cudnnPointwiseMode_t mode;
    Descriptor x;
    Descriptor b = nullptr;
    Descriptor condition = nullptr;
    cudnnDataType_t precision = CUDNN_DATA_FLOAT;
    float b_scale = 1;
    int64_t axis = -1;
  };

  static constexpr int kMaxSources = 8;
  static constexpr int kMaxOperations = 16;

  static Layout channels_last(const LibraryOperand& operand);
  static Layout strided(const LibraryOperand& operand);
  static Layout row_major(cudnnDataType_t type, std::initializer_list<int64_t> shape);

  void add_conv(const LibraryProblem& problem);
  void add_attention(const LibraryProblem& problem);
  Descriptor hide_future(Descriptor scores, Layout layout);

  Descriptor tensor(const Layout& layout, int64_t alignment, bool is_virtual, bool is_by_value);
  Descriptor operand(const LibraryProblem& problem, int index, const Layout& layout);
  Descriptor intermediate(const Layout& layout);
  Descriptor scalar(float value);

  // These give `result`.
  Descriptor pointwise(const Pointwise& operation, Descriptor result);
  Descriptor matmul(Descriptor a, Descriptor b, Descriptor result);
  Descriptor reduce(cudnnReduceTensorOp_t reduction, Descriptor x, Descriptor result);
  void add(cudnnBackendDescriptorType_t type, std::initializer_list<Field> fields);

  Descriptors descriptors_;
  Descriptor graph_ = nullptr;
  Descriptor operations_[kMaxOperations] = {};
  int operation_count_ = 0;
  Source sources_[kMaxSources];
  int source_count_ = 0;
  int64_t last_id_ = 0;
};

}  // namespace ingot::cuda
