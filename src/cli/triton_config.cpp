#include "cli/triton_config.h"

#include <charconv>

#include "cli/batch_probe.h"
#include "cli/commands.h"
#include "tasks/common/json.h"

namespace ingot::cli {
namespace {

constexpr const char* kTypeNames[] = {"BOOL",  "UINT8", "INT8", "INT16", "INT32",
                                      "INT64", "FP16",  "BF16", "FP32",  "FP64"};
constexpr int64_t kBatchIfUnbounded = 64;

// The most rows that every input takes, or zero if some tensor has no batch for a first axis.
int64_t largest_batch(const MethodInfo& method) {
  int64_t largest = method.inputs.empty() ? 0 : INT64_MAX;
  for (const auto* tensors : {&method.inputs, &method.outputs}) {
    for (const ingot_tensor_info& info : *tensors) {
      if (largest == 0 || info.rank == 0 || info.min_shape[0] > 1 || info.max_shape[0] < 2)
        return 0;
      if (info.opt_shape[0] != method.inputs[0].opt_shape[0]) return 0;
      largest = std::min(largest, info.max_shape[0]);
    }
  }
  return largest;
}

// None if it does not run here, as on a build machine with no GPU.
std::optional<Model> load_to_run(const std::string& path, const TritonSettings& settings) {
  try {
    return Model(path, {settings.device, settings.threads, /*never_rebuild=*/true});
  } catch (const Error& error) {
    if (error.code() != INGOT_UNSUPPORTED) return std::nullopt;
    stop(error.code(), "the Triton backend has no PyTorch, and {}", error.what());
  }
}

int64_t choose_batch_size(const std::string& path, const Model& model, size_t method,
                          const TritonSettings& settings) {
  const std::optional<Model> runnable = load_to_run(path, settings);
  const int64_t wanted = settings.max_batch_size;
  if (wanted == 0) return 0;
  const int64_t largest = largest_batch(model.method(method));
  BatchFinding finding = {"the model does not run here, so its rows cannot be tested"};
  if (largest == 0) {
    finding = {"not every input and output has a first axis that is dynamic from 1", true};
  } else if (runnable) {
    finding = probe_batching(*runnable, method, largest);
  }

  if (wanted < 0) {
    if (finding.objection.empty()) return largest == INT64_MAX ? kBatchIfUnbounded : largest;
    fmt::print(stderr, "note: requests will not be batched: {}{}\n", finding.objection,
               finding.is_certain ? "" : "; if they are independent, give --max-batch-size");
    return 0;
  }
  if (finding.is_certain) {
    stop(INGOT_INVALID_ARGUMENT, "--max-batch-size: expected 0, since {}", finding.objection);
  }
  if (wanted > largest) {
    stop(INGOT_INVALID_ARGUMENT, "--max-batch-size: expected at most {}, got {}", largest, wanted);
  }
  if (!finding.objection.empty()) {
    fmt::print(stderr, "note: batching as asked, though {}\n", finding.objection);
  }
  return wanted;
}

std::string describe(const char* role, const ingot_tensor_info& info, bool is_batched) {
  std::string sizes;
  for (int axis = is_batched ? 1 : 0; axis < info.rank; ++axis) {
    const bool is_fixed = info.min_shape[axis] == info.max_shape[axis];
    sizes += fmt::format("{}{}", sizes.empty() ? "" : ", ", is_fixed ? info.min_shape[axis] : -1);
  }
  // A client gives a scalar an axis of one. Triton takes that away from a batch, and the backend
  // from anything else.
  return fmt::format("{} {{ name: {} data_type: TYPE_{} dims: [{}]{} }}\n", role,
                     tasks::json_quoted(info.name), kTypeNames[info.dtype],
                     sizes.empty() ? "1" : sizes,
                     sizes.empty() && is_batched ? " reshape { shape: [] }" : "");
}

std::string instance_group(const Model& model, const TritonSettings& settings) {
  const std::string& device = settings.device;
  const bool is_on_gpu = device.empty() ? model.device().kind == INGOT_CUDA : device != "cpu";
  const std::string gpus =
      device.starts_with("cuda:") ? fmt::format(" gpus: [{}]", device.substr(5)) : "";
  return fmt::format("instance_group {{ count: {} kind: KIND_{}{} }}\n", settings.instances,
                     is_on_gpu ? "GPU" : "CPU", gpus);
}

std::string parameter(const char* name, const std::string& value) {
  return fmt::format("parameters {{ key: \"{}\" value {{ string_value: {} }} }}\n", name,
                     tasks::json_quoted(value));
}

// What follows the first `name` that is outside a comment. Empty if there is none.
std::string_view after(std::string_view config, std::string_view name) {
  for (size_t at = config.find(name); at != config.npos; at = config.find(name, at + 1)) {
    const size_t mark = config.find_last_of("#\n", at);
    if (mark == config.npos || config[mark] == '\n') return config.substr(at + name.size());
  }
  return {};
}

int64_t batch_size_in(std::string_view config) {
  std::string_view rest = after(config, "max_batch_size");
  rest.remove_prefix(std::min(rest.find_first_not_of(": \t\r\n"), rest.size()));
  int64_t size = 0;
  std::from_chars(rest.data(), rest.data() + rest.size(), size);
  return size;
}

std::string_view method_in(std::string_view config) {
  const std::string_view rest = after(after(after(config, "\"method\""), "string_value"), "\"");
  return rest.substr(0, rest.find('"'));
}

}  // namespace

std::string triton_conflict(std::string_view kept, std::string_view wanted) {
  if (batch_size_in(kept) > batch_size_in(wanted)) {
    return fmt::format("it has a max_batch_size of {}, where this file gets {}",
                       batch_size_in(kept), batch_size_in(wanted));
  }
  if (method_in(kept).empty() || method_in(kept) == method_in(wanted)) return "";
  return fmt::format("it serves the method '{}', not '{}'", method_in(kept), method_in(wanted));
}

std::string triton_config(const std::string& path, const TritonSettings& settings) {
  const Model model(path, {"none"});
  if (model.has_state()) {
    stop(INGOT_UNSUPPORTED,
         "the model keeps state between calls, which Triton's clients would share; pass the state "
         "in and out as tensors");
  }
  const size_t index = settings.method.empty() ? 0 : model.find_method(settings.method);
  const MethodInfo method = model.method(index);
  const int64_t batch_size = choose_batch_size(path, model, index, settings);

  std::string text = fmt::format("backend: \"ingot\"\nmax_batch_size: {}\n", batch_size);
  for (const ingot_tensor_info& info : method.inputs)
    text += describe("input", info, batch_size > 0);
  for (const ingot_tensor_info& info : method.outputs)
    text += describe("output", info, batch_size > 0);
  if (batch_size > 0)
    text += fmt::format("dynamic_batching {{ max_queue_delay_microseconds: {} }}\n",
                        settings.queue_delay);
  text += instance_group(model, settings) + parameter("method", method.name);
  if (settings.threads > 0) text += parameter("threads", std::to_string(settings.threads));
  if (settings.memory_limit > 0)
    text += parameter("memory_limit", std::to_string(settings.memory_limit));
  return text;
}

}  // namespace ingot::cli
