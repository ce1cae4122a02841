#include "compiler/lower/lower.h"

#include <algorithm>
#include <set>

#include "compiler/error.h"
#include "compiler/ir/builder.h"
#include "compiler/lower/placement.h"
#include "compiler/lower/schedule.h"
#include "compiler/lower/strides.h"
#include "compiler/passes/literals.h"

namespace ingot {
namespace {

// A literal that a kernel needs spelt out is a constant up to this size, and filled in at run time
// beyond it.
constexpr int64_t kMaxFilledElements = 1 << 16;

// What a graph and the bodies within it are lowered into.
struct Target {
  const Backend& backend;
  SharedBuffers& buffers;
  Schedule& schedule;
  std::vector<Guard>& guards;
};

void lower_graph(const Target& target, const Graph& graph, const std::vector<TensorRef>& inputs,
                 std::vector<Destination> results);

// Walks a graph whose placement is settled, adding each node's work to the schedule.
class Emitter {
 public:
  Emitter(const Target& target, const Preferences& preferences, const Placement& placement,
          Places sources)
      : target_(target),
        schedule_(target.schedule),
        preferences_(preferences),
        placement_(placement),
        places_(std::move(sources)) {}

  void emit(const Node& node) {
    if (places_.contains(node.result())) return;
    if (is_alias(node)) return emit_alias(node);
    switch (node.op) {
      case Op::kConcat: return emit_concat(node);
      case Op::kReadSize: return emit_session_step(node, StepKind::kReadSize);
      case Op::kHostCall: return emit_session_step(node, StepKind::kHostCall);
      case Op::kIf: return emit_if(node);
      case Op::kWhile: return emit_while(node);
      default: return is_update(node.result()) ? emit_update(node) : emit_kernel(node);
    }
  }

  // Acts as if every copy were made at once, for one may overwrite what another reads.
  void deliver(const std::vector<Destination>& results) {
    std::set<BufferPtr> overwritten;
    for (const Destination& result : results) {
      const TensorRef& source = places_.at(result.value);
      if (!result.previous) {
        schedule_.copy(source, result.place, result.value.node->origin);
      } else if (!is_same_place(source, result.place)) {
        overwritten.insert(result.place.buffer);
      }
    }
    std::vector<std::pair<TensorRef, const Destination*>> updates;
    for (const Destination& result : results) {
      if (!result.previous) continue;
      TensorRef source = places_.at(result.value);
      if (overwritten.contains(source.buffer) && !is_same_place(source, result.place)) {
        source = copy_of(source, result.place.order(), result.value.node->origin);
      }
      updates.emplace_back(std::move(source), &result);
    }
    for (const auto& [source, update] : updates) {
      schedule_.copy(source, update->place, update->value.node->origin);
    }
  }

 private:
  TensorRef copy_of(const TensorRef& tensor, const Ints& order, const OriginPtr& origin) {
    TensorRef copy = temporary(tensor.dtype, tensor.shape, order);
    schedule_.copy(tensor, copy, origin);
    return copy;
  }

  // The node's operand in a place that meets its rule.
  TensorRef operand(const Node& node, int index) {
    const Value value = node.inputs[index];
    const LayoutRule& rule = preferences_.rules(node).inputs[index];
    const TensorRef& place = places_.at(value);
    if (satisfies(place, rule)) return place;

    const Node* literal = literal_behind(value);
    if (literal != nullptr && is_static(place.shape) &&
        element_count(place.shape).value() <= kMaxFilledElements) {
      TensorRef filled = temporary(place.dtype, place.shape, rule.order);
      filled.buffer = constant_tensor(literal_constant(*literal, hints(place.shape))).buffer;
      return filled;
    }

    std::vector<TensorRef>& copies = copies_[value];
    for (const TensorRef& copy : copies) {
      if (satisfies(copy, rule)) return copy;
    }
    TensorRef source = without_broadcast(place);
    if (!satisfies(temporary(source.dtype, source.shape, rule.order).broadcast(place.shape),
                   rule)) {
      source = place;
    }
    return copies.emplace_back(copy_of(source, rule.order, node.origin).broadcast(place.shape));
  }

  std::vector<TensorRef> operands(const Node& node, int first = 0) {
    std::vector<TensorRef> tensors;
    for (int i = first; i < node.inputs.size(); ++i) tensors.push_back(operand(node, i));
    return tensors;
  }

  std::vector<TensorRef> move_into_homes(const Node& node) {
    std::vector<TensorRef> homes;
    homes.reserve(node.results.size());
    for (int i = 0; i < node.results.size(); ++i) {
      homes.push_back(places_[node.result(i)] = *placement_.home(node.result(i)));
    }
    return homes;
  }

  static TensorRef writable(const TensorRef& home, const LayoutRule& rule) {
    return satisfies(home, rule) ? home : temporary(home.dtype, home.shape, rule.order);
  }

