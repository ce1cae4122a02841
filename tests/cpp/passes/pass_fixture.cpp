#include "passes/pass_fixture.h"

#include <algorithm>
#include <cmath>

#include "base/float16.h"
#include "compiler/error.h"
#include "compiler/evaluate.h"
#include "compiler/pipeline.h"

namespace ingot {
namespace {

class RecordingBackend : public Backend {
 public:
  CompiledEngine new_engine() override { return {}; }
  bool keeps_whole(const Node& /*composite*/) const override { return true; }
  bool accepts_epilogue(const Node& node) const override {
    return node.op == Op::kConv || node.op == Op::kMatMul;
  }

  LayoutRules layout_rules(const Node& node) const override {
    const LayoutRule pixels{{0, 2, 3, 1}, Packing::kRows};
    const LayoutRule rows{{}, Packing::kInner};
    switch (node.op) {
      case Op::kConv: return {{pixels, {{}, Packing::kDense}}, {pixels}};
      case Op::kPool: return {{pixels}, {pixels}};
      case Op::kMatMul: return {{{{}, Packing::kRows}, rows}, {{{}, Packing::kRows}}};
      case Op::kAttention: return {{rows, rows, rows}, {rows}};
      case Op::kNorm: return {{rows, rows, rows}, {rows}};
      default: return {};
    }
  }

  std::vector<std::vector<Step>> select(std::span<const Operation> operations) override {
    recorded.assign(operations.begin(), operations.end());
    return std::vector<std::vector<Step>>(operations.size());
  }

  std::vector<Operation> recorded;
};

std::string describe(Op op, const ScalarProgram& program) {
  std::string text = op == Op::kMap ? "" : name_of(op);
  for (const ScalarInstr& instr : program.instrs) {
    if (info_of(instr.fn).arity == 0) continue;
    text += (text.empty() ? "" : "+") + std::string(info_of(instr.fn).name);
  }
  return text.empty() ? "copy" : text;
}

void append_word(std::string& text, const std::string& word) {
  text += (text.empty() ? "" : " ") + word;
}

}  // namespace

void expect_close(const Constant& got, const Constant& wanted, double tolerance, double slack) {
  ASSERT_EQ(got.dtype, wanted.dtype);
  ASSERT_EQ(got.shape, wanted.shape);
  double largest = 0;
  for (int64_t i = 0; i < wanted.element_count(); ++i) {
    if (std::isfinite(wanted.element(i))) largest = std::max(largest, std::abs(wanted.element(i)));
  }
  for (int64_t i = 0; i < wanted.element_count(); ++i) {
    if (std::isnan(wanted.element(i))) {
      ASSERT_TRUE(std::isnan(got.element(i))) << "at " << i;
    } else if (got.element(i) != wanted.element(i)) {
      ASSERT_NEAR(got.element(i), wanted.element(i), tolerance * largest + slack) << "at " << i;
    }
  }
}

ConstantPtr PassTest::random(const Ints& shape, DType dtype) {
  const std::shared_ptr<Constant> constant = allocate_constant(dtype, shape);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::byte* bytes = constant->storage.get();
  for (int64_t i = 0; i < constant->element_count(); ++i) {
    const float value = uniform(generator_);
    if (dtype == DType::kFloat32) {
      reinterpret_cast<float*>(bytes)[i] = value;
    } else if (dtype == DType::kFloat16) {
      reinterpret_cast<uint16_t*>(bytes)[i] = float_to_float16(value);
    } else {
      bytes[i * size_of(dtype)] = std::byte(value > 0);
    }
  }
  return constant;
}

Value PassTest::input(const Shape& shape, DType dtype) {
  examples.push_back(random(hints(shape), dtype));
  return b.input("x" + std::to_string(examples.size()), {dtype, shape});
}

Value PassTest::input(const ConstantPtr& example) {
  const Value value = input(Shape(example->shape.begin(), example->shape.end()), example->dtype);
  examples.back() = example;
  return value;
}

Value PassTest::weight(const Ints& shape, DType dtype) {
  return b.constant(random(shape, dtype));
}

void PassTest::output(Value value) {
  graph.outputs.push_back({"y" + std::to_string(graph.outputs.size()), value});
}

Value PassTest::linear(Value x, int64_t channels) {
  const Value product = b.matmul(x, weight({channels, x.size(-1).value()}, x.dtype()));
  return add(product, weight({channels}, x.dtype()));
}

Value PassTest::conv(Value x, int64_t channels, int64_t window) {
  const Value filters = weight({channels, x.size(1).value(), window, window}, x.dtype());
  const Ints padding = {window / 2, window / 2};
  return b.conv(x, b.permute(filters, {0, 2, 3, 1}), {{1, 1}, {1, 1}, padding, padding}, 1);
}

Value PassTest::per_channel(Value image) {
  return weight({image.size(1).value(), 1, 1}, image.dtype());
}

void PassTest::expect_same_values(const Graph& other, double tolerance) const {
  const std::vector<ConstantPtr> wanted = evaluate(graph, examples, {.rewrite_limit = 0});
  const std::vector<ConstantPtr> got = evaluate(other, examples);
  ASSERT_EQ(got.size(), wanted.size());
  for (size_t i = 0; i < got.size(); ++i) expect_close(*got[i], *wanted[i], tolerance);
}

Graph PassTest::optimized(double tolerance) {
  Graph result = optimize({{{"forward", {graph}}}}, options).methods[0].variants[0];
  expect_same_values(result, tolerance);
  return result;
}

std::vector<Operation> PassTest::operations() {
  RecordingBackend backend;
  build_engine({{{"forward", {optimized()}}}}, backend, options);
  return backend.recorded;
}

std::string work_of(const Graph& graph) {
  std::string text;
  for (const NodePtr& node : graph.nodes) {
    if (node->inputs.empty() || is_view(node->op)) continue;
    append_word(text, describe(node->op, node->program));
  }
  return text;
}

std::string work_of(const std::vector<Operation>& operations) {
  std::string text;
  for (const Operation& operation : operations) {
    append_word(text, describe(operation.op, operation.program));
  }
  return text;
}

const Node& only(const Graph& graph, Op op) {
  const auto has_op = [&](const NodePtr& node) { return node->op == op; };
  expect(std::count_if(graph.nodes.begin(), graph.nodes.end(), has_op) == 1, "one such node");
  return **std::find_if(graph.nodes.begin(), graph.nodes.end(), has_op);
}

}  // namespace ingot
