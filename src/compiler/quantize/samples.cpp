#include "compiler/quantize/samples.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/evaluate.h"

namespace ingot {
namespace {

const Method& method_of(const Sample& sample, const Program& program) {
  for (const Method& method : program.methods) {
    if (method.name == sample.method) return method;
  }
  raise(INGOT_INVALID_ARGUMENT, "calibration: there is no method '{}'", sample.method);
}

// Whether the input's first axis is the same size as the first input's.
bool is_batched(const Graph& graph, size_t input) {
  const Value value = graph.inputs[input].value;
  return value.rank() > 0 && value.size(0) == graph.inputs[0].value.size(0);
}

// The batch size to regroup a sample to, or zero to leave it: it fits, or regrouping cannot help.
int64_t wanted_batch(const Sample& sample, const Method& method) {
  const Graph& graph = method.variants.front();
  if (sample.inputs.size() != graph.inputs.size() || graph.inputs.empty() ||
      !is_batched(graph, 0)) {
    return 0;
  }
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const Ints& shape = sample.inputs[i]->shape;
    if (shape.size() != graph.inputs[i].value.rank()) return 0;
    if (is_batched(graph, i) && shape[0] != sample.inputs[0]->shape[0]) return 0;
  }
  const int64_t size = sample.inputs[0]->shape[0];
  for (const Graph& variant : method.variants) {
    const Range range = variant.inputs[0].value.size(0).range();
    if (size == 0 || (size >= range.min && size <= range.max)) return 0;
  }
  return graph.inputs[0].value.size(0).hint();
}

bool can_join(const Sample& first, const Sample& second, const Graph& graph) {
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const Constant& x = *first.inputs[i];
    const Constant& y = *second.inputs[i];
    const int skipped = is_batched(graph, i) ? 1 : 0;
    if (x.dtype != y.dtype ||
        !std::equal(x.shape.begin() + skipped, x.shape.end(), y.shape.begin() + skipped)) {
      return false;
    }
    const bool is_shared = is_batched(graph, i) || x.byte_count() == 0 ||
                           std::memcmp(x.data(), y.data(), x.byte_count()) == 0;
    if (!is_shared) return false;
  }
  return true;
}

// The last batch is filled up with the first rows.
void regroup(std::span<const Sample> run, int64_t batch, const Graph& graph,
             std::vector<Sample>& into) {
  std::vector<std::pair<const Sample*, int64_t>> rows;
  for (const Sample& sample : run) {
    for (int64_t row = 0; row < sample.inputs[0]->shape[0]; ++row) rows.emplace_back(&sample, row);
  }
  for (size_t first = 0; first < rows.size(); first += batch) {
    Sample& joined = into.emplace_back(run.front());
    for (size_t i = 0; i < joined.inputs.size(); ++i) {
      if (!is_batched(graph, i)) continue;
      Ints shape = joined.inputs[i]->shape;
      shape[0] = batch;
      const auto input = allocate_constant(joined.inputs[i]->dtype, std::move(shape));
      const size_t bytes = input->byte_count() / batch;
      for (int64_t row = 0; row < batch; ++row) {
        const auto [sample, place] = rows[(first + row) % rows.size()];
        std::copy_n(sample->inputs[i]->data() + place * bytes, bytes,
                    input->storage.get() + row * bytes);
      }
      joined.inputs[i] = input;
    }
  }
}

}  // namespace

std::vector<Sample> fit_batches(const std::vector<Sample>& samples, const Program& program) {
  std::vector<Sample> fitted;
  for (auto first = samples.begin(); first != samples.end();) {
    const Method& method = method_of(*first, program);
    const int64_t batch = wanted_batch(*first, method);
    if (batch <= 0) {
      fitted.push_back(*first++);
      continue;
    }
    const auto end = std::find_if_not(first, samples.end(), [&](const Sample& sample) {
      return sample.method == method.name && wanted_batch(sample, method) == batch &&
             can_join(*first, sample, method.variants.front());
    });
    regroup({first, end}, batch, method.variants.front(), fitted);
    first = end;
  }
  return fitted;
}

void run_samples(const Program& program, std::span<const Sample> samples,
                 const CompileOptions& options, const char* stage, const SampleReceiver& receive) {
  // Variants may differ in their outputs here, so each becomes a method.
  Program apart;
  std::multimap<std::string, size_t> graphs;
  for (const Method& method : program.methods) {
    for (const Graph& graph : method.variants) {
      graphs.emplace(method.name, apart.methods.size());
      apart.methods.push_back({fmt::format("{}/{}", method.name, apart.methods.size()), {graph}});
    }
  }
  Evaluator evaluator(apart, {.threads = options.threads}, quantization_of(options).handlers);

  for (size_t done = 0; done < samples.size(); ++done) {
    options.progress(stage, done, samples.size());
    const Sample& sample = samples[done];
    const auto [first, end] = graphs.equal_range(sample.method);
    expect(first != end, "samples of the program's methods");
    const auto found = std::find_if(first, end, [&](const auto& entry) {
      return evaluator.accepts(entry.second, sample.inputs);
    });
    const size_t graph = (found != end ? found : first)->second;
    std::vector<ConstantPtr> outputs;
    try {
      outputs = evaluator.run(graph, sample.inputs);
    } catch (const CompileError& error) {
      raise(error.code(), "calibration sample {}: {}", done, error.what());
    }
    receive(graph, std::move(outputs));
  }
}

}  // namespace ingot
