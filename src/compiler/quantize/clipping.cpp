#include "compiler/quantize/clipping.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

namespace ingot {
namespace {

using Counts = std::span<const double>;

constexpr int kCodes = 256;
constexpr int kSearchStep = 8;

double total_of(Counts counts, int first, int end) {
  return std::accumulate(counts.begin() + first, counts.begin() + end, 0.0);
}

// The Kullback-Leibler divergence, from the clamped histogram, of what the codes can tell of it.
double divergence(Counts counts, Bins bins) {
  const int width = bins.end - bins.first;
  std::vector<double> clamped(counts.begin() + bins.first, counts.begin() + bins.end);
  const double kept = total_of(counts, bins.first, bins.end);
  const double total = total_of(counts, 0, kHistogramBins);
  if (kept == 0) return std::numeric_limits<double>::infinity();
  clamped.front() += total_of(counts, 0, bins.first);
  clamped.back() += total_of(counts, bins.end, kHistogramBins);

  constexpr double kLeastCount = 1e-3;  // stands in for a code that only clamped values reach
  double sum = 0;
  for (int code = 0; code < kCodes; ++code) {
    const int first = code * width / kCodes;
    const int end = (code + 1) * width / kCodes;
    const auto used = std::count_if(clamped.begin() + first, clamped.begin() + end,
                                    [](double count) { return count > 0; });
    const double count = total_of(counts, bins.first + first, bins.first + end);
    for (int bin = first; bin < end; ++bin) {
      if (clamped[bin] == 0) continue;
      const double coded = std::max(count, kLeastCount) / static_cast<double>(used) / kept;
      sum += clamped[bin] / total * std::log(clamped[bin] / total / coded);
    }
  }
  return sum;
}

// Moves each end in turn, since the two hardly affect each other.
Bins least_divergent(Counts all, int anchor) {
  // Zeros, of which a ReLU leaves many, have an exact code whatever the range.
  std::vector<double> counts(all.begin(), all.end());
  const double neighbour = counts[anchor + 1 < kHistogramBins ? anchor + 1 : anchor - 1];
  counts[anchor] = std::min(counts[anchor], neighbour);

  Bins best;
  double least = divergence(counts, best);
  const auto consider = [&](Bins bins) {
    if (bins.end - bins.first < kCodes) return;
    if (const double found = divergence(counts, bins); found < least) {
      least = found;
      best = bins;
    }
  };
  for (int end = kHistogramBins; end > anchor; end -= kSearchStep) consider({best.first, end});
  for (int first = 0; first <= anchor; first += kSearchStep) consider({first, best.end});
  return best;
}

Bins within_percentile(Counts counts, int anchor, double percentile) {
  const double allowed = total_of(counts, 0, kHistogramBins) * (100 - percentile) / 100;
  Bins bins;
  for (double cut = counts[0]; bins.first < anchor && cut <= allowed;) cut += counts[++bins.first];
  for (double cut = counts.back(); bins.end - 1 > anchor && cut <= allowed;) {
    cut += counts[--bins.end - 1];
  }
  return bins;
}

}  // namespace

Bins choose_bins(std::span<const double> counts, int anchor, const Quantization& settings) {
  switch (settings.clipping) {
    case Clipping::kEntropy: return least_divergent(counts, anchor);
    case Clipping::kPercentile: return within_percentile(counts, anchor, settings.percentile);
    default: return {};
  }
}

}  // namespace ingot
