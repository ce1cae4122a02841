#include "compiler/quantize/coded_values.h"

#include <algorithm>
#include <cmath>

#include "compiler/passes/patterns.h"
#include "compiler/quantize/codes.h"

namespace ingot {
namespace {

constexpr float kSteps = UINT8_MAX;

// A tensor that the samples left constant gets steps that are small but usable.
float step_for(double span, float steps) {
  constexpr double kSmallestStep = 1e-18;
  return static_cast<float>(std::max(span / steps, kSmallestStep));
}

void merge_channels(ActivationRange& range) {
  range.low = {*std::min_element(range.low.begin(), range.low.end())};
  range.high = {*std::max_element(range.high.begin(), range.high.end())};
}

}  // namespace

CodedValues::CodedValues(const Graph& graph, const std::vector<CalibratedSite>& sites,
                         const std::function<bool(const Node&)>& may_read_codes, bool shuns_padding)
    : uses_(graph), shuns_padding_(shuns_padding) {
  for (const CalibratedSite& site : sites) add_site(site);

  const std::vector<NodePtr>& nodes = uses_.live_nodes();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if ((*node)->results.empty()) continue;
    const Value result = (*node)->result();
    if (has_only_coded_readers(result, may_read_codes)) only_coded_.insert(result);
  }
  for (const NodePtr& node : nodes) {
    if (!passes_codes(*node) || !only_coded_.contains(node->result())) continue;
    // Otherwise quantising after the node is the smaller job.
    if (node->op != Op::kConcat && !only_coded_.contains(node->inputs[0])) continue;
    passed_on_.insert(node->result());
    for (const Value input : node->inputs) {
      if (only_coded_.contains(input)) join(node->result(), input);
    }
  }
  // Only a pool leaves each channel where it was.
  for (const Value value : passed_on_) {
    if (value.op() != Op::kPool) merge_channels(groups_.at(leader(value)).range);
  }
}

void CodedValues::add_site(const CalibratedSite& site) {
  const Node& layer = *site.site->layer.node;
  const Value value = site.site->value;
  Group& group =
      groups_.try_emplace(value, Group{*site.range, channel_axis(layer), layer.op == Op::kConv})
          .first->second;
  if (group.channel_axis != channel_axis(layer)) merge_channels(group.range);
  if (site.site->is_input()) {
    layers_.insert(&layer);
    group.is_padded |= reads_padding(layer);
  }
  // A transformer's residual stream has outliers, and stays in floating point.
  if (layer.op == Op::kConv) residuals_.insert(value);
  if (!group.is_image && group.range.low.size() > 1) smoothed_.insert(value);
}

bool CodedValues::has_only_coded_readers(
    Value value, const std::function<bool(const Node&)>& may_read_codes) const {
  const std::vector<Use>& uses = uses_.of(value);
  if (uses.empty() || uses_.is_root(value) || smoothed_.contains(value)) return false;
  return std::all_of(uses.begin(), uses.end(), [&](const Use& use) {
    const Node& reader = *use.node;
    if (layers_.contains(&reader)) return use.operand == 0;
    if (passes_codes(reader)) return only_coded_.contains(reader.result());
    return reader.op == Op::kMap && is(reader.result(), ScalarFn::kAdd) &&
           residuals_.contains(value) && may_read_codes(reader);
  });
}

Value CodedValues::leader(Value value) const {
  for (auto next = joined_to_.find(value); next != joined_to_.end();
       next = joined_to_.find(value)) {
    value = next->second;
  }
  return value;
}

void CodedValues::join(Value value, Value other) {
  value = leader(value);
  other = leader(other);
  if (value == other) return;
  joined_to_[other] = value;
  const auto joining = groups_.extract(other);
  if (joining.empty()) return;
  const auto [entry, is_new] = groups_.try_emplace(value, joining.mapped());
  if (is_new) return;
  Group& group = entry->second;
  merge_channels(group.range);
  merge_channels(joining.mapped().range);
  group.range.low[0] = std::min(group.range.low[0], joining.mapped().range.low[0]);
  group.range.high[0] = std::max(group.range.high[0], joining.mapped().range.high[0]);
  group.is_padded |= joining.mapped().is_padded;
}

Coding CodedValues::coding(Value value) const {
  const Group& group = groups_.at(leader(value));
  const ActivationRange& range = group.range;
  if (group.is_image || range.low.size() == 1) return coding_with_exact_zero(group);
  Coding coding{.axis = group.channel_axis};
  for (size_t c = 0; c < range.low.size(); ++c) {
    coding.step.push_back(step_for(double{range.high[c]} - range.low[c], kSteps));
    coding.zero.push_back(-range.low[c] / coding.step.back());
  }
  return coding;
}

// The whole tensor's range sets the zero point, and each channel takes the least step that covers
// its own.
Coding CodedValues::coding_with_exact_zero(const Group& group) const {
  const ActivationRange& range = group.range;
  const double low = std::min(*std::min_element(range.low.begin(), range.low.end()), 0.0F);
  const double high = std::max(*std::max_element(range.high.begin(), range.high.end()), 0.0F);
  float step = step_for(high - low, kSteps);
  const auto zero = static_cast<float>(std::abs(std::round(low / step)));
  Coding coding{.dtype = DType::kUInt8, .zero = {zero}, .axis = group.channel_axis};
  if (zero != 0 && group.is_padded && shuns_padding_) {
    step = step_for(std::max(-low, high), INT8_MAX);
    coding = {.dtype = DType::kInt8, .zero = {0}, .axis = group.channel_axis};
  }
  for (size_t c = 0; c < range.low.size(); ++c) {
    const double below = low < 0 ? range.low[c] / low : 0;
    const double above = high > 0 ? range.high[c] / high : 0;
    coding.step.push_back(step_for(step * std::max(below, above), 1));
  }
  return coding;
}

}  // namespace ingot
