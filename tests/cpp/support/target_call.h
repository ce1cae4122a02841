// One call of a file's first method, and how it travels between a test and an agent.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ingot/runtime.h"

namespace ingot::target {

struct Port {
  ingot_tensor tensor;
  size_t bytes;  // from the tensor's `data`, with any guard after it
};

struct Call {
  std::span<const std::byte> file;
  int32_t threads = 1;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  bool wants_labels = false;  // which takes a second run
  std::string labels;         // of the steps, each after a line break
};

enum class Request : uint8_t { kBestIsa, kRun };

inline std::vector<ingot_tensor> tensors_of(const std::vector<Port>& ports) {
  std::vector<ingot_tensor> tensors(ports.size());
  for (size_t index = 0; index < ports.size(); ++index) tensors[index] = ports[index].tensor;
  return tensors;
}

inline ingot_status run_here(Call& call) {
  const ingot_load_options options = {.struct_size = sizeof options, .threads = call.threads};
  ingot_model* model = nullptr;
  ingot_session* session = nullptr;
  ingot_status status =
      ingot_model_load_memory(call.file.data(), call.file.size(), &options, &model);
  if (status == nullptr) status = ingot_session_create(model, nullptr, &session);
  ingot_model_release(model);
  if (status != nullptr) return status;
  const std::shared_ptr<ingot_session> owner(session, ingot_session_release);

  const std::vector<ingot_tensor> inputs = tensors_of(call.inputs);
  std::vector<ingot_tensor> outputs = tensors_of(call.outputs);
  status = ingot_session_run(session, 0, inputs.data(), inputs.size(), outputs.data(),
                             outputs.size(), nullptr);
  if (status != nullptr || !call.wants_labels) return status;
  const auto note = [](void* labels, const ingot_step_time* step) {
    *static_cast<std::string*>(labels) += std::string("\n") + step->label;
  };
  return ingot_session_profile(session, 0, inputs.data(), inputs.size(), nullptr, note,
                               &call.labels);
}

// Both ends are 64-bit and little-endian. A process whose other end has died ends too.
struct Channel {
  std::FILE* in;
  std::FILE* out;

  template <typename Value>
  void put(const Value& value) const {
    std::fwrite(&value, sizeof value, 1, out);
  }

  void put_bytes(const void* data, size_t bytes) const {
    put(bytes);
    if (bytes != 0) std::fwrite(data, 1, bytes, out);
  }

  template <typename Value>
  Value get() const {
    Value value;
    read(&value, sizeof value);
    return value;
  }

  std::string get_bytes() const {
    std::string bytes(get<size_t>(), '\0');
    read(bytes.data(), bytes.size());
    return bytes;
  }

  void read(void* data, size_t bytes) const {
    if (std::fread(data, 1, bytes, in) == bytes) return;
    std::fputs("the other end of INGOT_TEST_TARGET has gone\n", stderr);
    std::exit(1);
  }
};

}  // namespace ingot::target
