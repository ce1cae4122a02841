#include "compiler/frontend/interpreter.h"

#include <algorithm>

#include "compiler/frontend/conform.h"
#include "compiler/partition/host_call.h"
#include "compiler/partition/report.h"

namespace ingot::frontend {
namespace {

// Stands for any converter of the user's: one that computes, on real numbers.
const Converter& custom_traits() {
  static const Converter kTraits = {[](Call&) {}};
  return kTraits;
}

// Converts one call of an operator.
class CallSite {
 public:
  CallSite(Scope& scope, const SourceNode& node)
      : scope_(scope),
        builder_(scope.builder),
        symbols_(scope.variant.symbols),
        node_(node),
        match_(find_converter(scope.graph, node)),
        effects_(effects_of(scope.variant.source, node)) {
    if (match_.converter == nullptr) custom_ = scope.variant.requests.converter_for(node);
    if (custom_ != nullptr) match_ = {&custom_traits()};
    for (const NamedArgument& argument : node.arguments) {
      arguments_.push_back(scope.resolve(argument.value));
    }
  }

  void convert() {
    if (is_bookkeeping()) {
      convert_bookkeeping();
      return;
    }
    std::optional<Fallback> fallback = scope_.variant.requests.find(node_);
    // PyTorch would see other strides than the model's, and so give another result.
    if (depends_on_strides(node_)) fallback.reset();
    // A view is converted even where PyTorch is to run it, to learn what it aliases.
    std::optional<Fallback> refusal = fallback;
    if (!fallback || is_view()) refusal = run_converter();
    if (!refusal) bind_converted();
    if (!fallback && refusal && is_dead()) return;
    if (!fallback) fallback = refusal;
    if (fallback) fall_back(*fallback, !refusal);
    scope_.variant.placements.push_back({&node_, std::move(fallback)});
  }

 private:
  bool has_role(Role role) const {
    return match_.converter != nullptr && match_.converter->role == role;
  }
  bool is_view() const {
    if (has_role(Role::kView)) return !match_.is_copy_of_view;
    return custom_ == nullptr && !scope_.is_autocast && views_its_only_tensor(node_);
  }

  // What a view is of: a tensor or a list. Only einsum's equation comes before it.
  const Argument& viewed() const {
    const Argument& first = node_.arguments.at(0).value;
    return first.kind == Argument::Kind::kString ? node_.arguments.at(1).value : first;
  }

  // Python's own functions, which have no overloads, only ever work on numbers here.
  bool is_bookkeeping() const {
    if (match_.converter != nullptr) return has_role(Role::kBookkeeping);
    return node_.family.starts_with("aten.sym_") ||
           (node_.family == node_.target && !node_.family.starts_with("higher_order."));
  }

  bool is_dead() const {
    const auto is_used = [&](const Argument& result) {
      return !result.is_name() || scope_.graph.used.contains(result.text);
    };
    return node_.family.starts_with("aten.") && effects_.destinations.empty() &&
           effects_.side_writes.empty() && !node_.results.empty() &&
           std::none_of(node_.results.begin(), node_.results.end(), is_used);
  }

  // Where the converter cannot work out a size, the export's own formula may do.
  void convert_bookkeeping() {
    const std::optional<Fallback> refusal = run_converter();
    if (!refusal) {
      bind_converted();
      return;
    }
    const auto& sizes = scope_.graph.sizes;
    const auto recorded =
        node_.results.size() == 1 ? sizes.find(node_.results[0].text) : sizes.end();
    const auto size = recorded != sizes.end() ? symbols_.find(recorded->second) : std::nullopt;
    if (size) {
      scope_.bind_fresh(node_.results[0], Operand::of_int(*size));
    } else if (concerns_eager_memory()) {
      for (const Argument& result : node_.results)
        scope_.bind(result, {.number = {Operand::Kind::kOther}});
    } else {
      refuse("{}", refusal->reason);
    }
  }

  // The export asserts things about strides and offsets that depend on data. They have no value
  // here, so those assertions lapse, and any other use is refused.
  bool concerns_eager_memory() const {
    return node_.family == "aten.sym_stride" || node_.family == "aten.sym_storage_offset" ||
           std::any_of(arguments_.begin(), arguments_.end(), [](const Operand& argument) {
             return argument.source->is_number_name() && !argument.is_number();
           });
  }

