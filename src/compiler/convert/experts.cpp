// The grouped product of mixture-of-experts layers.
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

// Rows of x [S, K] come sorted by expert, and `offs` says where each expert's rows end. Each count
// is read at run time, so a row meets only its own expert's weight [K, N].
Tensor grouped_product(Call& c) {
  const Tensor x = c.self();
  const Tensor weights = c.tensor(1);
  if (x.rank() != 2 || weights.rank() != 3 || !weights.size(0).is_constant()) {
    refuse("it needs a matrix times a fixed number of matrices, but got {} and {}",
           to_string(x.shape()), to_string(weights.shape()));
  }
  const Tensor ends = c.as("offs", DType::kInt64);
  Tensor result = x.full({x.size(0), weights.size(2)}, 0);
  Tensor start = ends.scalar(0);
  for (int64_t expert = 0; expert < weights.size(0).value(); ++expert) {
    const Tensor end = ends.select(0, expert);
    const Tensor rows = start + x.iota(c.read_count(end - start, x.size(0)));
    const Tensor weight = weights.select(0, expert).transpose(0, 1);
    const Value product = c.builder().matmul(x.gather({rows}).value(), weight.value());
    result = result.scatter({rows}, c.wrap(product));
    start = end;
  }
  return result;
}

}  // namespace

void add_expert_converters(ConverterTable& table) {
  table.add("_grouped_mm transformers.grouped_mm_fallback", grouped_product);
}

}  // namespace ingot::frontend
