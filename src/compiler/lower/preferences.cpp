#include "compiler/lower/preferences.h"

#include <algorithm>
#include <limits>

#include "compiler/ir/builder.h"
#include "compiler/lower/strides.h"

namespace ingot {
namespace {

// Against a copy of the same tensor: a kernel that works against its preferred order, and a map
// that transposes as it goes.
constexpr double kKernelMiss = 0.5;
constexpr double kMapMiss = 0.3;
constexpr double kStepCost = 4096;  // of any extra step, however small
constexpr double kImpossible = std::numeric_limits<double>::infinity();

// These keep the work for each value bounded.
constexpr size_t kMaxWishes = 3;
constexpr int kMaxConcatDepth = 3;

double elements(const Shape& shape) {
  double count = 1;
  for (const Size& size : shape) count *= static_cast<double>(std::max<int64_t>(size.hint(), 1));
  return count;
}

// Whether the node runs best with this operand in its result's order, whichever that is.
bool moves_with_result(const Node& node, int operand) {
  if (node.op == Op::kMap || node.op == Op::kConcat) return true;
  if (operand >= node.own_input_count()) return true;
  return operand == 0 && (node.op == Op::kPad || node.op == Op::kScan || node.op == Op::kScatter);
}

LayoutRules rules_for(const Node& node, const Backend& backend) {
  LayoutRules rules = is_kernel(node) ? backend.layout_rules(node) : LayoutRules{};
  const LayoutRule otherwise{.packing = node.op == Op::kHostCall ? Packing::kDense : Packing::kAny};
  rules.inputs.resize(node.inputs.size(), otherwise);
  rules.outputs.resize(node.results.size(), otherwise);
  const auto spell_out = [](LayoutRule& rule, int rank) {
    if (rule.order.empty() && rule.packing != Packing::kAny) rule.order = identity_order(rank);
  };
  for (int i = 0; i < node.inputs.size(); ++i) spell_out(rules.inputs[i], node.inputs[i].rank());
  for (int i = 0; i < node.results.size(); ++i) spell_out(rules.outputs[i], node.result(i).rank());
  return rules;
}

// The order of an alias's operand under which its result has `order`.
Ints operand_order(const Node& view, Ints order) {
  const Value operand = view.inputs.front();
  if (view.op == Op::kPermute) {
    for (int64_t& axis : order) axis = view.get(attr::kAxes)[axis];
  } else if (view.op == Op::kWindows) {
    std::erase(order, operand.rank());
  } else if (view.op == Op::kReshape) {
    const auto place = undo_view(view, temporary(operand.dtype(), view.results[0].shape, order));
    return place ? place->order() : identity_order(operand.rank());
  }
  return order;
}

double transposition_cost(const TensorRef& tensor, const Ints& order) {
  return follows(tensor, order) ? 0 : kMapMiss * elements(without_broadcast(tensor).shape);
}

double rule_cost(Value value, const TensorRef& place, const LayoutRule& rule) {
  if (!satisfies(place, rule)) {
    return Preferences::copy_cost(value) + transposition_cost(place, rule.order);
  }
  return follows(place, rule.order) ? 0 : kKernelMiss * elements(place.shape);
}

}  // namespace

Preferences::Preferences(const Uses& uses, const Backend& backend,
                         const std::vector<Destination>& results)
    : uses_(&uses) {
  for (const Destination& result : results) {
    destinations_.emplace(result.value, result.place);
    add_wish(result.value, {result.place.order()});
  }
  for (auto node = uses.live_nodes().rbegin(); node != uses.live_nodes().rend(); ++node) {
    rules_[node->get()] = rules_for(**node, backend);
    pass_wishes_back(**node);
  }
}

// Readers are met last to first, so among equals the earliest has the say.
void Preferences::add_wish(Value value, Wish wish) {
  if (value.rank() < 2) return;
  std::vector<Wish>& wishes = wishes_[value];
  std::erase_if(wishes, [&](const Wish& other) {
    if (other.order != wish.order) return false;
    wish.is_required |= other.is_required;
    return true;
  });
  const auto position = std::find_if(wishes.begin(), wishes.end(), [&](const Wish& other) {
    return wish.is_required || !other.is_required;
  });
  wishes.insert(position, std::move(wish));
  if (wishes.size() > kMaxWishes) wishes.pop_back();
}

void Preferences::pass_wishes_back(const Node& node) {
  const std::vector<Wish>& onward = wishes(node.result());
  if (is_alias(node)) {
    for (auto wish = onward.rbegin(); wish != onward.rend(); ++wish) {
      add_wish(node.inputs[0], {operand_order(node, wish->order), wish->is_required});
    }
    return;
  }
  const LayoutRules& own = rules(node);
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (const LayoutRule& rule = own.inputs[i]; !rule.order.empty()) {
      add_wish(node.inputs[i], {rule.order, rule.packing != Packing::kAny});
    } else if (moves_with_result(node, i) && !own.outputs[0].order.empty()) {
      add_wish(node.inputs[i], {own.outputs[0].order});
    } else if (moves_with_result(node, i) && !onward.empty()) {
      add_wish(node.inputs[i], onward.front());
    }
  }
}

