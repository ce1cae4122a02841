// A conformance case: a small graph, and how to make inputs for it.
#pragma once

#include <functional>
#include <map>
#include <ostream>
#include <string>
#include <vector>

#include "compiler/ir/builder.h"

namespace ingot::conformance {

// An element, from its flat position and a random number in [0, 1).
using Filler = std::function<double(int64_t position, double random)>;
Filler between(double low, double high);  // integer dtypes round down

using SymbolValues = std::map<std::string, int64_t>;

class Sketch : public Builder {
 public:
  explicit Sketch(Graph& graph) : Builder(graph) {}

  // The case runs with every symbol at its hint, at its least, and at an odd size between.
  Size dynamic(int64_t min, int64_t hint, int64_t max = kUnbounded);
  // By default floats are in [-2, 2), and integers are small.
  Value random(DType dtype, Shape shape, Filler filler = {});
  Value channels_last(DType dtype, Shape shape);
  Value indices(Shape shape, int64_t low, int64_t end);
  Value weights(DType dtype, const Ints& shape, double bound = 1);
  // The activation of x plus a bias along `axis`, for fusion to make an epilogue of.
  Value with_epilogue(Value x, int axis, ScalarFn activation = ScalarFn::kRelu);
  void output(Value value);

  std::vector<SymbolValues> runs() const;
  std::vector<ConstantPtr> make_inputs(const SymbolValues& values) const;

 private:
  std::vector<Symbol> symbols_;
  std::vector<Filler> fillers_;
};

Value squeeze_excite(Sketch& s, Value x, int64_t units);
Value expand_depthwise(Sketch& s, Value x, int64_t channels, int64_t window, int64_t stride);

struct Case {
  std::string name;
  std::function<void(Sketch&)> draw;
  bool also_on_older_gpus = false;
  int code_slack = 0;  // how far apart integers that were rounded from floats may be
};

inline void PrintTo(const Case& c, std::ostream* stream) {
  *stream << c.name;
}

class Cases {
 public:
  Case& add(std::string name, std::function<void(Sketch&)> draw);
  void add_each(const std::string& name, const std::vector<DType>& dtypes,
                const std::function<void(Sketch&, DType)>& draw);
  const std::vector<Case>& all() const { return cases_; }

 private:
  std::vector<Case> cases_;
};

void add_elementwise_cases(Cases& cases);
void add_indexing_cases(Cases& cases);
void add_reduction_cases(Cases& cases);
void add_decode_cases(Cases& cases);
void add_layer_cases(Cases& cases);
void add_attention_cases(Cases& cases);
void add_integer_cases(Cases& cases);

// Empty if they agree as well as their dtype allows, and otherwise where they differ.
std::string difference(const Constant& actual, const Constant& expected, int code_slack = 0);

}  // namespace ingot::conformance
