// Turns calibrated layers into integer products.
#pragma once

#include <map>

#include "compiler/passes/node_precisions.h"
#include "compiler/quantize/coded_values.h"
#include "compiler/quantize/weight_set.h"

namespace ingot {

// Rounds each weight once, however many methods, or programs that the budget tries, read it alike.
class LayerQuantizer {
 public:
  explicit LayerQuantizer(const CompileOptions& options) : options_(&options) {}

  // `sites` are those of `program`. One with no range is left in floating point.
  void apply(Program& program, const std::vector<Site>& sites, const Calibration& calibration,
             const NodePrecisions& precisions);

  // For an input that is held in `coding`.
  const IntegerWeight& weight_for(const CalibratedSite& site, const Coding& coding);

 private:
  struct Rounded {
    Value weight;  // as `weights_` knows it
    Coding input;
    IntegerWeight result;
  };

  const CompileOptions* options_;
  WeightSet weights_;
  std::map<std::string, Rounded> rounded_;  // by site
};

}  // namespace ingot
