#include "compiler/frontend/program_json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "compiler/error.h"
#include "compiler/frontend/frontend.h"
#include "compiler/frontend/input_symbols.h"
#include "compiler/frontend/source_names.h"

namespace ingot {
namespace frontend {
namespace {

using Json = nlohmann::json;
using Kind = Argument::Kind;

constexpr int kSchemaMajor = 8;
constexpr int kDeepestNesting = 200;

SourceGraph read_graph(const Json& json);

// Null if the member is absent.
const Json& member(const Json& object, const char* name) {
  static const Json kNull;
  const auto found = object.find(name);
  return found != object.end() ? *found : kNull;
}

std::string text_of(const Json& json) {
  return json.is_null() ? std::string() : json.get<std::string>();
}

// The library would cast a fraction, or a number that does not fit.
template <typename Integer = int64_t>
Integer integer_of(const Json& json) {
  if (json.is_number_float()) {
    raise(INGOT_BAD_FILE, "the program's JSON has {} where an integer belongs", json.get<double>());
  }
  return json.get<Integer>();
}

// The schema writes a union as an object with one member.
std::pair<std::string, const Json&> read_union(const Json& json) {
  if (!json.is_object() || json.size() != 1) {
    raise(INGOT_BAD_FILE, "the program's JSON has a {} where a union belongs", json.type_name());
  }
  return {json.begin().key(), json.begin().value()};
}

SourceSize read_size(const Json& json) {
  const auto [tag, value] = read_union(json);
  if (tag == "as_int") return {"", integer_of(value)};
  SourceSize size = {value.at("expr_str").get<std::string>()};
  const Json& example = member(member(value, "hint"), "as_int");
  if (!example.is_null()) size.example = integer_of(example);
  return size;
}

TensorMeta read_meta(const Json& json) {
  TensorMeta meta;
  meta.dtype = dtype_numbered(integer_of<int>(json.at("dtype")));
  for (const Json& size : json.at("sizes")) meta.sizes.push_back(read_size(size));
  for (const Json& stride : json.at("strides")) meta.strides.push_back(read_size(stride));
  meta.offset = read_size(json.at("storage_offset"));
  meta.device = text_of(member(member(json, "device"), "type"));
  meta.is_strided = layout_numbered(integer_of<int>(json.at("layout"))) == "strided";
  if (meta.strides.size() != meta.sizes.size()) meta.is_strided = false;
  return meta;
}

Argument setting(const char* what, std::string_view value) {
  return {.kind = Kind::kSetting, .text = std::string(value), .setting = what};
}

Argument read_float(const Json& json) {
  // Infinities and NaN come as text.
  const double value =
      json.is_string() ? std::strtod(text_of(json).c_str(), nullptr) : json.get<double>();
  return {.kind = Kind::kFloat, .real = value};
}

// The tag of a list's items, or nothing if `tag` is not a list's.
std::string item_tag(const std::string& tag) {
  if (tag == "as_int_lists") return "as_ints";
  if (tag == "as_nested_tensors") return "as_tensors";
  return tag.ends_with('s') ? tag.substr(0, tag.size() - 1) : "";
}

Argument read_argument(const Json& json);

Argument read_tagged(const std::string& tag, const Json& value) {
  if (tag == "as_none") return {};
  if (tag == "as_tensor") return {.kind = Kind::kTensor, .text = text_of(value.at("name"))};
  if (tag == "as_int" || tag == "as_bool") {
    if (value.is_boolean()) return {.kind = Kind::kBool, .integer = value.get<bool>() ? 1 : 0};
    return {.kind = Kind::kInt, .integer = integer_of(value)};
  }
  if (tag == "as_float") return read_float(value);
  if (tag == "as_string") return {.kind = Kind::kString, .text = text_of(value)};
  if (tag == "as_optional_tensor" || tag == "as_argument") return read_argument(value);
  if (tag == "as_sym_int" || tag == "as_sym_float" || tag == "as_sym_bool") {
    if (!value.contains("as_name")) return read_argument(value);
    const Kind kind = tag == "as_sym_int"     ? Kind::kSymInt
                      : tag == "as_sym_float" ? Kind::kSymFloat
                                              : Kind::kSymBool;
    return {.kind = kind, .text = text_of(value.at("as_name"))};
  }
  if (tag == "as_scalar_type") {
    return {.kind = Kind::kDType, .dtype = dtype_numbered(integer_of<int>(value))};
  }
  if (tag == "as_device") return setting("device", text_of(value.at("type")));
  if (tag == "as_layout") return setting("layout", layout_numbered(integer_of<int>(value)));
  if (tag == "as_memory_format") {
    return setting("memory_format", memory_format_numbered(integer_of<int>(value)));
  }
  if (tag == "as_operator") return setting("operator", operator_name(text_of(value)));
  if (tag == "as_complex") {
    return {.kind = Kind::kComplex,
            .items = {read_float(value.at("real")), read_float(value.at("imag"))}};
  }
  if (tag == "as_graph") {
    return {.kind = Kind::kGraph,
            .graph = std::make_shared<SourceGraph>(read_graph(value.at("graph")))};
  }
  if (const std::string each = item_tag(tag); !each.empty() && value.is_array()) {
    Argument list = {.kind = Kind::kList};
    for (const Json& item : value) list.items.push_back(read_tagged(each, item));
    return list;
  }
  return {.kind = Kind::kForeign, .text = tag};
}

Argument read_argument(const Json& json) {
  const auto [tag, value] = read_union(json);
  return read_tagged(tag, value);
}

void append_flattened(Argument argument, std::vector<Argument>& leaves) {
  if (argument.kind != Kind::kList) {
    leaves.push_back(std::move(argument));
    return;
  }
  for (Argument& item : argument.items) append_flattened(std::move(item), leaves);
}

void note_uses(const Argument& argument, SourceGraph& graph) {
  if (argument.is_name()) graph.used.insert(argument.text);
  for (const Argument& item : argument.items) note_uses(item, graph);
}

SourceNode read_node(const Json& json) {
  constexpr int kKeywordKind = 2;
  SourceNode node;
  const std::string target = text_of(json.at("target"));
  node.target = operator_name(target);
  node.family = operator_family(target);
  for (const Json& input : json.at("inputs")) {
    node.arguments.push_back({text_of(input.at("name")), read_argument(input.at("arg")),
                              member(input, "kind") == kKeywordKind});
  }
  for (const Json& output : json.at("outputs")) {
    append_flattened(read_argument(output), node.results);
  }

  const Json& metadata = member(json, "metadata");
  node.modules = parse_module_stack(text_of(member(metadata, "nn_module_stack")));
  Origin origin = {text_of(member(json, "name")),
                   node.modules.empty() ? "" : node.modules.back().path,
                   source_line(text_of(member(metadata, "stack_trace"))), node.target};
  if (origin.node.empty() && !node.results.empty()) origin.node = node.results[0].text;
  node.origin = std::make_shared<Origin>(std::move(origin));
  return node;
}

SourceGraph read_graph(const Json& json) {
  SourceGraph graph;
  for (const Json& input : json.at("inputs")) graph.inputs.push_back(read_argument(input));
  for (const Json& node : json.at("nodes")) graph.nodes.push_back(read_node(node));
  for (const Json& output : json.at("outputs")) graph.outputs.push_back(read_argument(output));
  for (const auto& entry : json.at("tensor_values").items()) {
    graph.tensors[entry.key()] = read_meta(entry.value());
  }
  for (const auto& entry : member(json, "sym_int_values").items()) {
    graph.sizes[entry.key()] = read_size(entry.value());
  }
  for (const SourceNode& node : graph.nodes) {
    for (const NamedArgument& argument : node.arguments) note_uses(argument.value, graph);
  }
  for (const Argument& output : graph.outputs) note_uses(output, graph);
  return graph;
}

InputRole read_input_role(const Json& json) {
  const auto [tag, spec] = read_union(json);
  if (tag == "user_input") return {};
  if (tag == "constant_input") return {InputRole::Kind::kUser, text_of(spec.at("name"))};
  if (tag == "parameter" || tag == "buffer" || tag == "tensor_constant") {
    return {InputRole::Kind::kWeight, text_of(spec.at(tag + "_name"))};
  }
  return {InputRole::Kind::kForeign, tag};
}

OutputRole read_output_role(const Json& json) {
  using Role = OutputRole::Kind;
  const auto [tag, spec] = read_union(json);
  if (tag == "user_output" || tag == "loss_output") return {};
  if (tag == "buffer_mutation") return {Role::kNewWeight, text_of(spec.at("buffer_name"))};
  if (tag == "parameter_mutation") return {Role::kNewWeight, text_of(spec.at("parameter_name"))};
  if (tag == "user_input_mutation") return {Role::kNewInput, text_of(spec.at("user_input_name"))};
  if (tag == "token") return {Role::kIgnored};
  refuse("the program has an output of kind {}; Ingot compiles inference programs only", tag);
}

// The subscript that picks child `index` of a tree spec's node.
std::string subscript(const Json& tree, size_t index) {
  const std::string type = text_of(tree.at("type"));
  if (type != "builtins.dict" && type != "collections.OrderedDict") {
    return fmt::format("[{}]", index);
  }
  const Json key = Json::parse(text_of(tree.at("context"))).at(index);
  return key.is_string() ? fmt::format("['{}']", text_of(key)) : fmt::format("[{}]", key.dump());
}

void append_leaf_paths(const Json& tree, const std::string& path, std::vector<std::string>& paths) {
  if (tree.at("type").is_null()) paths.push_back(path);
  size_t index = 0;
  for (const Json& child : tree.at("children_spec")) {
    append_leaf_paths(child, path + subscript(tree, index++), paths);
  }
}

// A name such as "args_1" stands for an item of *args.
std::vector<std::string> read_leaf_paths(const Json& in_spec, const Json& names) {
  std::vector<std::string> paths;
  if (!in_spec.is_string()) return paths;
  const Json groups = Json::parse(text_of(in_spec)).at(1).at("children_spec");
  if (groups.size() != 2) return paths;
  size_t index = 0;
  for (const Json& child : groups[0].at("children_spec")) {
    const std::string name = index < names.size() ? text_of(names[index]) : "";
    append_leaf_paths(child, fmt::format("L['{}']", name), paths);
    ++index;
  }
  append_leaf_paths(groups[1], "L", paths);
  return paths;
}

CallingConvention read_convention(const Json& module, bool with_paths) {
  CallingConvention convention;
  const Json& calls = member(module, "module_call_graph");
  if (calls.empty()) return convention;
  const Json& signature = member(calls.at(0), "signature");
  const Json& names = member(signature, "forward_arg_names");
  convention.in_spec = member(signature, "in_spec").dump();
  convention.out_spec = member(signature, "out_spec").dump();
  convention.argument_names = names.dump();
  if (with_paths) convention.leaf_paths = read_leaf_paths(member(signature, "in_spec"), names);
  Json fields = Json::object();
  for (const auto& entry : member(module, "treespec_namedtuple_fields").items()) {
    fields[entry.key()] = entry.value().at("field_names");
  }
  convention.namedtuple_fields = fields.dump();
  return convention;
}

Range read_range(const Json& json) {
  const Json& low = member(json, "min_val");
  const Json& high = member(json, "max_val");
  Range range;
  if (!low.is_null()) range.min = std::max(integer_of(low), -kUnbounded);
  // PyTorch also spells "no bound" as one less than the largest integer.
  if (!high.is_null() && integer_of(high) < kUnbounded - 1) range.max = integer_of(high);
  return range;
}

// What Ingot's Python package adds to the schema.
void read_extension(const Json& json, SourceProgram& source) {
  for (const auto& entry : member(json, "hints").items()) {
    const auto found = source.symbols.find(entry.key());
    if (found == source.symbols.end()) continue;
    Symbol& symbol = found->second.symbol;
    symbol.hint = std::clamp(integer_of(entry.value()), symbol.range.min, symbol.range.max);
  }
  if (json.contains("guards")) source.guards_code.clear();
  for (const Json& guard : member(json, "guards")) {
    source.guards.push_back({text_of(guard.at("at_least_zero")), text_of(guard.at("message"))});
  }
  for (const auto& entry : member(json, "writes").items()) {
    std::vector<std::string>& names = source.written_arguments[entry.key()];
    for (const Json& name : entry.value()) names.push_back(text_of(name));
  }
  for (const Json& name : member(json, "views")) source.view_operators.insert(text_of(name));
}

void read_program(const Json& json, SourceProgram& source) {
  const int major = integer_of<int>(json.at("schema_version").at("major"));
  if (major != kSchemaMajor) {
    raise(INGOT_BAD_FILE, "the program has export schema {} (PyTorch {}); expected schema {}",
          major, text_of(member(json, "torch_version")), kSchemaMajor);
  }
  const Json& module = json.at("graph_module");
  source.graph = read_graph(module.at("graph"));
  for (const Json& spec : module.at("signature").at("input_specs")) {
    source.inputs.push_back(read_input_role(spec));
  }
  for (const Json& spec : module.at("signature").at("output_specs")) {
    source.outputs.push_back(read_output_role(spec));
  }
  if (source.inputs.size() != source.graph.inputs.size() ||
      source.outputs.size() != source.graph.outputs.size()) {
    raise(INGOT_BAD_FILE, "the program's signature does not match its graph");
  }
  for (const auto& entry : member(json, "range_constraints").items()) {
    source.ranges[entry.key()] = read_range(entry.value());
  }
  for (const Json& code : member(json, "guards_code")) source.guards_code.push_back(text_of(code));
  find_input_symbols(source);
  read_extension(member(json, "ingot"), source);
  source.convention = read_convention(module, !source.guards_code.empty());
}

// The readers recurse, so the depth is bounded before they start.
Json parse(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '\\') ++i;
    if (letter == '"') in_string = !in_string;
    if (in_string) continue;
    if (letter == ']' || letter == '}') --depth;
    if ((letter == '[' || letter == '{') && ++depth > kDeepestNesting) {
      raise(INGOT_BAD_FILE, "the program's JSON nests more than {} deep", kDeepestNesting);
    }
  }
  return Json::parse(text);
}

// Keeps of each node's metadata only what `read_node` takes from it.
void condense(Json& json) {
  if (member(json, "target").is_string() && json.contains("metadata")) {
    const Json& all = json["metadata"];
    Json kept = {{"nn_module_stack", member(all, "nn_module_stack")}};
    const std::string place = source_line(text_of(member(all, "stack_trace")));
    if (const size_t colon = place.rfind(':'); colon != std::string::npos) {
      kept["stack_trace"] =
          fmt::format("File \"{}\", line {}", place.substr(0, colon), place.substr(colon + 1));
    }
    json["metadata"] = std::move(kept);
  }
  for (Json& child : json) {
    if (child.is_structured()) condense(child);
  }
}

}  // namespace

