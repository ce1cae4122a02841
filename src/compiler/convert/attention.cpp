// Scaled dot-product attention, and the fused layers of nn.MultiheadAttention and nn.Transformer.
#include <algorithm>
#include <cmath>

#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

// [leading..., heads, rows, columns], as the IR's four axes.
Tensor with_one_batch_axis(const Tensor& x, const Shape& leading, const Size& heads) {
  const Shape matrix = x.sizes(x.rank() - 2, x.rank());
  return x.broadcast(join(join(leading, {heads}), matrix))
      .merge_axes(0, static_cast<int>(leading.size()));
}

Size head_count(const Tensor& x) {
  return x.rank() > 2 ? x.size(-3) : 1;
}

Shape leading_shape(const Tensors& operands) {
  Tensors stubs;
  for (const Tensor& x : operands) {
    if (x) stubs.push_back(x.full(x.sizes(0, std::max(x.rank() - 3, 0)), 0));
  }
  return broadcast_shape(stubs);
}

Tensor attend(Tensor q, const Tensor& k, const Tensor& v, Tensor mask, const Operand& scale_given,
              bool causal) {
  double scale = scale_given.constant().value_or(1);
  if (scale_given.is_number() && !scale_given.constant()) {
    q = (q.widened() * q.with(to_value(q.builder(), scale_given)).to(compute_type(q.dtype())))
            .to(q.dtype());
  } else if (!scale_given.is_number() && q.size(-1).is_constant()) {
    scale = 1 / std::sqrt(std::max<double>(q.size(-1).value(), 1));
  } else if (!scale_given.is_number()) {
    q = (q.widened() / q.widened().scalar_size(q.size(-1)).sqrt()).to(q.dtype());
  }

  const Shape leading = leading_shape({q, k, v, mask});
  const Size groups = head_count(k) == 1 ? head_count(v) : head_count(k);
  const Size heads = head_count(q) == 1 ? groups : head_count(q);
  if (mask && mask.dtype() != DType::kBool) mask = mask.to(q.dtype());
  if (mask)
    mask = with_one_batch_axis(mask.rank() < 2 ? mask.flatten().unsqueeze(0) : mask, leading,
                               head_count(mask));
  const Tensor result = q.with(q.builder().attention(
      with_one_batch_axis(q, leading, heads).value(),
      with_one_batch_axis(k, leading, groups).value(),
      with_one_batch_axis(v, leading, groups).value(), mask.value(), scale, causal));
  const bool has_heads = std::max({q.rank(), k.rank(), v.rank()}) > 2;
  return result.reshape_axes(0, 2, has_heads ? join(leading, {heads}) : Shape());
}

Tensors scaled_dot_product(Call& c) {
  c.ignore({"enable_gqa", "compute_log_sumexp", "return_debug_mask"});
  if (c.real("dropout_p", 0) != 0) refuse("with dropout it draws from PyTorch's random generator");
  const Tensor q = c.tensor("query");
  if (q.dtype() != c.tensor("key").dtype() || q.dtype() != c.tensor("value").dtype()) {
    refuse("its query, key and value differ in dtype");
  }
  const Tensor mask = c.optional_tensor(c.has("attn_bias") ? "attn_bias" : "attn_mask");
  return {
      attend(q, c.tensor("key"), c.tensor("value"), mask, c.operand("scale"), c.flag("is_causal"))};
}

// The fused layers take any value but zero to mean "hidden". Gives what stays visible.
Tensor visible_keys(Call& c) {
  constexpr int64_t kPaddingMask = 1;
  const int64_t type = c.integer("mask_type", 0);
  if (!c.has("mask")) return {};
  const Tensor visible = c.tensor("mask") == 0;
  return type == kPaddingMask && visible.rank() == 2 ? visible.reshape_axes(1, 1, {1, 1}) : visible;
}

struct Projections {
  Tensor q;
  Tensor k;
  Tensor v;
};

