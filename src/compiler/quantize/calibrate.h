// Measures the tensors that are to be held in 8 bits.
#pragma once

#include "compiler/quantize/layers.h"
#include "compiler/quantize/quantization.h"

namespace ingot {

// A range for each of the sites that the samples reach.
std::map<std::string, ActivationRange> calibrate(const Program& program,
                                                 const std::vector<Site>& sites,
                                                 std::span<const Sample> samples,
                                                 const CompileOptions& options);

}  // namespace ingot
