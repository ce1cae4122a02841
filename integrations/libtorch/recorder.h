// Writes down the operators that a run calls, as the JSON of an exported program.
#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace ingot::libtorch {

class Recorder {
 public:
  Recorder();

  void add_input(const std::string& name, const at::Tensor& tensor);
  // Call before the operator runs. A tensor that has not been seen yet becomes a weight.
  nlohmann::json arguments(const c10::FunctionSchema& schema,
                           const std::vector<c10::IValue>& values);
  void add_call(const c10::FunctionSchema& schema, nlohmann::json arguments,
                const std::vector<c10::IValue>& results, const std::string& source);
  void add_output(const at::Tensor& tensor);

  bool has_seen(const at::Tensor& tensor) const;
  std::string json(const std::string& in_spec, const std::string& out_spec) const;
  // Host copies, as they were when first used.
  const std::map<std::string, at::Tensor>& weights() const { return weights_; }

 private:
  nlohmann::json define(const at::Tensor& tensor, const std::string& name);
  nlohmann::json use(const at::Tensor& tensor);
  nlohmann::json encode(const c10::IValue& value, const c10::TypePtr& type);
  nlohmann::json encode_list(c10::ArrayRef<c10::IValue> items, const c10::TypePtr& element);
  std::string fresh_name(const std::string& stem);

  nlohmann::json graph_;
  nlohmann::json signature_;
  nlohmann::json writes_ = nlohmann::json::object();
  // Holding each tensor keeps its address from being used again.
  std::map<const c10::TensorImpl*, std::pair<at::Tensor, std::string>> names_;
  std::map<std::string, at::Tensor> weights_;
  int count_ = 0;
};

}  // namespace ingot::libtorch
