#include "cli/numbers.h"

#include "base/float16.h"

namespace ingot::cli {
namespace {

template <typename T>
T& at(const Tensor& tensor, size_t index) {
  return static_cast<T*>(tensor.raw().data)[index];
}

}  // namespace

bool is_floating(int dtype) {
  return dtype >= INGOT_FLOAT16;
}

double get_element(const Tensor& tensor, size_t index) {
  switch (tensor.dtype()) {
    case INGOT_BOOL:
    case INGOT_UINT8: return at<uint8_t>(tensor, index);
    case INGOT_INT8: return at<int8_t>(tensor, index);
    case INGOT_INT16: return at<int16_t>(tensor, index);
    case INGOT_INT32: return at<int32_t>(tensor, index);
    case INGOT_INT64: return static_cast<double>(at<int64_t>(tensor, index));
    case INGOT_FLOAT16: return float16_to_float(at<uint16_t>(tensor, index));
    case INGOT_BFLOAT16: return bfloat16_to_float(at<uint16_t>(tensor, index));
    case INGOT_FLOAT32: return at<float>(tensor, index);
    default: return at<double>(tensor, index);
  }
}

void set_element(const Tensor& tensor, size_t index, double value) {
  const auto single = static_cast<float>(value);
  switch (tensor.dtype()) {
    case INGOT_BOOL: at<bool>(tensor, index) = value != 0; break;
    case INGOT_UINT8: at<uint8_t>(tensor, index) = static_cast<uint8_t>(value); break;
    case INGOT_INT8: at<int8_t>(tensor, index) = static_cast<int8_t>(value); break;
    case INGOT_INT16: at<int16_t>(tensor, index) = static_cast<int16_t>(value); break;
    case INGOT_INT32: at<int32_t>(tensor, index) = static_cast<int32_t>(value); break;
    case INGOT_INT64: at<int64_t>(tensor, index) = static_cast<int64_t>(value); break;
    case INGOT_FLOAT16: at<uint16_t>(tensor, index) = float_to_float16(single); break;
    case INGOT_BFLOAT16: at<uint16_t>(tensor, index) = float_to_bfloat16(single); break;
    case INGOT_FLOAT32: at<float>(tensor, index) = single; break;
    default: at<double>(tensor, index) = value;
  }
}

Tensor converted(const Tensor& tensor, ingot_dtype dtype) {
  Tensor result(dtype, tensor.shape());
  const size_t count = tensor.element_count();
  for (size_t index = 0; index < count; ++index)
    set_element(result, index, get_element(tensor, index));
  return result;
}

}  // namespace ingot::cli
