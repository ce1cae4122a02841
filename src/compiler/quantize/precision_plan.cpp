#include "compiler/quantize/precision_plan.h"

#include <algorithm>
#include <set>

#include "compiler/error.h"
#include "compiler/quantize/calibrate.h"
#include "compiler/quantize/codes.h"
#include "compiler/quantize/samples.h"
#include "format/container.h"

namespace ingot {
namespace {

void check_channels(const Site& site, const ActivationRange& range) {
  const Node& layer = *site.layer.node;
  const int64_t channels = layer.inputs[1].size(site.is_input() ? -1 : 0).value();
  if ((range.low.size() == 1 || range.low.size() == channels) &&
      (range.mean.empty() || range.mean.size() == channels)) {
    return;
  }
  raise(INGOT_INVALID_ARGUMENT,
        "the calibration is for another model: {} has {} channels here, and {} there", site.name,
        channels, range.low.size() > 1 ? range.low.size() : range.mean.size());
}

// Layers with one input are calibrated as one where they are merged, but need not be in this build.
void share_ranges(const std::vector<Site>& sites, Calibration& calibration) {
  std::unordered_map<Value, const ActivationRange*> by_value;
  for (const Site& site : sites) {
    if (const auto found = calibration.ranges.find(site.name); found != calibration.ranges.end()) {
      by_value.emplace(site.value, &found->second);
    } else if (const auto shared = by_value.find(site.value); shared != by_value.end()) {
      calibration.ranges[site.name] = *shared->second;
    }
  }
}

std::string some_of(const std::set<std::string>& names) {
  const std::string others = fmt::format(" and {} more", names.size() - 1);
  return *names.begin() + (names.size() > 1 ? others : "");
}

// A digest of the options that an error depends on.
std::string numeric_settings(const CompileOptions& options) {
  std::string text =
      fmt::format("{} {} {} {} {}", static_cast<int>(options.device.kind),
                  static_cast<int>(options.precision), static_cast<int>(options.weights),
                  options.weight_group_size, quantization_of(options).weight_run);
  for (const PrecisionPin& pin : options.precision_pins) {
    text += fmt::format(" {}={}", pin.pattern, static_cast<int>(pin.precision));
  }
  return fmt::format("{:016x}", format::checksum(std::as_bytes(std::span(text))));
}

}  // namespace

PrecisionPlan::PrecisionPlan(const CompileOptions& options)
    : options_(&options),
      precisions_(options),
      layer_quantizer_(options),
      weight_quantizer_(options) {
  if (options.precision == Precision::kInt8 && options.weights != WeightFormat::kAsComputed) {
    raise(INGOT_INVALID_ARGUMENT,
          "weights is for floating-point precisions: int8 has its own weights, so give only one");
  }
  if (options.precision == Precision::kTf32) {
    for (const PrecisionPin& pin : options.precision_pins) {
      if (pin.precision != Precision::kFp32) continue;
      raise(INGOT_INVALID_ARGUMENT,
            "precision_pins: tf32 holds for a whole model, so {} cannot be pinned to fp32",
            pin.pattern);
    }
  }
  const Quantization& settings = quantization_of(options);
  if (!settings.samples.empty() && !needs_measuring()) {
    raise(INGOT_INVALID_ARGUMENT, "calibration is only for precision int8, or with max_error");
  }
}

bool PrecisionPlan::needs_measuring() const {
  const Quantization& settings = quantization_of(*options_);
  return precisions_.has_int8() || settings.max_error > 0 ||
         (settings.calibration && !settings.calibration->raised.empty());
}

void PrecisionPlan::measure(const Program& program, const Lowering& lower,
                            std::vector<std::string>& warnings) {
  const Quantization& settings = quantization_of(*options_);
  const std::vector<Layer> layers = find_layers(program);
  if (precisions_.has_int8()) sites_ = find_sites(program, layers);
  const std::vector<Sample> samples = fit_batches(settings.samples, program);
  if (samples.empty()) {
    // A graph that came quantised has its scales, and its author chose what is left in float.
    if (!settings.calibration && has_integer_products(program)) sites_.clear();
    take_earlier_calibration();
    share_ranges(sites_, calibration_);
  } else if (!sites_.empty()) {
    calibration_.ranges = calibrate(program, sites_, samples, *options_);
  }

  std::set<std::string> unreached;
  for (const Site& site : sites_) {
    if (const auto found = calibration_.ranges.find(site.name);
        found != calibration_.ranges.end()) {
      check_channels(site, found->second);
    } else if (site.is_input() && precisions_.is_int8(*site.layer.node)) {
      unreached.insert(site.name);
    }
  }
  if (!unreached.empty()) {
    if (samples.empty() && std::none_of(sites_.begin(), sites_.end(), [&](const Site& site) {
          return calibration_.ranges.contains(site.name);
        })) {
      raise(INGOT_INVALID_ARGUMENT, "the calibration is for another model: it lacks {}",
            some_of(unreached));
    }
    warnings.push_back(fmt::format("the calibration does not reach {}, left in floating point",
                                   some_of(unreached)));
  }

  if (!samples.empty() && settings.max_error > 0) {
    meet_budget(program, raisable(layers), lower, samples, *options_, calibration_);
    calibration_.settings = numeric_settings(*options_);
  }
  precisions_ = with_raised(calibration_.raised, layers, *options_);
}

void PrecisionPlan::take_earlier_calibration() {
  const Quantization& settings = quantization_of(*options_);
  if (settings.calibration) calibration_ = *settings.calibration;
  if (!settings.calibration && !sites_.empty()) {
    raise(INGOT_INVALID_ARGUMENT,
          "int8 needs calibration: give some typical inputs, or a calibration_file from an earlier "
          "build");
  }
  if (settings.is_for_other_weights || calibration_.settings != numeric_settings(*options_)) {
    calibration_.error.reset();
  }
  const bool is_met = calibration_.error && *calibration_.error <= settings.max_error;
  if (settings.max_error > 0 && !is_met && !settings.is_for_other_weights) {
    raise(INGOT_INVALID_ARGUMENT, "max_error needs calibration inputs to measure the error on");
  }
}

// A pin is the user's own decision.
std::vector<Layer> PrecisionPlan::raisable(const std::vector<Layer>& layers) const {
  std::vector<Layer> found = layers;
  std::erase_if(found, [&](const Layer& layer) {
    const Node& node = *layer.node;
    if (precisions_.pinned(node) || node.origin == nullptr) return true;
    if (precisions_.has_int8()) {
      return !precisions_.is_int8(node) || !calibration_.ranges.contains(layer.name);
    }
    return options_->weights != WeightFormat::kAsComputed && !layer.has_constant_weight;
  });
  return found;
}

void PrecisionPlan::quantize_layers(Program& program, const NodePrecisions& precisions) {
  if (!sites_.empty()) layer_quantizer_.apply(program, sites_, calibration_, precisions);
}

bool PrecisionPlan::quantize_weights(Program& program, const NodePrecisions& precisions) {
  if (options_->weights == WeightFormat::kAsComputed) return false;
  weight_quantizer_.apply(program, precisions);
  return true;
}

void PrecisionPlan::warn_if_idle(const Program& lowered, std::vector<std::string>& warnings) const {
  if (precisions_.has_int8() && calibration_.raised.empty() && !has_integer_products(lowered)) {
    warnings.emplace_back(
        "no layer is in int8, which is for linear layers and ungrouped convolutions with weights");
  }
  if (options_->weights != WeightFormat::kAsComputed && !weight_quantizer_.has_rounded()) {
    warnings.emplace_back(
        "no weights are quantised: a linear layer needs 16 outputs, and a multiple of 32 inputs");
  }
}

}  // namespace ingot
