// A session of a file that `ingot export` made, on either device.
#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "ingot/tensor.hpp"
#include "tasks/common/json.h"

namespace ingot::tasks {

// The file's "runner" asset, whose "task" names what it is for. Null for an ordinary model.
Json read_settings(const ingot_model* model);
// Throws if the file lacks it.
std::string_view read_asset(const ingot_model* model, const char* name);

// Row-major memory on the model's device, which outlasts calls.
class Buffer {
 public:
  Buffer() = default;

  const Tensor& tensor() const { return tensor_; }

  // These count in elements, wait for the calls so far, and are complete on return.
  template <typename T>
  void write(std::span<const T> values, size_t start = 0) const {
    upload(values.data(), start * sizeof(T), values.size_bytes());
  }
  template <typename T>
  void read(std::span<T> values, size_t start = 0) const {
    download(values.data(), start * sizeof(T), values.size_bytes());
  }

 private:
  friend class Runner;

  std::byte* checked(size_t offset, size_t bytes) const;
  void upload(const void* host, size_t offset, size_t bytes) const;
  void download(void* host, size_t offset, size_t bytes) const;

  Tensor tensor_{ingot_tensor{}};
  ingot_session* session_ = nullptr;  // `memory_` keeps it alive
  std::shared_ptr<void> memory_;
};

class Runner {
 public:
  // Says what the file is for instead, unless its task is one of `tasks`. Keeps `model` alive.
  // On a GPU no call waits: a bad index shows at the next one.
  Runner(ingot_model* model, std::initializer_list<std::string_view> tasks);

  const Json& settings() const { return settings_; }
  std::string_view asset(const char* name) const { return read_asset(model_, name); }
  bool is_on_gpu() const { return device_.kind != INGOT_CPU; }

  bool has_method(const char* name) const;
  size_t method(const char* name) const;
  ingot_tensor_info input_info(size_t method, size_t index) const;
  ingot_tensor_info output_info(size_t method, size_t index) const;

  // An input may be on the device, or row-major on the host, in which case a GPU model works on a
  // copy. The first results go into `outputs`, which are on the device. The others are lent until
  // the next call, and may be its inputs.
  const std::vector<Tensor>& call(size_t method, std::span<const Tensor> inputs,
                                  std::span<const Tensor> outputs = {});
  const std::vector<Tensor>& call(size_t method, std::initializer_list<Tensor> inputs,
                                  std::initializer_list<Tensor> outputs = {}) {
    return call(method, std::span(inputs), std::span(outputs));
  }

  // A result's elements, row-major on the host.
  template <typename T>
  std::vector<T> read(const Tensor& result) {
    return on_host(result).to_vector<T>();
  }

  Buffer allocate(ingot_dtype dtype, const Tensor::Shape& shape);  // zeros
  void reset();                                                    // the model's state
  void synchronize();

 private:
  ingot_tensor on_device(const Tensor& input, size_t index);
  Tensor on_host(const Tensor& result);

  ingot_model* model_;  // the session keeps it alive
  ingot_device device_;
  Json settings_;
  std::shared_ptr<ingot_session> session_;
  std::vector<Buffer> staged_;  // by input
  std::vector<std::byte> downloaded_;
  std::vector<ingot_tensor> inputs_;
  std::vector<ingot_tensor> outputs_;
  std::vector<Tensor> results_;
};

}  // namespace ingot::tasks
