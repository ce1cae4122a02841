// The accuracy budget: takes the most sensitive layers out of low precision until the error on the
// samples is small enough.
#pragma once

#include <functional>

#include "compiler/passes/node_precisions.h"
#include "compiler/quantize/layers.h"
#include "compiler/quantize/quantization.h"

namespace ingot {

// The program, ready for an engine, with these precisions.
using Lowering = std::function<Program(const NodePrecisions&)>;

// Sets the budget's part of `calibration`, or raises if no choice of layers meets it. `layers` are
// those of `reference` that may be raised.
void meet_budget(const Program& reference, const std::vector<Layer>& layers, const Lowering& lower,
                 std::span<const Sample> samples, const CompileOptions& options,
                 Calibration& calibration);

// The options' precisions, with the layers of these names one step up.
NodePrecisions with_raised(std::span<const std::string> names, const std::vector<Layer>& layers,
                           const CompileOptions& options);

}  // namespace ingot
