#include "compiler/quantize/integer_layers.h"

#include <algorithm>

#include "compiler/passes/patterns.h"
#include "compiler/quantize/codes.h"

namespace ingot {
namespace {

using enum ScalarFn;

// A GPU's float16 kernel for an image's few channels is as fast, and saves a pass over the image.
bool gains(const Node& layer, ingot_device device) {
  constexpr int64_t kFewestOnGpu = 16;
  return device.kind == INGOT_CPU || layer.inputs[1].size(-1).value() >= kFewestOnGpu;
}

// A literal, or a constant along that axis of `x`.
Value numbers(Builder& b, const std::vector<float>& values, Value x, int axis) {
  if (values.size() == 1) return b.scalar(values[0], DType::kFloat32);
  const ConstantPtr vector = copy_constant(DType::kFloat32, {std::ssize(values)}, values.data());
  return spread_along(b, b.constant(vector), axis, x.shape());
}

bool has_zero_point(const Coding& coding) {
  return std::any_of(coding.zero.begin(), coding.zero.end(), [](float zero) { return zero != 0; });
}

Value quantize(Builder& b, Value value, const Coding& coding) {
  std::vector<float> factors = coding.step;
  for (float& factor : factors) factor = 1 / factor;
  value = b.apply(kMul, {value, numbers(b, factors, value, coding.axis)});
  if (has_zero_point(coding)) {
    value = b.apply(kAdd, {value, numbers(b, coding.zero, value, coding.axis)});
  }
  const double least = coding.dtype == DType::kInt8 ? INT8_MIN : 0;
  return saturate(b, b.apply(kRound, {value}), least, least + UINT8_MAX, coding.dtype);
}

class GraphQuantizer {
 public:
  GraphQuantizer(LayerQuantizer& owner, const CodedValues& values,
                 const std::vector<CalibratedSite>& sites)
      : owner_(&owner), values_(&values) {
    for (const CalibratedSite& site : sites) {
      if (site.site->is_input()) inputs_.emplace(site.site->layer.node, site);
    }
  }

  Value visit(Rewriter& b, const Node& node) {
    const Node& original = b.original();
    if (const auto found = inputs_.find(&original); found != inputs_.end()) {
      return layer(b, node, found->second);
    }
    if (node.op != Op::kMap) return {};
    // A map that reads such a value is a residual addition.
    std::vector<Value> operands = node.inputs;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Value value = original.inputs[i];
      if (!values_->is_only_coded(value)) continue;
      const Coding coding = values_->coding(value);
      const Value codes = codes_of(b, value);
      b.set_origin(original.origin);
      const Value zero = numbers(b, coding.zero, codes, coding.axis);
      operands[i] = dequantize(b, codes, numbers(b, coding.step, codes, coding.axis),
                               has_zero_point(coding) ? zero : Value{});
    }
    return operands != node.inputs ? b.clone(node, std::move(operands)) : Value{};
  }

 private:
  Value layer(Rewriter& b, const Node& node, const CalibratedSite& site) {
    const Coding coding = values_->coding(site.site->value);
    const IntegerWeight& weight = owner_->weight_for(site, coding);
    const Value codes = codes_of(b, site.site->value);
    b.set_origin(node.origin);
    return integer_layer(b, node, codes, coding.zero[0], b.constant(weight.codes),
                         b.constant(weight.scales), b.constant(weight.shifts));
  }

  // `value` is of the old graph.
  Value codes_of(Rewriter& b, Value value) {
    if (const auto found = codes_.find(value); found != codes_.end()) return found->second;
    const Coding coding = values_->coding(value);
    const auto quantized = [&](Value x) {
      if (x.node->origin != nullptr) b.set_origin(x.node->origin);
      return quantize(b, b.translate(x), coding);
    };
    if (!values_->is_passed_on(value)) return codes_[value] = quantized(value);
    std::vector<Value> parts = value.node->inputs;
    for (Value& part : parts) {
      part = values_->is_only_coded(part) ? codes_of(b, part) : quantized(part);
    }
    return codes_[value] = on_codes(b, *value.node, std::move(parts));
  }

  LayerQuantizer* owner_;
  const CodedValues* values_;
  std::unordered_map<const Node*, CalibratedSite> inputs_;  // by layer
  std::unordered_map<Value, Value> codes_;
};

}  // namespace

void LayerQuantizer::apply(Program& program, const std::vector<Site>& sites,
                           const Calibration& calibration, const NodePrecisions& precisions) {
  const auto may_read_codes = [&](const Node& addition) { return precisions.is_int8(addition); };
  size_t index = 0;
  for (Method& method : program.methods) {
    for (Graph& graph : method.variants) {
      std::vector<CalibratedSite> chosen;
      for (const Site& site : sites) {
        const auto range = calibration.ranges.find(site.name);
        if (site.layer.graph != index || range == calibration.ranges.end()) continue;
        if (precisions.is_int8(*site.layer.node) && gains(*site.layer.node, options_->device)) {
          chosen.push_back({&site, &range->second});
        }
      }
      ++index;
      const CodedValues values(graph, chosen, may_read_codes, options_->device.kind == INGOT_CUDA);
      GraphQuantizer quantizer(*this, values, chosen);
      graph = rewrite(graph, {{"quantize layer", [&](Rewriter& b, const Node& node) {
                                 return quantizer.visit(b, node);
                               }}});
    }
  }
}

const IntegerWeight& LayerQuantizer::weight_for(const CalibratedSite& site, const Coding& coding) {
  const Value weight = weights_.identify(site.site->layer.node->inputs[1]);
  Rounded& rounded = rounded_[site.site->name];
  if (rounded.weight != weight || rounded.input != coding) {
    const int run = options_->device.kind == INGOT_CPU ? quantization_of(*options_).weight_run : 0;
    rounded = {weight, coding,
               round_by_rows(*compute(weight, *options_), coding, site.range->mean, run)};
  }
  return rounded.result;
}

}  // namespace ingot
