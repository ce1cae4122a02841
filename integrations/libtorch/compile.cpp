// Compiles a TorchScript module by running a copy of it once, and recording what it calls.
#include <ATen/ops/from_blob.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/custom_class.h>

#include <algorithm>
#include <set>

#include "engine.h"
#include "ingot/compiler.hpp"
#include "ingot/torch.hpp"
#include "recorder.h"
#include "tensors.h"

namespace ingot::libtorch {
namespace {

namespace jit = torch::jit;
namespace prim = c10::prim;

// Operators that give the same for any tensor of one shape and dtype, or only pass one on.
bool ignores_contents(const jit::Node& node) {
  static const std::set<std::string> kNames = {"size",
                                               "dim",
                                               "numel",
                                               "len",
                                               "dtype",
                                               "device",
                                               "layout",
                                               "is_cuda",
                                               "is_nested",
                                               "requires_grad",
                                               "is_floating_point",
                                               "data",
                                               "__is__",
                                               "__isnot__",
                                               "append",
                                               "insert",
                                               "_set_item",
                                               "unchecked_unwrap_optional",
                                               "_unwrap_optional",
                                               "format"};
  return kNames.contains(node.kind().toUnqualString());
}

std::string place_of(const jit::Node& node) {
  const auto place = node.sourceRange().file_line_col();
  if (!place) return "";
  return "File \"" + std::get<0>(*place) + "\", line " + std::to_string(std::get<1>(*place));
}

c10::IValue make_list(jit::Node& node, const jit::Stack& items) {
  c10::impl::GenericList list(node.output()->type()->containedType(0));
  for (const c10::IValue& item : items) list.push_back(item);
  return list;
}

c10::IValue make_dict(jit::Node& node, const jit::Stack& keys_and_values) {
  const c10::TypePtr type = node.output()->type();
  c10::impl::GenericDict dict(type->containedType(0), type->containedType(1));
  for (size_t i = 0; i < keys_and_values.size(); i += 2) {
    dict.insert_or_assign(keys_and_values[i], keys_and_values[i + 1]);
  }
  return dict;
}

bool is_instance(const jit::Node& node, const c10::IValue& value) {
  const std::vector<c10::TypePtr>& types = node.tys(c10::attr::types);
  return std::any_of(types.begin(), types.end(),
                     [&](const c10::TypePtr& type) { return value.type()->isSubtypeOf(*type); });
}

class Interpreter {
 public:
  explicit Interpreter(Recorder& recorder) : recorder_(recorder) {}

  jit::Stack run(jit::Block* block, const jit::Stack& inputs) {
    bind(block->inputs(), inputs);
    for (jit::Node* node : block->nodes()) {
      jit::Stack stack = gather(node->inputs());
      step(*node, stack);
      bind(node->outputs(), stack);
    }
    return gather(block->outputs());
  }

 private:
  void bind(c10::ArrayRef<jit::Value*> names, const jit::Stack& values) {
    for (size_t i = 0; i < names.size(); ++i) values_[names[i]] = values.at(i);
  }

  jit::Stack gather(c10::ArrayRef<jit::Value*> names) const {
    jit::Stack stack;
    for (const jit::Value* name : names) stack.push_back(values_.at(name));
    return stack;
  }

  void step(jit::Node& node, jit::Stack& stack) {
    switch (node.kind()) {
      case prim::Constant: stack = {constant(node)}; return;
      case prim::GetAttr: stack = {stack[0].toObject()->getAttr(node.s(c10::attr::name))}; return;
      case prim::SetAttr: return refuse_assignment(node, stack);
      case prim::If: stack = run(node.blocks()[stack[0].toBool() ? 0 : 1], {}); return;
      case prim::Loop: return loop(node, stack);
      case prim::ListConstruct: stack = {make_list(node, stack)}; return;
      case prim::DictConstruct: stack = {make_dict(node, stack)}; return;
      case prim::TupleConstruct: stack = {c10::ivalue::Tuple::create(stack)}; return;
      case prim::ListUnpack: stack = stack[0].toListRef().vec(); return;
      case prim::isinstance: stack = {is_instance(node, stack[0])}; return;
      case prim::unchecked_cast:
      case c10::aten::warn: return;
      default: return call(node, stack);
    }
  }

  c10::IValue constant(jit::Node& node) {
    c10::IValue value = jit::toIValue(node.output()).value_or(c10::IValue()).deepcopy();
    if (value.isTensor() && value.toTensor().dim() == 0) numbers_.push_back(value.toTensor());
    return value;
  }

