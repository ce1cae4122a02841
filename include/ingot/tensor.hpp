// Errors and tensors: a part of ingot.hpp, which is the header to include.
#ifndef INGOT_TENSOR_HPP
#define INGOT_TENSOR_HPP

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "ingot/runtime.h"

namespace ingot {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(ingot_code code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ingot_code code() const { return code_; }

 private:
  ingot_code code_;
};

inline void check(ingot_status status) {
  if (status != nullptr) throw Error(status->code, status->message);
}

struct DTypeInfo {
  const char* name;
  size_t bytes;
};

inline DTypeInfo dtype_info(int32_t dtype) {
  static constexpr DTypeInfo kInfo[] = {
      {"bool", 1},  {"uint8", 1},   {"int8", 1},     {"int16", 2},   {"int32", 4},
      {"int64", 8}, {"float16", 2}, {"bfloat16", 2}, {"float32", 4}, {"float64", 8}};
  if (dtype < 0 || dtype > INGOT_FLOAT64) {
    throw Error(INGOT_INVALID_ARGUMENT, "there is no dtype " + std::to_string(dtype));
  }
  return kInfo[dtype];
}

template <typename T>
constexpr ingot_dtype dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "no dtype holds this type");
  static_assert(std::is_signed_v<T> || sizeof(T) == 1, "no dtype holds this type");
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? INGOT_FLOAT32 : INGOT_FLOAT64;
  if (std::is_unsigned_v<T>) return std::is_same_v<T, bool> ? INGOT_BOOL : INGOT_UINT8;
  if (sizeof(T) <= 2) return sizeof(T) == 1 ? INGOT_INT8 : INGOT_INT16;
  return sizeof(T) == 4 ? INGOT_INT32 : INGOT_INT64;
}

class Session;

// A tensor in host or GPU memory. Copies of it share that memory.
class Tensor {
 public:
  using Shape = std::vector<int64_t>;

  Tensor() : Tensor(INGOT_FLOAT32, {0}) {}
  // Zeros, row-major, on the host.
  Tensor(ingot_dtype dtype, const Shape& shape) : raw_(row_major(dtype, shape)) {
    allocate_on_host();
    std::fill_n(static_cast<std::byte*>(raw_.data), byte_count(), std::byte{});
  }
  // A view of memory that the caller keeps alive.
  explicit Tensor(const ingot_tensor& view) : raw_(view) {}

  template <typename T>
  static Tensor view(T* data, const Shape& shape, ingot_device device = {INGOT_CPU, 0}) {
    ingot_tensor raw = row_major(dtype_of<std::remove_const_t<T>>(), shape);
    raw.data = const_cast<std::remove_const_t<T>*>(data);
    raw.device = device;
    return Tensor(raw);
  }

  template <typename T>
  static Tensor from_vector(const std::vector<T>& values, const Shape& shape) {
    Tensor tensor(dtype_of<T>(), shape);
    if (values.size() != tensor.element_count()) {
      throw Error(INGOT_INVALID_ARGUMENT, "expected " + std::to_string(tensor.element_count()) +
                                              " values, got " + std::to_string(values.size()));
    }
    std::copy(values.begin(), values.end(), tensor.data<T>());
    return tensor;
  }

  ingot_dtype dtype() const { return static_cast<ingot_dtype>(raw_.dtype); }
  ingot_device device() const { return raw_.device; }
  Shape shape() const { return {raw_.shape, raw_.shape + raw_.rank}; }
  size_t byte_count() const { return element_count() * dtype_info(raw_.dtype).bytes; }
  size_t element_count() const {
    size_t count = 1;
    for (int axis = 0; axis < raw_.rank; ++axis) count *= static_cast<size_t>(raw_.shape[axis]);
    return count;
  }
  const ingot_tensor& raw() const { return raw_; }

  // The first element of a host tensor whose dtype is T's. `raw().data` serves for any other.
  template <typename T>
  T* data() const {
    if (raw_.device.kind != INGOT_CPU) {
      throw Error(INGOT_BAD_INPUT, "the tensor is on the GPU: call to_host() first");
    }
    if (dtype() != dtype_of<T>()) {
      throw Error(INGOT_BAD_INPUT, std::string("expected a tensor of ") +
                                       dtype_info(dtype_of<T>()).name + ", got " +
                                       dtype_info(dtype()).name);
    }
    return static_cast<T*>(raw_.data);
  }

