// Random graphs, compiled whole, against the same graphs run one node at a time. That leaves the
// reference with nothing to fuse, share or overwrite. INGOT_RANDOM_GRAPHS sets how many.
#include <algorithm>
#include <cstdlib>
#include <unordered_map>

#include "compiler/evaluate.h"
#include "compiler/pipeline.h"
#include "passes/pass_fixture.h"

namespace ingot {
namespace {

using enum ScalarFn;
using Tensors = std::vector<ConstantPtr>;

constexpr int kNodes = 30;
constexpr int64_t kMaxElements = 4000;
constexpr int64_t kSymbolValue = 5;

Shape at_hints(const Shape& shape) {
  const Ints sizes = hints(shape);
  return {sizes.begin(), sizes.end()};
}

Tensors run_node_by_node(const Graph& graph, const Tensors& inputs) {
  std::unordered_map<Value, ConstantPtr> values;
  for (int i = 0; i < inputs.size(); ++i) values[graph.inputs[i].value] = inputs[i];
  for (const NodePtr& node : graph.nodes) {
    if (node->op == Op::kInput) continue;
    Graph alone;
    Builder b(alone);
    Node copy = *node;
    for (Value& input : copy.inputs) input = b.constant(values.at(input));
    copy.results[0].shape = at_hints(copy.results[0].shape);
    for (const auto& [name, value] : node->attributes.entries()) {
      if (const auto* sizes = std::get_if<Sizes>(&value))
        copy.attributes.set(name, at_hints(*sizes));
    }
    alone.outputs = {{"y", b.add(std::move(copy)).result()}};
    values[node->result()] = evaluate(alone, {}, {.threads = 1, .rewrite_limit = 0})[0];
  }
  Tensors outputs;
  for (const GraphOutput& output : graph.outputs) outputs.push_back(values.at(output.value));
  return outputs;
}

class Generator {
 public:
  explicit Generator(int seed) : random_(seed) {
    Shape shape;
    for (int rank = 2 + below(3); rank > 0; --rank)
      shape.emplace_back(std::array{1, 2, 4, 8}[below(4)]);
    if (below(2) == 0) shape[below(shape.size())] = Size(Symbol{"n", {2, 9}, kSymbolValue});
    for (const char* name : {"a", "b"}) {
      values_.push_back(b_.input(name, {DType::kFloat32, shape}));
      inputs.push_back(numbers(hints(shape)));
    }
    while (values_.size() < kNodes) {
      const Value value = below(2) == 0 ? view(pick()) : work(pick());
      if (value && element_count(value.shape()).hint() <= kMaxElements) values_.push_back(value);
    }
    // The first two can be the next turn's inputs.
    for (const Value value : {like(values_[0]), like(values_[0]), values_.back(), pick(), pick()}) {
      graph.outputs.push_back({"y" + std::to_string(graph.outputs.size()), value});
    }
  }

  Graph graph;
  Tensors inputs;

 private:
  int below(size_t count) { return static_cast<int>(random_() % count); }

  ConstantPtr numbers(const Ints& shape) {
    const std::shared_ptr<Constant> constant = allocate_constant(DType::kFloat32, shape);
    std::generate_n(reinterpret_cast<float*>(constant->storage.get()), constant->element_count(),
                    [&] { return static_cast<float>(below(9) - 4) / 4; });
    return constant;
  }

  Value pick() { return values_[values_.size() - 1 - below(below(3) == 0 ? values_.size() : 2)]; }

  // One that has the shape of `x`, or differs along `axis`.
  Value like(Value x, int axis = -1) {
    std::vector<Value> found;
    for (const Value value : values_) {
      Shape shape = value.shape();
      if (axis >= 0 && axis < shape.size()) shape[axis] = x.size(axis);
      if (shape == x.shape()) found.push_back(value);
    }
    return found[below(found.size())];
  }

  Value view(Value x) {
    const int axis = below(x.rank());
    const Size& size = x.size(axis);
    Shape shape = x.shape();
    switch (below(7)) {
      case 0: return b_.transpose(x, axis, below(x.rank()));
      case 1: return known_less(1, size) ? b_.slice(x, axis, below(2), size - 1) : Value{};
      case 2: return b_.slice(x, axis, 0, ceil_div(size, 2), 2);
      case 3:
        if (axis == 0) return {};
        shape[axis - 1] = shape[axis - 1] * size;
        shape.erase(shape.begin() + axis);
        return b_.reshape(x, shape);
      case 4:
        if (x.rank() > 4 || !is_multiple_of(size, 2)) return {};
        shape[axis] = floor_div(size, 2);
        shape.insert(shape.begin() + axis + below(2), 2);
        return b_.reshape(x, shape);
      case 5:
        shape.insert(shape.begin() + axis, 1 + below(2));
        return x.rank() > 4 ? Value{} : b_.broadcast(b_.unsqueeze(x, axis), shape);
      default: return x.rank() < 5 && known_less(1, size) ? b_.windows(x, axis, 2, 1) : Value{};
    }
  }

