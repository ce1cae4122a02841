#include "cli/batch_probe.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <span>

#include "cli/commands.h"
#include "cli/numbers.h"
#include "tasks/common/json.h"

namespace ingot::cli {
namespace {

using Tensors = std::vector<Tensor>;

constexpr int64_t kTrials = 6;
constexpr int64_t kMostProbedRows = 4;

// Another batch size may be given other kernels, which round differently.
constexpr double kFullPrecisionTolerance = 1e-4;
constexpr double kLowPrecisionTolerance = 2e-2;

double tolerance_of(const Model& model) {
  const tasks::Json report =
      tasks::Json::parse(model.asset("ingot.report").value_or("{}"), "the report");
  bool is_low = report["options"]["precision"].text("") == "tf32";
  for (const tasks::Json& layer : report["precision"]["layers"].items()) {
    is_low |= layer["precision"].text("") != "fp32" || layer["weights"].text("fp32") != "fp32";
  }
  return is_low ? kLowPrecisionTolerance : kFullPrecisionTolerance;
}

std::span<std::byte> bytes_of_row(const Tensor& tensor, int64_t row) {
  const size_t bytes = tensor.byte_count() / tensor.shape()[0];
  return {static_cast<std::byte*>(tensor.raw().data) + row * bytes, bytes};
}

Tensors row_of(const Tensors& tensors, int64_t row) {
  Tensors rows;
  for (const Tensor& tensor : tensors) {
    Tensor::Shape shape = tensor.shape();
    shape[0] = 1;
    const Tensor& copy = rows.emplace_back(tensor.dtype(), shape);
    std::ranges::copy(bytes_of_row(tensor, row), bytes_of_row(copy, 0).begin());
  }
  return rows;
}

bool have_same_bits(const Tensor& a, const Tensor& b) {
  return std::ranges::equal(bytes_of_row(a, 0), bytes_of_row(b, 0));
}

// Integers are left out, since rounding alone can change an argmax.
bool are_close(const Tensor& a, const Tensor& b, double tolerance) {
  if (a.shape() != b.shape()) return false;
  if (!is_floating(a.dtype())) return true;
  double scale = 0;
  double gap = 0;
  for (size_t index = 0; index < a.element_count(); ++index) {
    const double first = get_element(a, index);
    const double second = get_element(b, index);
    if (std::isfinite(first)) scale = std::max(scale, std::abs(first));
    gap = std::max(gap, std::abs(first - second));
  }
  return gap <= tolerance * scale;
}

class Probe {
 public:
  Probe(const Model& model, size_t method)
      : session_(model),
        index_(method),
        method_(model.method(method)),
        tolerance_(tolerance_of(model)) {}

  BatchFinding try_row(int64_t row, int64_t row_count) {
    const Tensors request = random_rows(1);
    const std::minstd_rand same_again = random_;
    const Tensors answer = answer_among_others(request, row, row_count);
    random_ = same_again;
    if (!std::ranges::equal(answer, answer_among_others(request, row, row_count), have_same_bits)) {
      return {"the model's results vary from call to call, so its rows cannot be tested"};
    }
    if (!std::ranges::equal(answer, answer_among_others(request, row, row_count), have_same_bits)) {
      return {"one row of the first axis changes the results of another", /*is_certain=*/true};
    }
    const auto is_close = [&](const Tensor& a, const Tensor& b) {
      return are_close(a, b, tolerance_);
    };
    if (!std::ranges::equal(answer, run(row_of(request, 0)), is_close)) {
      return {"a row gives other results in a batch than alone"};
    }
    return {};
  }

 private:
  // Integers are 0 or 1, which suits both an index and a mask.
  Tensors random_rows(int64_t count) {
    Tensors inputs;
    for (const ingot_tensor_info& info : method_.inputs) {
      Tensor::Shape shape(info.opt_shape, info.opt_shape + info.rank);
      shape[0] = count;
      const Tensor& input = inputs.emplace_back(static_cast<ingot_dtype>(info.dtype), shape);
      for (size_t index = 0; index < input.element_count(); ++index) {
        const double value = std::normal_distribution<double>()(random_);
        set_element(input, index, is_floating(info.dtype) ? value : static_cast<double>(value > 0));
      }
    }
    return inputs;
  }

  Tensors answer_among_others(const Tensors& request, int64_t row, int64_t row_count) {
    Tensors batch = random_rows(row_count);
    for (size_t input = 0; input < batch.size(); ++input) {
      std::ranges::copy(bytes_of_row(request[input], 0), bytes_of_row(batch[input], row).begin());
    }
    const Tensors outputs = run(std::move(batch));
    for (const Tensor& output : outputs) {
      if (output.shape()[0] != row_count) stop(INGOT_BAD_INPUT, "a result lacks a row for each");
    }
    return row_of(outputs, row);
  }

  Tensors run(Tensors inputs) {
    for (Tensor& input : inputs) input = input.to_device(session_);
    Tensors outputs = session_.run(index_, inputs);
    for (Tensor& output : outputs) output = output.to_host();
    return outputs;
  }

  Session session_;
  size_t index_;
  MethodInfo method_;
  double tolerance_;
  std::minstd_rand random_;
};

}  // namespace

BatchFinding probe_batching(const Model& model, size_t method, int64_t most_rows) {
  try {
    Probe probe(model, method);
    const int64_t row_count = std::min(most_rows, kMostProbedRows);
    for (int64_t trial = 0; trial < kTrials; ++trial) {
      BatchFinding finding = probe.try_row(trial % row_count, row_count);
      if (!finding.objection.empty()) return finding;
    }
  } catch (const Error& error) {
    return {fmt::format("its rows cannot be tested: {}", error.what())};
  }
  const auto is_fine = [](const ingot_tensor_info& info) { return is_floating(info.dtype); };
  if (std::ranges::any_of(model.method(method).outputs, is_fine)) return {};
  return {"its results are all integers, which can hide that rows mix"};
}

}  // namespace ingot::cli
