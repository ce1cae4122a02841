// Higher-order operators: branches, loops, and wrappers whose bodies are simply inlined.
#include <algorithm>

#include "compiler/frontend/conform.h"
#include "compiler/frontend/interpreter.h"

namespace ingot::frontend {
namespace {

using Arguments = std::vector<const Argument*>;

constexpr std::string_view kWrappers[] = {"higher_order.wrap_with_set_grad_enabled",
                                          "higher_order.wrap_with_autocast",
                                          "higher_order.wrap",
                                          "higher_order.hints_wrapper",
                                          "higher_order.tag_activation_checkpoint",
                                          "higher_order.invoke_subgraph"};

const Argument& argument_at(const SourceNode& node, size_t position) {
  if (position >= node.arguments.size()) raise(INGOT_BAD_FILE, "it has too few arguments");
  return node.arguments[position].value;
}

const SourceGraph& graph_at(const SourceNode& node, size_t position) {
  const Argument& argument = argument_at(node, position);
  if (!argument.graph) raise(INGOT_BAD_FILE, "its argument {} is not a graph", position);
  return *argument.graph;
}

// The tensors and numbers among the positional arguments from `first` on.
Arguments operands_from(const SourceNode& node, size_t first) {
  Arguments operands;
  for (size_t i = first; i < node.arguments.size() && !node.arguments[i].is_keyword; ++i) {
    const Argument& argument = node.arguments[i].value;
    if (argument.kind == Argument::Kind::kForeign) refuse("it has operands of mixed kinds");
    for (const Argument& item : argument.items) operands.push_back(&item);
    if (argument.kind != Argument::Kind::kList && argument.kind != Argument::Kind::kString) {
      operands.push_back(&argument);
    }
  }
  return operands;
}

void check_count(size_t count, size_t expected) {
  if (count == expected) return;
  raise(INGOT_BAD_FILE, "its graph has {} inputs or outputs, where {} belong", count, expected);
}

void inline_graph(Scope& scope, const SourceNode& node, const SourceGraph& graph,
                  const Arguments& operands, bool is_autocast) {
  check_count(graph.inputs.size(), operands.size());
  Scope inner(scope.variant, scope.builder, graph);
  inner.is_autocast = is_autocast;
  for (size_t i = 0; i < operands.size(); ++i) {
    inner.bind(graph.inputs[i], scope.binding(*operands[i]));
  }
  convert_graph(inner);
  for (size_t i = 0; i < std::min(node.results.size(), graph.outputs.size()); ++i) {
    scope.bind(node.results[i], inner.binding(graph.outputs[i]));
  }
}

void convert_wrapper(Scope& scope, const SourceNode& node) {
  size_t position = 0;
  while (!argument_at(node, position).graph) ++position;
  const bool sets_autocast = node.family == "higher_order.wrap_with_autocast";
  inline_graph(scope, node, graph_at(node, position), operands_from(node, position + 1),
               sets_autocast ? argument_at(node, 2).integer != 0 : scope.is_autocast);
}

// Gives `name` the tensor or number that `value` holds.
void bind_value(Scope& scope, const Argument& name, Value value) {
  Symbols& symbols = scope.variant.symbols;
  if (name.kind == Argument::Kind::kTensor) {
    const std::vector<SourceSize>& sizes = scope.graph.meta(name.text).sizes;
    for (int axis = 0; axis < std::min<int>(sizes.size(), value.rank()); ++axis) {
      symbols.bind_if_new(sizes[axis], value.size(axis));
    }
    scope.bind_fresh(name, Operand::of_tensor(value));
  } else if (name.kind != Argument::Kind::kSymInt) {
    scope.bind_fresh(name, Operand::of_computed(value));
  } else if (scope.graph.used.contains(name.text)) {
    const SourceSize& recorded = scope.graph.sizes.at(name.text);
    const Size size = symbols.define_for(recorded, {});
    scope.builder.read_size(value, size);
    symbols.bind_if_new(recorded, size);
    scope.bind_fresh(name, Operand::of_int(size));
  }
}

// The operands of a branch or a loop. Sizes are in scope everywhere, and weights are repeated in
// each body so that its kernels can pack them; only the rest are passed.
class Operands {
 public:
  Operands(Scope& scope, const Arguments& arguments, size_t carried_count) : scope_(scope) {
    for (const Argument* argument : arguments) {
      const Operand operand = scope.resolve(*argument);
      const bool is_passed = operands_.size() < carried_count ||
                             (operand.value && operand.value.op() != Op::kConstant);
      if (is_passed) passed_.push_back(to_value(scope.builder, operand));
      operands_.emplace_back(operand, is_passed);
    }
  }

