// Appends nodes to a graph, working out their types. See ops.h for what each one means.
//
// Axes may be negative. A view that changes nothing returns its operand. Where two sizes must agree
// and are not known to, the builder adds a guard; where they are known to differ it refuses.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "compiler/ir/graph.h"

namespace ingot {

// One entry for each spatial axis.
struct WindowSpec {
  Ints strides;
  Ints dilations;
  Ints pad_before;
  Ints pad_after;
};

class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(&graph) {}

  Graph& graph() const { return *graph_; }
  void set_origin(OriginPtr origin) { origin_ = std::move(origin); }

  // Verifies and appends any node, giving it the current origin if it has none.
  const Node& add(Node node);
  Value add(Op op, std::vector<Value> inputs, TensorType result, Attributes attributes = {});

  void require_at_least_zero(const Size& size, const std::string& message);
  void require_equal(const Size& a, const Size& b, const std::string& what);

  Value input(std::string name, TensorType type);
  Value constant(ConstantPtr value);
  Value state(std::string name, ConstantPtr initial);
  Value iota(const Size& count, const Size& start = 0, const Size& step = 1);
  // A scalar is a map with no inputs, so that it fuses as a literal. One of a half type keeps a
  // float's precision, as PyTorch's Python scalars do.
  Value scalar(double value, DType dtype);
  Value integer(int64_t value, DType dtype = DType::kInt64);
  Value from_size(const Size& size);  // int64, rank 0
  Value full(const Shape& shape, double value, DType dtype);

  Value reshape(Value x, Shape shape);
  Value permute(Value x, Ints axes);
  Value transpose(Value x, int a, int b);
  Value move_axis(Value x, int from, int to);
  Value slice(Value x, int axis, const Size& start, const Size& count, const Size& step = 1);
  Value broadcast(Value x, const Shape& shape);  // adds leading axes as needed
  Value windows(Value x, int axis, const Size& length, const Size& step);
  Value unsqueeze(Value x, int axis);
  Value squeeze(Value x, int axis);

  Shape broadcast_shape(const std::vector<Value>& operands);
  // These broadcast their operands against each other, but do not promote them.
  Value map(ScalarProgram program, std::vector<Value> operands);
  Value apply(ScalarFn fn, std::vector<Value> operands);
  Value apply(ScalarFn fn, Value a, double b);
  Value cast(Value x, DType dtype);
  Value bitcast(Value x, DType dtype);

  Value concat(std::vector<Value> parts, int axis);
  Value pad(Value x, const Sizes& before, const Sizes& after, double fill);  // negative crops
  Value reduce(Value x, Reduction reduction, Ints axes);
  Value arg_reduce(Value x, Reduction reduction, int axis);
  Value scan(Value x, Reduction reduction, int axis);
  std::pair<Value, Value> sort(Value x, int axis, bool descending, const Size& count);
  // These broadcast the indices against each other, and the updates to the shape that they need.
  Value gather(Value data, std::vector<Value> indices, bool wrap_negative);
  Value scatter(Value data, Value updates, std::vector<Value> indices, Reduction reduction,
                bool wrap_negative);

  Value matmul(Value a, Value b);  // broadcasts leading axes
  // These take one to three spatial axes.
  Value conv(Value x, Value weight, WindowSpec spec, int64_t groups);
  Value pool(Value x, Reduction reduction, Ints window, WindowSpec spec);
  Value suppress(Value boxes, double threshold);

  Value softmax(Value x, int axis, bool log, bool zero_empty_rows = false);
  // `weight`, `bias` and `mask` may be unset.
  Value norm(Value x, Value weight, Value bias, double epsilon, bool centered);
  Value attention(Value q, Value k, Value v, Value mask, double scale, bool causal);
  Value ranged_attention(Value q, Value k, Value v, Value first, Value end, double scale);
  const Node& recurrent(Cell cell, bool reverse, std::vector<Value> inputs);
  Value quantized_matmul(Value a, Value codes, Value scales, Value offsets, int bits);

  void read_size(Value x, const Size& symbol);

 private:
  Graph* graph_;
  OriginPtr origin_;
};

int normalize_axis(int64_t axis, int rank);  // refuses one out of range
Ints identity_order(int rank);
Ints inverse_permutation(const Ints& axes);

}  // namespace ingot
