// Decides each layer's precision, from the options and from data, and quantises a program to match.
#pragma once

#include "compiler/quantize/budget.h"
#include "compiler/quantize/integer_layers.h"
#include "compiler/quantize/weight_only.h"

namespace ingot {

class PrecisionPlan {
 public:
  explicit PrecisionPlan(const CompileOptions& options);  // refuses options that conflict

  bool quantizes() const { return precisions_.quantizes(); }
  // Whether `measure` is needed, on a program whose weights have been folded.
  bool needs_measuring() const;
  // Calibrates and meets the budget, or takes both from an earlier calibration. The sites that it
  // finds are nodes of `program`, so `quantize_layers` needs a copy of that.
  void measure(const Program& program, const Lowering& lower, std::vector<std::string>& warnings);

  const NodePrecisions& precisions() const { return precisions_; }
  const Calibration& calibration() const { return calibration_; }

  void quantize_layers(Program& program, const NodePrecisions& precisions);
  bool quantize_weights(Program& program, const NodePrecisions& precisions);  // whether it tried
  // Says so if the options asked for integers and `lowered` has none.
  void warn_if_idle(const Program& lowered, std::vector<std::string>& warnings) const;

 private:
  void take_earlier_calibration();
  std::vector<Layer> raisable(const std::vector<Layer>& layers) const;

  const CompileOptions* options_;
  NodePrecisions precisions_;
  std::vector<Site> sites_;
  Calibration calibration_;
  LayerQuantizer layer_quantizer_;
  WeightQuantizer weight_quantizer_;
};

// The report's "precision", "budget" and "warnings", as a JSON object.
std::string report_precision(const Program& optimized, const Calibration* calibration,
                             const std::vector<std::string>& warnings);

}  // namespace ingot