  const std::vector<Value>& passed() const { return passed_; }

  std::shared_ptr<Graph> convert_body(const SourceGraph& source) const {
    check_count(source.inputs.size(), operands_.size());
    auto body = std::make_shared<Graph>();
    Builder builder(*body);
    Scope inner(scope_.variant, builder, source);
    inner.is_autocast = scope_.is_autocast;
    bind_inputs(inner);
    convert_graph(inner);
    for (const Argument& input : source.inputs) {
      if (input.kind == Argument::Kind::kTensor && inner.tensor(input).storage().version > 0) {
        refuse("its body writes to its operand '{}'", input.text);
      }
    }
    for (const Argument& output : source.outputs) {
      if (output.kind == Argument::Kind::kNone) continue;
      body->outputs.push_back({output.text, to_value(builder, inner.resolve(output))});
    }
    return body;
  }

 private:
  void bind_inputs(Scope& inner) const {
    size_t next = 0;
    for (size_t i = 0; i < operands_.size(); ++i) {
      const Argument& name = inner.graph.inputs[i];
      const auto& [operand, is_passed] = operands_[i];
      if (is_passed) {
        bind_value(inner, name, inner.builder.input(name.text, passed_[next++].type()));
      } else if (operand.is_tensor()) {
        bind_value(inner, name, inner.builder.add(*operand.value.node).result());
      } else {
        inner.bind_fresh(name, operand);
      }
    }
  }