  void emit_alias(const Node& node) {
    const TensorRef source = places_.at(node.inputs[0]);
    const TensorRef* home = placement_.home(node.result());
    if (const auto target = home != nullptr ? undo_view(node, *home) : std::nullopt) {
      schedule_.copy(source, *target, node.origin);
      places_[node.result()] = *home;
      return;
    }
    std::optional<TensorRef> place = apply_view(node, source);
    if (!place) place = apply_view(node, copy_of(source, {}, node.origin));
    if (!place) raise(INGOT_INTERNAL, "internal error: cannot reshape a dense tensor");
    places_[node.result()] = std::move(*place);
  }

  void emit_concat(const Node& node) {
    const std::vector<TensorRef> slices = concat_slices(node, move_into_homes(node).front());
    for (int i = 0; i < slices.size(); ++i) {
      schedule_.copy(places_.at(node.inputs[i]), slices[i], node.origin);
    }
  }

  void emit_kernel(const Node& node) {
    const std::vector<TensorRef> homes = move_into_homes(node);
    if (std::all_of(homes.begin(), homes.end(), [](auto& home) { return is_empty(home.shape); })) {
      return;
    }
    std::vector<TensorRef> outputs;
    outputs.reserve(homes.size());
    for (int i = 0; i < homes.size(); ++i) {
      outputs.push_back(writable(homes[i], preferences_.rules(node).outputs[i]));
    }
    schedule_.add(
        Operation{node.op, node.attributes, node.program, operands(node), outputs, node.origin});
    for (int i = 0; i < homes.size(); ++i) schedule_.copy(outputs[i], homes[i], node.origin);
  }

  void emit_update(const Node& node) {
    const int updated = updated_count(node.op, node.attributes);
    std::vector<TensorRef> outputs;
    for (int i = 0; i < node.results.size(); ++i) {
      const TensorRef* own_home = placement_.home(node.result(i));
      const TensorRef home = own_home != nullptr ? *own_home : places_.at(node.inputs[i]);
      places_[node.result(i)] = home;
      outputs.push_back(writable(home, preferences_.rules(node).outputs[i]));
      if (i < updated) schedule_.copy(places_.at(node.inputs[i]), outputs[i], node.origin);
    }
    if (node.op != Op::kScatter || !is_empty(node.inputs[1].shape())) {
      schedule_.add(Operation{node.op, node.attributes, node.program, operands(node, updated),
                              outputs, node.origin});
    }
    for (int i = 0; i < outputs.size(); ++i) {
      schedule_.copy(outputs[i], places_.at(node.result(i)), node.origin);
    }
  }

  void emit_session_step(const Node& node, StepKind kind) {
    Step step{.kind = kind, .inputs = operands(node), .attributes = node.attributes};
    for (int i = 0; i < node.results.size(); ++i) {
      const TensorType& type = node.results[i];
      step.outputs.push_back(places_[node.result(i)] = temporary(type.dtype, type.shape));
    }
    step.label = kind == StepKind::kHostCall ? node.get(attr::kName) : name_of(node.op);
    step.origin = node.origin;
    schedule_.add(std::move(step));
  }

  // Gives the jump's position, for `land_here`.
  int emit_jump(const Node& node, std::vector<TensorRef> unless, int target = 0) {
    schedule_.add(Step{.kind = unless.empty() ? StepKind::kJump : StepKind::kJumpUnless,
                       .inputs = std::move(unless),
                       .target = target,
                       .label = name_of(node.op),
                       .origin = node.origin});
    return schedule_.position() - 1;
  }

  void emit_body(const Graph& body, const std::vector<TensorRef>& inputs,
                 const std::vector<TensorRef>& outputs, bool overwrites_inputs = false) {
    for (const NodePtr& node : body.nodes) {
      expect(node->op != Op::kState, "state to enter a body as an operand");
    }
    std::vector<Destination> results;
    for (int i = 0; i < outputs.size(); ++i) {
      const Value previous = overwrites_inputs ? body.inputs[i].value : Value{};
      results.push_back({body.outputs.at(i).value, outputs[i], previous});
    }
    lower_graph(target_, body, inputs, std::move(results));
  }

  void emit_if(const Node& node) {
    const std::vector<TensorRef> inputs = operands(node, 1);
    const std::vector<TensorRef> outputs = move_into_homes(node);
    const int to_else = emit_jump(node, {operand(node, 0)});
    emit_body(*node.bodies[0], inputs, outputs);
    const int to_end = emit_jump(node, {});
    schedule_.land_here(to_else);
    emit_body(*node.bodies[1], inputs, outputs);
    schedule_.land_here(to_end);
  }

