#if __has_include(<cudnn_graph.h>)

#include "backends/cuda/run/library/cudnn_graph.h"

#include <limits>

namespace ingot::cuda {
namespace {

constexpr cudnnDataType_t kAccumulator = CUDNN_DATA_FLOAT;
constexpr float kOne = 1;
constexpr float kZero = 0;
constexpr int64_t kFullAlignment = 16;

cudnnDataType_t element_type(DType dtype) {
  if (dtype == DType::kFloat16) return CUDNN_DATA_HALF;
  return dtype == DType::kBFloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
}

}  // namespace

Status CudnnGraph::build(cudnnHandle_t handle, const LibraryProblem& problem) {
  const bool is_conv = problem.kind() == KernelKind::kConv;
  const int64_t rank = problem.output().rank;
  const bool is_volume = is_conv && rank == 5;
  if (rank != 4 && !is_volume) {
    return fail(INGOT_BAD_FILE, "a cuDNN step's result cannot have %ld axes", rank);
  }
  is_conv ? add_conv(problem) : add_attention(problem);
  graph_ = descriptors_.make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                             {{CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                               operations_, operation_count_},
                              {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, &handle}});
  return descriptors_.status();
}

Descriptor CudnnGraph::bind(void* const* addresses, void* workspace, Descriptors& owner) {
  int64_t ids[kMaxSources];
  void* pointers[kMaxSources];
  for (int i = 0; i < source_count_; ++i) {
    ids[i] = sources_[i].id;
    pointers[i] = sources_[i].operand >= 0 ? addresses[sources_[i].operand] : &sources_[i].scalar;
  }
  return owner.make(
      CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
      {{CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers, source_count_},
       {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids, source_count_},
       {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, &workspace}});
}

// ---- The two graphs ----

void CudnnGraph::add_conv(const LibraryProblem& problem) {
  const LibrarySettings& settings = problem.settings;
  const auto dense = [&](int index) {
    return operand(problem, index, channels_last(problem.operands[index]));
  };
  Layout sums = channels_last(problem.output());
  sums.type = kAccumulator;
  const int64_t axes = sums.rank - 2;
  const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
  Descriptor window = descriptors_.make(
      CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
      {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &kAccumulator},
       {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, &mode},
       {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, &axes},
       {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, settings.pad_before, axes},
       {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, settings.pad_after, axes},
       {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, settings.dilations, axes},
       {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, settings.strides, axes}});

  Descriptor y = dense(problem.output_index());
  Descriptor value = settings.has_bias != 0 ? intermediate(sums) : y;
  add(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
      {descriptor_field(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, dense(0)),
       descriptor_field(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, dense(1)),
       descriptor_field(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, value),
       descriptor_field(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window),
       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, &kOne},
       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, &kZero}});
  if (settings.has_bias == 0) return;

  // The precompiled engines know one fusion, act(conv + scale * z + bias), and do not read z when
  // its scale is zero.
  const bool has_residual = settings.has_residual != 0;
  Descriptor z = dense(has_residual ? problem.residual_index() : problem.output_index());
  value = pointwise(
      {.mode = CUDNN_POINTWISE_ADD, .x = value, .b = z, .b_scale = has_residual ? kOne : kZero},
      intermediate(sums));
  Descriptor bias = dense(problem.bias_index());
  value = pointwise({CUDNN_POINTWISE_ADD, value, bias},
                    settings.has_relu != 0 ? intermediate(sums) : y);
  if (settings.has_relu != 0) pointwise({CUDNN_POINTWISE_RELU_FWD, value}, y);
}