// Each as [batch, heads, length, width]. Self-attention takes one product for all three.
Projections project(Call& c, const Tensors& inputs, const Size& heads) {
  const Size width = c.size("embed_dim");
  const Tensor weight = c.tensor("qkv_weight");
  const Tensor bias = c.tensor("qkv_bias");
  const bool is_shared =
      inputs[0].value() == inputs[1].value() && inputs[1].value() == inputs[2].value();
  const Tensor all = is_shared ? linear(inputs[0], weight, bias) : Tensor();
  const auto part = [&](int i) {
    const Size start = width * i;
    const Tensor x =
        is_shared ? all.slice(-1, start, width)
                  : linear(inputs[i], weight.slice(0, start, width), bias.slice(0, start, width));
    return x.reshape_axes(2, 3, {heads, floor_div(width, heads)}).transpose(1, 2);
  };
  return {part(0), part(1), part(2)};
}

Tensor attend_and_project(Call& c, const Projections& heads, const Tensor& visible) {
  const Tensor mixed = attend(heads.q, heads.k, heads.v, visible, {}, false);
  return linear(mixed.transpose(1, 2).merge_axes(2, 4), c.tensor("proj_weight"),
                c.tensor("proj_bias"));
}

Tensors multi_head_attention(Call& c) {
  const Projections heads = project(c, {c.tensor(0), c.tensor(1), c.tensor(2)}, c.size("num_head"));
  const Tensor visible = visible_keys(c);
  const Tensor result = attend_and_project(c, heads, visible);
  const bool averages = c.flag("average_attn_weights", true);
  if (!c.flag("need_weights", true) || !c.uses_result(1)) return {result};

  Tensor scores = linear(heads.q / heads.q.scalar_size(heads.q.size(-1)).sqrt(), heads.k);
  if (visible) scores = where(visible, scores, scores.lowest());
  const Tensor weights = softmax(scores, -1);
  return {result, averages ? weights.mean({1}).squeeze(1) : weights};
}

Tensor encoder_layer(Call& c) {
  const auto norm = [&](const Tensor& x, const char* weight, const char* bias) {
    return layer_norm(x, c.tensor(weight), c.tensor(bias), c.real("eps"));
  };
  const auto attention = [&](const Tensor& x) {
    return attend_and_project(c, project(c, {x, x, x}, c.size("num_heads")), visible_keys(c));
  };
  const auto feed_forward = [&](const Tensor& x) {
    const Tensor hidden = linear(x, c.tensor("ffn_weight_1"), c.tensor("ffn_bias_1"))
                              .apply(c.flag("use_gelu") ? ScalarFn::kGelu : ScalarFn::kRelu);
    return linear(hidden, c.tensor("ffn_weight_2"), c.tensor("ffn_bias_2"));
  };
  Tensor x = c.self();
  if (c.flag("norm_first")) {
    x = x + attention(norm(x, "norm_weight_1", "norm_bias_1"));
    return x + feed_forward(norm(x, "norm_weight_2", "norm_bias_2"));
  }
  x = norm(x + attention(x), "norm_weight_1", "norm_bias_1");
  return norm(x + feed_forward(x), "norm_weight_2", "norm_bias_2");
}

}  // namespace

void add_attention_converters(ConverterTable& table) {
  table.add(
      "scaled_dot_product_attention _scaled_dot_product_attention_math "
      "_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_efficient_attention "
      "_scaled_dot_product_cudnn_attention",
      scaled_dot_product);
  table.add("_scaled_dot_product_flash_attention", [](Call& c) {
    // Its causal mask starts from the last key, and the IR's from the first.
    if (c.flag("is_causal")) {
      c.builder().require_equal(c.tensor("query").size(-2), c.tensor("key").size(-2),
                                "causal flash attention's query and key counts");
    }
    return scaled_dot_product(c);
  });
  table.add("_native_multi_head_attention", multi_head_attention);
  table.add("_transformer_encoder_layer_fwd", encoder_layer);
}

}  // namespace ingot::frontend