  void emit_while(const Node& node) {
    std::vector<TensorRef> inputs = operands(node);
    const std::vector<TensorRef> carried = move_into_homes(node);
    for (int i = 0; i < carried.size(); ++i) {
      schedule_.copy(inputs[i], carried[i], node.origin);
      inputs[i] = carried[i];
    }
    const Graph& condition = *node.bodies[0];
    const TensorRef goes_on = temporary(DType::kBool, condition.outputs.at(0).value.shape());
    const int start = schedule_.position();
    emit_body(condition, inputs, {goes_on});
    const int to_end = emit_jump(node, {goes_on});
    emit_body(*node.bodies[1], inputs, carried, /*overwrites_inputs=*/true);
    emit_jump(node, {}, start);
    schedule_.land_here(to_end);
  }

  const Target& target_;
  Schedule& schedule_;
  const Preferences& preferences_;
  const Placement& placement_;
  Places places_;
  std::unordered_map<Value, std::vector<TensorRef>> copies_;  // made to meet some reader's rule
};

void lower_graph(const Target& target, const Graph& graph, const std::vector<TensorRef>& inputs,
                 std::vector<Destination> results) {
  target.guards.insert(target.guards.end(), graph.guards.begin(), graph.guards.end());
  const Uses uses(graph);

  Places sources;
  for (int i = 0; i < graph.inputs.size(); ++i) sources[graph.inputs[i].value] = inputs.at(i);
  std::map<std::string, Value> pending_updates = graph.state_updates;
  for (const NodePtr& node : uses.live_nodes()) {
    const Value value = node->result();
    if (node->op == Op::kConstant) {
      sources[value] = target.buffers.constant(node->get(attr::kValue));
    } else if (is_literal(*node)) {
      const TensorRef element = constant_tensor(literal_constant(*node));
      sources[value] = {element.buffer, element.dtype, 0, value.shape(), Sizes(value.rank(), 0)};
    } else if (node->op == Op::kState) {
      sources[value] = target.buffers.state(node->get(attr::kName), node->get(attr::kValue));
      if (const auto update = pending_updates.extract(node->get(attr::kName))) {
        results.push_back({update.mapped(), sources[value], value});
      }
    }
  }
  expect(pending_updates.empty(), "a state node for each update of state");

  const Preferences preferences(uses, target.backend, results);
  const Placement placement(uses, preferences, sources, results);
  Emitter emitter(target, preferences, placement, std::move(sources));
  for (const NodePtr& node : uses.live_nodes()) emitter.emit(*node);
  emitter.deliver(results);
}

TensorRef callers_tensor(Storage storage, size_t index, const TensorType& type, const Ints& order) {
  TensorRef tensor = temporary(type.dtype, type.shape, order);
  tensor.buffer = std::make_shared<const Buffer>(
      Buffer{.storage = storage, .bytes = tensor.buffer->bytes, .index = static_cast<int>(index)});
  return tensor;
}

}  // namespace

TensorRef SharedBuffers::constant(const ConstantPtr& value) {
  const auto [entry, is_new] = constants_.try_emplace(value);
  if (is_new) entry->second = constant_tensor(value);
  return entry->second;
}

TensorRef SharedBuffers::state(const std::string& name, const ConstantPtr& initial) {
  const auto [entry, is_new] = states_.try_emplace(name);
  TensorRef& tensor = entry->second;
  if (is_new) {
    tensor = constant_tensor(initial);
    tensor.buffer = std::make_shared<const Buffer>(
        Buffer{Storage::kState, tensor.buffer->bytes, initial, name});
  }
  const Constant& first = *tensor.buffer->constant;
  if (first.dtype != initial->dtype || first.shape != initial->shape) {
    raise(INGOT_INVALID_ARGUMENT, "methods disagree on the dtype or shape of the state '{}'", name);
  }
  return tensor;
}

Plan lower(const Graph& graph, Backend& backend, SharedBuffers& buffers) {
  Plan plan;
  std::vector<TensorRef> inputs;
  std::vector<Destination> results;
  for (const GraphOutput& output : graph.outputs) {
    const TensorRef tensor =
        callers_tensor(Storage::kOutput, plan.outputs.size(), output.value.type(), {});
    plan.outputs.push_back({output.name, tensor});
    results.push_back({output.value, tensor});
  }
  for (const GraphInput& input : graph.inputs) {
    const TensorRef tensor =
        callers_tensor(Storage::kInput, inputs.size(), input.value.type(), input.order);
    plan.inputs.push_back({input.name, tensor, static_cast<bool>(input.updated)});
    inputs.push_back(tensor);
    if (input.updated) results.push_back({input.updated, tensor, input.value});
  }
  Schedule schedule;
  lower_graph({backend, buffers, schedule, plan.guards}, graph, inputs, std::move(results));
  plan.steps = std::move(schedule).select(backend);
  return plan;
}

}  // namespace ingot
