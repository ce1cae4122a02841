#include <cstring>

#include "compiler/error.h"
#include "compiler/ir/verify.h"
#include "compiler/plan/portable_graph.h"
#include "format/graph_generated.h"
#include "format/metadata.h"
#include "format/size_fn.h"
#include "format/verify.h"

namespace ingot {
namespace {

namespace stored = fb::graph;
using format::items;

void require(bool holds, const char* otherwise) {
  if (!holds) raise(INGOT_BAD_FILE, "the file is damaged: its graph has {}", otherwise);
}

template <typename T>
const T& pick(const std::vector<T>& list, uint64_t index) {
  require(index < list.size(), "an index out of range");
  return list[index];
}

// Copies bytes, since FlatBuffers' verifier does not check a vector's own alignment.
template <typename T, typename Stored>
std::vector<T> copy_of(const flatbuffers::Vector<Stored>* vector) {
  const auto bytes = std::as_bytes(items(vector));
  std::vector<T> result(bytes.size() / sizeof(T));
  if (!result.empty())
    std::memcpy(static_cast<void*>(result.data()), bytes.data(), result.size() * sizeof(T));
  return result;
}

DType read_dtype(uint8_t dtype) {
  require(dtype < kDTypeCount, "an unknown dtype");
  return static_cast<DType>(dtype);
}

Size apply(uint8_t fn, const Size& a, const Size& b) {
  require(fn < format::kSizeFnCount, "an unknown function of sizes");
  switch (static_cast<format::SizeFn>(fn)) {
    case format::SizeFn::kAdd: return a + b;
    case format::SizeFn::kMultiply: return a * b;
    case format::SizeFn::kFloorDiv: return floor_div(a, b);
    case format::SizeFn::kMod: return mod(a, b);
    case format::SizeFn::kMin: return min(a, b);
    default: return max(a, b);
  }
}

class GraphReader {
 public:
  explicit GraphReader(Model& model) : model_(model.share()) {}

  Program read(const stored::Program& table) {
    for (const stored::Constant* constant : *table.constants())
      constants_.push_back(read(*constant));
    Program program;
    for (const stored::Variant* variant : *table.variants()) {
      const std::string name = variant->method()->str();
      if (program.methods.empty() || program.methods.back().name != name) {
        program.methods.push_back({name});
      }
      read_sizes(*variant);
      program.methods.back().variants.push_back(read(*variant->graph()));
    }
    return program;
  }

 private:
  ConstantPtr read(const stored::Constant& table) const {
    Constant constant = {read_dtype(table.dtype()), copy_of<int64_t>(table.shape()), nullptr,
                         table.name()->str()};
    int64_t needed = size_of(constant.dtype);
    for (const int64_t size : constant.shape) {
      require(size >= 0 && !__builtin_mul_overflow(needed, size, &needed), "an impossible shape");
    }
    if (table.is_zero()) {
      constant.storage = allocate_constant(constant.dtype, constant.shape)->storage;
    } else {
      require(table.section() < model_->section_count(), "a constant with no contents");
      const format::Bytes bytes = model_->section(table.section());
      require(needed == bytes.size(), "a constant whose shape and contents disagree");
      constant.storage = {model_, const_cast<std::byte*>(bytes.data())};
    }
    return std::make_shared<const Constant>(std::move(constant));
  }

  void read_sizes(const stored::Variant& variant) {
    Sizes symbols;
    for (const stored::Symbol* symbol : *variant.symbols()) {
      symbols.emplace_back(
          Symbol{symbol->name()->str(), {symbol->min(), symbol->max()}, symbol->hint()});
    }
    sizes_.clear();
    for (const auto& expression : copy_of<stored::Expression>(variant.expressions())) {
      if (expression.form() == stored::Form::Constant) {
        sizes_.emplace_back(expression.value());
      } else if (expression.form() == stored::Form::Symbol) {
        sizes_.push_back(pick(symbols, expression.value()));
      } else {
        sizes_.push_back(apply(expression.fn(), pick(sizes_, expression.left()),
                               pick(sizes_, expression.right())));
      }
    }
  }

