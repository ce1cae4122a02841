#include "cli/call.h"

#include <algorithm>
#include <random>

#include "cli/files.h"
#include "cli/npy.h"
#include "cli/numbers.h"
#include "cli/text.h"
#include "ingot/trace.h"

namespace ingot::cli {
namespace {

// Integers are zero, which is a sound index into anything.
Tensor invent(const ingot_tensor_info& info, const Tensor::Shape& shape) {
  Tensor tensor(static_cast<ingot_dtype>(info.dtype), shape);
  if (!is_floating(info.dtype) && info.dtype != INGOT_BOOL) return tensor;
  std::minstd_rand random;
  std::normal_distribution<double> normal;
  const size_t count = tensor.element_count();
  for (size_t index = 0; index < count; ++index) set_element(tensor, index, normal(random));
  return tensor;
}

// NumPy makes float64 unless told otherwise, and has no bfloat16. Any other mismatch is a mistake.
Tensor adapt(Tensor tensor, const ingot_tensor_info& info, const std::string& path) {
  const bool is_numpys_doing = tensor.dtype() == INGOT_FLOAT64 ||
                               (tensor.dtype() == INGOT_FLOAT32 && info.dtype == INGOT_BFLOAT16);
  if (tensor.dtype() == info.dtype || !is_floating(info.dtype) || !is_numpys_doing) return tensor;
  fmt::print(stderr, "note: rounding '{}' from {} to {}\n", path, dtype_info(tensor.dtype()).name,
             dtype_info(info.dtype).name);
  return converted(tensor, static_cast<ingot_dtype>(info.dtype));
}

std::string names_of(const std::vector<ingot_tensor_info>& tensors) {
  std::string names;
  for (const ingot_tensor_info& tensor : tensors) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", tensor.name);
  }
  return names;
}

}  // namespace

std::vector<Argument> CallArguments::declare(bool invents_inputs) {
  const char* input_help = invents_inputs
                               ? "A file, or a shape such as 8x3x224x224; default: typical"
                               : "A .npy, JPEG or PNG file, for each input";
  return {
      {"model", &model, "An .ingot file", "FILE", /*is_required=*/true},
      {"-i,--input", &inputs, input_help, "[NAME=]FILE"},
      {"--method", &method, "Default: the first"},
      {"--device", &device, "cpu, cuda or cuda:N; default: the file's own"},
      {"--threads", &threads, "CPU threads; default: the file's own setting"},
      {"--metadata", &metadata, "JSON, in place of the file's preprocess and labels", "FILE"},
  };
}

Call::Call(const CallArguments& arguments, bool invents_inputs)
    : overrides_(arguments.metadata.empty() ? Assets() : read_metadata(arguments.metadata)),
      session_(Model(arguments.model, {arguments.device, arguments.threads})),
      method_index_(arguments.method.empty() ? 0 : session_.model().find_method(arguments.method)),
      method_(session_.model().method(method_index_)),
      raw_outputs_(method_.outputs.size()) {
  const size_t count = method_.inputs.size();
  const Strings sources = match_inputs(method_, arguments.inputs, invents_inputs);
  for (size_t index = 0; index < count; ++index) {
    const ingot_tensor_info& info = method_.inputs[index];
    const std::optional<Tensor::Shape> shape =
        sources[index].empty() ? Tensor::Shape(info.opt_shape, info.opt_shape + info.rank)
                               : parse_shape(sources[index]);
    const Tensor input =
        invents_inputs && shape ? invent(info, *shape) : read_input(sources[index], info);
    raw_inputs_.push_back(inputs_.emplace_back(input.to_device(session_)).raw());
  }
}

Strings match_inputs(const MethodInfo& method, const Strings& given, bool may_be_fewer) {
  const size_t count = method.inputs.size();
  if (given.size() > count || (!may_be_fewer && given.size() < count)) {
    stop(INGOT_INVALID_ARGUMENT, "method '{}': expected {} --input flag{} ({}), got {}",
         method.name, count, count == 1 ? "" : "s", names_of(method.inputs), given.size());
  }
  Strings sources(method.inputs.size());
  Strings unnamed;
  for (const std::string& text : given) {
    const Named input = split_name(text);
    if (input.name.empty()) {
      unnamed.push_back(input.value);
      continue;
    }
    const auto info = std::find_if(method.inputs.begin(), method.inputs.end(),
                                   [&](const auto& other) { return other.name == input.name; });
    if (info == method.inputs.end()) {
      stop(INGOT_INVALID_ARGUMENT, "there is no input '{}'; the inputs are {}", input.name,
           names_of(method.inputs));
    }
    std::string& source = sources[info - method.inputs.begin()];
    if (!source.empty()) stop(INGOT_INVALID_ARGUMENT, "input '{}' is given twice", input.name);
    source = input.value;
  }
  for (const std::string& value : unnamed) *std::find(sources.begin(), sources.end(), "") = value;
  return sources;
}

Tensor Call::read_input(const std::string& path, const ingot_tensor_info& info) const {
  const InputFile file(path);
  try {
    if (is_npy(file.contents())) return adapt(read_npy(file.contents()), info, path);
    if (!is_image(file.contents())) stop(INGOT_BAD_FILE, "expected a .npy, JPEG or PNG file");
    const std::optional<std::string_view> settings = asset("preprocess");
    if (!settings) {
      stop(INGOT_INVALID_ARGUMENT,
           "the model does not say how to prepare an image. Give --metadata a file such as {}",
           R"({"preprocess": {"resize": 256, "crop": 224, "mean": 0.5, "std": 0.5}})");
    }
    return prepare_image(read_image(file.contents()), parse_preprocess(*settings), info);
  } catch (const Error& error) {
    stop(error.code(), "'{}': {}", path, error.what());
  }
}

std::optional<std::string_view> Call::asset(const std::string& name) const {
  const auto found = overrides_.find(name);
  if (found != overrides_.end()) return found->second;
  return session_.model().asset(name);
}

void Call::run_and_wait() {
  check(ingot_session_run(session_.raw(), method_index_, raw_inputs_.data(), raw_inputs_.size(),
                          raw_outputs_.data(), raw_outputs_.size(), nullptr));
  session_.synchronize();
}

std::vector<Tensor> Call::run() {
  std::vector<Tensor> outputs = session_.run(method_index_, inputs_);
  for (Tensor& output : outputs) output = output.to_host();
  return outputs;
}

std::string Call::trace() {
  run_and_wait();
  // Further calls could run past the end of a cache.
  const bool has_state = session_.model().has_state();
  if (has_state) session_.reset();
  const int calls = has_state ? 1 : 9;
  std::string text;
  const auto append = [](void* whole, const char* piece, size_t bytes) noexcept {
    try {
      static_cast<std::string*>(whole)->append(piece, bytes);
      return 0;
    } catch (const std::bad_alloc&) {
      return 1;
    }
  };
  check(ingot_session_trace(session_.raw(), method_index_, raw_inputs_.data(), raw_inputs_.size(),
                            nullptr, calls, append, &text));
  return text;
}

}  // namespace ingot::cli
