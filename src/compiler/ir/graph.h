// The IR: a list of nodes in SSA form, each after the nodes that it uses.
//
// Nodes never change and are shared between graphs. A pass builds a new graph from the old one.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "compiler/ir/ops.h"
#include "compiler/ir/scalar_program.h"

namespace ingot {

struct Node;
struct Graph;

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;

  friend bool operator==(const TensorType&, const TensorType&) = default;
};

// Where in the source model a node came from.
struct Origin {
  std::string node;    // its name in the exported graph
  std::string module;  // such as "layer1.0.conv1"
  std::string source;  // "file:line"
  std::string op;      // such as "aten.conv2d.default"
};
using OriginPtr = std::shared_ptr<const Origin>;

// One result of a node, valid while some graph holds that node.
struct Value {
  const Node* node = nullptr;
  int index = 0;

  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return static_cast<int>(shape().size()); }
  const Size& size(int axis) const { return shape().at(axis < 0 ? axis + rank() : axis); }
  Op op() const;

  explicit operator bool() const { return node != nullptr; }
  friend auto operator<=>(const Value&, const Value&) = default;
};

// How many of an operation's inputs are not its epilogue's.
int own_input_count(Op op, const ScalarProgram& program, size_t input_count);

struct Node {
  Op op = Op::kInput;
  std::vector<Value> inputs;
  std::vector<TensorType> results;
  Attributes attributes;
  // For a map, the function. For any other operation, an optional epilogue: its input 0 is the
  // operation's own result, not yet rounded, and its other inputs are the last of `inputs`, which
  // have the result's shape.
  ScalarProgram program;
  std::vector<std::shared_ptr<const Graph>> bodies;  // they share the enclosing graph's symbols
  OriginPtr origin;                                  // may be null

  template <typename T>
  decltype(auto) get(Key<T> key) const {
    return attributes.get(key);
  }
  Value result(int index = 0) const { return {this, index}; }
  int own_input_count() const { return ingot::own_input_count(op, program, inputs.size()); }
  // Kept even if no result is used: it defines sizes or may act on the host.
  bool has_effects() const { return op == Op::kReadSize || op == Op::kHostCall; }
};
using NodePtr = std::shared_ptr<const Node>;

constexpr bool is_integer_product(DType x, DType weight) {
  return (x == DType::kUInt8 || x == DType::kInt8) && weight == DType::kInt8;
}
bool is_integer_product(const Node& node);

inline const TensorType& Value::type() const {
  return node->results[index];
}

inline Op Value::op() const {
  return node->op;
}

struct GraphInput {
  std::string name;
  // Each axis is a constant, or coefficient * symbol + constant, or else is made of symbols that
  // other axes give.
  Value value;
  Ints order;     // axes from outermost to innermost, as the caller is expected to lay them out
  Value updated;  // if set, what the caller's tensor holds after the call
};

struct GraphOutput {
  std::string name;
  Value value;
};

// A condition on sizes, checked as soon as its symbols are known.
struct Guard {
  Size at_least_zero;
  std::string message;
};

struct Graph {
  std::vector<NodePtr> nodes;
  std::vector<GraphInput> inputs;
  std::vector<GraphOutput> outputs;
  std::map<std::string, Value> state_updates;  // by the kName of a kState
  std::vector<Guard> guards;

  // The outputs, and the new values of inputs and state.
  std::vector<Value> roots() const;
};

struct Method {
  std::string name;
  std::vector<Graph> variants;  // a call runs the first whose ranges and guards hold its shapes
};

// Methods share state by name, and weights by being given the same Constant.
struct Program {
  std::vector<Method> methods;
};

std::string to_string(const TensorType& type);
std::string to_string(const Graph& graph);

}  // namespace ingot

template <>
struct std::hash<ingot::Value> {
  size_t operator()(const ingot::Value& value) const noexcept {
    return reinterpret_cast<size_t>(value.node) + static_cast<size_t>(value.index);
  }
};
