// Converters for calls that involve complex tensors.
#include "compiler/convert/complex.h"

#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"
#include "compiler/frontend/source.h"

namespace ingot::frontend {
namespace {

bool is_complex(const Operand& operand) {
  return operand.is_tensor() && operand.meta->dtype.is_complex;
}

Operand component_of(Call& c, Operand operand, int component) {
  if (is_complex(operand)) {
    operand.value = c.wrap(operand.value).select(-1, component).value();
  } else if (operand.is_tensor() && is_float(operand.value.dtype())) {
    refuse("it mixes real and complex tensors");
  }
  for (Operand& item : operand.items) item = component_of(c, item, component);
  return operand;
}

std::vector<Operand> convert_for_reals(Call& c, std::vector<Operand> arguments) {
  return c.delegate(*ConverterTable::get().find(c.family(), false).converter, std::move(arguments));
}

// For an operator that only moves or adds up elements.
Tensor each_component(Call& c) {
  Tensors components;
  for (const int component : {0, 1}) {
    std::vector<Operand> arguments = c.arguments();
    for (Operand& argument : arguments) argument = component_of(c, argument, component);
    components.push_back(c.wrap(convert_for_reals(c, arguments).at(0).value));
  }
  return stack(components, -1);
}

// Applies to `whole` the views that led from its real part to `view`.
Tensor same_view_of(const Tensor& whole, Value real_part, Value view) {
  if (view == real_part) return whole;
  if (view.op() > Op::kBroadcast || !is_view(view.op())) refuse("it takes no complex tensors");
  const Node& step = *view.node;
  const Tensor parent = same_view_of(whole, real_part, step.inputs[0]);
  Node node = step;
  node.inputs[0] = parent.value();
  node.results[0].shape.emplace_back(2);
  if (step.op == Op::kPermute) {
    Ints axes = step.get(attr::kAxes);
    axes.push_back(view.rank());
    node.attributes.set(attr::kAxes, axes);
  }
  return whole.with(whole.builder().add(std::move(node)).result());
}

Tensors complex_view(Call& c) {
  if (!is_complex(c.operand(0)) || !c.result_is_complex()) refuse("it takes no complex tensors");
  std::vector<Operand> arguments = c.arguments();
  for (Operand& argument : arguments) {
    if (is_complex(argument)) argument = component_of(c, argument, 0);
  }
  Tensors views;
  for (const Operand& view : convert_for_reals(c, arguments)) {
    views.push_back(same_view_of(c.self(), arguments[0].value, view.value));
  }
  return views;
}

Tensor convert_tensor(Call& c) {
  if (is_complex(c.operand(0)) && c.result_is_complex()) {
    return c.wrap(convert_for_reals(c, c.arguments()).at(0).value);
  }
  c.ignore({"dtype", "other", "copy"});
  c.mark_as_copy();
  if (!is_float(c.result_dtype()))
    refuse("it converts complex numbers to {}", name_of(c.result_dtype()));
  const Complex z = Complex::argument(c, 0);
  return c.result_is_complex() ? z.stored() : z.real.to(c.result_dtype());
}

Complex operator*(const Complex& a, const Complex& b) {
  if (!b.imaginary) return {a.real * b.real, a.imaginary ? a.imaginary * b.real : Tensor()};
  if (!a.imaginary) return b * a;
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

Tensor magnitude(const Complex& z) {
  return apply(ScalarFn::kHypot, z.real, z.imaginary_or_zero());
}

Complex polar(const Tensor& length, const Tensor& angle) {
  return {length * angle.apply(ScalarFn::kCos), length * angle.apply(ScalarFn::kSin)};
}

Tensor add_or_subtract(Call& c) {
  const Complex a = Complex::argument(c, 0);
  Complex b = Complex::argument(c, 1);
  if (c.has("alpha")) b = b * Complex::argument(c, "alpha");
  const auto fn = c.variant<ScalarFn>();
  return Complex{apply(fn, a.real, b.real), apply(fn, a.imaginary_or_zero(), b.imaginary_or_zero())}
      .stored();
}

// Dividing by the magnitude twice keeps its square from overflowing.
Tensor divide(Call& c) {
  Complex a = Complex::argument(c, 0);
  const Complex b = Complex::argument(c, 1);
  const Tensor length = b.imaginary ? magnitude(b) : b.real;
  if (b.imaginary) a = a * Complex{b.real / length, -b.imaginary / length};
  return Complex{a.real / length, a.imaginary_or_zero() / length}.stored();
}

Tensor conjugate(Call& c) {
  const Complex z = Complex::argument(c, 0);
  return Complex{z.real, -z.imaginary_or_zero()}.stored();
}

void add_arithmetic(ConverterTable& table) {
  const auto add = [&](std::string_view names, ConvertFn convert, ScalarFn fn = {}) {
    table.add_for_complex(Role::kCompute, names, convert, static_cast<int64_t>(fn));
  };
  add("add", add_or_subtract, ScalarFn::kAdd);
  add("sub", add_or_subtract, ScalarFn::kSub);
  add("mul", [](Call& c) { return (Complex::argument(c, 0) * Complex::argument(c, 1)).stored(); });
  add("div", divide);
  add("conj_physical _conj_physical", conjugate);
  add("abs", [](Call& c) { return magnitude(Complex::argument(c, 0)).to(c.result_dtype()); });
  add("angle", [](Call& c) {
    const Complex z = Complex::argument(c, 0);
    return apply(ScalarFn::kAtan2, z.imaginary_or_zero(), z.real).to(c.result_dtype());
  });
  add("exp", [](Call& c) {
    const Complex z = Complex::argument(c, 0);
    return polar(z.real.exp(), z.imaginary_or_zero()).stored();
  });
  add("complex", [](Call& c) { return Complex{c.tensor(0), c.tensor(1)}.stored(); });
  add("polar", [](Call& c) { return polar(c.tensor(0), c.tensor(1)).stored(); });
  add("clone neg cat stack index index_select gather roll flip repeat sum mean cumsum",
      each_component);
}

}  // namespace

Complex Complex::argument(Call& call, Slot slot) {
  const Operand& operand = call.operand(slot);
  const DType dtype = call.result_dtype();
  if (is_complex(operand)) {
    const Tensor parts = call.as(slot, dtype);
    return {parts.select(-1, 0), parts.select(-1, 1)};
  }
  if (operand.source == nullptr || operand.source->kind != Argument::Kind::kComplex) {
    return {call.as(slot, dtype)};
  }
  const std::vector<Argument>& parts = operand.source->items;
  return {call.wrap(call.builder().scalar(parts[0].real, dtype)),
          call.wrap(call.builder().scalar(parts[1].real, dtype))};
}

Tensor Complex::imaginary_or_zero() const {
  return imaginary ? imaginary : real.full(real.shape(), 0);
}

Tensor Complex::stored() const {
  const Shape shape = broadcast_shape({real, imaginary_or_zero()});
  return stack({real.broadcast(shape), imaginary_or_zero().broadcast(shape)}, -1);
}

void add_complex_converters(ConverterTable& table) {
  add_arithmetic(table);
  table.add_for_complex(
      Role::kView,
      "alias detach lift_fresh resolve_conj resolve_neg view _unsafe_view reshape "
      "view_as reshape_as flatten unflatten squeeze unsqueeze permute transpose t mT "
      "movedim expand expand_as slice select narrow split split_with_sizes chunk unbind",
      complex_view);
  table.add_for_complex(Role::kView, "to type_as contiguous", convert_tensor);
  table.add_for_complex(Role::kCompute, "_to_copy", convert_tensor);
  table.add_for_complex(Role::kView, "view_as_real view_as_complex",
                        [](Call& c) { return c.self(); });
  const auto component = [](Call& c) { return c.self().select(-1, c.variant<int>()); };
  table.add_for_complex(Role::kView, "real", component, 0);
  table.add_for_complex(Role::kView, "imag", component, 1);
  table.add_for_complex(Role::kEntangledCopy, "conj _conj", conjugate);
}

}  // namespace ingot::frontend
