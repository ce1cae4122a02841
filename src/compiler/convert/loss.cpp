// Loss functions, for models that score their own predictions.
#include <numbers>

#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

// As PyTorch numbers them.
enum class LossReduction : uint8_t { kNone, kMean, kSum };

LossReduction reduction_of(Call& c) {
  return static_cast<LossReduction>(c.integer("reduction", 1));
}

Tensor total(const Tensor& x) {
  return x.flatten().sum({0}).reshape({});
}

Tensor reduced(Call& c, const Tensor& losses) {
  if (!is_float(c.self().dtype())) refuse("Ingot computes losses of floats only");
  if (reduction_of(c) == LossReduction::kNone) return losses;
  return reduction_of(c) == LossReduction::kSum ? total(losses)
                                                : losses.flatten().mean({0}).reshape({});
}

Tensor weighted(Call& c, const Tensor& losses) {
  return reduced(c, c.has("weight") ? losses * c.wide("weight") : losses);
}

Tensor error(Call& c) {
  return c.wide(0) - c.wide(1);
}

Tensor huber(const Tensor& error, double limit) {
  return where(error.abs() < limit, 0.5 * error.square(), limit * (error.abs() - 0.5 * limit));
}

// Losses over classes, which lie along axis 1, or along the only axis.
class Classification {
 public:
  Classification(Call& c, const Tensor& log_probabilities)
      : c_(c), scores_(log_probabilities), axis_(scores_.rank() > 1 ? 1 : 0) {
    weights_ = c.has("weight") ? c.wide("weight") : scores_.full({scores_.size(axis_)}, 1);
  }

  // Gives the sum of the weights too.
  Tensors of_labels(double smoothing) {
    const Shape shape = scores_.sum({axis_}).squeeze(axis_).shape();
    const Tensor given = c_.as("target", DType::kInt64).reshape(shape);
    const Tensor is_ignored = given == given.scalar_size(c_.size("ignore_index", -100));
    const Tensor labels = where(is_ignored, 0, given);
    const Tensor weights = where(is_ignored, 0, weights_.gather({labels}));
    Tensor losses = -scores_.take_along(axis_, labels.unsqueeze(axis_)).squeeze(axis_) * weights;
    if (smoothing != 0) losses = losses * (1 - smoothing) + against(uniform_share(smoothing));
    losses = where(is_ignored, 0, losses);
    const bool is_mean = reduction_of(c_) == LossReduction::kMean;
    const bool is_batched_whole = reduction_of(c_) == LossReduction::kNone && axis_ == 1;
    return {is_mean ? total(losses) / total(weights) : reduced(c_, losses),
            is_batched_whole ? losses.scalar(0) : total(weights)};
  }

  Tensor of_probabilities(double smoothing) {
    c_.ignore({"ignore_index"});
    return reduced(c_, against(c_.wide("target") * (1 - smoothing) + uniform_share(smoothing)));
  }

 private:
  Tensor uniform_share(double mass) const {
    return mass / scores_.scalar_size(scores_.size(axis_));
  }

  Tensor against(const Tensor& probabilities) const {
    return -(scores_ * probabilities * weights_.along(axis_, scores_.rank()))
                .sum({axis_})
                .squeeze(axis_);
  }

  Call& c_;
  Tensor scores_;
  int axis_;
  Tensor weights_;
};

Tensor cross_entropy(Call& c) {
  const Tensor logits = c.wide(0);
  Classification loss(c, softmax(logits, logits.rank() > 1 ? 1 : 0, true));
  const double smoothing = c.real("label_smoothing", 0);
  return is_float(c.tensor("target").dtype()) ? loss.of_probabilities(smoothing)
                                              : loss.of_labels(smoothing)[0];
}

Tensors negative_log_likelihood(Call& c) {
  Tensors results = Classification(c, c.wide(0)).of_labels(0);
  results.resize(c.result_count());
  return results;
}

Tensor binary_cross_entropy(Call& c) {
  constexpr double kLowestLog = -100;
  const Tensor x = c.wide(0);
  const Tensor target = c.wide(1);
  return weighted(
      c, (target - 1) * maximum((-x).log1p(), kLowestLog) - target * maximum(x.log(), kLowestLog));
}

Tensor binary_cross_entropy_with_logits(Call& c) {
  const Tensor x = c.wide(0);
  const Tensor target = c.wide(1);
  return weighted(c,
                  (1 - target) * x - log_sigmoid(x) * ((c.wide("pos_weight", 1) - 1) * target + 1));
}

Tensor kl_divergence(Call& c) {
  const Tensor x = c.wide(0);
  const Tensor target = c.wide(1);
  return reduced(
      c, c.flag("log_target") ? target.exp() * (target - x) : xlogy(target, target) - target * x);
}

