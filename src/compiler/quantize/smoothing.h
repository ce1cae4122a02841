// Many networks have a few channels far larger than the rest, which would leave the others only a
// few codes. Smoothing gives each channel a range of its own. The weights that read a channel grow
// with its range, so the ranges follow the channels only part of the way, and both keep precision.
#pragma once

#include <span>

#include "compiler/quantize/quantization.h"

namespace ingot {

// `seen` has each channel's extremes over so many `rows`, and `column_peaks` the largest weight
// that reads it. `strength` is from 0 to 1.
ActivationRange smooth(const ActivationRange& seen, double rows,
                       std::span<const float> column_peaks, double strength);

// For a convolution, whose padding needs one zero point: each channel gets a fraction of the
// `whole` tensor's range, unless that gains little. `seen` is over so many `pixels`.
ActivationRange smooth_image(const ActivationRange& whole, const ActivationRange& seen,
                             double pixels, std::span<const float> column_peaks, double strength);

}  // namespace ingot
