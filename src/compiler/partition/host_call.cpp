#include "compiler/partition/host_call.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/frontend/json_text.h"

namespace ingot::frontend {
namespace {

// Gathers the tensors and sizes that the arguments' JSON refers to.
struct Encoder {
  std::vector<Value> inputs;
  Sizes sizes;
  std::vector<std::pair<const Argument*, size_t>> written;  // with its place among the inputs

  std::string encode(const Operand& operand, bool is_written) {
    if (operand.kind == Operand::Kind::kList) {
      std::vector<std::string> items;
      items.reserve(operand.items.size());
      for (const Operand& item : operand.items) items.push_back(encode(item, is_written));
      return json_array(items);
    }
    if (operand.is_tensor()) {
      if (is_written) written.emplace_back(operand.source, inputs.size());
      return json_object(
          {{"tensor", add_input(operand.value)}, {"as", json_foreign_dtype(operand.meta->dtype)}});
    }
    if (!operand.source->is_number_name()) return json_literal(*operand.source);
    if (!operand.is_number()) refuse("it takes a stride or an offset that depends on data");
    if (operand.value) return json_object({{"item", add_input(operand.value)}});
    if (operand.kind == Operand::Kind::kFloat) {
      return json_literal({.kind = Argument::Kind::kFloat, .real = operand.real});
    }
    sizes.push_back(operand.size);
    return json_object({{"size", std::to_string(sizes.size() - 1)},
                        {"as", operand.kind == Operand::Kind::kBool ? json_string("bool") : ""}});
  }

  std::string add_input(Value value) {
    inputs.push_back(value);
    return std::to_string(inputs.size() - 1);
  }
};

std::string encode_arguments(const SourceNode& node, const std::vector<Operand>& arguments,
                             const Effects& effects, Encoder& encoder) {
  std::vector<std::string> positional;
  std::string keywords;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const bool is_written =
        std::count(effects.destinations.begin(), effects.destinations.end(), i) > 0 ||
        std::count(effects.side_writes.begin(), effects.side_writes.end(), i) > 0;
    const std::string value = encoder.encode(arguments[i], is_written);
    if (node.arguments[i].is_keyword) {
      keywords += (keywords.empty() ? "" : ",") + json_string(node.arguments[i].name) + ':' + value;
    } else {
      positional.push_back(value);
    }
  }
  std::vector<std::string> writes;
  writes.reserve(encoder.written.size());
  for (const auto& [argument, input] : encoder.written) writes.push_back(std::to_string(input));
  return json_object({{"args", json_array(positional)},
                      {"kwargs", '{' + keywords + '}'},
                      {"writes", json_array(writes)}});
}

// The call itself defines each size that cannot be worked out beforehand.
TensorType result_type(const Argument& result, const SourceGraph& graph, Symbols& symbols) {
  if (result.kind == Argument::Kind::kSymInt) return {DType::kInt64};
  if (result.kind == Argument::Kind::kSymBool) return {DType::kBool};
  if (result.kind == Argument::Kind::kSymFloat) return {DType::kFloat64};
  const TensorMeta& meta = graph.meta(result.text);
  if (!meta.is_strided) refuse("it gives a sparse tensor");
  TensorType type = {meta.dtype.stored};
  for (const SourceSize& recorded : meta.sizes) {
    const auto known = symbols.find(recorded);
    type.shape.push_back(known ? *known : symbols.define_for(recorded, {0, kUnbounded}));
    symbols.bind_if_new(recorded, type.shape.back());
  }
  if (meta.dtype.is_complex) type.shape.emplace_back(2);
  if (type.shape.size() > kMaxRank) refuse("it gives a tensor of more than {} axes", kMaxRank);
  return type;
}

// The export describes the results of a few operators wrongly.
void correct_types(const SourceGraph& graph, const SourceNode& node,
                   const std::vector<Operand>& arguments, Symbols& symbols,
                   std::vector<TensorType>& types) {
  if (node.family == "aten.bincount") {
    const bool has_weights = arguments.size() > 1 && arguments[1].is_tensor();
    const bool is_single = has_weights && arguments[1].value.dtype() == DType::kFloat32;
    types.at(0).dtype = is_single ? DType::kFloat32 : has_weights ? DType::kFloat64 : DType::kInt64;
  }
  const bool is_unique =
      node.family.starts_with("aten.unique") || node.family.starts_with("aten._unique");
  // With dim=-1, the input's whole shape is appended to the right one, and the counts follow that.
  if (is_unique && types.at(0).shape.size() > std::max(arguments.at(0).value.rank(), 1)) {
    types[0].shape.resize(arguments[0].value.rank());
    types.at(2).shape = {types[0].shape.back()};
  }
  for (size_t i = 1; i < types.size(); ++i) {
    if (is_unique) {
      types[i].dtype = DType::kInt64;
      // What was not asked for is empty on some devices and not on others.
      if (types[i].shape.size() == 1 && !graph.used.contains(node.results[i].text)) {
        types[i].shape[0] = symbols.define({0, kUnbounded}, 0);
      }
    } else if (node.target == "aten.lstm.input") {
      types[i] = arguments.at(1).items.at(i - 1).value.type();
    }
  }
}

Operand result_operand(Builder& builder, Symbols& symbols, const SourceGraph& graph,
                       const Argument& result, Value value) {
  if (result.kind == Argument::Kind::kTensor) return Operand::of_tensor(value);
  if (result.kind != Argument::Kind::kSymInt) return Operand::of_computed(value);
  const auto found = graph.sizes.find(result.text);
  const SourceSize recorded = found != graph.sizes.end() ? found->second : SourceSize();
  const Size size = symbols.define_for(recorded, {});
  builder.read_size(value, size);
  symbols.bind_if_new(recorded, size);
  return Operand::of_int(size);
}

}  // namespace

Outcome add_host_call(Builder& builder, Symbols& symbols, const SourceGraph& graph,
                      const SourceNode& node, const std::vector<Operand>& arguments,
                      const Effects& effects) {
  if (depends_on_strides(node)) refuse("it depends on how its argument lies in memory");
  Encoder encoder;
  Node call = {Op::kHostCall};
  call.attributes.set(attr::kName, node.target)
      .set(attr::kArguments, encode_arguments(node, arguments, effects, encoder))
      .set(attr::kSizes, encoder.sizes);
  call.inputs = encoder.inputs;
  for (const Argument& result : node.results) {
    if (result.is_name()) call.results.push_back(result_type(result, graph, symbols));
  }
  const std::vector<TensorType> recorded = call.results;
  correct_types(graph, node, arguments, symbols, call.results);
  const bool was_corrected = recorded != call.results;
  // An `out` tensor may be resized, so its new shape is the result's.
  const bool gives_destinations =
      effects.side_writes.empty() && call.results.size() == encoder.written.size();
  for (size_t i = 0; i < encoder.written.size(); ++i) {
    call.results.push_back(gives_destinations ? TensorType(call.results[i])
                                              : call.inputs[encoder.written[i].second].type());
  }
  const Node& added = builder.add(std::move(call));

  Outcome outcome = {.is_misrecorded = was_corrected};
  int next = 0;
  for (const Argument& result : node.results) {
    outcome.results.push_back(
        result.is_name() ? result_operand(builder, symbols, graph, result, added.result(next++))
                         : Operand());
  }
  for (const auto& [argument, input] : encoder.written) {
    outcome.writes.emplace_back(argument, added.result(next++));
  }
  return outcome;
}

}  // namespace ingot::frontend
