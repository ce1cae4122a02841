#include "compiler/partition/support.h"

#include <algorithm>

#include "compiler/frontend/source_names.h"

namespace ingot::frontend {
namespace {

constexpr std::string_view kRandomOperators[] = {
    "aten.bernoulli",    "aten.binomial",   "aten.cauchy",      "aten.exponential",
    "aten.geometric",    "aten.log_normal", "aten.multinomial", "aten.normal",
    "aten.poisson",      "aten.rand",       "aten.rand_like",   "aten.randint",
    "aten.randint_like", "aten.randn",      "aten.randn_like",  "aten.random",
    "aten.randperm",     "aten.uniform"};

// The name of a dtype that the converter cannot take; null if there is none.
const char* foreign_dtype(const SourceGraph& graph, const Argument& argument, bool takes_complex) {
  for (const Argument& item : argument.items) {
    if (const char* name = foreign_dtype(graph, item, takes_complex)) return name;
  }
  if (argument.kind == Argument::Kind::kComplex && !takes_complex) return "complex";
  if (argument.kind != Argument::Kind::kTensor) return nullptr;
  const SourceDType& dtype = graph.meta(argument.text).dtype;
  return takes_complex && dtype.is_complex ? nullptr : dtype.foreign;
}

const char* foreign_dtype(const SourceGraph& graph, const SourceNode& node, bool takes_complex) {
  for (const NamedArgument& argument : node.arguments) {
    if (const char* name = foreign_dtype(graph, argument.value, takes_complex)) return name;
  }
  for (const Argument& result : node.results) {
    if (const char* name = foreign_dtype(graph, result, takes_complex)) return name;
  }
  return nullptr;
}

bool names_operator(const std::string& name, const SourceNode& node) {
  const std::string family = out_of_place_family(node.family);
  const std::string overload = node.target.substr(node.family.size());
  return name == node.family || name == node.target || name == family || name == family + overload;
}

// A class may also go by its bare name, and a container by the path that its members begin with.
bool names_module(const std::string& name, const ModuleFrame& frame) {
  return name == frame.path || name == frame.type || frame.type.ends_with("." + name) ||
         frame.path.starts_with(name + ".");
}

}  // namespace

std::string normal_operator(const std::string& written) {
  std::string name = operator_name(written);
  if (const size_t colons = name.find("::"); colons != std::string::npos) {
    name.replace(colons, 2, ".");
  }
  return name.find('.') == std::string::npos ? "aten." + name : name;
}

ConverterMatch find_converter(const SourceGraph& graph, const SourceNode& node) {
  return ConverterTable::get().find(node.family, foreign_dtype(graph, node, false) != nullptr);
}

std::optional<Fallback> find_obstacle(const SourceGraph& graph, const SourceNode& node,
                                      const Converter* converter) {
  if (converter == nullptr) {
    const bool is_random = std::count(std::begin(kRandomOperators), std::end(kRandomOperators),
                                      out_of_place_family(node.family)) > 0;
    return Fallback{is_random ? "it draws from PyTorch's random generator" : "it has no converter"};
  }
  const bool takes_complex = converter->takes_complex || converter->role == Role::kBookkeeping;
  const char* dtype = foreign_dtype(graph, node, takes_complex);
  if (dtype == nullptr) return std::nullopt;
  return Fallback{fmt::format("its converter does not take {}", dtype)};
}

Requests::Requests(const CompileOptions& options, CustomConverters converters)
    : converters_(std::move(converters)), min_block_size_(options.min_block_size) {
  for (const std::string& name : options.torch_executed_ops) {
    operators_.push_back({name, normal_operator(name)});
  }
  for (const std::string& name : options.torch_executed_modules) modules_.push_back({name, name});
}

const CustomConverter* Requests::converter_for(const SourceNode& node) const {
  auto found = converters_.find(node.target);
  if (found == converters_.end()) found = converters_.find(node.family);
  return found != converters_.end() ? &found->second : nullptr;
}

std::optional<Fallback> Requests::find(const SourceNode& node) {
  std::optional<Fallback> fallback;
  if (in_short_segments_.contains(&node)) {
    fallback = {fmt::format("its segment is shorter than min_block_size={}", min_block_size_),
                true};
  }
  for (Pattern& pattern : modules_) {
    for (const ModuleFrame& frame : node.modules) {
      if (!names_module(pattern.normal, frame)) continue;
      pattern.has_matched = true;
      fallback = {fmt::format("torch_executed_modules names {}", pattern.written), true};
    }
  }
  for (Pattern& pattern : operators_) {
    if (!names_operator(pattern.normal, node)) continue;
    pattern.has_matched = true;
    fallback = {fmt::format("torch_executed_ops names {}", pattern.written), true};
  }
  return fallback;
}

bool Requests::add_short_segments(const std::vector<Placement>& placements) {
  const auto falls_back = [](const Placement& placement) { return placement.fallback.has_value(); };
  if (std::none_of(placements.begin(), placements.end(), falls_back)) return false;
  const size_t known = in_short_segments_.size();
  for (auto begin = placements.begin(); begin != placements.end();) {
    const auto end = std::find_if(begin, placements.end(), falls_back);
    if (end - begin < min_block_size_) {
      for (; begin != end; ++begin) in_short_segments_.insert(begin->node);
    }
    begin = std::find_if_not(end, placements.end(), falls_back);
  }
  return in_short_segments_.size() > known;
}

std::vector<std::string> Requests::unmatched() const {
  std::vector<std::string> warnings;
  for (const auto* patterns : {&operators_, &modules_}) {
    for (const Pattern& pattern : *patterns) {
      if (pattern.has_matched) continue;
      warnings.push_back(
          fmt::format("torch_executed_{} names {}, which matches nothing in the model",
                      patterns == &operators_ ? "ops" : "modules", pattern.written));
    }
  }
  return warnings;
}

}  // namespace ingot::frontend
