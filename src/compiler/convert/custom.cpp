#include "compiler/convert/custom.h"

#include <deque>

#include "compiler/api/guarded.h"
#include "compiler/frontend/alias.h"
#include "compiler/frontend/source.h"
#include "compiler/partition/effects.h"
#include "compiler/partition/support.h"
#include "runtime/c_api.h"

namespace ingot::frontend {
namespace {

// One run of a user's converter, which owns all that its values refer to.
class CustomCall {
 public:
  explicit CustomCall(Call& call) : call_(call) {}

  ingot_value to_c(const Operand& operand) {
    if (const auto constant = operand.constant()) {
      if (operand.kind == Operand::Kind::kFloat) return {INGOT_VALUE_FLOAT, 0, *constant};
      return {operand.kind == Operand::Kind::kBool ? INGOT_VALUE_BOOL : INGOT_VALUE_INT,
              operand.size.value()};
    }
    if (operand.is_tensor() || operand.is_number()) {
      handles_.push_back(operand);
      return {operand.is_tensor() ? INGOT_VALUE_TENSOR : INGOT_VALUE_SYMBOLIC,
              static_cast<int64_t>(handles_.size())};
    }
    if (operand.kind == Operand::Kind::kNone) return {};
    if (operand.kind == Operand::Kind::kList) {
      std::vector<ingot_value>& items = lists_.emplace_back();
      for (const Operand& item : operand.items) items.push_back(to_c(item));
      return {.kind = INGOT_VALUE_LIST, .items = items.data(), .count = items.size()};
    }
    const Argument& source = *operand.source;
    if (source.kind == Argument::Kind::kString) {
      return {.kind = INGOT_VALUE_TEXT, .text = source.text.c_str()};
    }
    if (source.kind != Argument::Kind::kDType || source.dtype.foreign != nullptr) {
      refuse("it has an argument of a kind that a custom converter cannot take");
    }
    return {INGOT_VALUE_DTYPE, static_cast<int64_t>(source.dtype.stored)};
  }

  ingot_value emit(const std::string& name, const ingot_argument* arguments, size_t count) {
    SourceNode node = {.family = normal_operator(name)};  // with no target, as it has no record
    std::vector<Operand> operands;
    for (size_t i = 0; i < count; ++i) {
      if (arguments[i].name == nullptr) refuse("argument {} of {} has no name", i, node.family);
      const Operand& operand = operands.emplace_back(from_c(arguments[i].value));
      node.arguments.push_back({arguments[i].name, *operand.source});
    }
    try {
      return to_c(run_built_in(node, std::move(operands)));
    } catch (const CompileError& error) {
      refuse("its converter calls {}, but {}", node.family, error.what());
    }
  }

  Value tensor(const ingot_value& value) const {
    if (value.kind != INGOT_VALUE_TENSOR) refuse("its converter gives a non-tensor for a tensor");
    return handle(value).value;
  }

  void add_result(const ingot_value& value) {
    results_.push_back(Operand::of_tensor(tensor(value)));
  }

  // A step that fails may leave half its work behind, so it fails the whole conversion.
  template <typename Step>
  ingot_status attempt(Step step) {
    Status status = guarded(step);
    if (!status.ok() && !failure_) failure_ = status.message();
    return status.to_c();
  }

  std::vector<Operand> finish(const char* refusal) {
    if (failure_) refuse("{}", *failure_);
    if (refusal != nullptr) refuse("{}", refusal);
    if (results_.size() != call_.result_count()) {
      refuse("its converter gives {} results, where PyTorch gives {}", results_.size(),
             call_.result_count());
    }
    return std::move(results_);
  }

 private:
  const Operand& handle(const ingot_value& value) const {
    const size_t index = static_cast<size_t>(value.integer) - 1;
    if (index >= handles_.size() ||
        handles_[index].is_tensor() != (value.kind == INGOT_VALUE_TENSOR)) {
      refuse("its converter uses a handle that this call did not give it");
    }
    return handles_[index];
  }

