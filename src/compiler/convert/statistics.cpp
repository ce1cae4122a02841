// Variances, vector norms and distances.
#include <cmath>

#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

// Gives the mean too, which conforming drops where the operator has one result.
Tensors spread(Call& c) {
  const Tensor x = c.wide(0).at_least_1d();
  const Ints axes = reduced_axes(x, c.integers("dim"));
  const Tensor mean = x.mean(axes);
  const Tensor result =
      variance(x, mean, axes, c.real("correction", c.flag("unbiased", true) ? 1 : 0));
  Tensors results = {finish_reduction(c, c.variant<bool>() ? result.sqrt() : result, axes)};
  if (c.result_count() > 1) results.push_back(finish_reduction(c, mean, axes));
  return results;
}

Tensor norm_over_dim(Call& c, double order) {
  const DType dtype = c.dtype("dtype", c.self().dtype());
  const Tensor x = c.self().to(dtype).widened().at_least_1d();
  const Ints axes = reduced_axes(x, c.integers("dim"));
  return finish_reduction(c, vector_norm(x, order, axes), axes).to(dtype);
}

// Of the matrix norms, only Frobenius's is a vector norm.
Tensor linalg_norm(Call& c) {
  const size_t axis_count = c.has("dim") ? c.integers("dim").size() : c.self().rank();
  if (c.operand("ord").is_number() ? axis_count != 1 : c.text("ord", "fro") != "fro") {
    refuse("of the matrix norms, only Frobenius's has a converter");
  }
  return norm_over_dim(c, c.operand("ord").constant().value_or(2));
}

Tensor distance(const Tensor& differences, double order) {
  return vector_norm(differences, order, {differences.rank() - 1}).squeeze(-1);
}

// From differences, which is exact where the expansion into products would cancel.
Tensor cross_distances(Call& c) {
  c.ignore({"compute_mode"});
  return distance(c.wide(0).unsqueeze(-2) - c.wide(1).unsqueeze(-3), c.real("p", 2));
}

// Row i is paired with each later row, starting at entry starts[i] of the result.
Tensor pair_distances(Call& c) {
  const Tensor x = c.wide(0);
  const Size& rows = x.size(0);
  const Tensor ends = x.iota(rows, rows - 1, -1).scan(Reduction::kSum, 0);
  const Tensor pairs = x.iota(floor_div(rows * (rows - 1), 2));
  const Tensor first = search_sorted(ends, pairs, true);
  const Tensor second = pairs - ends.gather({first}) + pairs.scalar_size(rows);
  return distance(x.gather({first}) - x.gather({second}), c.real("p", 2));
}

Tensor cosine_similarity(Call& c) {
  const Shape shape = broadcast_shape({c.tensor(0), c.tensor(1)});
  const Tensor a = c.wide(0).broadcast(shape).at_least_1d();
  const Tensor b = c.wide(1).broadcast(shape).at_least_1d();
  const int axis = a.axis(c.integer("dim", 1));
  const auto unit = [&](const Tensor& x) {
    return x / maximum(vector_norm(x, 2, {axis}), c.real("eps", 1e-8));
  };
  return (unit(a) * unit(b)).sum({axis}).squeeze(axis);
}

Ints axes_other_than(const Tensor& x, int axis) {
  Ints axes = identity_order(x.rank());
  std::erase(axes, axis);
  return axes;
}

Tensor renorm(Call& c) {
  const Tensor x = c.wide(0);
  const double limit = c.real("maxnorm");
  const Tensor norms = vector_norm(x, c.real("p"), axes_other_than(x, x.axis(c.integer("dim"))));
  return x * where(norms > limit, limit / (norms + 1e-7), 1);
}

Tensors weight_norm(Call& c) {
  const Tensor direction = c.wide("v");
  const int64_t axis = c.integer("dim", 0);  // -1 means no axis here
  const Tensor norms =
      vector_norm(direction, 2, axes_other_than(direction, axis == -1 ? -1 : direction.axis(axis)));
  return {direction * (c.wide("g") / norms)};
}

}  // namespace

Tensor vector_norm(const Tensor& x, double order, const Ints& axes) {
  if (order == 0) return (x != 0).to(x.dtype()).sum(axes);
  if (order == 2) return x.square().sum(axes).sqrt();
  if (std::isinf(order)) return x.abs().reduce(order > 0 ? Reduction::kMax : Reduction::kMin, axes);
  return x.abs().pow(order).sum(axes).pow(1 / order);
}

Tensor variance(const Tensor& x, const Tensor& mean, const Ints& axes, double correction) {
  const Tensor squares = (x - mean).square();
  if (correction == 0) return squares.mean(axes);
  Size count = 1;
  for (const int64_t axis : axes) count = count * x.size(axis);
  return squares.sum(axes) / maximum(x.scalar_size(count) - correction, 0);
}

void add_statistics_converters(ConverterTable& table) {
  table.add("var var_mean", spread, false);
  table.add("std std_mean", spread, true);

  table.add("linalg_vector_norm", [](Call& c) { return norm_over_dim(c, c.real("ord", 2)); });
  table.add("norm frobenius_norm", [](Call& c) { return norm_over_dim(c, c.real("p", 2)); });
  table.add("linalg_norm", linalg_norm);
  table.add("renorm", renorm);
  table.add("_weight_norm _weight_norm_interface", weight_norm);

  table.add("dist",
            [](Call& c) { return distance((c.wide(0) - c.wide(1)).flatten(), c.real("p", 2)); });
  table.add("pairwise_distance", [](Call& c) {
    if (!is_float(c.common_dtype({0, 1}))) refuse("Ingot measures distances between floats only");
    const Tensor gaps = (c.wide(0) - c.wide(1) + c.real("eps", 1e-6)).at_least_1d();
    const Ints last = {gaps.rank() - 1};
    return finish_reduction(c, vector_norm(gaps, c.real("p", 2), last), last);
  });
  table.add("cdist _cdist_forward _euclidean_dist", cross_distances);
  table.add("pdist _pdist_forward", pair_distances);
  table.add("cosine_similarity", cosine_similarity);
}

}  // namespace ingot::frontend
