// Operators that make a tensor from numbers. Its dtype is the one that the export recorded, which
// takes PyTorch's default dtype into account. What PyTorch leaves uninitialised is zero.
#include <cmath>
#include <numbers>

#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

DType made_dtype(Call& c) {
  c.ignore({"dtype"});
  return c.result_dtype();
}

// The shape is an argument, or else that of the first tensor.
Tensor filled(Call& c) {
  c.ignore({0, "stride", "physical_layout"});
  const Shape shape = c.has("size") ? c.sizes("size") : c.self().shape();
  const DType dtype = made_dtype(c);
  const Tensor value = c.has("fill_value") ? c.stored_as("fill_value", dtype)
                                           : c.wrap(c.builder().integer(c.variant<int>(), dtype));
  return value.broadcast(shape);
}

Tensor overwritten(Call& c) {
  return c.stored_as(1, c.self().dtype()).broadcast(c.self().shape());
}

Tensor arange(Call& c) {
  const DType dtype = made_dtype(c);
  if (!is_float(c.common_dtype({"start", "end", "step"}))) {
    const Size start = c.size("start", 0);
    const Size step = c.size("step", 1);
    const Size count = max(-floor_div(start - c.size("end"), step), 0);
    return c.wrap(c.builder().iota(count, start, step)).to(dtype);
  }
  const auto number = [&](const char* name, double fallback) {
    const DType wide = is_float(dtype) ? DType::kFloat64 : DType::kInt64;
    return c.has(name) ? c.as(name, wide) : c.wrap(c.builder().scalar(fallback, wide));
  };
  const Tensor start = number("start", 0);
  return (start + start.iota(c.result_size(0)).to(start.dtype()) * number("step", 1)).to(dtype);
}

// Each half is measured from the nearer end, so that both ends are exact.
Tensor evenly_spaced(Call& c, DType dtype) {
  const Size count = c.size("steps");
  const DType wide = is_float(dtype)         ? compute_type(dtype)
                     : c.was_traced_on_gpu() ? DType::kFloat32
                                             : DType::kFloat64;
  const Tensor start = c.stored_as("start", dtype).to(wide);
  const Tensor end = c.stored_as("end", dtype).to(wide);
  const Tensor step = (end - start) / start.scalar_size(max(count - 1, 1));
  const Tensor index = start.iota(count);
  // PyTorch rounds a product and its sum once, which decides the integer that a point becomes.
  const auto walk = [&](const Tensor& from, const Tensor& steps) {
    constexpr DType kExact = DType::kFloat64;
    return (from.to(kExact) + step.to(kExact) * steps.to(kExact)).to(wide);
  };
  return where(index < index.scalar_size(max(floor_div(count, 2), 1)), walk(start, index),
               walk(end, start.iota(count, 1 - count)));
}

Tensor logspace(Call& c) {
  const DType dtype = made_dtype(c);
  if (!is_float(dtype)) refuse("rounding its powers to integers depends on the device");
  const Tensor exponents = evenly_spaced(c, dtype).to(DType::kFloat64);
  return apply(ScalarFn::kPow, c.real("base", 10), exponents).to(dtype);
}

Tensor eye(Call& c) {
  const Size rows = c.size("n");
  const Tensor columns = c.wrap(c.builder().iota(c.size("m", rows)));
  return (columns.iota(rows).unsqueeze(1) == columns).to(made_dtype(c));
}

Tensor triangle_indices(Call& c) {
  const Tensor columns = c.wrap(c.builder().iota(c.size("col")));
  const Tensor rows = columns.iota(c.size("row"), c.size("offset", 0)).unsqueeze(1);
  const Tensor counts = (c.variant<bool>() ? rows <= columns : rows >= columns).flatten();
  const Tensor flat = search_sorted(counts.to(DType::kInt64).scan(Reduction::kSum, 0),
                                    columns.iota(c.result_size(1)), true);
  const Tensor width = flat.scalar_size(max(columns.count(), 1));
  return stack({flat / width, apply(ScalarFn::kFmod, flat, width)}, 0).to(made_dtype(c));
}

Tensor cosine_window(Call& c, double alpha, double beta) {
  const Size length = c.size("window_length");
  const Tensor index = c.wrap(c.builder().iota(length)).to(DType::kFloat64);
  const Tensor period = index.scalar_size(c.flag("periodic", true) ? length : length - 1);
  const Tensor window =
      alpha - beta * (index * (2 * std::numbers::pi) / period).apply(ScalarFn::kCos);
  return where(index.scalar_size(length) == 1, 1, window).to(made_dtype(c));
}

Tensor one_hot(Call& c) {
  const Tensor x = c.self();
  Size classes = c.size("num_classes", -1);
  if (classes == -1) classes = c.read_count(x.flatten().reduce(Reduction::kMax, {0}) + 1);
  const Tensor all = x.iota(classes);
  // Looking each class up reports one that is out of range.
  return (all.gather({x}).unsqueeze(-1) == all).to(DType::kInt64);
}

}  // namespace

void add_factory_converters(ConverterTable& table) {
  table.add("empty empty_like empty_strided empty_permuted new_empty new_empty_strided", filled, 0);
  table.add("zeros zeros_like new_zeros zero full full_like new_full", filled, 0);
  table.add("ones ones_like new_ones", filled, 1);
  table.add("fill copy", overwritten);
  table.add("scalar_tensor", [](Call& c) { return c.stored_as(0, made_dtype(c)); });
  table.add("arange", arange);
  table.add("linspace", [](Call& c) { return evenly_spaced(c, made_dtype(c)).to(made_dtype(c)); });
  table.add("logspace", logspace);
  table.add("eye", eye);
  table.add("tril_indices", triangle_indices, false);
  table.add("triu_indices", triangle_indices, true);
  table.add("hann_window", [](Call& c) { return cosine_window(c, 0.5, 0.5); });
  table.add("hamming_window",
            [](Call& c) { return cosine_window(c, c.real("alpha", 0.54), c.real("beta", 0.46)); });
  table.add("one_hot", one_hot);
}

}  // namespace ingot::frontend
