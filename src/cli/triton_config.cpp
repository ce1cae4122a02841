#include "cli/triton_config.h"

#include <cmath>
#include <cstring>
#include <random>

#include "cli/commands.h"
#include "cli/numbers.h"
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

// Two rows for each input. Integers are 0 or 1, which suits both an index and a mask.
std::vector<Tensor> two_rows(const MethodInfo& method, std::minstd_rand& random) {
  std::vector<Tensor> inputs;
  for (const ingot_tensor_info& info : method.inputs) {
    Tensor::Shape shape(info.opt_shape, info.opt_shape + info.rank);
    shape[0] = 2;
    const Tensor& input = inputs.emplace_back(static_cast<ingot_dtype>(info.dtype), shape);
    for (size_t index = 0; index < input.element_count(); ++index) {
      const double value = std::normal_distribution<double>()(random);
      set_element(input, index, is_floating(info.dtype) ? value : static_cast<double>(value > 0));
    }
  }
  return inputs;
}

// The bytes of one of the two rows of each output.
std::string answer_for(size_t row, Session& session, size_t method, std::vector<Tensor> inputs) {
  for (Tensor& input : inputs) input = input.to_device(session);
  std::string bytes;
  for (const Tensor& output : session.run(method, inputs)) {
    const Tensor host = output.to_host();
    const size_t row_bytes = host.byte_count() / 2;
    bytes.append(static_cast<const char*>(host.raw().data) + row * row_bytes, row_bytes);
  }
  return bytes;
}

// Shapes cannot show that a first axis is a sequence, along which one client's input would change
// another's answer. So this keeps `row`, changes the other, and looks at the answer for `row`.
bool depends_on_other_row(size_t row, const Model& model, size_t method) {
  Session session(model);
  std::minstd_rand random;
  std::minstd_rand same_again = random;
  const std::vector<Tensor> original = two_rows(model.method(method), random);
  const std::vector<Tensor> changed = two_rows(model.method(method), random);
  for (size_t index = 0; index < original.size(); ++index) {
    const size_t row_bytes = original[index].byte_count() / 2;
    std::memcpy(static_cast<char*>(changed[index].raw().data) + row * row_bytes,
                static_cast<const char*>(original[index].raw().data) + row * row_bytes, row_bytes);
  }
  const std::string answer = answer_for(row, session, method, original);
  const bool is_repeatable =
      answer == answer_for(row, session, method, two_rows(model.method(method), same_again));
  return is_repeatable && answer != answer_for(row, session, method, changed);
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

// Why requests must not be joined, though their shapes allow it. Empty if they may be.
std::string find_mixing(const std::optional<Model>& runnable, size_t method) {
  try {
    if (!runnable) stop(INGOT_NO_ENGINE, "the model does not run here");
    const bool mixes =
        depends_on_other_row(0, *runnable, method) || depends_on_other_row(1, *runnable, method);
    return mixes ? "one row of the first axis changes the results of another" : "";
  } catch (const Error& error) {
    fmt::print(stderr, "note: taking the rows of a batch to be independent, untested: {}\n",
               error.what());
    return "";
  }
}

int64_t choose_batch_size(const std::string& path, const Model& model, size_t method,
                          const TritonSettings& settings) {
  const std::optional<Model> runnable = load_to_run(path, settings);
  if (settings.max_batch_size == 0) return 0;
  int64_t largest = largest_batch(model.method(method));
  const std::string reason =
      largest == 0 ? "not every input and output has a first axis that is dynamic from 1"
                   : find_mixing(runnable, method);
  if (!reason.empty()) largest = 0;
  if (settings.max_batch_size < 0) {
    if (largest == 0) fmt::print(stderr, "note: requests will not be batched: {}\n", reason);
    return largest == INT64_MAX ? kBatchIfUnbounded : largest;
  }
  if (largest == 0) stop(INGOT_INVALID_ARGUMENT, "--max-batch-size: expected 0, since {}", reason);
  if (settings.max_batch_size > largest) {
    stop(INGOT_INVALID_ARGUMENT, "--max-batch-size: expected at most {}, got {}", largest,
         settings.max_batch_size);
  }
  return settings.max_batch_size;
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

}  // namespace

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
