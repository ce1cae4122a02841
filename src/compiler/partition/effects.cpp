#include "compiler/partition/effects.h"

#include <algorithm>

#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

template <size_t kCount>
bool is_among(std::string_view name, const std::string_view (&names)[kCount]) {
  return std::find(names, names + kCount, name) != names + kCount;
}

constexpr std::string_view kResultNames[] = {
    "values", "indices", "min", "max", "min_values", "max_values", "min_indices", "max_indices"};
constexpr std::string_view kStrideReaders[] = {"aten.as_strided",         "aten.as_strided_copy",
                                               "aten.as_strided_scatter", "aten.resize",
                                               "aten.resize_as",          "aten.set"};

bool holds_tensor(const Argument& argument) {
  return argument.kind == Argument::Kind::kTensor ||
         std::any_of(argument.items.begin(), argument.items.end(), holds_tensor);
}

bool updates_statistics(const SourceNode& node) {
  if (node.family.ends_with("_functional")) return false;
  return node.family == "aten._batch_norm_with_update" ||
         node.family == "aten._native_batch_norm_legit" ||
         std::any_of(node.arguments.begin(), node.arguments.end(), [](const NamedArgument& a) {
           return (a.name == "training" || a.name == "use_input_stats") && a.value.integer != 0;
         });
}

void add_aten_writes(const SourceNode& node, Effects& effects) {
  const bool is_in_place = out_of_place_family(node.family) != node.family;
  for (size_t i = 0; i < node.arguments.size(); ++i) {
    const NamedArgument& argument = node.arguments[i];
    if (!holds_tensor(argument.value)) continue;
    const bool names_result = argument.name.starts_with("out") ||
                              (node.results.size() > 1 && is_among(argument.name, kResultNames));
    if (is_in_place ? i == 0 : argument.is_keyword && names_result) {
      effects.destinations.push_back(i);
    } else if (argument.name.starts_with("running_") && updates_statistics(node)) {
      effects.side_writes.push_back(i);
    } else if (argument.name == "noise" && node.family == "aten.rrelu_with_noise") {
      effects.side_writes.push_back(i);
    }
  }
}

// An operator with no result can be there only for what it writes.
void guess_custom_writes(const SourceNode& node, Effects& effects) {
  const bool has_result = std::any_of(node.results.begin(), node.results.end(),
                                      [](const Argument& result) { return result.is_name(); });
  for (size_t i = 0; i < node.arguments.size(); ++i) {
    const bool may_write = !has_result || (i == 0 && node.family.ends_with('_'));
    if (may_write && holds_tensor(node.arguments[i].value)) effects.side_writes.push_back(i);
  }
}

}  // namespace

Effects effects_of(const SourceProgram& source, const SourceNode& node) {
  Effects effects;
  effects.may_alias =
      source.view_operators.contains(node.target) || node.family == "aten._neg_view";
  const auto schema = source.written_arguments.find(node.target);
  if (node.family.starts_with("aten.")) {
    add_aten_writes(node, effects);
  } else if (schema == source.written_arguments.end()) {
    guess_custom_writes(node, effects);
  }
  if (schema == source.written_arguments.end()) return effects;

  for (size_t i = 0; i < node.arguments.size(); ++i) {
    const auto& names = schema->second;
    const bool is_known =
        std::count(effects.destinations.begin(), effects.destinations.end(), i) > 0 ||
        std::count(effects.side_writes.begin(), effects.side_writes.end(), i) > 0;
    if (!is_known && std::count(names.begin(), names.end(), node.arguments[i].name) > 0) {
      effects.side_writes.push_back(i);
    }
  }
  return effects;
}

bool depends_on_strides(const SourceNode& node) {
  return is_among(out_of_place_family(node.family), kStrideReaders);
}

bool views_its_only_tensor(const SourceNode& node) {
  if (node.family == "aten.cartesian_prod") return node.arguments.at(0).value.items.size() == 1;
  if (node.family != "aten.einsum" || node.arguments.at(1).value.items.size() != 1) return false;
  const std::string& equation = node.arguments[0].value.text;
  const size_t arrow = equation.find("->");
  const std::string term = equation.substr(0, arrow);
  const auto is_kept = [&](char label) {
    if (arrow == std::string::npos) return label == '.' || std::ranges::count(term, label) == 1;
    return equation.find(label, arrow) != std::string::npos;
  };
  return std::ranges::all_of(term, [&](char label) { return label == ' ' || is_kept(label); });
}

}  // namespace ingot::frontend