  static void refuse_assignment(const jit::Node& node, const jit::Stack& stack) {
    const std::string& name = node.s(c10::attr::name);
    if (stack[0].toObject()->getAttr(name).isSameIdentity(stack[1])) return;
    throw Error(INGOT_UNSUPPORTED,
                "the module assigns to '" + name + "': update a buffer in place");
  }

  // The stack holds a limit, a condition, and then the values that the loop carries.
  void loop(jit::Node& node, jit::Stack& stack) {
    const int64_t limit = stack[0].toInt();
    stack.erase(stack.begin());
    for (int64_t index = 0; index < limit && stack[0].toBool(); ++index) {
      stack[0] = index;
      stack = run(node.blocks()[0], stack);
    }
    stack.erase(stack.begin());
  }

  void call(jit::Node& node, jit::Stack& stack) {
    const jit::Operator* target = node.maybeOperator();
    if (target == nullptr) {
      throw Error(INGOT_UNSUPPORTED,
                  std::string("the module holds a ") + node.kind().toQualString());
    }
    const auto is_tensor = [](const c10::IValue& value) { return value.isTensor(); };
    const auto is_data = [this](const c10::IValue& value) {
      return value.isTensor() && !is_number(value);
    };
    const bool reads_data = std::any_of(stack.begin(), stack.end(), is_data);
    const bool is_on_numbers = !reads_data && std::any_of(stack.begin(), stack.end(), is_tensor);
    const c10::FunctionSchema& schema = target->schema();

    if (is_on_numbers && is_size_arithmetic(node)) {
      node.getOperation()(stack);
      if (stack[0].isTensor()) numbers_.push_back(stack[0].toTensor());
    } else if (target->isC10Op() && gives_tensors(schema)) {
      nlohmann::json arguments = recorder_.arguments(schema, stack);
      node.getOperation()(stack);
      recorder_.add_call(schema, std::move(arguments), stack, place_of(node));
    } else if (reads_data && !ignores_contents(node)) {
      throw Error(INGOT_UNSUPPORTED,
                  "the module takes a value out of a tensor with " + schema.name() +
                      ", so one run does not show what others do. " + place_of(node));
    } else {
      if (schema.is_vararg()) stack.emplace_back(static_cast<int64_t>(stack.size()));
      node.getOperation()(stack);
      if (node.kind() == prim::NumToTensor) numbers_.push_back(stack[0].toTensor());
    }
  }

  static bool gives_tensors(const c10::FunctionSchema& schema) {
    return schema.is_mutable() ||
           (!schema.returns().empty() && schema.returns()[0].type()->str().starts_with("Tensor"));
  }

  static bool is_size_arithmetic(const jit::Node& node) {
    static const std::set<std::string> kNames = {"add",    "sub",          "rsub",      "mul",
                                                 "div",    "floor_divide", "remainder", "neg",
                                                 "detach", "to",           "floor",     "pow"};
    return kNames.contains(node.kind().toUnqualString());
  }

  bool is_number(const c10::IValue& value) const {
    const at::Tensor& tensor = value.toTensor();
    return std::any_of(numbers_.begin(), numbers_.end(), [&](const at::Tensor& number) {
      return number.is_same(tensor) && number._version() == 0;
    });
  }

  Recorder& recorder_;
  std::unordered_map<const jit::Value*, c10::IValue> values_;
  std::vector<at::Tensor> numbers_;  // a trace keeps sizes and literals in 0-d tensors
};

nlohmann::json tree_node(const nlohmann::json& type, const nlohmann::json& context,
                         const nlohmann::json& children = nlohmann::json::array()) {
  return {{"type", type}, {"context", context.dump()}, {"children_spec", children}};
}

// How results nest: as TorchScript that builds them from the list `results`, and as a TreeSpec.
struct Nesting {
  std::string source;
  nlohmann::json spec;
};

Nesting add_outputs(const c10::IValue& value, Recorder& recorder, int& count) {
  if (value.isTensor()) {
    recorder.add_output(value.toTensor());
    return {"results[" + std::to_string(count++) + "]", tree_node(nullptr, nullptr)};
  }
  if (value.isNone()) return {"None", tree_node("ingot.constant", nullptr)};
  std::string items;
  nlohmann::json children = nlohmann::json::array();
  const auto add = [&](const std::string& prefix, const c10::IValue& item) {
    Nesting nested = add_outputs(item, recorder, count);
    items += prefix + nested.source + ", ";
    children.push_back(std::move(nested.spec));
  };
  if (value.isTuple()) {
    for (const c10::IValue& item : value.toTupleRef().elements()) add("", item);
    return {"(" + items + ")", tree_node("builtins.tuple", nullptr, children)};
  }
  if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) add("", item);
    return {"[" + items + "]", tree_node("builtins.list", nullptr, children)};
  }
  if (!value.isGenericDict()) {
    throw Error(INGOT_UNSUPPORTED,
                "expected the module to return tensors, got a " + value.tagKind());
  }
  nlohmann::json keys = nlohmann::json::array();
  for (const auto& entry : value.toGenericDict()) {
    keys.push_back(entry.key().isInt() ? nlohmann::json(entry.key().toInt())
                                       : nlohmann::json(entry.key().toStringRef()));
    add(keys.back().dump() + ": ", entry.value());
  }
  return {"{" + items + "}", tree_node("builtins.dict", keys, children)};
}