// cuDNN recognises this sequence, and runs it as one kernel.
void CudnnGraph::add_attention(const LibraryProblem& problem) {
  const auto in_place = [&](int index) {
    return operand(problem, index, strided(problem.operands[index]));
  };
  const int64_t* queries = problem.operands[0].shape;
  Layout keys = strided(problem.operands[1]);
  std::swap(keys.shape[2], keys.shape[3]);
  std::swap(keys.strides[2], keys.strides[3]);
  const Layout grid = row_major(kAccumulator, {queries[0], queries[1], queries[2], keys.shape[3]});
  const Layout rows = row_major(kAccumulator, {queries[0], queries[1], queries[2], 1});
  Layout rounded = grid;
  rounded.type = keys.type;

  Descriptor scores = matmul(in_place(0), operand(problem, 1, keys), intermediate(grid));
  Descriptor scale = scalar(static_cast<float>(problem.settings.scale));
  scores = pointwise({CUDNN_POINTWISE_MUL, scores, scale}, intermediate(grid));
  if (problem.settings.is_causal != 0) scores = hide_future(scores, grid);

  Descriptor largest = reduce(CUDNN_REDUCE_TENSOR_MAX, scores, intermediate(rows));
  Descriptor weights = pointwise({CUDNN_POINTWISE_SUB, scores, largest}, intermediate(grid));
  weights = pointwise({CUDNN_POINTWISE_EXP, weights}, intermediate(grid));
  Descriptor total = reduce(CUDNN_REDUCE_TENSOR_ADD, weights, intermediate(rows));
  // Only training uses the log of the sum, but the sequence is not recognised without it.
  Descriptor log_total = pointwise({CUDNN_POINTWISE_LOG, total}, intermediate(rows));
  pointwise({CUDNN_POINTWISE_ADD, largest, log_total}, intermediate(rows));
  weights = pointwise({CUDNN_POINTWISE_DIV, weights, total}, intermediate(rounded));
  matmul(weights, in_place(2), in_place(problem.output_index()));
}

Descriptor CudnnGraph::hide_future(Descriptor scores, Layout layout) {
  const auto typed = [&](cudnnDataType_t type) {
    layout.type = type;
    return intermediate(layout);
  };
  const auto position = [&](int64_t axis) {
    return pointwise({.mode = CUDNN_POINTWISE_GEN_INDEX,
                      .x = scores,
                      .precision = CUDNN_DATA_INT32,
                      .axis = axis},
                     typed(CUDNN_DATA_INT32));
  };
  Descriptor query = position(2);
  Descriptor key = position(3);
  Descriptor is_seen = pointwise(
      {.mode = CUDNN_POINTWISE_CMP_GE, .x = query, .b = key, .precision = CUDNN_DATA_BOOLEAN},
      typed(CUDNN_DATA_BOOLEAN));
  Descriptor hidden = scalar(-std::numeric_limits<float>::infinity());
  return pointwise({CUDNN_POINTWISE_BINARY_SELECT, scores, hidden, is_seen}, typed(kAccumulator));
}

// ---- Tensors ----

// cuDNN tells layouts apart by strides, even those of axes of size one.
CudnnGraph::Layout CudnnGraph::channels_last(const LibraryOperand& operand) {
  Layout layout = strided(operand);
  layout.strides[1] = 1;
  int64_t stride = layout.shape[1];
  for (int64_t axis = layout.rank - 1; axis >= 2; --axis) {
    layout.strides[axis] = stride;
    stride *= layout.shape[axis];
  }
  layout.strides[0] = stride;
  return layout;
}

CudnnGraph::Layout CudnnGraph::strided(const LibraryOperand& operand) {
  Layout layout{element_type(operand.dtype()), operand.rank};
  int64_t extent = 1;
  for (int axis = 0; axis < operand.rank; ++axis) {
    const int64_t span = operand.shape[axis] * operand.strides[axis];
    if (span > extent) extent = span;
  }
  for (int axis = 0; axis < operand.rank; ++axis) {
    layout.shape[axis] = operand.shape[axis];
    layout.strides[axis] = operand.shape[axis] == 1 ? extent : operand.strides[axis];
  }
  return layout;
}

