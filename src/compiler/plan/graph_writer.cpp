#include <cstring>
#include <unordered_map>

#include "compiler/plan/portable_graph.h"
#include "compiler/plan/size_table.h"
#include "format/graph_generated.h"

namespace ingot {
namespace {

namespace stored = fb::graph;
using flatbuffers::Offset;

static_assert(static_cast<int>(SizeTable::Form::kFunction) ==
              static_cast<int>(stored::Form::Function));

class GraphWriter {
 public:
  explicit GraphWriter(Sections& sections) : sections_(sections) {}

  std::string write(const Program& program) {
    std::vector<Offset<stored::Variant>> variants;
    for (const Method& method : program.methods) {
      for (const Graph& graph : method.variants) variants.push_back(write(method.name, graph));
    }
    builder_.Finish(stored::CreateProgramDirect(builder_, &constants_, &variants));
    return {reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()};
  }

 private:
  using Positions = std::unordered_map<const Node*, uint32_t>;

  static stored::Value locate(const Value& value, const Positions& positions) {
    return {positions.at(value.node), static_cast<uint32_t>(value.index)};
  }

  Offset<stored::Variant> write(const std::string& method, const Graph& graph) {
    sizes_ = {};
    const auto table = write(graph);
    std::vector<Offset<stored::Symbol>> symbols;
    for (const Symbol& symbol : sizes_.symbols()) {
      symbols.push_back(stored::CreateSymbolDirect(builder_, symbol.name.c_str(), symbol.range.min,
                                                   symbol.range.max, symbol.hint));
    }
    std::vector<stored::Expression> expressions;
    for (const SizeTable::Entry& entry : sizes_.entries()) {
      expressions.emplace_back(static_cast<stored::Form>(entry.form),
                               static_cast<uint8_t>(entry.fn), entry.left, entry.right,
                               entry.form == SizeTable::Form::kSymbol ? entry.left : entry.hint);
    }
    return stored::CreateVariantDirect(builder_, method.c_str(), &symbols, &expressions, table);
  }

  uint32_t index_of(const ConstantPtr& constant) {
    const auto [entry, is_new] = constant_indices_.try_emplace(constant.get(), constants_.size());
    if (is_new) {
      const bool is_zero = is_long_run_of_zeros(*constant);
      constants_.push_back(stored::CreateConstantDirect(
          builder_, static_cast<uint8_t>(constant->dtype), &constant->shape,
          is_zero ? 0 : sections_.add(constant), constant->name.c_str(), is_zero));
    }
    return entry->second;
  }

  Offset<stored::Attribute> write(const std::string& name, const Attributes::Value& value) {
    const auto key = builder_.CreateSharedString(name);
    const flatbuffers::nullopt_t none = flatbuffers::nullopt;
    if (const auto* integer = std::get_if<int64_t>(&value)) {
      return stored::CreateAttribute(builder_, key, *integer);
    }
    if (const auto* real = std::get_if<double>(&value)) {
      return stored::CreateAttribute(builder_, key, none, *real);
    }
    if (const auto* text = std::get_if<std::string>(&value)) {
      return stored::CreateAttribute(builder_, key, none, none, builder_.CreateSharedString(*text));
    }
    if (const auto* integers = std::get_if<Ints>(&value)) {
      return stored::CreateAttribute(builder_, key, none, none, 0,
                                     builder_.CreateVector(*integers));
    }
    if (const auto* sizes = std::get_if<Sizes>(&value)) {
      const auto ids = builder_.CreateVector(sizes_.add(*sizes));
      return stored::CreateAttribute(builder_, key, none, none, 0, 0, ids);
    }
    const auto& constant = std::get<ConstantPtr>(value);
    if (constant == nullptr) return stored::CreateAttribute(builder_, key);
    return stored::CreateAttribute(builder_, key, none, none, 0, 0, 0, index_of(constant));
  }

  Offset<stored::Origin> write(const OriginPtr& origin) {
    if (origin == nullptr) return 0;
    const auto node = builder_.CreateSharedString(origin->node);
    const auto module = builder_.CreateSharedString(origin->module);
    const auto source = builder_.CreateSharedString(origin->source);
    const auto op = builder_.CreateSharedString(origin->op);
    return stored::CreateOrigin(builder_, node, module, source, op);
  }

  Offset<stored::Node> write(const Node& node, const Positions& positions) {
    std::vector<stored::Value> inputs;
    inputs.reserve(node.inputs.size());
    for (const Value& input : node.inputs) inputs.push_back(locate(input, positions));
    std::vector<Offset<stored::Type>> results;
    for (const TensorType& type : node.results) {
      const std::vector<SizeId> shape = sizes_.add(type.shape);
      results.push_back(
          stored::CreateTypeDirect(builder_, static_cast<uint8_t>(type.dtype), &shape));
    }
    std::vector<Offset<stored::Attribute>> attributes;
    for (const auto& [name, value] : node.attributes.entries()) {
      attributes.push_back(write(name, value));
    }
    const auto instrs = std::as_bytes(std::span(node.program.instrs));
    Ints program(instrs.size() / sizeof(int64_t));
    if (!instrs.empty()) std::memcpy(program.data(), instrs.data(), instrs.size());
    std::vector<Offset<stored::Graph>> bodies;
    bodies.reserve(node.bodies.size());
    for (const auto& body : node.bodies) bodies.push_back(write(*body));
    return stored::CreateNodeDirect(builder_, name_of(node.op), &inputs, &results, &attributes,
                                    &program, &bodies, write(node.origin));
  }

  Offset<stored::Port> write(const GraphInput& port, const Positions& positions) {
    const stored::Value value = locate(port.value, positions);
    const stored::Value updated = port.updated ? locate(port.updated, positions) : stored::Value();
    return stored::CreatePortDirect(builder_, port.name.c_str(), &value, &port.order,
                                    port.updated ? &updated : nullptr);
  }

  Offset<stored::Graph> write(const Graph& graph) {
    Positions positions;
    std::vector<Offset<stored::Node>> nodes;
    for (const NodePtr& node : graph.nodes) {
      nodes.push_back(write(*node, positions));
      positions[node.get()] = nodes.size() - 1;
    }
    std::vector<Offset<stored::Port>> inputs;
    std::vector<Offset<stored::Port>> outputs;
    std::vector<Offset<stored::Port>> updates;
    inputs.reserve(graph.inputs.size());
    for (const GraphInput& input : graph.inputs) inputs.push_back(write(input, positions));
    outputs.reserve(graph.outputs.size());
    for (const auto& [name, value] : graph.outputs) {
      outputs.push_back(write(GraphInput{name, value}, positions));
    }
    updates.reserve(graph.state_updates.size());
    for (const auto& [name, value] : graph.state_updates) {
      updates.push_back(write(GraphInput{name, value}, positions));
    }
    std::vector<Offset<stored::Guard>> guards;
    guards.reserve(graph.guards.size());
    for (const auto& [size, message] : graph.guards) {
      guards.push_back(stored::CreateGuardDirect(builder_, sizes_.add(size), message.c_str()));
    }
    return stored::CreateGraphDirect(builder_, &nodes, &inputs, &outputs, &updates, &guards);
  }

  Sections& sections_;
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<Offset<stored::Constant>> constants_;
  std::unordered_map<const Constant*, uint32_t> constant_indices_;
  SizeTable sizes_;  // of the current variant
};

}  // namespace

std::string write_portable_graph(const Program& program, Sections& sections) {
  return GraphWriter(sections).write(program);
}

}  // namespace ingot