  // The elements in row-major order, from either kind of memory.
  template <typename T>
  std::vector<T> to_vector() const {
    const Tensor host = to_host().contiguous();
    return {host.data<T>(), host.data<T>() + host.element_count()};
  }

  // Each of these gives the tensor itself if there is nothing to do. A tensor that a session put
  // on the GPU uses that session to come back and to be freed, so keep the two on one thread.
  inline Tensor to_device(const Session& session) const;
  Tensor to_host() const {
    if (raw_.device.kind == INGOT_CPU) return *this;
    if (session_ == nullptr) {
      throw Error(INGOT_INVALID_ARGUMENT,
                  "only GPU memory from a session can be moved to the host");
    }
    return download(session_.get(), raw_);
  }

 private:
  friend class Session;
  using SessionHandle = std::shared_ptr<ingot_session>;

  static ingot_tensor row_major(int32_t dtype, const Shape& shape) {
    if (shape.size() > INGOT_MAX_RANK) throw Error(INGOT_INVALID_ARGUMENT, "too many axes");
    ingot_tensor raw = {nullptr, {INGOT_CPU, 0}, dtype, static_cast<int32_t>(shape.size()), {}, {}};
    int64_t stride = 1;
    for (size_t axis = shape.size(); axis-- > 0; stride *= std::max<int64_t>(shape[axis], 1)) {
      if (shape[axis] < 0 || shape[axis] > INT64_MAX / 8 / stride) {
        throw Error(INGOT_INVALID_ARGUMENT, "an impossible size: " + std::to_string(shape[axis]));
      }
      raw.shape[axis] = shape[axis];
      raw.strides[axis] = stride;
    }
    return raw;
  }

  // `dense` fills its memory, in some order of its axes.
  static Tensor download(ingot_session* session, const ingot_tensor& dense) {
    Tensor host(dense);
    host.allocate_on_host();
    check(ingot_device_download(session, dense.data, host.raw_.data, host.byte_count()));
    return host.contiguous();
  }

  void allocate_on_host() {
    static constexpr std::align_val_t kAlignment{64};
    memory_.reset(::operator new(byte_count(), kAlignment),
                  [](void* memory) { ::operator delete(memory, kAlignment); });
    raw_.data = memory_.get();
    raw_.device = {INGOT_CPU, 0};
  }

  void allocate_on(ingot_device device, const SessionHandle& session) {
    if (device.kind == INGOT_CPU) return allocate_on_host();
    check(ingot_device_allocate(session.get(), byte_count(), &raw_.data));
    memory_.reset(raw_.data, [session](void* data) { ingot_device_release(session.get(), data); });
    raw_.device = device;
    session_ = session;
  }

  // Of a host tensor.
  Tensor contiguous() const {
    Tensor result(row_major(raw_.dtype, shape()));
    if (std::equal(raw_.strides, raw_.strides + raw_.rank, result.raw_.strides)) return *this;
    result.allocate_on_host();
    auto* next = static_cast<std::byte*>(result.raw_.data);
    if (element_count() > 0) gather(0, static_cast<const std::byte*>(raw_.data), next);
    return result;
  }

  void gather(int axis, const std::byte* from, std::byte*& to) const {
    const auto width = static_cast<int64_t>(dtype_info(raw_.dtype).bytes);
    if (axis == raw_.rank) {
      to = std::copy_n(from, width, to);
      return;
    }
    for (int64_t index = 0; index < raw_.shape[axis]; ++index) {
      gather(axis + 1, from + index * raw_.strides[axis] * width, to);
    }
  }

  ingot_tensor raw_;
  std::shared_ptr<void> memory_;
  SessionHandle session_;  // that allocated the memory, if it is on the GPU
};

}  // namespace v1
}  // namespace ingot

#endif  // INGOT_TENSOR_HPP