  Sizes read(const flatbuffers::Vector<uint32_t>& ids) const {
    Sizes sizes;
    for (const uint32_t id : ids) sizes.push_back(pick(sizes_, id));
    return sizes;
  }

  Attributes::Value read(const stored::Attribute& table) const {
    if (table.integer().has_value()) return *table.integer();
    if (table.real().has_value()) return *table.real();
    if (table.text() != nullptr) return table.text()->str();
    if (table.integers() != nullptr) return copy_of<int64_t>(table.integers());
    if (table.sizes() != nullptr) return read(*table.sizes());
    return table.constant().has_value() ? pick(constants_, *table.constant()) : ConstantPtr();
  }

  static Value read(const stored::Value& value, const Graph& graph) {
    const Node& node = *pick(graph.nodes, value.node());
    require(value.index() < node.results.size(), "a use of a result that does not exist");
    return node.result(static_cast<int>(value.index()));
  }

  NodePtr read(const stored::Node& table, const Graph& graph) const {
    const std::optional<Op> op = op_named(table.op()->str());
    if (!op) {
      raise(INGOT_BAD_FILE, "the file's graph uses the operation '{}', which needs a newer Ingot",
            table.op()->str());
    }
    Node node = {*op};
    for (const stored::Value* input : *table.inputs()) node.inputs.push_back(read(*input, graph));
    for (const stored::Type* type : *table.results()) {
      node.results.push_back({read_dtype(type->dtype()), read(*type->shape())});
    }
    for (const stored::Attribute* attribute : *table.attributes()) {
      node.attributes.set(attribute->name()->str(), read(*attribute));
    }
    node.program.instrs = copy_of<ScalarInstr>(table.program());
    require(format::is_well_typed(node.program.instrs), "an unsound scalar program");
    for (const stored::Graph* body : *table.bodies()) {
      node.bodies.push_back(std::make_shared<const Graph>(read(*body)));
    }
    if (const stored::Origin* origin = table.origin()) {
      node.origin = std::make_shared<const Origin>(
          Origin{origin->node()->str(), origin->module_path()->str(), origin->source()->str(),
                 flatbuffers::GetString(origin->op())});
    }
    return std::make_shared<const Node>(std::move(node));
  }

  Graph read(const stored::Graph& table) const {
    Graph graph;
    for (const stored::Node* node : *table.nodes()) graph.nodes.push_back(read(*node, graph));
    for (const stored::Port* port : *table.inputs()) {
      graph.inputs.push_back(
          {port->name()->str(), read(*port->value(), graph), copy_of<int64_t>(port->order()),
           port->updated() != nullptr ? read(*port->updated(), graph) : Value()});
    }
    for (const stored::Port* port : *table.outputs()) {
      graph.outputs.push_back({port->name()->str(), read(*port->value(), graph)});
    }
    for (const stored::Port* port : *table.state_updates()) {
      graph.state_updates[port->name()->str()] = read(*port->value(), graph);
    }
    for (const stored::Guard* guard : *table.guards()) {
      graph.guards.push_back({pick(sizes_, guard->at_least_zero()), guard->message()->str()});
    }
    return graph;
  }

  std::shared_ptr<Model> model_;
  std::vector<ConstantPtr> constants_;
  Sizes sizes_;  // of the current variant
};

void check_rules(const Program& program) {
  try {
    for (const Method& method : program.methods) {
      for (const Graph& graph : method.variants) verify(graph);
    }
  } catch (const std::exception& error) {
    raise(INGOT_BAD_FILE, "the file is damaged: its graph is unsound: {}", error.what());
  }
}

}  // namespace

Program read_portable_graph(Model& model) {
  constexpr int kMaxDepth = 128;
  const auto section = model.file().graph();
  if (!section.has_value()) {
    raise(INGOT_NO_ENGINE, "the file holds no graph to build an engine from");
  }
  const format::Bytes bytes = model.section(*section);
  require(bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "too many bytes");
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(),
                                 kMaxDepth, bytes.size());
  require(stored::VerifyProgramBuffer(verifier), "a malformed table");
  Program program = GraphReader(model).read(*stored::GetProgram(bytes.data()));
  check_rules(program);
  return program;
}

}  // namespace ingot