  std::optional<Fallback> run_converter() {
    if (auto obstacle = find_obstacle(scope_.graph, node_, match_.converter)) return obstacle;
    const bool writes = !effects_.destinations.empty() || !effects_.side_writes.empty();
    if (custom_ != nullptr && (writes || effects_.may_alias)) {
      return Fallback{"a custom converter cannot write to or alias an argument"};
    }
    std::optional<Fallback> refusal = attempt(false);
    // Autocast casts an operator's inputs to the dtype of its result, which the graph leaves
    // unsaid.
    if (refusal && scope_.is_autocast && !is_view()) refusal = attempt(true);
    return refusal;
  }

  // A refusal leaves the graph as it was.
  std::optional<Fallback> attempt(bool cast_inputs) {
    Graph& graph = builder_.graph();
    const size_t node_count = graph.nodes.size();
    const size_t guard_count = graph.guards.size();
    try {
      Call call(builder_, symbols_, scope_.graph, node_, arguments_for_converter(cast_inputs),
                match_.converter->variant);
      outcome_.results =
          custom_ != nullptr ? custom_->convert(call, node_) : match_.converter->convert(call);
      call.finish(outcome_.results);
      outcome_.writes = call.writes();
      is_copy_ = call.is_copy();
      check_ranks(node_count);
      fit_destinations();
      conform_results(call.distrusts_record() || has_distrusted(arguments_));
      return std::nullopt;
    } catch (const CompileError& error) {
      if (error.code() != INGOT_UNSUPPORTED && error.code() != INGOT_INTERNAL) throw;
      graph.nodes.resize(node_count);
      graph.guards.resize(guard_count);
      return Fallback{error.what()};
    }
  }

  bool has_distrusted(const std::vector<Operand>& operands) const {
    return std::any_of(operands.begin(), operands.end(), [&](const Operand& operand) {
      return scope_.variant.distrusted.contains(operand.meta) || has_distrusted(operand.items);
    });
  }

  void conform_results(bool is_distrusted) {
    conform(builder_, symbols_, scope_.graph, node_, outcome_.results,
            is_distrusted ? &scope_.variant.distrusted : nullptr);
  }

  std::vector<Operand> arguments_for_converter(bool cast_inputs) {
    std::vector<Operand> arguments = arguments_;
    for (const size_t position : effects_.destinations) {
      if (position > 0) arguments[position] = {};
    }
    if (cast_inputs && !node_.results.empty() && node_.results[0].kind == Argument::Kind::kTensor) {
      const DType dtype = scope_.graph.meta(node_.results[0].text).dtype.stored;
      for (Operand& argument : arguments) cast_floats(argument, dtype);
    }
    return arguments;
  }

  void cast_floats(Operand& operand, DType dtype) {
    if (operand.is_tensor() && is_float(operand.value.dtype()) && is_float(dtype)) {
      operand.value = builder_.cast(operand.value, dtype);
    }
    for (Operand& item : operand.items) cast_floats(item, dtype);
  }

  void check_ranks(size_t first_node) const {
    const std::vector<NodePtr>& nodes = builder_.graph().nodes;
    for (size_t i = first_node; i < nodes.size(); ++i) {
      for (const TensorType& type : nodes[i]->results) {
        if (type.shape.size() > kMaxRank) refuse("it needs more than {} axes", kMaxRank);
      }
    }
  }

  // An in-place operator is its out-of-place form, stored into an argument.
  void fit_destinations() {
    if (effects_.destinations.empty() || is_view()) return;
    if (effects_.destinations.size() != outcome_.results.size()) {
      refuse("its converter does not give one result for each tensor that it writes");
    }
    for (size_t i = 0; i < outcome_.results.size(); ++i) {
      const Operand& destination = arguments_[effects_.destinations[i]];
      Operand& result = outcome_.results[i];
      if (!destination.is_tensor() || !result.is_tensor()) refuse("it writes to a list of tensors");
      result.value = builder_.cast(result.value, destination.value.dtype());
      if (destination.value.rank() == 0 && result.value.shape() == Shape{1}) {
        result.value = builder_.reshape(result.value, {});
      }
      outcome_.writes.emplace_back(destination.source, result.value);
    }
  }

  void bind_converted() {
    if (!is_view()) {
      bind_outcome();
      if (has_role(Role::kEntangledCopy)) entangle_results();
      return;
    }
    const Argument& first = viewed();
    for (size_t i = 0; i < node_.results.size(); ++i) {
      const Operand& result = outcome_.results[i];
      const Argument& name = node_.results[i];
      if (!result.is_tensor()) continue;
      const Argument& parent = first.kind == Argument::Kind::kList ? first.items.at(i) : first;
      const TensorMeta& meta = scope_.graph.meta(name.text);
      const Alias view =
          is_copy_ ? Alias(result.value, meta) : scope_.tensor(parent).view(result.value, meta);
      scope_.bind(name, {view});
      if (!effects_.destinations.empty()) replace(parent, view);
    }
  }

