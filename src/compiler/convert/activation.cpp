// Activations that are not a single scalar function, softmax, and dropout.
#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

Tensor gelu(Call& c) {
  return c.self().apply(c.text("approximate") == "tanh" ? ScalarFn::kGeluTanh : ScalarFn::kGelu);
}

Tensor elu(const Tensor& x, double alpha, double scale, double input_scale) {
  const Tensor inner = input_scale == 1 ? x : x * input_scale;
  return where(x > 0, scale == 1 ? x : x * scale, inner.apply(ScalarFn::kExpm1) * (alpha * scale));
}

Tensor leaky_relu(const Tensor& x, const Term& slope) {
  return where(x > 0, x, x * slope);
}

Tensor prelu(Call& c) {
  const Tensor x = c.self();
  const Tensor slope = c.tensor("weight");
  return leaky_relu(x, slope.count() == 1 ? slope.reshape({}) : slope.along(1, x.rank()));
}

Tensor randomized_relu(Call& c) {
  if (c.flag("training")) refuse("in training mode it draws from PyTorch's random generator");
  c.ignore({"noise"});
  return leaky_relu(c.self(), (c.real("lower", 1.0 / 8) + c.real("upper", 1.0 / 3)) / 2);
}

Tensor softplus(Call& c) {
  const Tensor x = c.wide(0);
  const double beta = c.real("beta", 1);
  const Tensor scaled = beta == 1 ? x : x * beta;
  const Tensor smooth = scaled.exp().log1p();
  return where(scaled > c.real("threshold", 20), x, beta == 1 ? smooth : smooth / beta);
}

Tensor gated_linear_unit(Call& c) {
  const Tensor x = c.wide(0);
  const int axis = x.axis(c.integer("dim", -1));
  const Size half = floor_div(x.size(axis), 2);
  return x.slice(axis, 0, half) * x.slice(axis, half, half).apply(ScalarFn::kSigmoid);
}

enum class Softmax : uint8_t { kPlain, kLog, kSafe };

Tensor softmax_along_dim(Call& c) {
  const DType dtype =
      c.flag("half_to_float") ? DType::kFloat32 : c.dtype("dtype", c.self().dtype());
  const Tensor x = c.self().to(dtype).at_least_1d();
  return softmax(x, x.axis(c.integer("dim")), c.variant<Softmax>() == Softmax::kLog,
                 c.variant<Softmax>() == Softmax::kSafe);
}

Tensor dropout(Call& c) {
  c.ignore({"p"});
  if (c.flag("train", true) && c.real("p") != 0) {
    refuse("in training mode it draws from PyTorch's random generator; call eval() on the model");
  }
  return c.self();
}

}  // namespace

Tensor log_sigmoid(const Tensor& x) {
  return minimum(x, 0) - (-x.abs()).exp().log1p();
}

Tensor softmax(const Tensor& x, int axis, bool log, bool zero_empty_rows) {
  return x.with(x.builder().softmax(x.value(), axis, log, zero_empty_rows));
}

void add_activation_converters(ConverterTable& table) {
  table.add("gelu", gelu);
  table.add("relu6", [](Call& c) { return clamp(c.self(), 0, 6); });
  table.add("hardtanh",
            [](Call& c) { return clamp(c.self(), c.real("min_val", -1), c.real("max_val", 1)); });
  table.add("leaky_relu",
            [](Call& c) { return leaky_relu(c.self(), c.real("negative_slope", 0.01)); });
  table.add("prelu", prelu);
  table.add("_prelu_kernel", [](Call& c) { return leaky_relu(c.self(), c.tensor("weight")); });
  table.add("rrelu rrelu_with_noise", randomized_relu);
  table.add("elu", [](Call& c) {
    return elu(c.wide(0), c.real("alpha", 1), c.real("scale", 1), c.real("input_scale", 1));
  });
  table.add("celu",
            [](Call& c) { return elu(c.wide(0), c.real("alpha", 1), 1, 1 / c.real("alpha", 1)); });
  table.add("selu",
            [](Call& c) { return elu(c.wide(0), 1.6732632423543772, 1.0507009873554805, 1); });
  table.add("softplus", softplus);
  table.add("mish", [](Call& c) {
    const Tensor x = c.wide(0);
    return x * x.exp().log1p().apply(ScalarFn::kTanh);
  });
  table.add("log_sigmoid log_sigmoid_forward", [](Call& c) { return log_sigmoid(c.wide(0)); });
  table.add("threshold", [](Call& c) {
    const Tensor x = c.self();
    return where(x <= c.as("threshold", x.dtype()), c.stored_as("value", x.dtype()), x);
  });
  table.add("hardshrink",
            [](Call& c) { return where(c.self().abs() <= c.real("lambd", 0.5), 0, c.self()); });
  table.add("softshrink", [](Call& c) {
    const double limit = c.real("lambd", 0.5);
    return c.self() - clamp(c.self(), -limit, limit);
  });
  table.add("glu", gated_linear_unit);

  table.add("softmax _softmax special_softmax", softmax_along_dim, Softmax::kPlain);
  table.add("log_softmax _log_softmax special_log_softmax", softmax_along_dim, Softmax::kLog);
  table.add("_safe_softmax", softmax_along_dim, Softmax::kSafe);

  table.add_view("dropout feature_dropout alpha_dropout feature_alpha_dropout", dropout);
  table.add("native_dropout", [](Call& c) {
    const Tensor x = dropout(c);
    return Tensors{x, x.full(x.shape(), 1).to(DType::kBool)};
  });
}

}  // namespace ingot::frontend
