// Python's numbers: sizes, what is computed from them, item(), and assertions.
#include "compiler/convert/table.h"
#include "compiler/frontend/source.h"

namespace ingot::frontend {
namespace {

using Kind = Operand::Kind;

bool is_size(const Operand& x) {
  return (x.kind == Kind::kInt || x.kind == Kind::kBool) && !x.value;
}

bool are_sizes(Call& c) {
  return is_size(c.operand(0)) && is_size(c.operand(1));
}

std::optional<Fraction> as_fraction(const Operand& x) {
  if (is_size(x)) return Fraction{x.size};
  return x.constant() ? Fraction::from(x.real) : x.fraction;
}

Tensor as_double(Call& c, int position) {
  return c.as(position, DType::kFloat64);
}

Operand computed(const Tensor& value, std::optional<Fraction> fraction = {}) {
  Operand operand = Operand::of_computed(value.value());
  operand.fraction = std::move(fraction);
  return operand;
}

std::optional<Fraction> combine_fractions(ScalarFn fn, const std::optional<Fraction>& a,
                                          const std::optional<Fraction>& b) {
  if (!a || !b) return std::nullopt;
  switch (fn) {
    case ScalarFn::kAdd: return add(*a, *b);
    case ScalarFn::kSub: return add(*a, {-b->numerator, b->denominator, b->is_exact});
    case ScalarFn::kMul: return multiply(*a, *b);
    case ScalarFn::kDiv: return divide(*a, *b);
    default: return std::nullopt;
  }
}

Size combine_sizes(ScalarFn fn, const Size& a, const Size& b) {
  switch (fn) {
    case ScalarFn::kAdd: return a + b;
    case ScalarFn::kSub: return a - b;
    case ScalarFn::kMul: return a * b;
    case ScalarFn::kFloorDiv: return floor_div(a, b);
    case ScalarFn::kRemainder: return mod(a, b);
    case ScalarFn::kMin: return min(a, b);
    default: return max(a, b);
  }
}

Operand arithmetic(Call& c) {
  const auto fn = c.variant<ScalarFn>();
  const Operand& a = c.operand(0);
  const Operand& b = c.operand(1);
  if (are_sizes(c) && fn != ScalarFn::kDiv)
    return Operand::of_int(combine_sizes(fn, a.size, b.size));
  return computed(apply(fn, as_double(c, 0), as_double(c, 1)),
                  combine_fractions(fn, as_fraction(a), as_fraction(b)));
}

Operand raise_to_power(Call& c) {
  if (!are_sizes(c)) return computed(apply(ScalarFn::kPow, as_double(c, 0), as_double(c, 1)));
  if (const auto size = power(c.size(0), c.size(1))) return Operand::of_int(*size);
  return Operand::of_int(
      c.read_result(apply(ScalarFn::kPow, c.as(0, DType::kInt64), c.as(1, DType::kInt64))));
}

Operand shift(Call& c) {
  const auto factor = power(2, c.size(1));
  if (!factor) refuse("it shifts by an amount that is not a constant");
  return Operand::of_int(combine_sizes(c.variant<ScalarFn>(), c.size(0), *factor));
}

template <bool kSwapped>
Operand compare(Call& c) {
  const auto fn = c.variant<ScalarFn>();
  const int first = kSwapped ? 1 : 0;
  if (!are_sizes(c)) return computed(apply(fn, as_double(c, first), as_double(c, 1 - first)));
  const Size a = c.size(first);
  const Size b = c.size(1 - first);
  switch (fn) {
    case ScalarFn::kEqual: return Operand::of_bool(is_equal(a, b));
    case ScalarFn::kNotEqual: return Operand::of_bool(1 - is_equal(a, b));
    case ScalarFn::kLess: return Operand::of_bool(is_less_equal(a + 1, b));
    default: return Operand::of_bool(is_less_equal(a, b));
  }
}

Operand bitwise(Call& c) {
  const auto fn = c.variant<ScalarFn>();
  if (c.operand(0).kind != Kind::kBool || c.operand(1).kind != Kind::kBool) {
    return Operand::of_int(
        c.read_result(apply(fn, c.as(0, DType::kInt64), c.as(1, DType::kInt64))));
  }
  if (!are_sizes(c)) return computed(apply(fn, c.as(0, DType::kBool), c.as(1, DType::kBool)));
  return Operand::of_bool(fn == ScalarFn::kAnd ? min(c.size(0), c.size(1))
                                               : max(c.size(0), c.size(1)));
}

Operand negate(Call& c) {
  if (is_size(c.operand(0))) return Operand::of_int(-c.size(0));
  return computed(-as_double(c, 0),
                  combine_fractions(ScalarFn::kSub, Fraction{0}, as_fraction(c.operand(0))));
}

Operand round_to_integer(Call& c) {
  const auto fn = c.variant<ScalarFn>();
  const auto fraction = as_fraction(c.operand(0));
  if (!fraction || fn == ScalarFn::kRound) {
    return Operand::of_int(c.read_result(as_double(c, 0).apply(fn)));
  }
  if (fn == ScalarFn::kTrunc) return Operand::of_int(fraction->trunc());
  return Operand::of_int(fn == ScalarFn::kFloor ? fraction->floor() : fraction->ceil());
}

Size as_truth(Call& c, int position) {
  if (!c.operand(position).value) return c.size(position);
  return c.read_count(c.as(position, DType::kBool).reshape({}), 1);
}

Operand if_then_else(Call& c) {
  if (!is_size(c.operand(1)) || !is_size(c.operand(2))) {
    return computed(where(c.as(0, DType::kBool), as_double(c, 1), as_double(c, 2)));
  }
  return {.kind = c.operand(1).kind, .size = choose(as_truth(c, 0), c.size(1), c.size(2))};
}

Shape shape_in_pytorch(Call& c) {
  const Tensor x = c.self();
  return x.sizes(0, x.rank() - (c.operand(0).meta->dtype.is_complex ? 1 : 0));
}

Operand item(Call& c) {
  const Tensor x = c.self().reshape({});
  if (is_integer(x.dtype())) return Operand::of_int(c.read_result(x));
  return computed(is_float(x.dtype()) ? x.to(DType::kFloat64) : x);
}

void assert_true(Call& c) {
  const std::string message = c.text("assert_msg", "an assertion in the model failed");
  c.builder().require_at_least_zero(as_truth(c, 0) - 1, message);
}

void constrain_range(Call& c) {
  const Size size = c.size(0);
  const std::string message = "a size lies outside the range that the model allows it";
  if (c.has("min") || c.variant<bool>()) {
    c.builder().require_at_least_zero(size - c.size("min", 0), message);
  }
  if (c.has("max")) c.builder().require_at_least_zero(c.size("max") - size, message);
}

void add_arithmetic(ConverterTable& table) {
  const auto add = [&](std::string_view names, ConvertFn convert, ScalarFn fn = {}) {
    table.add_as(Role::kBookkeeping, names, convert, static_cast<int64_t>(fn));
  };
  add("_operator.add", arithmetic, ScalarFn::kAdd);
  add("_operator.sub", arithmetic, ScalarFn::kSub);
  add("_operator.mul", arithmetic, ScalarFn::kMul);
  add("_operator.truediv", arithmetic, ScalarFn::kDiv);
  add("_operator.floordiv", arithmetic, ScalarFn::kFloorDiv);
  add("_operator.mod", arithmetic, ScalarFn::kRemainder);
  add("torch.sym_min builtins.min", arithmetic, ScalarFn::kMin);
  add("torch.sym_max builtins.max", arithmetic, ScalarFn::kMax);
  add("_operator.pow", raise_to_power);
  add("_operator.lshift", shift, ScalarFn::kMul);
  add("_operator.rshift", shift, ScalarFn::kFloorDiv);
  add("_operator.eq", compare<false>, ScalarFn::kEqual);
  add("_operator.ne", compare<false>, ScalarFn::kNotEqual);
  add("_operator.lt", compare<false>, ScalarFn::kLess);
  add("_operator.le", compare<false>, ScalarFn::kLessEqual);
  add("_operator.gt", compare<true>, ScalarFn::kLess);
  add("_operator.ge", compare<true>, ScalarFn::kLessEqual);
  add("_operator.and_", bitwise, ScalarFn::kAnd);
  add("_operator.or_", bitwise, ScalarFn::kOr);
  add("_operator.neg", negate);
  add("_operator.pos", [](Call& c) { return c.operand(0); });
  add("_operator.abs builtins.abs", [](Call& c) {
    return is_size(c.operand(0)) ? Operand::of_int(max(c.size(0), -c.size(0)))
                                 : computed(as_double(c, 0).abs());
  });
  add("math.trunc torch.sym_int", round_to_integer, ScalarFn::kTrunc);
  add("math.floor", round_to_integer, ScalarFn::kFloor);
  add("math.ceil", round_to_integer, ScalarFn::kCeil);
  add("builtins.round", round_to_integer, ScalarFn::kRound);
  add("torch.sym_float",
      [](Call& c) { return computed(as_double(c, 0), as_fraction(c.operand(0))); });
  const auto function = [](Call& c) {
    return computed(as_double(c, 0).apply(c.variant<ScalarFn>()));
  };
  add("torch.sym_sqrt torch._sym_sqrt math.sqrt", function, ScalarFn::kSqrt);
  add("torch._sym_log2", function, ScalarFn::kLog2);
  add("torch.sym_ite", if_then_else);
  add("torch.sym_not", [](Call& c) {
    return is_size(c.operand(0)) ? Operand::of_bool(1 - c.size(0))
                                 : computed(~c.as(0, DType::kBool));
  });
  add("torch.sym_sum", [](Call& c) {
    Size total;
    for (const Size& size : c.sizes(0)) total = total + size;
    return Operand::of_int(total);
  });
}

}  // namespace

void add_number_converters(ConverterTable& table) {
  constexpr Role kRole = Role::kBookkeeping;
  add_arithmetic(table);
  table.add_as(kRole, "sym_size", [](Call& c) {
    const Shape shape = shape_in_pytorch(c);
    return Operand::of_int(shape[normalize_axis(c.integer("dim"), static_cast<int>(shape.size()))]);
  });
  table.add_as(kRole, "sym_numel",
               [](Call& c) { return Operand::of_int(element_count(shape_in_pytorch(c))); });
  table.add("item _local_scalar_dense", item);
  table.add("is_nonzero", [](Call& c) { return computed(c.as(0, DType::kBool).reshape({})); });

  table.add_as(kRole, "_assert_scalar _assert_async", assert_true);
  table.add_as(kRole, "sym_constrain_range", constrain_range, 0);
  table.add_as(kRole, "sym_constrain_range_for_size", constrain_range, 1);
  // Every dtype and shape has been checked against the export already.
  table.add_as(kRole, "_assert_tensor_metadata", [](Call& c) {
    c.ignore({0, "size", "stride", "dtype"});
  });
}

}  // namespace ingot::frontend