  Operand from_c(const ingot_value& value) {
    Argument& source = sources_.emplace_back();
    Operand operand;
    switch (value.kind) {
      case INGOT_VALUE_NONE: break;
      case INGOT_VALUE_TENSOR: operand = fresh_tensor(tensor(value)); break;
      case INGOT_VALUE_SYMBOLIC: operand = handle(value); break;
      case INGOT_VALUE_BOOL: operand = Operand::of_bool(value.integer != 0 ? 1 : 0); break;
      case INGOT_VALUE_INT: operand = Operand::of_int(value.integer); break;
      case INGOT_VALUE_FLOAT: operand = Operand::of_float(value.real); break;
      case INGOT_VALUE_TEXT:
        if (value.text == nullptr) refuse("its converter passes NULL as text");
        source = {.kind = Argument::Kind::kString, .text = value.text};
        operand.kind = Operand::Kind::kOther;
        break;
      case INGOT_VALUE_DTYPE:
        if (value.integer < 0 || value.integer >= kDTypeCount) {
          refuse("its converter passes the unknown dtype {}", value.integer);
        }
        source = {.kind = Argument::Kind::kDType, .dtype = {static_cast<DType>(value.integer)}};
        operand.kind = Operand::Kind::kOther;
        break;
      case INGOT_VALUE_LIST:
        if (value.items == nullptr && value.count > 0) refuse("its converter passes a NULL list");
        operand.kind = Operand::Kind::kList;
        for (size_t i = 0; i < value.count; ++i) operand.items.push_back(from_c(value.items[i]));
        break;
      default: refuse("its converter passes a value of the unknown kind {}", value.kind);
    }
    operand.source = &source;
    return operand;
  }

  // Nothing here is written to, so each tensor can have a storage of its own.
  Operand fresh_tensor(Value value) {
    Operand operand = Operand::of_tensor(value);
    operand.meta = &metas_.emplace_back(TensorMeta{.dtype = {value.dtype()}});
    operand.storage = &aliases_.emplace_back(value, *operand.meta).storage();
    return operand;
  }

  Operand run_built_in(const SourceNode& node, std::vector<Operand> operands) {
    const Converter* converter = ConverterTable::get().find(node.family, false).converter;
    if (converter == nullptr) refuse("that is not among Ingot's operators");
    if (out_of_place_family(node.family) != node.family) refuse("that works in place");
    if (depends_on_strides(node)) refuse("that depends on strides");
    const SourceGraph no_records;
    Call call(call_.builder(), call_.symbols(), no_records, node, std::move(operands),
              converter->variant);
    std::vector<Operand> results = converter->convert(call);
    call.finish(results);
    if (!call.writes().empty()) refuse("that writes to an argument");
    return results.empty() ? Operand() : results[0];
  }

  Call& call_;
  std::vector<Operand> handles_;  // numbered from one
  std::vector<Operand> results_;
  std::optional<std::string> failure_;
  std::deque<std::vector<ingot_value>> lists_;
  std::deque<Argument> sources_;
  std::deque<TensorMeta> metas_;
  std::deque<Alias> aliases_;
};

CustomCall& unwrap(ingot_call* call) {
  return *reinterpret_cast<CustomCall*>(call);
}

}  // namespace

std::vector<Operand> CustomConverter::convert(Call& call, const SourceNode& node) const {
  CustomCall custom(call);
  std::vector<ingot_argument> arguments;
  arguments.reserve(node.arguments.size());
  for (const NamedArgument& argument : node.arguments) {
    const int position = static_cast<int>(arguments.size());
    arguments.push_back({argument.name.c_str(), custom.to_c(call.operand(position))});
  }
  return custom.finish(
      callback(user, reinterpret_cast<ingot_call*>(&custom), arguments.data(), arguments.size()));
}

}  // namespace ingot::frontend

ingot_status ingot_call_emit(ingot_call* call, const char* name, const ingot_argument* arguments,
                             size_t count, ingot_value* result) {
  INGOT_REQUIRE(call != nullptr && name != nullptr && result != nullptr);
  INGOT_REQUIRE(arguments != nullptr || count == 0);
  auto& custom = ingot::frontend::unwrap(call);
  return custom.attempt([&] { *result = custom.emit(name, arguments, count); });
}

ingot_status ingot_call_describe(ingot_call* call, const ingot_value* tensor, ingot_tensor* type) {
  INGOT_REQUIRE(call != nullptr && tensor != nullptr && type != nullptr);
  auto& custom = ingot::frontend::unwrap(call);
  return custom.attempt([&] {
    const ingot::Value value = custom.tensor(*tensor);
    if (value.rank() > INGOT_MAX_RANK) ingot::refuse("it needs more than {} axes", INGOT_MAX_RANK);
    *type = {};
    type->dtype = static_cast<int32_t>(value.dtype());
    type->rank = value.rank();
    for (int axis = 0; axis < type->rank; ++axis) {
      type->shape[axis] = value.size(axis).is_constant() ? value.size(axis).value() : -1;
    }
  });
}

ingot_status ingot_call_add_result(ingot_call* call, const ingot_value* tensor) {
  INGOT_REQUIRE(call != nullptr && tensor != nullptr);
  auto& custom = ingot::frontend::unwrap(call);
  return custom.attempt([&] { custom.add_result(*tensor); });
}
