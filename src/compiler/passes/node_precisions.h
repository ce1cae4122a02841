// Which precision each node is to have: the build's, unless a pin or the accuracy budget says
// otherwise. A node goes by its origin, which rewrites hand on.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <unordered_map>

#include "compiler/ir/graph.h"
#include "compiler/options.h"

namespace ingot {

const char* precision_name(DType dtype);  // as options and reports spell it

class NodePrecisions {
 public:
  explicit NodePrecisions(const CompileOptions& options) : options_(&options) {}

  // Holds what came from `origin` in float32, or with `keeps_halves` only out of integers.
  void lift(const OriginPtr& origin, bool keeps_halves) { lifted_[origin] = keeps_halves; }

  // What the last pin that names the node asks for.
  std::optional<Precision> pinned(const Node& node) const;
  bool is_int8(const Node& node) const;
  WeightFormat weight_format(const Node& node) const;
  // The type of its floating-point work. None where that stays as the model has it.
  std::optional<DType> float_type(const Node& node) const;

  // Whether the options give any node int8 arithmetic, or this type.
  bool has_int8() const;
  bool has_float_type(DType dtype) const;
  bool quantizes() const { return has_int8() || options_->weights != WeightFormat::kAsComputed; }

  // The pins that name nothing in the program.
  std::set<std::string> unmatched(const Program& program) const;

 private:
  std::optional<DType> float_type(Precision precision) const;

  const CompileOptions* options_;
  std::unordered_map<OriginPtr, bool> lifted_;
};

}  // namespace ingot
