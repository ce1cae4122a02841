// The program runs twice: for each channel's extremes and mean, and then for histograms. It works
// these out itself, so that no more of its tensors are alive at once than in an ordinary call.
#include "compiler/quantize/calibrate.h"

#include <algorithm>
#include <cmath>

#include "compiler/error.h"
#include "compiler/passes/patterns.h"
#include "compiler/quantize/clipping.h"
#include "compiler/quantize/codes.h"
#include "compiler/quantize/samples.h"
#include "compiler/quantize/smoothing.h"
#include "compiler/quantize/weight_set.h"

namespace ingot {
namespace {

using enum ScalarFn;
using Ranges = std::map<std::string, ActivationRange>;
using Measure = std::function<std::vector<Value>(Builder&, const Site&)>;
using Record = std::function<void(const Site&, std::span<const ConstantPtr>)>;

// With fewer rows than this, a channel's own extremes say too little to smooth by.
constexpr double kFewestRows = 64;

// Runs the program with what `measure` makes of each site as its outputs.
void observe(Program program, const std::vector<Site>& sites, std::span<const Sample> samples,
             const CompileOptions& options, const Measure& measure, const Record& record) {
  std::unordered_map<const Node*, std::vector<const Site*>> by_producer;
  std::vector<std::vector<const Site*>> measured;  // by graph, in the order of its outputs
  for (Method& method : program.methods) {
    for (Graph& graph : method.variants) {
      by_producer.clear();
      for (const Site& site : sites) {
        if (site.layer.graph == measured.size()) by_producer[site.value.node].push_back(&site);
      }
      measured.emplace_back();
      graph.outputs.clear();
      Builder b(graph);
      for (const NodePtr& node : std::exchange(graph.nodes, {})) {
        graph.nodes.push_back(node);
        for (const Site* site : by_producer[node.get()]) {
          measured.back().push_back(site);
          for (const Value value : measure(b, *site)) {
            graph.outputs.push_back({std::to_string(graph.outputs.size()), value});
          }
        }
      }
    }
  }
  run_samples(program, samples, options, "calibrating",
              [&](size_t graph, const std::vector<ConstantPtr>& outputs) {
                for (size_t i = 0; i < measured[graph].size(); ++i) {
                  const size_t each = outputs.size() / measured[graph].size();
                  record(*measured[graph][i], std::span(outputs).subspan(i * each, each));
                }
              });
}

struct Extremes {
  std::vector<float> low;
  std::vector<float> high;
  std::vector<double> sum;
  double rows = 0;
};

std::vector<Value> measure_extremes(Builder& b, const Site& site) {
  const int axis = channel_axis(*site.layer.node);
  Ints others = identity_order(site.value.rank());
  others.erase(others.begin() + axis);
  Shape rows = site.value.shape();
  rows[axis] = 1;
  return {b.reduce(site.value, Reduction::kMin, others),
          b.reduce(site.value, Reduction::kMax, others),
          b.reduce(site.value, Reduction::kSum, others), b.from_size(element_count(rows))};
}

void add_extremes(const Site& site, std::span<const ConstantPtr> measured, Extremes& extremes) {
  const std::vector<float> low = read_all(*measured[0]);
  const std::vector<float> high = read_all(*measured[1]);
  const std::vector<float> sum = read_all(*measured[2]);
  if (extremes.rows == 0) extremes = {low, high, std::vector<double>(low.size())};
  expect(low.size() == extremes.low.size(), "layers of one name to have the same channels");
  for (size_t c = 0; c < low.size(); ++c) {
    if (!std::isfinite(sum[c])) {
      raise(INGOT_BAD_INPUT, "calibration: a sample gives NaN or infinity at {}", site.name);
    }
    extremes.low[c] = std::min(extremes.low[c], low[c]);
    extremes.high[c] = std::max(extremes.high[c], high[c]);
    extremes.sum[c] += sum[c];
  }
  extremes.rows += measured[3]->element(0);
}

// The largest weight on each channel, in all the layers that read the site's tensor.
std::vector<float> column_peaks(const Site& site, const std::vector<Site>& sites,
                                const CompileOptions& options) {
  const Node& layer = *site.layer.node;
  std::vector<float> peaks(layer.inputs[1].size(-1).value());
  std::vector<float> row(peaks.size());
  for (const Site& reader : sites) {
    if (reader.value != site.value || !reader.is_input() || reader.layer.node->op != layer.op)
      continue;
    const ConstantPtr weight = compute(reader.layer.node->inputs[1], options);
    for (int64_t n = 0; n < weight->element_count() / std::ssize(row); ++n) {
      read_row(*weight, n, row);
      for (size_t c = 0; c < row.size(); ++c) peaks[c] = std::max(peaks[c], std::abs(row[c]));
    }
  }
  return peaks;
}

ActivationRange whole_range(const Site& site, const std::vector<Site>& sites,
                            const Extremes& extremes, const CompileOptions& options) {
  ActivationRange range = {extremes.low, extremes.high};
  for (size_t c = 0; site.is_input() && c < extremes.sum.size(); ++c) {
    range.mean.push_back(static_cast<float>(extremes.sum[c] / extremes.rows));
  }
  const double smoothing = quantization_of(options).smoothing;
  if (site.layer.node->op == Op::kMatMul && smoothing > 0 && extremes.rows >= kFewestRows) {
    return smooth(range, extremes.rows, column_peaks(site, sites, options), smoothing);
  }
  range.low = {std::min(*std::min_element(range.low.begin(), range.low.end()), 0.0F)};
  range.high = {std::max(*std::max_element(range.high.begin(), range.high.end()), 0.0F)};
  return range;
}

float bins_per_unit(const ActivationRange& range, size_t channel) {
  const float bins = kHistogramBins / (range.high[channel] - range.low[channel]);
  return std::isfinite(bins) ? bins : 0;
}

Value histogram(Builder& b, const Site& site, const ActivationRange& range) {
  std::vector<float> factors(range.low.size());
  for (size_t c = 0; c < factors.size(); ++c) factors[c] = bins_per_unit(range, c);
  const auto row = [&](const std::vector<float>& numbers) {
    return b.constant(copy_constant(DType::kFloat32, {std::ssize(numbers)}, numbers.data()));
  };
  const Value x = b.move_axis(site.value, channel_axis(*site.layer.node), -1);
  const Value position = b.apply(kMul, {b.apply(kSub, {x, row(range.low)}), row(factors)});
  const Value bin = saturate(b, position, 0, kHistogramBins - 1, DType::kInt64);
  return b.scatter(b.full({kHistogramBins}, 0, DType::kInt32), b.integer(1, DType::kInt32), {bin},
                   Reduction::kSum, /*wrap_negative=*/false);
}

void clip(ActivationRange& range, std::span<const double> counts, const Quantization& settings) {
  // Smoothed channels have their zeros in different bins. The fullest bin stands in for them.
  const auto anchor = range.low.size() > 1
                          ? std::max_element(counts.begin(), counts.end()) - counts.begin()
                          : static_cast<int>(-range.low[0] * bins_per_unit(range, 0));
  const Bins bins = choose_bins(counts, std::min<int>(anchor, kHistogramBins - 1), settings);
  for (size_t c = 0; c < range.low.size(); ++c) {
    const float width = range.high[c] / kHistogramBins - range.low[c] / kHistogramBins;
    range.low[c] += width * static_cast<float>(bins.first);
    range.high[c] -= width * static_cast<float>(kHistogramBins - bins.end);
  }
}

void clip_all(const Program& program, const std::vector<Site>& sites,
              std::span<const Sample> samples, const CompileOptions& options, Ranges& ranges) {
  std::map<std::string, std::vector<double>> histograms;
  const Measure measure = [&](Builder& b, const Site& site) {
    return std::vector{histogram(b, site, ranges.at(site.name))};
  };
  observe(program, sites, samples, options, measure,
          [&](const Site& site, std::span<const ConstantPtr> measured) {
            std::vector<double>& counts = histograms[site.name];
            counts.resize(kHistogramBins);
            for (int bin = 0; bin < kHistogramBins; ++bin) counts[bin] += measured[0]->element(bin);
          });
  for (const auto& [name, counts] : histograms) {
    clip(ranges.at(name), counts, quantization_of(options));
  }
}

}  // namespace

Ranges calibrate(const Program& program, const std::vector<Site>& sites,
                 std::span<const Sample> samples, const CompileOptions& options) {
  std::map<std::string, Extremes> extremes;
  observe(program, sites, samples, options, measure_extremes,
          [&](const Site& site, std::span<const ConstantPtr> measured) {
            if (measured[3]->element(0) > 0) add_extremes(site, measured, extremes[site.name]);
          });
  Ranges ranges;
  std::vector<Site> reached;
  for (const Site& site : sites) {
    const auto found = extremes.find(site.name);
    if (found == extremes.end()) continue;
    reached.push_back(site);
    if (ranges.contains(site.name)) continue;
    ranges[site.name] = whole_range(site, sites, found->second, options);
  }

  const Quantization& settings = quantization_of(options);
  if (settings.clipping != Clipping::kMinMax) clip_all(program, reached, samples, options, ranges);
  for (const Site& site : reached) {
    ActivationRange& range = ranges.at(site.name);
    const bool is_image = site.is_input() && site.layer.node->op == Op::kConv;
    if (!is_image || settings.smoothing == 0 || range.low.size() > 1) continue;
    const Extremes& seen = extremes.at(site.name);
    range = smooth_image(range, {seen.low, seen.high, range.mean}, seen.rows,
                         column_peaks(site, sites, options), settings.smoothing);
  }
  return ranges;
}

}  // namespace ingot
