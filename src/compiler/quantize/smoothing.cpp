#include "compiler/quantize/smoothing.h"

#include <algorithm>
#include <cmath>

namespace ingot {
namespace {

// What the samples left small need not stay so, so nothing counts as less than the median.
std::vector<double> at_least_median(std::vector<double> sizes) {
  std::vector<double> sorted = sizes;
  std::sort(sorted.begin(), sorted.end());
  const double floor = std::max({sorted[sorted.size() / 2], sorted.back() * 1e-3, 1e-30});
  for (double& size : sizes) size = std::max(size, floor);
  return sizes;
}

}  // namespace

ActivationRange smooth(const ActivationRange& seen, std::span<const float> column_peaks,
                       double strength) {
  const size_t channels = seen.low.size();
  std::vector<double> spans(channels);
  for (size_t c = 0; c < channels; ++c) spans[c] = double{seen.high[c]} - seen.low[c];
  spans = at_least_median(std::move(spans));
  const std::vector<double> peaks = at_least_median({column_peaks.begin(), column_peaks.end()});

  std::vector<double> shares(channels);
  double unit = 0;
  for (size_t c = 0; c < channels; ++c) {
    shares[c] = std::pow(spans[c], strength) / std::pow(peaks[c], 1 - strength);
    unit = std::max(unit, spans[c] / shares[c]);
  }

  // Each range is centred on its channel, but wastes nothing outside the whole tensor's.
  const double least = std::min(*std::min_element(seen.low.begin(), seen.low.end()), 0.0F);
  const double most = std::max(*std::max_element(seen.high.begin(), seen.high.end()), 0.0F);
  ActivationRange range = seen;
  for (size_t c = 0; c < channels; ++c) {
    const double width = std::min(unit * shares[c], most - least);
    const double centred = (double{seen.low[c]} + seen.high[c] - width) / 2;
    const double low = std::max(std::min(centred, most - width), least);
    range.low[c] = static_cast<float>(low);
    range.high[c] = static_cast<float>(low + width);
  }
  return range;
}

}  // namespace ingot
