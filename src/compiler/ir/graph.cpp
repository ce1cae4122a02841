#include "compiler/ir/graph.h"

#include <fmt/core.h>

#include <unordered_map>

namespace ingot {
namespace {

class Printer {
 public:
  std::string print(const Graph& graph, const std::string& indent) {
    std::string text;
    for (const NodePtr& node : graph.nodes) {
      text += indent + line(*node) + '\n';
      for (const auto& body : node->bodies) {
        text += fmt::format("{0}{{\n{1}{0}}}\n", indent, print(*body, indent + "  "));
      }
    }
    for (const Guard& guard : graph.guards) {
      text += fmt::format("{}guard {} >= 0\n", indent, guard.at_least_zero.to_string());
    }
    for (const GraphInput& input : graph.inputs) {
      text += fmt::format("{}input {} = {}", indent, input.name, name(input.value));
      text += input.updated ? " becomes " + name(input.updated) + '\n' : "\n";
    }
    for (const auto& [state, value] : graph.state_updates) {
      text += fmt::format("{}state {} becomes {}\n", indent, state, name(value));
    }
    for (const GraphOutput& output : graph.outputs) {
      text += fmt::format("{}output {} = {}\n", indent, output.name, name(output.value));
    }
    return text;
  }

 private:
  std::string name(Value value) {
    return fmt::format("%{}", numbers_.try_emplace(value, numbers_.size()).first->second);
  }

  std::string line(const Node& node) {
    std::string text;
    for (int i = 0; i < node.results.size(); ++i) {
      text += fmt::format("{}: {} ", name(node.result(i)), to_string(node.results[i]));
    }
    text += fmt::format("= {}", name_of(node.op));
    for (const Value input : node.inputs) text += ' ' + name(input);
    if (!node.attributes.entries().empty()) text += ' ' + node.attributes.to_string();
    if (!node.program.empty()) text += " {" + node.program.to_string() + '}';
    if (node.origin != nullptr && !node.origin->module.empty())
      text += "  # " + node.origin->module;
    return text;
  }

  std::unordered_map<Value, size_t> numbers_;
};

}  // namespace

int own_input_count(Op op, const ScalarProgram& program, size_t input_count) {
  const int extra = op == Op::kMap || program.empty() ? 0 : program.input_count() - 1;
  return static_cast<int>(input_count) - extra;
}

bool is_integer_product(const Node& node) {
  if (node.op != Op::kMatMul && node.op != Op::kConv) return false;
  return is_integer_product(node.inputs[0].dtype(), node.inputs[1].dtype());
}

std::vector<Value> Graph::roots() const {
  std::vector<Value> values;
  values.reserve(outputs.size());
  for (const GraphOutput& output : outputs) values.push_back(output.value);
  for (const GraphInput& input : inputs) {
    if (input.updated) values.push_back(input.updated);
  }
  for (const auto& [name, value] : state_updates) values.push_back(value);
  return values;
}

std::string to_string(const TensorType& type) {
  return name_of(type.dtype) + to_string(type.shape);
}

std::string to_string(const Graph& graph) {
  return Printer().print(graph, "");
}

}  // namespace ingot