  // For operators such as unsqueeze_, which change a tensor's shape rather than its contents.
  void replace(const Argument& name, const Alias& alias) {
    Alias& old = scope_.tensor(name);
    const bool is_callers = old.storage().outlives_call && &old.meta() == old.storage().meta;
    if (is_callers && !(old.read(builder_) == Alias(alias).read(builder_))) {
      refuse("it changes the shape of an input or a buffer in place");
    }
    if (!is_callers) old = alias;
  }

  void write(const Argument& name, Value value) {
    Alias& tensor = scope_.tensor(name);
    const Value old = tensor.read(builder_);
    const bool is_resized = element_count(old.shape()) == 0 && old.shape() != value.shape();
    if (is_resized) {
      replace(name, Alias(value, scope_.graph.meta(node_.results.at(0).text)));
    } else {
      tensor.write(builder_,
                   assume_shape(builder_, value, old.shape(), "a written tensor's sizes"));
    }
  }

  void bind_outcome() {
    for (const auto& [name, value] : outcome_.writes) write(*name, value);
    const bool gives_destinations = effects_.destinations.size() == node_.results.size();
    for (size_t i = 0; i < node_.results.size(); ++i) {
      const Argument* destination =
          gives_destinations ? &node_.arguments[effects_.destinations[i]].value : nullptr;
      if (destination != nullptr && destination->kind == Argument::Kind::kTensor) {
        scope_.bind(node_.results[i], scope_.binding(*destination));
      } else {
        scope_.bind_fresh(node_.results[i], outcome_.results[i]);
      }
    }
  }

  void fall_back(const Fallback& fallback, bool is_converted_view) {
    const bool changes_shape = is_view() && !effects_.destinations.empty();
    if (changes_shape && is_converted_view) return;
    try {
      if (changes_shape) refuse("it changes a tensor's shape in place");
      if (has_distrusted(arguments_)) refuse("the export has recorded its argument's type wrongly");
      outcome_ =
          add_host_call(builder_, symbols_, scope_.graph, node_, arguments_for_host(), effects_);
    } catch (const CompileError& error) {
      if (error.code() != INGOT_UNSUPPORTED) throw;
      refuse("{}, and it cannot be left to PyTorch because {}", fallback.reason, error.what());
    }
    if (outcome_.is_misrecorded) conform_results(true);
    if (is_converted_view) {
      adopt_view_results();
      return;
    }
    bind_outcome();
    if (is_view() || has_role(Role::kEntangledCopy) || effects_.may_alias) entangle_results();
  }

  std::vector<Operand> arguments_for_host() {
    if (!scope_.is_autocast || is_view() || !effects_.destinations.empty()) return arguments_;
    return arguments_for_converter(true);
  }

  void adopt_view_results() {
    for (size_t i = 0; i < node_.results.size(); ++i) {
      if (!scope_.graph.used.contains(node_.results[i].text)) continue;
      Alias& view = scope_.tensor(node_.results[i]);
      const Shape shape = view.read(builder_).shape();
      view.remember(assume_shape(builder_, outcome_.results[i].value, shape, "a view's sizes"));
    }
  }

  void entangle_results() {
    const Argument& first = viewed();
    for (size_t i = 0; i < node_.results.size(); ++i) {
      const Argument& parent = i < first.items.size() ? first.items[i] : first;
      if (!outcome_.results[i].is_tensor() || parent.kind != Argument::Kind::kTensor) continue;
      scope_.tensor(node_.results[i]).entangle_with(scope_.tensor(parent));
    }
  }

  Scope& scope_;
  Builder& builder_;
  Symbols& symbols_;
  const SourceNode& node_;
  ConverterMatch match_;
  const CustomConverter* custom_ = nullptr;
  Effects effects_;
  std::vector<Operand> arguments_;
  Outcome outcome_;
  bool is_copy_ = false;
};

}  // namespace

void convert_graph(Scope& scope) {
  for (const SourceNode& node : scope.graph.nodes) {
    scope.builder.set_origin(node.origin);
    try {
      if (!convert_control_flow(scope, node)) CallSite(scope, node).convert();
    } catch (const CompileError& error) {
      raise(error.code(), "cannot compile {}: {}", describe(node), error.what());
    }
  }
}

}  // namespace ingot::frontend