CondensedProgram condense_program(std::string_view json) {
  Json program = parse(json);
  condense(program);
  CondensedProgram condensed = {program.dump()};
  for (const Json& input : program.at("graph_module").at("signature").at("input_specs")) {
    const auto [tag, spec] = read_union(input);
    if (tag == "tensor_constant" || (tag == "buffer" && member(spec, "persistent") == false)) {
      condensed.outside_state_dict.insert(read_input_role(input).name);
    }
  }
  return condensed;
}

std::vector<WeightEntry> read_weight_index(std::string_view json) try {
  const Json index = parse(json);
  std::vector<WeightEntry> entries;
  for (const auto& item : index.at("config").items()) {
    WeightEntry entry = {item.key(), text_of(item.value().at("path_name")),
                         item.value().at("use_pickle").get<bool>()};
    if (!entry.is_pickled) entry.meta = read_meta(item.value().at("tensor_meta"));
    entries.push_back(std::move(entry));
  }
  return entries;
} catch (const Json::exception& error) {
  raise(INGOT_BAD_FILE, "the index of weights is not valid: {}", error.what());
}

}  // namespace frontend

std::shared_ptr<SourceProgram> read_program_json(std::string_view json,
                                                 std::map<std::string, ConstantPtr> weights) try {
  auto source = std::make_shared<SourceProgram>();
  source->weights = std::move(weights);
  frontend::read_program(frontend::parse(json), *source);
  return source;
} catch (const nlohmann::json::exception& error) {
  raise(INGOT_BAD_FILE, "the JSON is not a program exported by PyTorch: {}", error.what());
}

}  // namespace ingot
