#include "backends/cuda/run/tensor_map.h"

#include <cstdio>

namespace ingot::cuda {
namespace {

constexpr cuuint64_t kStrideAlignment = 16;

// As the driver takes them: innermost first.
struct MapAxes {
  cuuint64_t sizes[kMaxTensorMapRank] = {};
  cuuint64_t strides[kMaxTensorMapRank] = {};  // in bytes; the driver does not take the first
  cuuint32_t box[kMaxTensorMapRank] = {};
  cuuint32_t steps[kMaxTensorMapRank] = {};
};

MapAxes axes_of(const TensorView& tensor, const TensorMapSettings& settings) {
  MapAxes axes;
  cuuint64_t packed = size_of(tensor.dtype);
  for (int i = 0; i < tensor.rank; ++i) {
    const int axis = tensor.rank - 1 - i;
    axes.sizes[i] = tensor.shape[axis] > 0 ? tensor.shape[axis] : 1;
    // The stride of an axis of size one means nothing, but the driver still checks it.
    axes.strides[i] = axes.sizes[i] > 1 ? tensor.strides[axis] * size_of(tensor.dtype) : packed;
    axes.box[i] = settings.box[axis];
    axes.steps[i] = settings.steps[axis];
    packed = (axes.strides[i] * axes.sizes[i] + kStrideAlignment - 1) & ~(kStrideAlignment - 1);
  }
  return axes;
}

CUtensorMapDataType element_type(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
    case DType::kBFloat16: return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    case DType::kFloat32: return CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;  // only TF32 products use maps
    case DType::kFloat64: return CU_TENSOR_MAP_DATA_TYPE_FLOAT64;
    case DType::kInt16: return CU_TENSOR_MAP_DATA_TYPE_UINT16;
    case DType::kInt32: return CU_TENSOR_MAP_DATA_TYPE_INT32;
    case DType::kInt64: return CU_TENSOR_MAP_DATA_TYPE_INT64;
    default: return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  }
}

CUtensorMapSwizzle swizzle_of(int64_t bytes) {
  switch (bytes) {
    case 32: return CU_TENSOR_MAP_SWIZZLE_32B;
    case 64: return CU_TENSOR_MAP_SWIZZLE_64B;
    case 128: return CU_TENSOR_MAP_SWIZZLE_128B;
    default: return CU_TENSOR_MAP_SWIZZLE_NONE;
  }
}

// Drivers up to CUDA 13.1 set a bit of the descriptor that is wrong for a small tensor.
void correct_small_map(const TensorView& tensor, CUtensorMap& map) {
  if (driver().version <= 13010 && extent_in_bytes(tensor) < 128 * 1024) {
    map.opaque[1] &= ~(uint64_t{1} << 21);
  }
}

// The driver says only "invalid argument", so the message gives all that it was given.
Status explain(CUresult result, const TensorView& tensor, const TensorMapSettings& settings,
               const int64_t upper_corner[2]) {
  char text[1024];
  int length = std::snprintf(text, sizeof text, "encode a tensor map of %s at %p, swizzle %ld",
                             name_of(tensor.dtype), tensor.data, settings.swizzle_bytes);
  for (int axis = 0; axis < tensor.rank; ++axis) {
    length += std::snprintf(text + length, sizeof text - length,
                            " [size %ld stride %ld box %ld step %ld]", tensor.shape[axis],
                            tensor.strides[axis], settings.box[axis], settings.steps[axis]);
  }
  if (settings.is_im2col != 0) {
    std::snprintf(text + length, sizeof text - length, ", im2col from (%ld, %ld) to (%ld, %ld)",
                  settings.lower_corner[0], settings.lower_corner[1], upper_corner[0],
                  upper_corner[1]);
  }
  return driver_failure(result, text);
}

}  // namespace

Status encode_tensor_map(const TensorView& tensor, const TensorMapSettings& settings,
                         const int64_t upper_corner[2], CUtensorMap& map) {
  const bool is_im2col = settings.is_im2col != 0;
  if (is_im2col ? tensor.rank != 4 : tensor.rank < 1 || tensor.rank > kMaxTensorMapRank) {
    return fail(INGOT_BAD_FILE, "a tensor map cannot have %d axes", tensor.rank);
  }
  const MapAxes axes = axes_of(tensor, settings);
  CUresult result = CUDA_SUCCESS;
  if (is_im2col) {
    const int lower[] = {static_cast<int>(settings.lower_corner[1]),
                         static_cast<int>(settings.lower_corner[0])};
    const int upper[] = {static_cast<int>(upper_corner[1]), static_cast<int>(upper_corner[0])};
    result = driver().encode_im2col_map(
        &map, element_type(tensor.dtype), tensor.rank, tensor.data, axes.sizes, axes.strides + 1,
        lower, upper, /*channels=*/settings.box[1], /*pixels=*/settings.box[0], axes.steps,
        CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_of(settings.swizzle_bytes),
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  } else {
    result = driver().encode_tiled_map(
        &map, element_type(tensor.dtype), tensor.rank, tensor.data, axes.sizes, axes.strides + 1,
        axes.box, axes.steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_of(settings.swizzle_bytes),
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }
  if (result != CUDA_SUCCESS) return explain(result, tensor, settings, upper_corner);
  correct_small_map(tensor, map);
  return {};
}

}  // namespace ingot::cuda
