#include "compiler/frontend/scope.h"

namespace ingot::frontend {

void Scope::bind(const Argument& name, Binding binding) {
  if (name.is_name()) bindings_[name.text] = std::move(binding);
}

void Scope::bind_fresh(const Argument& name, const Operand& value) {
  if (value.is_tensor()) {
    bind(name, {Alias(value.value, graph.meta(name.text))});
  } else if (value.is_number()) {
    bind(name, {.number = value});
  }
}

Binding& Scope::find(const Argument& name) {
  const auto found = bindings_.find(name.text);
  if (found == bindings_.end()) {
    raise(INGOT_BAD_FILE, "the program uses '{}' before it defines it", name.text);
  }
  return found->second;
}

Binding Scope::binding(const Argument& argument) {
  return argument.is_name() ? find(argument) : Binding{.number = resolve(argument)};
}

Alias& Scope::tensor(const Argument& name) {
  std::optional<Alias>& tensor = find(name).tensor;
  if (!tensor) raise(INGOT_BAD_FILE, "the program uses '{}' as a tensor, wrongly", name.text);
  return *tensor;
}

Operand Scope::resolve(const Argument& argument) {
  Operand operand;
  switch (argument.kind) {
    case Argument::Kind::kNone: break;
    case Argument::Kind::kBool: operand = Operand::of_bool(argument.integer); break;
    case Argument::Kind::kInt: operand = Operand::of_int(argument.integer); break;
    case Argument::Kind::kFloat: operand = Operand::of_float(argument.real); break;
    case Argument::Kind::kSymBool:
    case Argument::Kind::kSymInt:
    case Argument::Kind::kSymFloat: operand = find(argument).number; break;
    case Argument::Kind::kTensor: {
      Alias& alias = tensor(argument);
      operand = Operand::of_tensor(alias.read(builder));
      operand.meta = &alias.meta();
      operand.storage = &alias.storage();
      break;
    }
    case Argument::Kind::kList:
      operand.kind = Operand::Kind::kList;
      for (const Argument& item : argument.items) operand.items.push_back(resolve(item));
      break;
    default: operand.kind = Operand::Kind::kOther;
  }
  operand.source = &argument;
  return operand;
}

}  // namespace ingot::frontend