  Scope& scope_;
  std::vector<std::pair<Operand, bool>> operands_;
  std::vector<Value> passed_;
};

Value to_condition(Builder& builder, Value value) {
  return builder.cast(builder.reshape(value, {}), DType::kBool);
}

void pad_output(Graph& body, size_t index, const Shape& shape) {
  Value& output = body.outputs[index].value;
  Sizes after;
  for (int axis = 0; axis < output.rank(); ++axis) after.push_back(shape[axis] - output.size(axis));
  output = Builder(body).pad(output, Sizes(shape.size(), 0), after, 0);
}

bool defines_any_symbol_of(const Graph& body, const Shape& shape) {
  std::vector<std::string> names;
  for (const Size& size : shape) {
    size.for_each_symbol([&](const Symbol& symbol) { names.push_back(symbol.name); });
  }
  return std::any_of(body.nodes.begin(), body.nodes.end(), [&](const NodePtr& node) {
    return node->op == Op::kReadSize &&
           std::count(names.begin(), names.end(), node->get(attr::kSizes)[0].to_string()) > 0;
  });
}

// Branches whose results differ in shape are padded to the larger, and cut back afterwards.
void convert_branch(Scope& scope, const SourceNode& node, Value condition,
                    const Operands& operands) {
  Builder& builder = scope.builder;
  const std::shared_ptr<Graph> bodies[] = {operands.convert_body(graph_at(node, 1)),
                                           operands.convert_body(graph_at(node, 2))};
  check_count(bodies[0]->outputs.size(), bodies[1]->outputs.size());
  Node branch = {Op::kIf, {condition}};
  branch.inputs.insert(branch.inputs.end(), operands.passed().begin(), operands.passed().end());
  std::vector<std::pair<Shape, Shape>> shapes;
  for (size_t i = 0; i < bodies[0]->outputs.size(); ++i) {
    const auto& [first, second] = shapes.emplace_back(bodies[0]->outputs[i].value.shape(),
                                                      bodies[1]->outputs[i].value.shape());
    if (first.size() != second.size()) refuse("its branches' results differ in rank");
    if (defines_any_symbol_of(*bodies[0], first) || defines_any_symbol_of(*bodies[1], second)) {
      refuse("the size of a branch's result depends on data");
    }
    Shape larger;
    for (size_t axis = 0; axis < first.size(); ++axis)
      larger.push_back(max(first[axis], second[axis]));
    for (const auto& body : bodies) pad_output(*body, i, larger);
    branch.results.push_back(bodies[0]->outputs[i].value.type());
  }
  branch.bodies = {bodies[0], bodies[1]};
  builder.set_origin(node.origin);
  const Node& added = builder.add(std::move(branch));

  int next = 0;
  for (const Argument& name : node.results) {
    if (!name.is_name()) continue;
    const auto& [first, second] = shapes.at(next);
    Value result = added.result(next++);
    for (int axis = 0; axis < result.rank(); ++axis) {
      if (first[axis] == second[axis]) continue;
      const Size& larger = result.size(axis);
      const Size size = scope.variant.symbols.define({0, larger.range().max}, larger.hint());
      builder.read_size(builder.apply(ScalarFn::kSelect, {condition, builder.from_size(first[axis]),
                                                          builder.from_size(second[axis])}),
                        size);
      result = builder.slice(result, axis, 0, size);
    }
    bind_value(scope, name, result);
  }
}

void convert_cond(Scope& scope, const SourceNode& node) {
  const Operand predicate = scope.resolve(argument_at(node, 0));
  const Arguments arguments = operands_from(node, 3);
  if (const auto known = predicate.constant()) {
    inline_graph(scope, node, graph_at(node, *known != 0 ? 1 : 2), arguments, scope.is_autocast);
    return;
  }
  const Value condition = to_condition(scope.builder, to_value(scope.builder, predicate));
  convert_branch(scope, node, condition, Operands(scope, arguments, 0));
}

void convert_while_loop(Scope& scope, const SourceNode& node) {
  const size_t carried_count = argument_at(node, 2).items.size();
  const Operands operands(scope, operands_from(node, 2), carried_count);
  const std::shared_ptr<Graph> test = operands.convert_body(graph_at(node, 0));
  const std::shared_ptr<Graph> body = operands.convert_body(graph_at(node, 1));
  check_count(test->outputs.size(), 1);
  check_count(body->outputs.size(), carried_count);
  check_count(node.results.size(), carried_count);
  Builder in_test(*test);
  test->outputs[0].value = to_condition(in_test, test->outputs[0].value);

  Node loop = {Op::kWhile, operands.passed()};
  Builder in_body(*body);
  for (size_t i = 0; i < carried_count; ++i) {
    loop.results.push_back(loop.inputs[i].type());
    Value& next = body->outputs[i].value;
    next = assume_shape(in_body, next, loop.inputs[i].shape(), "the sizes that a loop carries");
  }
  loop.bodies = {test, body};
  const Node& added = scope.builder.add(std::move(loop));
  for (int i = 0; i < carried_count; ++i) bind_value(scope, node.results[i], added.result(i));
}

}  // namespace

bool convert_control_flow(Scope& scope, const SourceNode& node) {
  if (node.family == "higher_order.cond") {
    convert_cond(scope, node);
  } else if (node.family == "higher_order.while_loop") {
    convert_while_loop(scope, node);
  } else if (std::count(std::begin(kWrappers), std::end(kWrappers), node.family) > 0) {
    convert_wrapper(scope, node);
  } else {
    return false;
  }
  return true;
}

}  // namespace ingot::frontend
