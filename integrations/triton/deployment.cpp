#include "deployment.h"

#include <charconv>

#include "errors.h"
#include "tasks/common/json.h"

namespace ingot::triton {
namespace {

using tasks::Json;

Json read_config(ServedModel* served) {
  Message* message = nullptr;
  raise_if(TRITONBACKEND_ModelConfig(served, kConfigVersion, &message));
  const std::unique_ptr<Message, ServerError* (*)(Message*)> owner(message,
                                                                   TRITONSERVER_MessageDelete);
  const char* text = nullptr;
  size_t bytes = 0;
  raise_if(TRITONSERVER_MessageSerializeToJson(message, &text, &bytes));
  return Json::parse({text, bytes}, "the model's configuration");
}

template <typename Number>
void read_number(const std::string& name, const std::string& text, Number& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size()) return;
  throw Error(INGOT_INVALID_ARGUMENT,
              "parameter " + name + ": expected a whole number, got '" + text + "'");
}

void read_parameter(const std::string& name, const std::string& value, Settings& settings) {
  if (name == "method") {
    settings.method = value;
  } else if (name == "threads") {
    read_number(name, value, settings.threads);
  } else if (name == "memory_limit") {
    read_number(name, value, settings.memory_limit);
  } else {
    throw Error(INGOT_INVALID_ARGUMENT,
                "there is no parameter '" + name +
                    "'; the parameters are method, threads and memory_limit");
  }
}

}  // namespace

Deployment::Deployment(ServedModel* served) {
  int artifact_type = 0;
  const char* folder = nullptr;
  uint64_t version = 0;
  raise_if(TRITONBACKEND_ModelRepository(served, &artifact_type, &folder));
  raise_if(TRITONBACKEND_ModelVersion(served, &version));

  const Json config = read_config(served);
  const std::string file(config["default_model_filename"].text(""));
  settings_.path = std::string(folder) + "/" + std::to_string(version) + "/" +
                   (file.empty() ? "model.ingot" : file);
  settings_.max_batch_size = config["max_batch_size"].integer(0);
  for (const Json& parameter : config["parameters"].items()) {
    read_parameter(std::string(parameter.key()), std::string(parameter["string_value"].text("")),
                   settings_);
  }
}

Model Deployment::model_on(const std::string& device) {
  const std::lock_guard lock(mutex_);
  if (const auto found = models_.find(device); found != models_.end()) return found->second;
  const Model model(settings_.path, {device, settings_.threads});
  if (model.has_state()) {
    throw Error(INGOT_UNSUPPORTED,
                "the model keeps state between calls, which one client's request would leave for "
                "another's; pass the state in and out as tensors");
  }
  return models_.emplace(device, model).first->second;
}

}  // namespace ingot::triton
