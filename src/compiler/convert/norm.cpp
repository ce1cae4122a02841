// Normalisation layers.
#include <limits>

#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

Tensor inverse_deviation(const Tensor& variance, double epsilon) {
  return 1 / (variance + epsilon).sqrt();
}

Tensor norm_last_axis(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon,
                      bool centered) {
  const bool is_mixed =
      (weight && weight.dtype() != x.dtype()) || (bias && bias.dtype() != x.dtype());
  const DType dtype = is_mixed ? compute_type(x.dtype()) : x.dtype();
  const auto vector = [&](const Tensor& t) { return t ? t.flatten().to(dtype).value() : Value(); };
  return x
      .with(x.builder().norm(x.to(dtype).value(), vector(weight), vector(bias), epsilon, centered))
      .to(x.dtype());
}

// The mean and the inverse deviation that the native_ operators also give.
Tensors with_statistics(Call& c, const Tensor& result, const Tensor& x, const Ints& axes,
                        double epsilon, const Shape& shape) {
  if (!c.uses_result(1) && !c.uses_result(2)) return {result};
  const Tensor wide = x.widened();
  const Tensor mean = wide.mean(axes);
  const Tensor scale = inverse_deviation(variance(wide, mean, axes, 0), epsilon);
  return {result, mean.reshape(shape).to(c.result_dtype(1)),
          scale.reshape(shape).to(c.result_dtype(2))};
}

Tensors trailing_axes_norm(Call& c) {
  const Tensor x = c.self();
  const bool centered = c.variant<bool>();
  const double smallest_step = x.dtype() == DType::kFloat64 ? std::numeric_limits<double>::epsilon()
                                                            : std::numeric_limits<float>::epsilon();
  const double epsilon = c.real("eps", centered ? 1e-5 : smallest_step);
  c.ignore({"cudnn_enable"});
  const int first = x.rank() - static_cast<int>(c.sizes("normalized_shape").size());
  const Tensor rows = x.merge_axes(first, x.rank());
  const Tensor result = norm_last_axis(rows, c.optional_tensor("weight"), c.optional_tensor("bias"),
                                       epsilon, centered)
                            .reshape(x.shape());
  if (!centered) return {result};
  return with_statistics(c, result, rows, {first}, epsilon,
                         join(x.sizes(0, first), Shape(x.rank() - first, 1)));
}

// For a vector with an entry for each channel.
Tensor per_channel(Call& c, const char* name, const Tensor& x) {
  return c.as(name, compute_type(x.dtype())).along(1, x.rank());
}

Tensor scale_and_shift(Call& c, const Tensor& x) {
  Tensor y = x.widened();
  if (c.has("weight")) y = y * per_channel(c, "weight", x);
  if (c.has("bias")) y = y + per_channel(c, "bias", x);
  return y.to(x.dtype());
}

Tensors group_norm(Call& c) {
  c.ignore({"N", "C", "HxW"});
  const Tensor x = c.self();
  const Size groups = c.size(c.has("num_groups") ? "num_groups" : "group");
  const double epsilon = c.real("eps", 1e-5);
  const Size group_size = floor_div(x.size(1), groups) * element_count(x.sizes(2, x.rank()));
  const Tensor rows = x.reshape({x.size(0), groups, group_size});
  const Tensor result = scale_and_shift(c, layer_norm(rows, {}, {}, epsilon).reshape(x.shape()));
  return with_statistics(c, result, rows, {2}, epsilon, {x.size(0), groups});
}

// x * scale + shift, which a later pass can fold into the layer before.
Tensor norm_by_running_statistics(Call& c) {
  c.ignore({"momentum"});
  const Tensor x = c.self();
  const DType dtype = compute_type(x.dtype());
  Tensor scale = inverse_deviation(c.as("running_var", dtype), c.real("eps"));
  if (c.has("weight")) scale = scale * c.as("weight", dtype);
  const Tensor moved = c.as("running_mean", dtype) * scale;
  const Tensor shift = c.has("bias") ? c.as("bias", dtype) - moved : -moved;
  return (x.widened() * scale.along(1, x.rank()) + shift.along(1, x.rank())).to(x.dtype());
}

