#include "compiler/quantize/smoothing.h"

#include <algorithm>
#include <cmath>

namespace ingot {
namespace {

// New inputs take a channel past the extremes of n rows by a share of about this / sqrt(n). Pixels
// say less than rows do, since those of one image are alike.
constexpr double kRowHeadroom = 20;
constexpr double kPixelHeadroom = 100;
constexpr double kSmallestSize = 1e-30;
// A step for each channel must divide the power of the rounding noise by this, to be worth its
// risk.
constexpr double kLeastGain = 2;

// What the samples left small need not stay so, so nothing counts as less than the median.
std::vector<double> at_least_median(std::vector<double> sizes) {
  std::vector<double> sorted = sizes;
  std::sort(sorted.begin(), sorted.end());
  const double floor = std::max({sorted[sorted.size() / 2], sorted.back() * 1e-3, kSmallestSize});
  for (double& size : sizes) size = std::max(size, floor);
  return sizes;
}

// The width of each channel's range: at least its span, and for the tightest channel just that.
std::vector<double> balanced_widths(const std::vector<double>& spans,
                                    std::span<const float> column_peaks, double strength) {
  const std::vector<double> peaks = at_least_median({column_peaks.begin(), column_peaks.end()});
  std::vector<double> widths(spans.size());
  double unit = 0;
  for (size_t c = 0; c < spans.size(); ++c) {
    widths[c] = std::pow(spans[c], strength) / std::pow(peaks[c], 1 - strength);
    unit = std::max(unit, spans[c] / widths[c]);
  }
  for (double& width : widths) width *= unit;
  return widths;
}

}  // namespace

ActivationRange smooth(const ActivationRange& seen, double rows,
                       std::span<const float> column_peaks, double strength) {
  const size_t channels = seen.low.size();
  const double least = std::min(*std::min_element(seen.low.begin(), seen.low.end()), 0.0F);
  const double most = std::max(*std::max_element(seen.high.begin(), seen.high.end()), 0.0F);
  std::vector<double> spans(channels);
  for (size_t c = 0; c < channels; ++c) spans[c] = double{seen.high[c]} - seen.low[c];
  spans = at_least_median(std::move(spans));
  const double whole = std::max(most - least, kSmallestSize);
  for (double& span : spans) span = std::min(span * (1 + kRowHeadroom / std::sqrt(rows)), whole);
  const std::vector<double> widths = balanced_widths(spans, column_peaks, strength);

  // Each range is centred on its channel, but wastes nothing outside the whole tensor's.
  ActivationRange range = seen;
  for (size_t c = 0; c < channels; ++c) {
    const double width = std::min(widths[c], most - least);
    const double centred = (double{seen.low[c]} + seen.high[c] - width) / 2;
    const double low = std::max(std::min(centred, most - width), least);
    range.low[c] = static_cast<float>(low);
    range.high[c] = static_cast<float>(low + width);
  }
  return range;
}

ActivationRange smooth_image(const ActivationRange& whole, const ActivationRange& seen,
                             double pixels, std::span<const float> column_peaks, double strength) {
  const float low = whole.low[0];
  const float high = whole.high[0];
  std::vector<double> needs(seen.low.size());  // as shares of the whole range
  for (size_t c = 0; c < needs.size(); ++c) {
    needs[c] = std::max(low < 0 ? seen.low[c] / low : 0, high > 0 ? seen.high[c] / high : 0);
  }
  needs = at_least_median(std::move(needs));
  for (double& need : needs) need = std::min(need * (1 + kPixelHeadroom / std::sqrt(pixels)), 1.0);
  const std::vector<double> shares = balanced_widths(needs, column_peaks, strength);

  ActivationRange range = seen;
  double noise_before = 0;
  double noise_after = 0;
  for (size_t c = 0; c < shares.size(); ++c) {
    const double share = std::min(shares[c], 1.0);
    range.low[c] = static_cast<float>(low * share);
    range.high[c] = static_cast<float>(high * share);
    noise_before += std::pow(column_peaks[c], 2);
    noise_after += std::pow(column_peaks[c] * share, 2);
  }
  return noise_before > kLeastGain * noise_after ? range : whole;
}

}  // namespace ingot
