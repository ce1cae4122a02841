// Runs a program on the calibration samples, always on the CPU.
#pragma once

#include <functional>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/quantize/quantization.h"

namespace ingot {

// Splits and joins batches whose size their method does not take.
std::vector<Sample> fit_batches(const std::vector<Sample>& samples, const Program& program);

// Gives `receive` the graph that took each sample, as Layer::graph counts them, and its outputs.
// State carries over from each sample to the next.
using SampleReceiver = std::function<void(size_t graph, std::vector<ConstantPtr> outputs)>;
void run_samples(const Program& program, std::span<const Sample> samples,
                 const CompileOptions& options, const char* stage, const SampleReceiver& receive);

}  // namespace ingot
