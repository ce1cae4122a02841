#include "compiler/ir/ops.h"

#include <iterator>

namespace ingot {
namespace {

constexpr const char* kNames[] = {"input",
                                  "constant",
                                  "state",
                                  "iota",
                                  "reshape",
                                  "permute",
                                  "slice",
                                  "broadcast",
                                  "windows",
                                  "map",
                                  "concat",
                                  "pad",
                                  "bitcast",
                                  "reduce",
                                  "arg_reduce",
                                  "scan",
                                  "sort",
                                  "gather",
                                  "scatter",
                                  "matmul",
                                  "conv",
                                  "pool",
                                  "suppress",
                                  "softmax",
                                  "norm",
                                  "attention",
                                  "ranged_attention",
                                  "recurrent",
                                  "quantized_matmul",
                                  "read_size",
                                  "host_call",
                                  "if",
                                  "while",
                                  "custom"};
static_assert(std::size(kNames) == static_cast<size_t>(Op::kCustom) + 1);

}  // namespace

const char* name_of(Op op) {
  return kNames[static_cast<int>(op)];
}

std::optional<Op> op_named(std::string_view name) {
  for (size_t index = 0; index < std::size(kNames); ++index) {
    if (name == kNames[index]) return static_cast<Op>(index);
  }
  return std::nullopt;
}

}  // namespace ingot