// Statistics that were taken for each instance are averaged over the batch first.
Tensor updated_statistic(Call& c, const char* name, const Tensor& observed) {
  const double momentum = c.real("momentum");
  const Tensor next =
      c.as(name, observed.dtype()) * (1 - momentum) + observed.mean({0}).flatten() * momentum;
  return next.to(c.tensor(name).dtype());
}

Tensors updated_statistics(Call& c, const Ints& axes) {
  c.ignore({"momentum"});
  if (!c.has("running_mean") && !c.has("running_var")) return {};
  const Tensor x = c.self().widened();
  const Tensor mean = x.mean(axes);
  return {updated_statistic(c, "running_mean", mean),
          updated_statistic(c, "running_var", variance(x, mean, axes, 1))};
}

void write_statistics(Call& c, const Tensors& statistics) {
  if (statistics.empty()) return;
  c.write("running_mean", statistics[0]);
  c.write("running_var", statistics[1]);
}

enum class BatchNorm : uint8_t { kInPlace, kAlwaysTraining, kFunctional };

Tensors batch_norm(Call& c) {
  const Tensor x = c.self();
  const auto form = c.variant<BatchNorm>();
  Tensors results;
  Tensors statistics = {c.optional_tensor("running_mean"), c.optional_tensor("running_var")};
  if (c.flag("training", form == BatchNorm::kAlwaysTraining)) {
    Ints axes = axes_between(2, x.rank());
    axes.push_back(0);
    const Tensor wide = x.widened();
    const Tensor mean = wide.mean(axes);
    const Tensor normal =
        (wide - mean) * inverse_deviation(variance(wide, mean, axes, 0), c.real("eps"));
    results = with_statistics(c, scale_and_shift(c, normal).to(x.dtype()), x, axes, c.real("eps"),
                              {x.size(1)});
    statistics = updated_statistics(c, axes);
    if (form != BatchNorm::kFunctional) write_statistics(c, statistics);
  } else {
    results = {norm_by_running_statistics(c)};
  }

  // What is left are the empty tensors that PyTorch gives in place of statistics.
  const size_t by_products = form == BatchNorm::kFunctional ? 3 : c.result_count();
  while (results.size() < by_products)
    results.push_back(x.full({0}, 0).to(c.result_dtype(results.size())));
  if (form == BatchNorm::kFunctional)
    results.insert(results.end(), statistics.begin(), statistics.end());
  return results;
}

Tensor instance_norm(Call& c) {
  if (!c.flag("use_input_stats")) return norm_by_running_statistics(c);
  const Tensor x = c.self();
  write_statistics(c, updated_statistics(c, axes_between(2, x.rank())));
  return scale_and_shift(
      c, layer_norm(x.merge_axes(2, x.rank()), {}, {}, c.real("eps")).reshape(x.shape()));
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon) {
  return norm_last_axis(x, weight, bias, epsilon, true);
}

void add_norm_converters(ConverterTable& table) {
  table.add("layer_norm native_layer_norm", trailing_axes_norm, true);
  table.add("rms_norm _fused_rms_norm", trailing_axes_norm, false);
  table.add("group_norm native_group_norm", group_norm);
  table.add("instance_norm", instance_norm);
  table.add("batch_norm native_batch_norm _native_batch_norm_legit", batch_norm,
            BatchNorm::kInPlace);
  table.add("_native_batch_norm_legit_no_training _batch_norm_no_update", batch_norm,
            BatchNorm::kInPlace);
  table.add("_batch_norm_with_update", batch_norm, BatchNorm::kAlwaysTraining);
  table.add("_native_batch_norm_legit_functional", batch_norm, BatchNorm::kFunctional);
}

}  // namespace ingot::frontend