CudnnGraph::Layout CudnnGraph::row_major(cudnnDataType_t type,
                                         std::initializer_list<int64_t> shape) {
  Layout layout{type, static_cast<int64_t>(shape.size())};
  int64_t stride = 1;
  for (int64_t axis = layout.rank - 1; axis >= 0; --axis) {
    layout.shape[axis] = shape.begin()[axis];
    layout.strides[axis] = stride;
    stride *= layout.shape[axis];
  }
  return layout;
}

Descriptor CudnnGraph::tensor(const Layout& layout, int64_t alignment, bool is_virtual,
                              bool is_by_value) {
  const int64_t id = ++last_id_;
  return descriptors_.make(
      CUDNN_BACKEND_TENSOR_DESCRIPTOR,
      {{CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &layout.type},
       {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, layout.shape, layout.rank},
       {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, layout.strides, layout.rank},
       {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, &id},
       {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, &alignment},
       {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual ? &is_virtual : nullptr},
       {CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, is_by_value ? &is_by_value : nullptr}});
}

Descriptor CudnnGraph::operand(const LibraryProblem& problem, int index, const Layout& layout) {
  Descriptor result = tensor(layout, problem.operands[index].alignment, false, false);
  sources_[source_count_++] = {.id = last_id_, .operand = index};
  return result;
}

Descriptor CudnnGraph::intermediate(const Layout& layout) {
  return tensor(layout, kFullAlignment, /*is_virtual=*/true, false);
}

Descriptor CudnnGraph::scalar(float value) {
  Descriptor result = tensor(row_major(CUDNN_DATA_FLOAT, {1, 1, 1, 1}), kFullAlignment, false,
                             /*is_by_value=*/true);
  sources_[source_count_++] = {.id = last_id_, .scalar = value};
  return result;
}

// ---- Operations ----

Descriptor CudnnGraph::pointwise(const Pointwise& operation, Descriptor result) {
  const cudnnNanPropagation_t nan = CUDNN_PROPAGATE_NAN;
  const bool is_relu = operation.mode == CUDNN_POINTWISE_RELU_FWD;
  Descriptor function = descriptors_.make(
      CUDNN_BACKEND_POINTWISE_DESCRIPTOR,
      {{CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, &operation.mode},
       {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, &operation.precision},
       {CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, is_relu ? &nan : nullptr},
       {CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64,
        operation.axis >= 0 ? &operation.axis : nullptr}});
  add(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
      {descriptor_field(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function),
       descriptor_field(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, operation.x),
       descriptor_field(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result),
       {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_TYPE_FLOAT, &kOne},
       {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, &operation.b_scale},
       descriptor_field(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, operation.b),
       descriptor_field(CUDNN_ATTR_OPERATION_POINTWISE_TDESC, operation.condition)});
  return result;
}

Descriptor CudnnGraph::matmul(Descriptor a, Descriptor b, Descriptor result) {
  Descriptor product =
      descriptors_.make(CUDNN_BACKEND_MATMUL_DESCRIPTOR,
                        {{CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &kAccumulator}});
  add(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
      {descriptor_field(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a),
       descriptor_field(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b),
       descriptor_field(CUDNN_ATTR_OPERATION_MATMUL_CDESC, result),
       descriptor_field(CUDNN_ATTR_OPERATION_MATMUL_DESC, product)});
  return result;
}

Descriptor CudnnGraph::reduce(cudnnReduceTensorOp_t reduction, Descriptor x, Descriptor result) {
  Descriptor function = descriptors_.make(
      CUDNN_BACKEND_REDUCTION_DESCRIPTOR,
      {{CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &kAccumulator},
       {CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, &reduction}});
  add(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
      {descriptor_field(CUDNN_ATTR_OPERATION_REDUCTION_DESC, function),
       descriptor_field(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x),
       descriptor_field(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result)});
  return result;
}

void CudnnGraph::add(cudnnBackendDescriptorType_t type, std::initializer_list<Field> fields) {
  operations_[operation_count_++] = descriptors_.make(type, fields);
}

}  // namespace ingot::cuda

#endif