at::Tensor build(const Recorder& recorder, const std::string& program, const Options& options) {
  Compiler compiler;
  for (const auto& [name, value] : options) compiler.set(name, value);
  std::vector<const char*> names;
  std::vector<ingot_tensor> weights;
  for (const auto& [name, tensor] : recorder.weights()) {
    names.push_back(name.c_str());
    weights.push_back(describe(tensor));
  }
  check(ingot_compiler_add_program(compiler.raw(), "forward", program.c_str(), names.data(),
                                   weights.data(), weights.size()));
  LoadOptions only_the_file;
  only_the_file.device = "none";
  const Model model = compiler.build(only_the_file);
  size_t size = 0;
  void* bytes = const_cast<void*>(ingot_model_bytes(model.raw(), &size));
  return at::from_blob(
      bytes, {static_cast<int64_t>(size)}, [model](void*) {}, at::kByte);
}

jit::Module embed(const at::Tensor& file, const std::string& parameters,
                  const std::string& results) {
  jit::Module module("__torch__.ingot.Compiled");
  const c10::IValue engine = torch::make_custom_class<Engine>(file);
  module.register_attribute("training", c10::BoolType::get(), false);
  module.register_attribute("engine", engine.type(), engine);
  module.define("def forward(self, " + parameters + "):\n" +
                "  results = self.engine.run('forward', [" + parameters + "])\n" + "  return " +
                results + "\n");
  return module;
}

}  // namespace

jit::Module compile(const jit::Module& module, const std::vector<at::Tensor>& inputs,
                    const Options& options) {
  const c10::InferenceMode keep_versions(false);
  const c10::NoGradGuard no_grad;
  const jit::Module copy = module.deepcopy();
  const jit::Method forward = copy.get_method("forward");
  const std::vector<c10::Argument>& formals = forward.function().getSchema().arguments();

  Recorder recorder;
  jit::Stack stack = {copy._ivalue()};
  std::string parameters;
  for (const at::Tensor& input : inputs) stack.emplace_back(input.clone());
  try {
    forward.function().getSchema().checkAndNormalizeInputs(stack);
  } catch (const c10::Error& error) {
    throw Error(INGOT_INVALID_ARGUMENT, error.what_without_backtrace());
  }
  nlohmann::json leaves = nlohmann::json::array();
  for (size_t i = 1; i <= inputs.size(); ++i) {
    recorder.add_input(formals[i].name(), stack[i].toTensor());
    parameters += formals[i].name() + ", ";
    leaves.push_back(tree_node(nullptr, nullptr));
  }

  const std::shared_ptr<jit::Graph> graph = forward.graph()->copy();
  jit::Inline(*graph);
  int count = 0;
  const Nesting results =
      add_outputs(Interpreter(recorder).run(graph->block(), stack).at(0), recorder, count);
  const nlohmann::json call = tree_node("builtins.tuple", nullptr,
                                        {tree_node("builtins.tuple", nullptr, leaves),
                                         tree_node("builtins.dict", nlohmann::json::array())});
  const std::string program =
      recorder.json(nlohmann::json{1, call}.dump(), nlohmann::json{1, results.spec}.dump());

  Options all = {{"device", inputs.empty() ? "cpu" : inputs[0].device().str()}};
  all.insert(all.end(), options.begin(), options.end());
  return embed(build(recorder, program, all), parameters, results.source);
}

}  // namespace ingot::libtorch
