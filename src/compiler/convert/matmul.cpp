// Products of matrices and vectors.
#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

// beta * self + alpha * product, where a beta of zero ignores self's NaNs.
Tensor add_product(Call& c, const Tensor& product) {
  const auto is = [&](const char* name, double value) {
    return c.has(name) ? c.operand(name).constant() == value : value == 1;
  };
  if (is("alpha", 1) && is("beta", 1)) return product + c.as(0, product.dtype());
  const DType wide = compute_type(product.dtype());
  const Tensor self = c.as(0, wide);
  const Tensor scaled =
      is("alpha", 1) ? product.widened() : product.widened() * c.as("alpha", wide);
  if (is("beta", 0)) return scaled.to(product.dtype());
  return (scaled + (is("beta", 1) ? self : self * c.as("beta", wide))).to(product.dtype());
}

Tensor outer(Call& c, int first) {
  const DType dtype = c.common_dtype({0, first, first + 1});
  return c.as(first, dtype).unsqueeze(1) * c.as(first + 1, dtype);
}

Tensor summed_batch_product(Call& c) {
  const Tensor a = c.tensor(1).move_axis(0, 1).merge_axes(1, 3);
  return add_product(c, matmul(a, c.tensor(2).merge_axes(0, 2)));
}

Tensor inner(Call& c) {
  const Tensor a = c.tensor(0);
  const Tensor b = c.tensor(1);
  if (a.rank() == 0 || b.rank() == 0) return a * b;
  return linear(a, b.merge_axes(0, b.rank() - 1))
      .reshape(join(a.sizes(0, a.rank() - 1), b.sizes(0, b.rank() - 1)));
}

Tensor bilinear(Call& c) {
  const Tensor weight = c.tensor("weight");
  const Tensor second = c.tensor(1);
  const Tensor partial = linear(second, weight.merge_axes(0, 2))
                             .reshape_axes(second.rank() - 1, second.rank(), weight.sizes(0, 2));
  const Tensor result =
      (partial.widened() * c.tensor(0).widened().unsqueeze(-2)).sum({-1}).squeeze(-1);
  return (c.has("bias") ? result + c.tensor("bias").widened() : result).to(weight.dtype());
}

Tensor kronecker(Call& c) {
  const DType dtype = c.common_dtype({0, 1});
  const Tensor a = c.as(0, dtype);
  const Tensor b = c.as(1, dtype);
  Shape outer_sizes;
  Shape inner_sizes;
  Shape shape;
  for (int back = std::max(a.rank(), b.rank()); back > 0; --back) {
    const Size outer_size = back <= a.rank() ? a.size(-back) : 1;
    const Size inner_size = back <= b.rank() ? b.size(-back) : 1;
    outer_sizes = join(outer_sizes, {outer_size, 1});
    inner_sizes = join(inner_sizes, {1, inner_size});
    shape.push_back(outer_size * inner_size);
  }
  return (a.reshape(outer_sizes) * b.reshape(inner_sizes)).reshape(shape);
}

// torch.cross takes the first axis of size 3 by default, and linalg.cross the last.
Tensor cross(Call& c) {
  const Tensor a = c.tensor(0).widened();
  const Tensor b = c.tensor(1).widened();
  int axis = c.variant<bool>() ? -1 : 0;
  while (!c.variant<bool>() && !c.has("dim") && a.size(axis) != 3) ++axis;
  axis = a.axis(c.integer("dim", axis));
  const auto turned = [&](const Tensor& x, int by) {
    return concat({x.slice(axis, by, 3 - by), x.slice(axis, 0, by)}, axis);
  };
  return (turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1)).to(c.self().dtype());
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (a.rank() == 1) return matmul(a.unsqueeze(0), b).squeeze(b.rank() == 1 ? -1 : -2);
  if (b.rank() == 1) return matmul(a, b.unsqueeze(1)).squeeze(-1);
  if (a.dtype() != b.dtype()) refuse("its operands differ in dtype");
  return a.with(a.builder().matmul(a.value(), b.transpose(-1, -2).value())).to(a.dtype());
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (x.rank() == 1) return linear(x.unsqueeze(0), weight, bias).squeeze(0);
  if (x.dtype() != weight.dtype()) refuse("its operands differ in dtype");
  const Tensor product = weight.rank() == 1
                             ? matmul(x, weight)
                             : x.with(x.builder().matmul(x.value(), weight.value())).to(x.dtype());
  return bias ? product + bias.to(x.dtype()) : product;
}

void add_matmul_converters(ConverterTable& table) {
  table.add("matmul linalg_matmul mm bmm mv dot vdot",
            [](Call& c) { return matmul(c.tensor(0), c.tensor(1)); });
  table.add("linear", [](Call& c) {
    return linear(c.self(), c.tensor("weight"), c.optional_tensor("bias"));
  });
  table.add("addmm addmv baddbmm",
            [](Call& c) { return add_product(c, matmul(c.tensor(1), c.tensor(2))); });
  table.add("addbmm", summed_batch_product);
  table.add("addr", [](Call& c) { return add_product(c, outer(c, 1)); });
  table.add("outer ger", [](Call& c) { return outer(c, 0); });
  table.add("inner", inner);
  table.add("linalg_vecdot", [](Call& c) {
    const Tensor products = c.wide(0) * c.wide(1);
    const int axis = products.axis(c.integer("dim", -1));
    return products.sum({axis}).squeeze(axis);
  });
  table.add("bilinear", bilinear);
  table.add("kron", kronecker);
  table.add("cross", cross, false);
  table.add("linalg_cross", cross, true);
}

}  // namespace ingot::frontend
