#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace ingot::cli {

// The least sample that is no less than this share of them.
inline double percentile(std::vector<double>& samples, double share) {
  const auto rank = static_cast<size_t>(std::ceil(share * static_cast<double>(samples.size()))) - 1;
  std::nth_element(samples.begin(), samples.begin() + rank, samples.end());
  return samples[rank];
}

}  // namespace ingot::cli
