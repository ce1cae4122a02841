// What a build is given to calibrate with, and how it is told to.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/constant.h"
#include "compiler/options.h"
#include "ingot/runtime.h"

namespace ingot {

inline constexpr const char* kCalibrationAsset = "ingot.calibration";

// The values of a tensor that its 256 codes span. With smoothing, each channel has its own.
struct ActivationRange {
  std::vector<float> low;
  std::vector<float> high;
  std::vector<float> mean;  // of each channel; may be empty
};

// All that a build learns from data, and so what a calibration file holds.
struct Calibration {
  std::map<std::string, ActivationRange> ranges;  // by the name of a Site
  // What the accuracy budget found, if `max_error` is not zero.
  double max_error = 0;
  std::optional<double> error;      // none once the settings or the weights have changed
  std::string settings;             // those that the error was measured under
  std::vector<std::string> raised;  // layers, the most sensitive first
};

// One call of a method.
struct Sample {
  std::string method;
  std::vector<ConstantPtr> inputs;
};

// How much of a tensor's tails is given up for finer steps.
enum class Clipping : uint8_t { kMinMax, kPercentile, kEntropy };

struct Quantization {
  Clipping clipping = Clipping::kMinMax;
  double percentile = 99.999;
  double smoothing = 0.8;  // the share of an outlier's size that moves into the weights
  double max_error = 0;    // none
  int weight_run = 16;     // on a CPU: see round_by_rows
  std::string file;

  std::vector<Sample> samples;
  std::optional<Calibration> calibration;        // for a build with no samples
  bool is_for_other_weights = false;             // as it is in a refit
  std::span<const ingot_host_handler> handlers;  // for what the samples leave to the host
};

const Quantization& quantization_of(const CompileOptions& options);  // the defaults, if it has none
// Gives `options` a copy of its own first, since copies of options share one.
Quantization& edit_quantization(CompileOptions& options);

// The text of a calibration file, which docs/precision.md describes. Bad text raises
// INGOT_BAD_FILE.
Calibration parse_calibration(std::string_view text);
std::string to_string(const Calibration& calibration);
void set_calibration(CompileOptions& options, std::string_view text);

}  // namespace ingot
