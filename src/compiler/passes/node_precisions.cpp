#include "compiler/passes/node_precisions.h"

#include <fnmatch.h>

#include <algorithm>

#include "compiler/passes/origins.h"

namespace ingot {
namespace {

// A module holds those whose paths begin with its own.
bool names_module(const std::string& pattern, const std::string& path) {
  return fnmatch(pattern.c_str(), path.c_str(), 0) == 0 ||
         fnmatch((pattern + ".*").c_str(), path.c_str(), 0) == 0;
}

// "softmax", "aten::softmax", "aten.softmax" and "aten.softmax.int" all name the last of them.
bool names_operator(std::string pattern, const std::string& target) {
  if (const size_t colons = pattern.find("::"); colons != std::string::npos) {
    pattern.replace(colons, 2, ".");
  }
  if (pattern.find('.') == std::string::npos) pattern.insert(0, "aten.");
  return target == pattern || target.starts_with(pattern + ".") ||
         target.starts_with(pattern + "_.");
}

// Layers are merged only if they are pinned alike, so the first speaks for all.
bool names(const PrecisionPin& pin, const Node& node) {
  return node.origin != nullptr && (names_module(pin.pattern, modules_of(node).front()) ||
                                    names_operator(pin.pattern, node.origin->op));
}

bool names_any(const PrecisionPin& pin, const Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const NodePtr& node) {
    return names(pin, *node) ||
           std::any_of(node->bodies.begin(), node->bodies.end(),
                       [&](const auto& body) { return names_any(pin, *body); });
  });
}

}  // namespace

const char* precision_name(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return "fp16";
    case DType::kBFloat16: return "bf16";
    case DType::kFloat32: return "fp32";
    case DType::kFloat64: return "fp64";
    case DType::kUInt8: return "int8";
    default: return name_of(dtype);
  }
}

std::optional<Precision> NodePrecisions::pinned(const Node& node) const {
  const std::vector<PrecisionPin>& pins = options_->precision_pins;
  const auto found = std::find_if(pins.rbegin(), pins.rend(),
                                  [&](const PrecisionPin& pin) { return names(pin, node); });
  return found != pins.rend() ? std::optional(found->precision) : std::nullopt;
}

bool NodePrecisions::is_int8(const Node& node) const {
  return has_int8() && !lifted_.contains(node.origin) &&
         pinned(node).value_or(options_->precision) == Precision::kInt8;
}

WeightFormat NodePrecisions::weight_format(const Node& node) const {
  if (options_->weights == WeightFormat::kAsComputed || lifted_.contains(node.origin)) {
    return WeightFormat::kAsComputed;
  }
  const std::optional<Precision> pin = pinned(node);
  if (!pin) return options_->weights;
  return pin == Precision::kInt8 ? WeightFormat::kInt8 : WeightFormat::kAsComputed;
}

std::optional<DType> NodePrecisions::float_type(const Node& node) const {
  if (const auto found = lifted_.find(node.origin); found != lifted_.end() && !found->second) {
    return DType::kFloat32;
  }
  const Precision pin = pinned(node).value_or(Precision::kInt8);
  return float_type(pin != Precision::kInt8 ? pin : options_->precision);
}

std::optional<DType> NodePrecisions::float_type(Precision precision) const {
  switch (precision) {
    case Precision::kAsWritten: return std::nullopt;
    case Precision::kFp16: return DType::kFloat16;
    case Precision::kBf16: return DType::kBFloat16;
    case Precision::kInt8:
      return options_->device.kind == INGOT_CUDA ? DType::kFloat16 : DType::kFloat32;
    default: return DType::kFloat32;
  }
}

// With quantised weights, a pin to int8 speaks of the weights alone.
bool NodePrecisions::has_int8() const {
  const std::vector<PrecisionPin>& pins = options_->precision_pins;
  const auto is_int8 = [](const PrecisionPin& pin) { return pin.precision == Precision::kInt8; };
  return options_->weights == WeightFormat::kAsComputed &&
         (options_->precision == Precision::kInt8 ||
          std::any_of(pins.begin(), pins.end(), is_int8));
}

bool NodePrecisions::has_float_type(DType dtype) const {
  const std::vector<PrecisionPin>& pins = options_->precision_pins;
  return float_type(options_->precision) == dtype ||
         std::any_of(pins.begin(), pins.end(), [&](const PrecisionPin& pin) {
           return pin.precision != Precision::kInt8 && float_type(pin.precision) == dtype;
         });
}

std::set<std::string> NodePrecisions::unmatched(const Program& program) const {
  std::set<std::string> patterns;
  for (const PrecisionPin& pin : options_->precision_pins) {
    bool has_matched = false;
    for (const Method& method : program.methods) {
      for (const Graph& graph : method.variants) has_matched |= names_any(pin, graph);
    }
    if (!has_matched) patterns.insert(pin.pattern);
  }
  return patterns;
}

}  // namespace ingot
