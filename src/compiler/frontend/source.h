// An exported PyTorch program as it was written: ATen calls, in-place ones and aliases included.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "compiler/ir/graph.h"

namespace ingot {
namespace frontend {

struct SourceGraph;

struct SourceSize {
  std::string expression;          // SymPy's srepr; empty for a constant
  std::optional<int64_t> example;  // absent if it depends on data
};

// A dtype that Ingot lacks still travels between host calls: a complex one as a last axis of two
// reals, and any other as the integer of its width.
struct SourceDType {
  DType stored = DType::kFloat32;
  const char* foreign = nullptr;  // PyTorch's name, if Ingot lacks the dtype
  bool is_complex = false;

  const char* name() const { return foreign != nullptr ? foreign : name_of(stored); }
};

// What the export recorded about a tensor.
struct TensorMeta {
  SourceDType dtype;
  std::vector<SourceSize> sizes;
  std::vector<SourceSize> strides;
  SourceSize offset;
  std::string device;
  bool is_strided = true;  // not sparse
};

struct Argument {
  enum class Kind : uint8_t {
    kNone,
    kBool,      // integer
    kInt,       // integer
    kFloat,     // real
    kComplex,   // items: two floats
    kString,    // text
    kTensor,    // text: a value's name
    kSymBool,   // likewise
    kSymInt,    // likewise
    kSymFloat,  // likewise
    kList,      // items
    kDType,     // dtype
    kSetting,   // a device, layout, memory format or operator: `setting` says which
    kGraph,     // graph
    kForeign,   // text: a kind of argument that Ingot cannot read
  };

  Kind kind = Kind::kNone;
  int64_t integer = 0;
  double real = 0;
  std::string text;
  const char* setting = nullptr;
  SourceDType dtype;
  std::vector<Argument> items;
  std::shared_ptr<const SourceGraph> graph;

  bool is_number_name() const { return kind >= Kind::kSymBool && kind <= Kind::kSymFloat; }
  bool is_name() const { return kind == Kind::kTensor || is_number_name(); }
};

struct NamedArgument {
  std::string name;
  Argument value;
  bool is_keyword = false;
};

struct ModuleFrame {
  std::string path;  // "layer1.0"
  std::string type;  // "torchvision.models.resnet.Bottleneck"
};

struct SourceNode {
  std::string target;                    // "aten.add_.Tensor"
  std::string family;                    // the same without its overload: "aten.add_"
  std::vector<NamedArgument> arguments;  // in the schema's order; defaults may be left out
  std::vector<Argument> results;         // lists are flattened
  std::vector<ModuleFrame> modules;      // outermost first
  OriginPtr origin;
};

struct SourceGraph {
  std::vector<Argument> inputs;
  std::vector<SourceNode> nodes;
  std::vector<Argument> outputs;
  std::unordered_map<std::string, TensorMeta> tensors;
  std::unordered_map<std::string, SourceSize> sizes;
  std::unordered_set<std::string> used;  // the names that a node or an output reads

  const TensorMeta& meta(const std::string& name) const;
};

// One for each of the graph's inputs.
struct InputRole {
  enum class Kind : uint8_t { kUser, kWeight, kForeign };

  Kind kind = Kind::kUser;
  std::string name;  // in the state_dict, for a weight
};

// One for each of the graph's outputs.
struct OutputRole {
  enum class Kind : uint8_t { kUser, kNewWeight, kNewInput, kIgnored };

  Kind kind = Kind::kUser;
  std::string target;  // what a functional graph would have written to
};

// How a call's arguments and results nest. Each member is JSON, as the export wrote it.
struct CallingConvention {
  std::string in_spec = "null";
  std::string out_spec = "null";
  std::string argument_names = "null";
  std::string namedtuple_fields = "{}";
  // How `guards_code` may spell each of the user's arguments, such as "L['batch']['ids']".
  std::vector<std::string> leaf_paths;
};

// A symbol that the inputs' shapes define.
struct InputSymbol {
  Symbol symbol;  // its range is what the user asked for, within what the export covers
  int64_t example = 0;
  bool is_narrowed = false;
};

struct SourceGuard {
  std::string at_least_zero;  // srepr
  std::string message;
};

}  // namespace frontend

struct SourceProgram {
  frontend::SourceGraph graph;
  std::vector<frontend::InputRole> inputs;
  std::vector<frontend::OutputRole> outputs;
  frontend::CallingConvention convention;
  std::map<std::string, ConstantPtr> weights;

  std::map<std::string, Range> ranges;  // as exported, for every symbol
  std::map<std::string, frontend::InputSymbol> symbols;
  std::vector<frontend::SourceGuard> guards;
  std::vector<std::string> guards_code;  // Python expressions over the arguments' sizes

  // What operators' schemas say, where the exporter passed that on.
  std::map<std::string, std::vector<std::string>> written_arguments;
  std::set<std::string> view_operators;
};

}  // namespace ingot
