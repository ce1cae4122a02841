// A step that is ready to run, whether it comes from a file or from the tuner.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>

#include "backends/cuda/run/driver.h"
#include "backends/cuda/run/step_format.h"
#include "base/tensor_view.h"

namespace ingot::cuda {

enum class KernelKind : uint8_t { kLaunch, kMatMul, kConv, kAttention };

// What a kernel's indices refer to in one call.
struct Bindings {
  const TensorView* tensors = nullptr;
  const int64_t* sizes = nullptr;
};

struct Kernel {
  const char* label = "";
  std::span<const int64_t> settings;
  std::span<const uint32_t> inputs;
  std::span<const uint32_t> outputs;
  std::span<const uint32_t> sizes;
  CUfunction function = nullptr;  // of a generated kernel

  KernelKind kind = KernelKind::kLaunch;
  bool uses_error_word = false;

  // Checks the settings against the operands, and sets the two fields above.
  Status parse(const char* name);
  bool is_empty(const Bindings& bindings) const;
  int64_t shared_bytes() const;  // of a generated kernel
  // The same failure, saying in which step it happened.
  Status failure(Status cause) const;
};

// Reads the structs of step_format.h one after another.
class SettingsReader {
 public:
  explicit SettingsReader(std::span<const int64_t> settings) : rest_(std::as_bytes(settings)) {}

  template <typename T>
  T next() {
    T value;
    is_short_ |= rest_.size() < sizeof(T);
    if (is_short_) return value;
    std::memcpy(static_cast<void*>(&value), rest_.data(), sizeof(T));
    rest_ = rest_.subspan(sizeof(T));
    return value;
  }
  bool has_read_exactly_all() const { return !is_short_ && rest_.empty(); }

 private:
  std::span<const std::byte> rest_;
  bool is_short_ = false;
};

// A cubin on the device.
class Code {
 public:
  // `dynamic_bytes` is the shared memory that launches will ask for.
  Status load(const Device& device, std::span<const std::byte> cubin, int64_t dynamic_bytes = 0);
  CUfunction function() const { return function_; }

 private:
  Module module_;
  CUfunction function_ = nullptr;
};

// From a tensor's first element to just past its last; zero if it has none.
int64_t extent_in_bytes(const TensorView& tensor);

}  // namespace ingot::cuda
