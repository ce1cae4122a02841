#include "compiler/lower/placement.h"

#include <algorithm>
#include <limits>

#include "compiler/lower/strides.h"

namespace ingot {
namespace {

constexpr int kForever = std::numeric_limits<int>::max();

}  // namespace

Placement::Placement(const Uses& uses, const Preferences& preferences, const Places& sources,
                     const std::vector<Destination>& results)
    : uses_(&uses), preferences_(&preferences), places_(sources) {
  for (const Destination& result : results) {
    if (result.previous) writable_sources_.insert(result.previous);
  }
  find_lifetimes();
  find_symbol_definitions();
  for (const NodePtr& node : uses.live_nodes()) choose_layout(*node);

  for (const Destination& result : results) {
    if (result.previous) {
      place_update(result);
    } else {
      try_to_place(result.value, result.place, kForever);
    }
  }
  // Outer concatenations come later in the graph, and have to settle first.
  for (auto node = uses.live_nodes().rbegin(); node != uses.live_nodes().rend(); ++node) {
    if ((*node)->op == Op::kConcat) place_parts(**node);
  }
}

const TensorRef* Placement::home(Value value) const {
  const auto found = homes_.find(value);
  return found != homes_.end() ? &found->second : nullptr;
}

Value Placement::owner(Value value) const {
  const auto found = owners_.find(value);
  return found != owners_.end() ? found->second : value;
}

// A reshape counts as a view here even if it turns out to copy, which only errs on the safe side.
void Placement::find_lifetimes() {
  std::map<std::string, Value> states;
  for (const NodePtr& node : uses_->live_nodes()) {
    if (is_alias(*node)) owners_[node->result()] = owner(node->inputs[0]);
    if (node->op == Op::kState) {
      owners_[node->result()] =
          states.emplace(node->get(attr::kName), node->result()).first->second;
    }
    for (Value input : node->inputs) {
      int& last_read = last_reads_[owner(input)];
      last_read = std::max(last_read, uses_->position(*node));
    }
    for (int i = 0; i < node->results.size(); ++i) {
      int& last_read = last_reads_[owner(node->result(i))];
      if (uses_->is_root(node->result(i))) last_read = kForever;
    }
  }
}

// A symbol is known from the first node that mentions it.
void Placement::find_symbol_definitions() {
  for (const NodePtr& node : uses_->live_nodes()) {
    const int position = node->op == Op::kInput ? -1 : uses_->position(*node);
    const bool defines = node->has_effects() || !node->bodies.empty();
    const auto note = [&](const Symbol& symbol) {
      const auto entry = symbol_definitions_.emplace(symbol.name, defines ? position : -1).first;
      if (node->op == Op::kInput) entry->second = -1;
    };
    if (node->op == Op::kReadSize) node->get(attr::kSizes).front().for_each_symbol(note);
    for (const TensorType& type : node->results) {
      for (const Size& size : type.shape) size.for_each_symbol(note);
    }
  }
}

void Placement::choose_layout(const Node& node) {
  if (places_.contains(node.result())) return;
  if (is_alias(node)) {
    if (auto place = apply_view(node, places_.at(node.inputs[0]))) {
      places_[node.result()] = std::move(*place);
      return;
    }
  }
  for (int i = 0; i < node.results.size(); ++i) {
    if (is_update(node.result(i)) && can_work_in_place(node.result(i))) {
      overwritten_.insert(owner(node.inputs[i]));
      places_[node.result(i)] = places_.at(node.inputs[i]);
    } else {
      give_home(node.result(i));
    }
  }
}

void Placement::give_home(Value value) {
  const std::vector<Ints> orders = preferences_->candidate_orders(value, places_);
  TensorRef best;
  double best_cost = 0;
  for (const Ints& order : orders) {
    TensorRef place = temporary(value.dtype(), value.shape(), order);
    const double cost = orders.size() > 1 ? preferences_->cost(value, place, places_) : 0;
    if (best.buffer == nullptr || cost < best_cost) {
      best = std::move(place);
      best_cost = cost;
    }
  }
  places_[value] = homes_[value] = best;
}

bool Placement::can_work_in_place(Value update) const {
  const Node& node = *update.node;
  Value data = node.inputs[update.index];
  if (!satisfies(places_.at(data), preferences_->rules(node).outputs[update.index])) return false;
  while (is_rearrangement(*data.node)) data = data.node->inputs[0];
  if (is_alias(*data.node)) return false;

  data = owner(data);
  const bool is_ours = homes_.contains(data) || is_update(data);
  if (!is_ours && !writable_sources_.contains(data)) return false;
  return last_reads_.at(data) == uses_->position(node) &&
         std::ranges::count(node.inputs, data, [&](Value operand) { return owner(operand); }) == 1;
}

// The new value can be written straight over the old if nothing reads the old one afterwards.
void Placement::place_update(const Destination& update) {
  const Value producer = owner(update.value);
  const Node& node = *producer.node;
  if (!is_kernel(node) || is_update(producer) || overwritten_.contains(update.previous)) return;
  if (last_reads_.at(update.previous) > uses_->position(node)) return;
  for (Value operand : node.inputs) {
    if (owner(operand) != update.previous) continue;
    const bool reads_what_it_writes =
        node.op == Op::kMap && operand == update.previous && producer == update.value;
    if (!reads_what_it_writes) return;
  }
  try_to_place(update.value, update.place, kForever);
}

void Placement::place_parts(const Node& concat) {
  const Value whole = concat.result();
  const auto inherited = deadlines_.find(whole);
  int deadline = inherited != deadlines_.end() ? inherited->second : kForever;
  if (overwritten_.contains(whole)) deadline = std::min(deadline, uses_->position(concat));

  const std::vector<TensorRef> slices = concat_slices(concat, homes_.at(whole));
  for (int i = 0; i < slices.size(); ++i) try_to_place(concat.inputs[i], slices[i], deadline);
}

void Placement::try_to_place(Value value, TensorRef place, int deadline) {
  if (is_empty(value.shape()) || overwritten_.contains(owner(value))) return;
  while (!homes_.contains(value)) {
    if (!is_update(value)) {
      std::optional<TensorRef> before = undo_view(*value.node, place);
      if (!before) return;
      place = std::move(*before);
    } else if (!satisfies(place, preferences_->rules(*value.node).outputs[value.index])) {
      return;
    }
    if (last_reads_.at(owner(value)) > deadline) return;
    value = value.node->inputs[value.index];
  }
  if (moved_.contains(value) || value.op() == Op::kHostCall) return;
  if (last_reads_.at(owner(value)) > deadline) return;
  if (!sizes_are_known(place, uses_->position(*value.node))) return;

  TensorRef& home = homes_.at(value);
  const double saving = Preferences::copy_cost(value);
  if (preferences_->cost(value, place, places_) >=
      preferences_->cost(value, home, places_) + saving) {
    return;
  }
  home = std::move(place);
  moved_.insert(value);
  deadlines_[value] = deadline;
}

bool Placement::sizes_are_known(const TensorRef& place, int position) const {
  bool are_known = true;
  const auto check = [&](const Symbol& symbol) {
    const auto found = symbol_definitions_.find(symbol.name);
    are_known &= found == symbol_definitions_.end() || found->second < position;
  };
  place.buffer->bytes.for_each_symbol(check);
  place.offset.for_each_symbol(check);
  for (const Size& stride : place.strides) stride.for_each_symbol(check);
  return are_known;
}

}  // namespace ingot
