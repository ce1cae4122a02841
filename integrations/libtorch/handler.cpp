// Runs a plan's host calls through PyTorch's dispatcher.
#include <ATen/ScalarOps.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "ingot/torch.hpp"
#include "tensors.h"

namespace ingot::libtorch {
namespace {

// From a name such as "aten.add.Tensor".
std::optional<c10::OperatorHandle> find_operator(const std::string& name) {
  const size_t first = name.find('.');
  const size_t last = name.rfind('.');
  if (first == last) return std::nullopt;
  const std::string overload = name.substr(last + 1);
  return c10::Dispatcher::singleton().findSchema(
      {name.substr(0, first) + "::" + name.substr(first + 1, last - first - 1),
       overload == "default" ? "" : overload});
}

// JSON has no infinity, so floats come as text. The host's locale must not matter.
double parse_float(const std::string& text) {
  if (text.ends_with("inf") || text.ends_with("nan")) return std::stod(text);
  return nlohmann::json::parse(text).get<double>();
}

at::MemoryFormat memory_format_named(const std::string& name) {
  if (name == "channels_last") return at::MemoryFormat::ChannelsLast;
  if (name == "channels_last_3d") return at::MemoryFormat::ChannelsLast3d;
  return name == "preserve_format" ? at::MemoryFormat::Preserve : at::MemoryFormat::Contiguous;
}

class HostCall {
 public:
  HostCall(const ingot_host_call& call, c10::Device device)
      : call_(call), device_(device), arguments_(nlohmann::json::parse(call.arguments)) {
    for (size_t i = 0; i < call.input_count; ++i)
      inputs_.push_back(view(call.inputs[i]).contiguous());
    for (const size_t index : arguments_.at("writes")) {
      written_.push_back(inputs_.at(index) = inputs_.at(index).clone());
    }
  }

  void run(const c10::OperatorHandle& target) {
    torch::jit::Stack stack;
    for (const c10::Argument& formal : target.schema().arguments()) {
      stack.push_back(argument(formal, stack.size()));
    }
    target.callBoxed(stack);
    for (const c10::IValue& result : stack) add_result(result);
    for (const at::Tensor& tensor : written_) add_result(tensor);
    if (results_.size() != call_.output_count) {
      throw Error(INGOT_HOST_CALL_FAILED, "expected " + std::to_string(call_.output_count) +
                                              " results, got " + std::to_string(results_.size()));
    }
    std::vector<ingot_tensor> outputs(results_.size());
    std::transform(results_.begin(), results_.end(), outputs.begin(), describe);
    check(call_.deliver(&call_, outputs.data()));
  }

 private:
  c10::IValue argument(const c10::Argument& formal, size_t position) {
    const nlohmann::json& positional = arguments_.at("args");
    const nlohmann::json& keywords = arguments_.at("kwargs");
    if (position >= positional.size() && !keywords.contains(formal.name())) {
      return formal.default_value().value();
    }
    is_written_ = formal.alias_info() != nullptr && formal.alias_info()->isWrite();
    return decode(position < positional.size() ? positional[position] : keywords[formal.name()],
                  formal.type());
  }

  c10::IValue decode(const nlohmann::json& value, c10::TypePtr type) {
    if (value.is_null()) return {};
    if (const auto optional = type->cast<c10::OptionalType>()) type = optional->getElementType();
    if (value.is_array()) {
      const c10::TypePtr element = type->expect<c10::ListType>()->getElementType();
      c10::impl::GenericList list(element);
      for (const nlohmann::json& item : value) list.push_back(decode(item, element));
      return list;
    }
    c10::IValue plain = decode_plain(value);
    if (type->kind() == c10::TypeKind::TensorType && !plain.isTensor()) {
      return at::native::wrapped_scalar_tensor(plain.toScalar());
    }
    return type->kind() == c10::TypeKind::FloatType ? plain.toScalar().toDouble() : plain;
  }

  c10::IValue decode_plain(const nlohmann::json& value) {
    if (value.is_boolean()) return value.get<bool>();
    if (value.is_number()) return value.get<int64_t>();
    if (value.is_string()) return value.get<std::string>();
    if (value.contains("float")) return parse_float(value["float"]);
    if (value.contains("complex")) {
      return c10::complex<double>(parse_float(value["complex"][0]),
                                  parse_float(value["complex"][1]));
    }
    if (value.contains("tensor")) return tensor(value);
    if (value.contains("item")) return inputs_.at(value["item"]).item();
    if (value.contains("size")) {
      const int64_t size = c10::IntArrayRef(call_.sizes, call_.size_count).at(value["size"]);
      return value.contains("as") ? c10::IValue(size != 0) : c10::IValue(size);
    }
    if (value.contains("dtype")) return scalar_type_named(value["dtype"]);
    if (value.contains("device")) return device_;
    if (value.contains("layout")) return at::kStrided;
    if (value.contains("memory_format")) return memory_format_named(value["memory_format"]);
    throw Error(INGOT_UNSUPPORTED, "only Python can pass the argument " + value.dump());
  }

  at::Tensor tensor(const nlohmann::json& value) {
    const nlohmann::json& writes = arguments_["writes"];
    if (is_written_ && std::find(writes.begin(), writes.end(), value["tensor"]) == writes.end()) {
      throw Error(INGOT_UNSUPPORTED, "it writes to an argument, which the compiler did not know");
    }
    const at::Tensor& stored = inputs_.at(value["tensor"]);
    if (!value.contains("as")) return stored;
    const c10::ScalarType type = scalar_type_named(value["as"]);
    return c10::isComplexType(type) ? at::view_as_complex(stored) : stored.view(type);
  }

  void add_result(const c10::IValue& result) {
    if (result.isList()) {
      for (const c10::IValue& item : result.toListRef()) add_result(item);
    } else if (result.isScalar()) {
      add_result(c10::scalar_to_tensor(result.toScalar()));
    } else if (result.isTensor() && result.toTensor().defined()) {
      const at::Tensor plain = result.toTensor().to(device_).resolve_conj().resolve_neg();
      results_.push_back(plain.is_complex() ? at::view_as_real(plain) : plain);
    }
  }

  const ingot_host_call& call_;
  c10::Device device_;
  nlohmann::json arguments_;
  std::vector<at::Tensor> inputs_;
  std::vector<at::Tensor> written_;
  std::vector<at::Tensor> results_;
  bool is_written_ = false;  // of the argument being decoded
};

int supports(void* /*user*/, const char* name) {
  return find_operator(name) ? 1 : 0;
}

const char* run_host_call(void* user, const ingot_host_call* call) {
  thread_local std::string failure;
  try {
    const ingot_device device = *static_cast<const ingot_device*>(user);
    if (device.kind != INGOT_CPU && call->stream != current_stream(device)) {
      return "the model must run on PyTorch's current stream";
    }
    const c10::NoGradGuard no_grad;
    HostCall(*call, device_of(device)).run(find_operator(call->name).value());
    return nullptr;
  } catch (const c10::Error& error) {
    failure = error.what_without_backtrace();
  } catch (const std::exception& error) {
    failure = error.what();
  }
  return failure.c_str();
}

}  // namespace

ingot_host_handler handler(const ingot_device* device) {
  return {supports, run_host_call, const_cast<ingot_device*>(device)};
}

}  // namespace ingot::libtorch