const std::vector<Preferences::Wish>& Preferences::wishes(Value value) const {
  static const std::vector<Wish> kNone;
  const auto found = wishes_.find(value);
  return found != wishes_.end() ? found->second : kNone;
}

std::vector<Ints> Preferences::candidate_orders(Value value, const Places& places) const {
  std::vector<Ints> orders;
  const auto add = [&](const Ints& order) {
    if (order.size() != value.rank()) return;
    if (std::find(orders.begin(), orders.end(), order) == orders.end()) orders.push_back(order);
  };
  const Node& node = *value.node;
  add(rules(node).outputs[value.index].order);
  for (const Wish& wish : wishes(value)) add(wish.order);
  for (int i = 0; i < node.inputs.size(); ++i) {
    const TensorRef& operand = places.at(node.inputs[i]);
    const bool keeps_axes = moves_with_result(node, i) || node.op == Op::kReduce;
    if (keeps_axes && !is_broadcast(operand)) add(operand.order());
  }
  add(identity_order(value.rank()));
  return orders;
}

double Preferences::copy_cost(Value value) {
  return kStepCost + elements(value.shape());
}

double Preferences::cost(Value value, const TensorRef& place, const Places& places) const {
  return write_cost(value, place, places, 0) + read_cost(value, place);
}

double Preferences::write_cost(Value value, const TensorRef& place, const Places& places,
                               int depth) const {
  const Node& node = *value.node;
  if (node.op == Op::kConcat) return concat_cost(node, place, places, depth);
  if (is_alias(node)) {
    const std::optional<TensorRef> target = undo_view(node, place);
    if (!target) return kImpossible;
    const TensorRef& operand = places.at(node.inputs[0]);
    if (!apply_view(node, operand)) return transposition_cost(operand, target->order());
    return write_cost(node.inputs[0], *target, places, depth);
  }
  if (node.inputs.empty() && !is_kernel(node)) return kImpossible;

  const LayoutRule& rule = rules(node).outputs[value.index];
  double total = rule_cost(value, place, rule);
  if (!rule.order.empty()) return total;
  const Ints order = place.order();
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (moves_with_result(node, i)) total += transposition_cost(places.at(node.inputs[i]), order);
  }
  return total;
}

double Preferences::concat_cost(const Node& concat, const TensorRef& place, const Places& places,
                                int depth) const {
  const std::vector<TensorRef> slices = concat_slices(concat, place);
  const Ints order = place.order();
  double total = 0;
  for (int i = 0; i < slices.size(); ++i) {
    const Value part = concat.inputs[i];
    const double transposing = transposition_cost(places.at(part), order);
    const double in_place =
        depth < kMaxConcatDepth ? write_cost(part, slices[i], places, depth + 1) : transposing;
    total += std::min(in_place, copy_cost(part) + transposing);
  }
  return total;
}

double Preferences::read_cost(Value value, const TensorRef& place) const {
  double total = 0;
  if (const auto found = destinations_.find(value); found != destinations_.end()) {
    total += transposition_cost(place, found->second.order());
  }
  for (const Use& use : uses_->of(value)) total += read_cost(use, place);
  return total;
}

double Preferences::read_cost(const Use& use, const TensorRef& place) const {
  const Node& node = *use.node;
  const Value operand = node.inputs[use.operand];
  if (is_alias(node)) {
    const std::optional<TensorRef> viewed = apply_view(node, place);
    return viewed ? read_cost(node.result(), *viewed) : copy_cost(operand);
  }
  const LayoutRule& rule = rules(node).inputs[use.operand];
  if (!rule.order.empty() || !moves_with_result(node, use.operand)) {
    return rule_cost(operand, place, rule);
  }
  const Ints& order = rules(node).outputs[0].order;
  if (!order.empty()) return transposition_cost(place, order);
  const std::vector<Wish>& onward = wishes(node.result());
  return onward.empty() ? 0 : transposition_cost(place, onward.front().order);
}

}  // namespace ingot
