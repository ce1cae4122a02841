// Stores the weights of matrix products, and embedding tables, in 4 or 8 bits.
#pragma once

#include <map>

#include "compiler/passes/node_precisions.h"
#include "compiler/passes/rewriter.h"
#include "compiler/quantize/rounding.h"
#include "compiler/quantize/weight_set.h"

namespace ingot {

// Rounds each weight once, however many methods, or programs that the budget tries, read it.
class WeightQuantizer {
 public:
  explicit WeightQuantizer(const CompileOptions& options) : options_(&options) {}

  void apply(Program& program, const NodePrecisions& precisions);
  bool has_rounded() const { return !rounded_.empty(); }

 private:
  using Request = std::pair<Value, WeightFormat>;  // of a weight as `weights_` knows it

  void round_products(const Program& program, const NodePrecisions& precisions);
  const std::optional<GroupedWeight>& rounded(const Request& request, Value gains = {});
  Value replace(Rewriter& b, const Node& node, const NodePrecisions& precisions);

  const CompileOptions* options_;
  WeightSet weights_;
  std::map<Request, std::optional<GroupedWeight>> rounded_;
  std::map<Value, WeightFormat> product_formats_;  // which a tied table follows
};

}  // namespace ingot