Tensor poisson(Call& c) {
  const Tensor x = c.wide(0);
  const Tensor target = c.wide(1);
  const double epsilon = c.real("eps");
  Tensor losses = c.flag("log_input") ? x.exp() - target * x : x - target * (x + epsilon).log();
  if (c.flag("full")) {
    const Tensor stirling =
        target * target.log() - target + 0.5 * (2 * std::numbers::pi * target).log();
    losses = losses + where(target <= 1, 0, stirling);
  }
  return reduced(c, losses);
}

Tensor hinge_embedding(Call& c) {
  const Tensor x = c.wide(0);
  const Tensor target = c.wide(1);
  return reduced(
      c, where(target != 1, maximum(c.real("margin", 1) - x, 0), 0) + where(target != -1, x, 0));
}

Tensor cosine_embedding(Call& c) {
  constexpr double kEpsilon = 1e-12;
  const Tensor a = c.wide(0);
  const Tensor b = c.wide(1);
  const Tensor target = c.wide("target");
  const auto dot = [](const Tensor& x, const Tensor& y) { return (x * y).sum({-1}).squeeze(-1); };
  const Tensor cosine = dot(a, b) / ((dot(a, a) + kEpsilon) * (dot(b, b) + kEpsilon)).sqrt();
  const Tensor apart = maximum(cosine - c.real("margin", 0), 0);
  return reduced(c, where(target == 1, 1 - cosine, where(target == -1, apart, 0)));
}

Tensor triplet_margin(Call& c) {
  const auto distance = [&](int first, int second) {
    const Tensor gaps = (c.wide(first) - c.wide(second) + c.real("eps", 1e-6)).at_least_1d();
    return vector_norm(gaps, c.real("p", 2), {-1}).squeeze(-1);
  };
  const Tensor negative = c.flag("swap") ? minimum(distance(0, 2), distance(1, 2)) : distance(0, 2);
  return reduced(c, maximum(c.real("margin", 1) + distance(0, 1) - negative, 0));
}

Tensor multi_margin(Call& c) {
  const Tensor given = c.wide(0);
  const Tensor x = given.along(2 - given.rank(), 2);
  const Tensor labels = c.tensor("target").flatten().unsqueeze(1);
  Tensor margins =
      maximum(c.real("margin", 1) - x.take_along(1, labels) + x, 0).pow(c.real("p", 1));
  if (c.has("weight")) margins = margins * c.wide("weight").gather({labels});
  return reduced(c, where(x.positions(1) == labels, 0, margins).mean({1}).squeeze(1));
}

// A row's labels end at its first negative entry.
Tensors multilabel_margin(Call& c) {
  const Tensor given = c.wide(0);
  const Tensor x = given.along(2 - given.rank(), 2);
  const Tensor targets = c.tensor("target").reshape(x.shape());
  const Tensor is_label = targets.scan(Reduction::kMin, 1) >= 0;
  const Tensor labels = where(is_label, targets, 0);
  const Tensor names_class = is_label.unsqueeze(2) & (labels.unsqueeze(2) == x.iota(x.size(1)));
  const Tensor counts = is_label.unsqueeze(2) & ~names_class.reduce(Reduction::kMax, {1});
  const Tensor margins = maximum(1 - x.take_along(1, labels).unsqueeze(2) + x.unsqueeze(1), 0);
  return {reduced(c, where(counts, margins, 0).sum({1}).mean({2}).flatten())};
}

}  // namespace

void add_loss_converters(ConverterTable& table) {
  table.add("mse_loss", [](Call& c) { return reduced(c, error(c).square()); });
  table.add("l1_loss", [](Call& c) { return reduced(c, error(c).abs()); });
  table.add("huber_loss", [](Call& c) { return reduced(c, huber(error(c), c.real("delta", 1))); });
  table.add("smooth_l1_loss", [](Call& c) {
    const double beta = c.real("beta", 1);
    return reduced(c, beta == 0 ? error(c).abs() : huber(error(c), beta) / beta);
  });
  table.add("cross_entropy_loss", cross_entropy);
  table.add("nll_loss nll_loss_nd nll_loss2d nll_loss_forward nll_loss2d_forward",
            negative_log_likelihood);
  table.add("binary_cross_entropy", binary_cross_entropy);
  table.add("binary_cross_entropy_with_logits", binary_cross_entropy_with_logits);
  table.add("kl_div", kl_divergence);
  table.add("poisson_nll_loss", poisson);
  table.add("soft_margin_loss",
            [](Call& c) { return reduced(c, (-c.wide(0) * c.wide(1)).exp().log1p()); });
  table.add("margin_ranking_loss", [](Call& c) {
    return reduced(c, maximum(c.real("margin", 0) - c.wide("target") * error(c), 0));
  });
  table.add("hinge_embedding_loss", hinge_embedding);
  table.add("cosine_embedding_loss", cosine_embedding);
  table.add("triplet_margin_loss", triplet_margin);
  table.add("multi_margin_loss", multi_margin);
  table.add("multilabel_margin_loss multilabel_margin_loss_forward", multilabel_margin);
}

}  // namespace ingot::frontend
