// A model, a session and inputs, as the command line describes them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/metadata.h"

namespace ingot::cli {

// For the commands that call a model.
struct CallArguments {
  std::string model;
  std::string method;  // empty for the first
  std::string device;
  int threads = 0;
  Strings inputs;
  std::string metadata;

  std::vector<Argument> declare(bool invents_inputs);
};

// What is given for each of a method's inputs, or nothing. Those with a name take their places
// first, and the others fill the rest in order.
Strings match_inputs(const MethodInfo& method, const Strings& given, bool may_be_fewer);

class Call {
 public:
  // If `invents_inputs`, an input may be a shape, or be left out to have its typical shape.
  Call(const CallArguments& arguments, bool invents_inputs);

  // The outputs stay in the session, and the work is complete on return.
  void run_and_wait();
  std::vector<Tensor> run();  // gives the outputs, on the host
  std::string trace();        // of several calls, after one to warm up

  const Session& session() const { return session_; }
  const MethodInfo& method() const { return method_; }
  const std::vector<Tensor>& inputs() const { return inputs_; }
  std::optional<std::string_view> asset(const std::string& name) const;

 private:
  Tensor read_input(const std::string& path, const ingot_tensor_info& info) const;

  Assets overrides_;
  Session session_;
  size_t method_index_;
  MethodInfo method_;
  std::vector<Tensor> inputs_;
  std::vector<ingot_tensor> raw_inputs_;
  std::vector<ingot_tensor> raw_outputs_;
};

}  // namespace ingot::cli
