#include "recorder.h"

#include <ATen/core/Tensor.h>

#include <cmath>

#include "ingot/tensor.hpp"

namespace ingot::libtorch {
namespace {

using Json = nlohmann::json;

constexpr int kStrided = 7;
constexpr int kPositional = 1;
constexpr int kKeyword = 2;

Json tagged(const char* tag, Json value) {
  Json json;
  json[tag] = std::move(value);
  return json;
}

int schema_code(c10::ScalarType type) {
  constexpr int kBFloat16 = 13;
  if (type == at::kBFloat16) return kBFloat16;
  if (type <= at::kBool) return static_cast<int>(type) + 1;
  throw Error(INGOT_UNSUPPORTED, std::string("the module uses the dtype ") + c10::toString(type));
}

int schema_code(c10::MemoryFormat format) {
  constexpr int kCodes[] = {1, 4, 2, 3};
  return kCodes[static_cast<int>(format)];
}

Json encode_float(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  return value;
}

Json encode_sizes(c10::IntArrayRef sizes) {
  Json list = Json::array();
  for (const int64_t size : sizes) list.push_back(tagged("as_int", size));
  return list;
}

// Such as "aten.add.Tensor".
std::string dotted_name(const c10::FunctionSchema& schema) {
  std::string name = schema.name();
  name.replace(name.find("::"), 2, ".");
  return name + "." + (schema.overload_name().empty() ? "default" : schema.overload_name());
}

}  // namespace

Recorder::Recorder() {
  for (const char* list : {"inputs", "outputs", "nodes"}) graph_[list] = Json::array();
  for (const char* table :
       {"tensor_values", "sym_int_values", "sym_bool_values", "sym_float_values"}) {
    graph_[table] = Json::object();
  }
  signature_["input_specs"] = signature_["output_specs"] = Json::array();
}

void Recorder::add_input(const std::string& name, const at::Tensor& tensor) {
  const Json argument = tagged("as_tensor", define(tensor, name));
  graph_["inputs"].push_back(argument);
  signature_["input_specs"].push_back(tagged("user_input", tagged("arg", argument)));
}

void Recorder::add_output(const at::Tensor& tensor) {
  const Json argument = tagged("as_tensor", use(tensor));
  graph_["outputs"].push_back(argument);
  signature_["output_specs"].push_back(tagged("user_output", tagged("arg", argument)));
}

Json Recorder::arguments(const c10::FunctionSchema& schema,
                         const std::vector<c10::IValue>& values) {
  Json list = Json::array();
  for (size_t i = 0; i < values.size(); ++i) {
    const c10::Argument& formal = schema.arguments().at(i);
    list.push_back({{"name", formal.name()},
                    {"arg", encode(values[i], formal.real_type())},
                    {"kind", formal.kwarg_only() ? kKeyword : kPositional}});
  }
  return list;
}

void Recorder::add_call(const c10::FunctionSchema& schema, Json arguments,
                        const std::vector<c10::IValue>& results, const std::string& source) {
  const std::string stem = schema.name().substr(schema.name().rfind(':') + 1);
  Json outputs = Json::array();
  for (const c10::IValue& result : results) {
    if (result.isTensorList()) {
      Json items = Json::array();
      for (const at::Tensor& item : result.toTensorVector()) {
        items.push_back(define(item, fresh_name(stem)));
      }
      outputs.push_back(tagged("as_tensors", items));
    } else if (result.isTensor() && result.toTensor().defined()) {
      outputs.push_back(tagged("as_tensor", define(result.toTensor(), fresh_name(stem))));
    } else if (result.isTensor() || result.isNone()) {
      outputs.push_back(tagged("as_none", true));
    } else {
      throw Error(INGOT_UNSUPPORTED, schema.name() + " returns a number that depends on the data");
    }
  }
  Json& written = writes_[dotted_name(schema)] = Json::array();
  for (const c10::Argument& formal : schema.arguments()) {
    if (formal.alias_info() != nullptr && formal.alias_info()->isWrite())
      written.push_back(formal.name());
  }
  graph_["nodes"].push_back({{"target", "torch.ops." + dotted_name(schema)},
                             {"inputs", std::move(arguments)},
                             {"outputs", std::move(outputs)},
                             {"metadata", tagged("stack_trace", source)}});
}

bool Recorder::has_seen(const at::Tensor& tensor) const {
  return names_.contains(tensor.unsafeGetTensorImpl());
}

std::string Recorder::json(const std::string& in_spec, const std::string& out_spec) const {
  Json entry = {{"fqn", ""}, {"signature", {{"in_spec", in_spec}, {"out_spec", out_spec}}}};
  Json program;
  program["graph_module"] = {
      {"graph", graph_}, {"signature", signature_}, {"module_call_graph", Json::array({entry})}};
  program["range_constraints"] = Json::object();
  program["schema_version"] = {{"major", 8}, {"minor", 0}};
  program["ingot"]["writes"] = writes_;
  return program.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json Recorder::define(const at::Tensor& tensor, const std::string& name) {
  names_[tensor.unsafeGetTensorImpl()] = {tensor, name};
  graph_["tensor_values"][name] = {{"dtype", schema_code(tensor.scalar_type())},
                                   {"sizes", encode_sizes(tensor.sizes())},
                                   {"strides", encode_sizes(tensor.strides())},
                                   {"storage_offset", tagged("as_int", tensor.storage_offset())},
                                   {"device", tagged("type", "cpu")},
                                   {"layout", kStrided}};
  return tagged("name", name);
}

Json Recorder::use(const at::Tensor& tensor) {
  if (has_seen(tensor)) return tagged("name", names_.at(tensor.unsafeGetTensorImpl()).second);
  const std::string name = fresh_name("weight");
  weights_[name] = tensor.detach().to(at::kCPU, tensor.scalar_type(), false, /*copy=*/true);
  Json reference = define(tensor, name);
  graph_["inputs"].push_back(tagged("as_tensor", reference));
  signature_["input_specs"].push_back(
      tagged("buffer", {{"arg", reference}, {"buffer_name", name}, {"persistent", true}}));
  return reference;
}

Json Recorder::encode(const c10::IValue& value, const c10::TypePtr& type) {
  if (value.isNone() || (value.isTensor() && !value.toTensor().defined())) {
    return tagged("as_none", true);
  }
  if (const auto optional = type->cast<c10::OptionalType>()) {
    return encode(value, optional->getElementType());
  }
  switch (type->kind()) {
    case c10::TypeKind::ScalarTypeType:
      return tagged("as_scalar_type", schema_code(value.toScalarType()));
    case c10::TypeKind::MemoryFormatType:
      return tagged("as_memory_format", schema_code(value.toMemoryFormat()));
    case c10::TypeKind::LayoutType:
      return tagged("as_layout", value.toLayout() == at::kStrided ? kStrided : 0);
    case c10::TypeKind::ListType: return encode_list(value.toListRef(), type->containedType(0));
    default: break;
  }
  if (value.isTensor()) return tagged("as_tensor", use(value.toTensor()));
  if (value.isBool()) return tagged("as_bool", value.toBool());
  if (value.isInt()) return tagged("as_int", value.toInt());
  if (value.isDouble()) return tagged("as_float", encode_float(value.toDouble()));
  if (value.isString()) return tagged("as_string", value.toStringRef());
  if (value.isDevice()) return tagged("as_device", tagged("type", "cpu"));
  throw Error(INGOT_UNSUPPORTED, "the module passes a " + value.tagKind() + " to an operator");
}

Json Recorder::encode_list(c10::ArrayRef<c10::IValue> items, const c10::TypePtr& element) {
  const c10::TypeKind kind = element->kind();
  Json list = Json::array();
  for (const c10::IValue& item : items) {
    Json encoded = encode(item, element);
    list.push_back(kind == c10::TypeKind::OptionalType ? encoded : encoded.front());
  }
  switch (kind) {
    case c10::TypeKind::OptionalType: return tagged("as_optional_tensors", list);
    case c10::TypeKind::TensorType: return tagged("as_tensors", list);
    case c10::TypeKind::FloatType: return tagged("as_floats", list);
    case c10::TypeKind::BoolType: return tagged("as_bools", list);
    case c10::TypeKind::IntType:
    case c10::TypeKind::SymIntType: return tagged("as_ints", list);
    default:
      throw Error(INGOT_UNSUPPORTED,
                  "the module passes a list of " + element->str() + " to an operator");
  }
}

std::string Recorder::fresh_name(const std::string& stem) {
  return stem + "#" + std::to_string(count_++);
}

}  // namespace ingot::libtorch