  Value work(Value x) {
    const int axis = below(x.rank());
    switch (below(9)) {
      case 0: return b_.apply(below(2) == 0 ? kAdd : kMax, {x, like(x)});
      case 1: return b_.apply(kSin, {x});
      case 2: return b_.apply(kSub, {x, b_.reduce(like(x), Reduction::kMax, {axis})});
      case 3: return b_.concat({x, like(x, axis), like(x, axis)}, axis);
      case 4: return b_.concat({like(x, axis), x}, axis);
      case 5: {
        const Value data = b_.move_axis(x, axis, 0);
        const Value row = b_.slice(b_.move_axis(like(x), axis, 0), 0, data.size(0) - 1, 1);
        const Reduction reduction = below(2) == 0 ? Reduction::kNone : Reduction::kSum;
        return b_.move_axis(b_.scatter(data, row, {b_.iota(1)}, reduction, false), 0, axis);
      }
      case 6: {
        Ints shape(x.rank(), 1);
        if (x.size(axis).is_constant()) shape[axis] = x.size(axis).value();
        return b_.apply(below(2) == 0 ? kAdd : kMul, {x, b_.constant(numbers(shape))});
      }
      default: return layer(x);
    }
  }

  Value layer(Value x) {
    if (x.rank() == 4 && x.size(1).is_constant() && below(2) == 0) {
      const Value weight = b_.constant(numbers({8, 3, 3, x.size(1).value()}));
      return b_.conv(x, weight, {{1, 1}, {1, 1}, {1, 1}, {1, 1}}, 1);
    }
    if (x.rank() < 2 || !x.size(-1).is_constant()) return b_.softmax(x, 0, false);
    return b_.matmul(x, b_.constant(numbers({8, x.size(-1).value()})));
  }

  std::mt19937 random_;
  Builder b_{graph};
  std::vector<Value> values_;
};

// Runs `body` twice, the second time on its first two results. These overwrite its inputs.
Graph looped_twice(Graph body) {
  const TensorType type = body.inputs[0].value.type();
  const TensorType counter{DType::kInt64, {}};
  Builder in_body(body);
  const Value turns = in_body.input("turns", counter);
  body.outputs.resize(2);
  body.outputs.push_back({"turns", in_body.apply(kAdd, turns, 1)});

  Graph condition;
  Builder in_condition(condition);
  for (const char* name : {"a", "b"}) in_condition.input(name, type);
  condition.outputs = {
      {"more", in_condition.apply(kLess, in_condition.input("turns", counter), 2)}};

  Graph graph;
  Builder b(graph);
  const Node& loop = b.add(Node{
      .op = Op::kWhile,
      .inputs = {b.input("a", type), b.input("b", type), b.integer(0)},
      .results = {type, type, counter},
      .bodies = {std::make_shared<const Graph>(condition), std::make_shared<const Graph>(body)}});
  graph.outputs = {{"a", loop.result(0)}, {"b", loop.result(1)}};
  return graph;
}

void expect_results(const Graph& graph, const Tensors& inputs, const Tensors& wanted) {
  const CompileOptions options = {.threads = 1};
  const Graph optimized = optimize({{{"forward", {graph}}}}, options).methods[0].variants[0];
  for (const Graph* form : {&graph, &optimized}) {
    const Tensors got = evaluate(*form, inputs, options);
    for (size_t i = 0; i < got.size(); ++i) expect_close(*got[i], *wanted[i], 1e-3, 1e-4);
  }
}

TEST(RandomGraphs, MatchOneNodeAtATime) {
  const char* count = std::getenv("INGOT_RANDOM_GRAPHS");
  for (int seed = 0; seed < (count != nullptr ? std::stoi(count) : 200); ++seed) {
    const Generator generated(seed);
    const Tensors first = run_node_by_node(generated.graph, generated.inputs);
    expect_results(generated.graph, generated.inputs, first);
    expect_results(looped_twice(generated.graph), generated.inputs,
                   run_node_by_node(generated.graph, {first[0], first[1]}));
    ASSERT_FALSE(HasFailure()) << "seed " << seed << "\n" << to_string(generated.graph);
  }
}

}  // namespace
}  // namespace ingot
