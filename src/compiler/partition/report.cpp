#include "compiler/partition/report.h"

#include <set>

#include "compiler/frontend/json_text.h"

namespace ingot::frontend {
namespace {

std::string write_segments(const std::vector<Placement>& placements) {
  std::vector<std::string> segments;
  for (size_t begin = 0, end = 0; begin < placements.size(); begin = end) {
    const bool in_torch = placements[begin].fallback.has_value();
    while (end < placements.size() && placements[end].fallback.has_value() == in_torch) ++end;
    segments.push_back(
        json_object({{"executor", json_string(in_torch ? "torch" : "ingot")},
                     {"operators", std::to_string(end - begin)},
                     {"first", json_string(placements[begin].node->origin->node)},
                     {"last", json_string(placements[end - 1].node->origin->node)}}));
  }
  return json_array(segments);
}

std::string write_fallback(const SourceNode& node, const Fallback& fallback) {
  return json_object({{"operator", json_string(node.target)},
                      {"node", json_string(node.origin->node)},
                      {"reason", json_string(fallback.reason)},
                      {"module", json_string(node.origin->module)},
                      {"source", json_string(node.origin->source)},
                      {"requested", fallback.is_requested ? "true" : "false"}});
}

std::string write_variant(const VariantReport& variant, std::set<std::string>& operators) {
  std::vector<std::string> fallbacks;
  for (const Placement& placement : variant.placements) {
    if (!placement.fallback) continue;
    fallbacks.push_back(write_fallback(*placement.node, *placement.fallback));
    operators.insert(placement.node->target);
  }
  return json_object({{"name", json_string(variant.method)},
                      {"operators", std::to_string(variant.placements.size())},
                      {"compiled", std::to_string(variant.placements.size() - fallbacks.size())},
                      {"segments", write_segments(variant.placements)},
                      {"fallbacks", json_array(fallbacks)}});
}

}  // namespace

std::string describe(const SourceNode& node) {
  const Origin& origin = *node.origin;
  std::string place = origin.module.empty() ? "" : "in " + origin.module;
  if (!origin.source.empty()) place += (place.empty() ? "" : ", ") + origin.source;
  return place.empty() ? node.target : fmt::format("{} ({})", node.target, place);
}

std::string write_report(const std::vector<VariantReport>& variants,
                         std::vector<std::string> warnings) {
  std::vector<std::string> methods;
  methods.reserve(variants.size());
  std::set<std::string> operators;
  for (const VariantReport& variant : variants)
    methods.push_back(write_variant(variant, operators));
  if (!operators.empty()) {
    std::string names;
    for (const std::string& name : operators) names += (names.empty() ? "" : ", ") + name;
    warnings.push_back("the compiled model will need PyTorch to run " + names);
  }
  for (std::string& warning : warnings) warning = json_string(warning);
  return json_object({{"methods", json_array(methods)}, {"warnings", json_array(warnings)}});
}

void require_full_compilation(const std::vector<VariantReport>& variants) {
  constexpr size_t kMostListed = 10;
  std::set<std::string> seen;
  std::string list;
  for (const VariantReport& variant : variants) {
    for (const Placement& placement : variant.placements) {
      if (!placement.fallback) continue;
      const std::string& reason = placement.fallback->reason;
      if (seen.insert(placement.node->target + reason).second && seen.size() <= kMostListed) {
        list += fmt::format("\n  {}: {}", describe(*placement.node), reason);
      }
    }
  }
  if (seen.size() > kMostListed) list += fmt::format("\n  and {} more", seen.size() - kMostListed);
  if (!seen.empty()) refuse("require_full_compilation is set, but these need PyTorch:{}", list);
}

}  // namespace ingot::frontend
