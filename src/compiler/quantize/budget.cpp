// Each layer is lowered alone, to see how far that moves the outputs. Bisection then finds how many
// of the worst must be raised. Only what was measured on all the samples is accepted.
#include "compiler/quantize/budget.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error_scale.h"
#include "compiler/error.h"
#include "compiler/ir/builder.h"
#include "compiler/quantize/samples.h"
#include "compiler/quantize/weight_set.h"

namespace ingot {
namespace {

using Outputs = std::vector<std::vector<ConstantPtr>>;  // by sample

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr size_t kRankingSamples = 4;

struct Error {
  double largest = 0;  // of max|ours - reference| / max|reference|, over samples and outputs
  double squared = 0;  // relative too. It ranks layers more steadily.
  size_t worst_sample = 0;
};

Error error_of(const Constant& ours, const Constant& reference) {
  if (ours.shape != reference.shape) return {kInfinity, kInfinity};
  const std::vector<float> got = read_all(ours);
  const std::vector<float> wanted = read_all(reference);
  Error error;
  ErrorScale scale;
  double energy = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    const double want = wanted[i];
    scale.add(want, got[i] == want);
    if (std::isfinite(want)) energy += want * want;
    if (got[i] == want || (std::isnan(got[i]) && std::isnan(want))) continue;
    const double gap = std::abs(got[i] - want);
    if (!std::isfinite(gap)) return {kInfinity, kInfinity};
    error.largest = std::max(error.largest, gap);
    error.squared += gap * gap;
  }
  return error.largest == 0 ? error : Error{error.largest / scale.value(), error.squared / energy};
}

// Ingot's kernels hand a product to its epilogue unrounded, but a GPU's libraries store it first.
// So that a budget holds whichever is chosen, a further reader makes the CPU store it too.
Program with_halves_stored(Program program) {
  for (Method& method : program.methods) {
    for (Graph& graph : method.variants) {
      Builder b(graph);
      for (const NodePtr& node : std::vector(graph.nodes)) {
        if (node->op != Op::kMatMul && node->op != Op::kConv) continue;
        if (!is_half(node->results[0].dtype)) continue;
        const Value sum =
            b.reduce(node->result(), Reduction::kSum, identity_order(node->result().rank()));
        graph.outputs.push_back({fmt::format("stored {}", graph.outputs.size()), sum});
      }
    }
  }
  return program;
}

class Judge {
 public:
  Judge(const Program& reference, std::span<const Sample> samples, const CompileOptions& options)
      : samples_(samples), options_(&options) {
    run_samples(
        reference, samples, options, "measuring accuracy",
        [&](size_t, std::vector<ConstantPtr> outputs) { expected_.push_back(std::move(outputs)); });
  }

  Error error(Program program) const {
    if (options_->device.kind == INGOT_CUDA) program = with_halves_stored(std::move(program));
    Error total;
    size_t sample = 0;
    run_samples(program, samples_, *options_, "measuring accuracy",
                [&](size_t, const std::vector<ConstantPtr>& outputs) {
                  for (size_t i = 0; i < expected_[sample].size(); ++i) {
                    const Error found = error_of(*outputs[i], *expected_[sample][i]);
                    if (found.largest > total.largest) total.worst_sample = sample;
                    total.largest = std::max(total.largest, found.largest);
                    total.squared += found.squared;
                  }
                  ++sample;
                });
    return total;
  }

 private:
  std::span<const Sample> samples_;
  const CompileOptions* options_;
  Outputs expected_;
};

// A few samples to rank layers by: the worst, and others from all over. Those of a program with
// state make sense only in their order.
std::vector<Sample> ranking_samples(const Program& program, std::span<const Sample> samples,
                                    size_t worst) {
  const std::vector<const Graph*> graphs = graphs_of(program);
  const bool has_state = std::any_of(graphs.begin(), graphs.end(), [](const Graph* graph) {
    return !graph->state_updates.empty();
  });
  if (has_state || samples.size() <= kRankingSamples) return {samples.begin(), samples.end()};
  std::vector<Sample> chosen;
  chosen.reserve(kRankingSamples);
  for (size_t i = 0; i < kRankingSamples; ++i) {
    chosen.push_back(samples[(worst + i * samples.size() / kRankingSamples) % samples.size()]);
  }
  return chosen;
}

std::vector<std::string> most_sensitive_first(const Program& reference,
                                              const std::vector<Layer>& layers,
                                              const Lowering& lower,
                                              const std::vector<Sample>& samples,
                                              const CompileOptions& options) {
  const Judge judge(reference, samples, options);
  std::vector<std::string> names;
  std::map<std::string, double> errors;
  for (size_t done = 0; done < layers.size(); ++done) {
    options.progress("ranking layers", done, layers.size());
    const Layer& layer = layers[done];
    if (errors.contains(layer.name)) continue;
    NodePrecisions alone(options);
    for (const Layer& other : layers) {
      const bool is_same = other.name == layer.name || other.node->origin == layer.node->origin;
      if (!is_same) alone.lift(other.node->origin, /*keeps_halves=*/false);
    }
    names.push_back(layer.name);
    errors[layer.name] = judge.error(lower(alone)).squared;
  }
  std::stable_sort(names.begin(), names.end(),
                   [&](const auto& a, const auto& b) { return errors.at(a) > errors.at(b); });
  return names;
}

}  // namespace

NodePrecisions with_raised(std::span<const std::string> names, const std::vector<Layer>& layers,
                           const CompileOptions& options) {
  NodePrecisions precisions(options);
  for (const Layer& layer : layers) {
    if (std::find(names.begin(), names.end(), layer.name) == names.end()) continue;
    precisions.lift(layer.node->origin, /*keeps_halves=*/precisions.quantizes());
  }
  return precisions;
}

void meet_budget(const Program& reference, const std::vector<Layer>& layers, const Lowering& lower,
                 std::span<const Sample> samples, const CompileOptions& options,
                 Calibration& calibration) {
  const double allowed = calibration.max_error = quantization_of(options).max_error;
  const Judge judge(reference, samples, options);
  const auto error_with = [&](std::span<const std::string> raised) {
    return judge.error(lower(with_raised(raised, layers, options)));
  };
  const Error unaided = error_with({});
  calibration.error = unaided.largest;
  if (unaided.largest <= allowed) return;

  std::vector<std::string> names = most_sensitive_first(
      reference, layers, lower, ranking_samples(reference, samples, unaided.worst_sample), options);
  // The error does not always fall as layers are raised, so few are tried before many.
  size_t failing = 0;
  size_t passing = 0;
  for (size_t count = 1; passing == 0; count *= 2) {
    count = std::min(count, names.size());
    const double error = error_with(std::span(names).first(count)).largest;
    calibration.error = error;
    (error <= allowed ? passing : failing) = count;
    if (failing < names.size()) continue;
    raise(INGOT_UNSUPPORTED,
          "max_error: {} cannot be met: with every layer raised that is not pinned, the error is "
          "{:.3g}; allow more, or choose a wider precision",
          allowed, error);
  }
  while (passing - failing > 1) {
    const size_t count = (passing + failing) / 2;
    const double error = error_with(std::span(names).first(count)).largest;
    if (error <= allowed) calibration.error = error;
    (error <= allowed ? passing : failing) = count;
  }
  names.resize(passing);
  calibration.raised = std::move(names);
}

}  // namespace ingot
