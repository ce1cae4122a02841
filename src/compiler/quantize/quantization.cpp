#include "compiler/quantize/quantization.h"

namespace ingot {

const Quantization& quantization_of(const CompileOptions& options) {
  static const Quantization kDefaults;
  return options.quantization != nullptr ? *options.quantization : kDefaults;
}

Quantization& edit_quantization(CompileOptions& options) {
  if (options.quantization.use_count() != 1) {
    options.quantization = std::make_shared<Quantization>(quantization_of(options));
  }
  return *options.quantization;
}

void set_calibration(CompileOptions& options, std::string_view text) {
  Calibration calibration = parse_calibration(text);
  edit_quantization(options).calibration = std::move(calibration);
}

}  // namespace ingot
