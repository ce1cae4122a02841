// The seam between the compiler and a back end's compile half.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/options.h"
#include "compiler/plan/plan.h"

namespace ingot {

// How tightly a kernel needs an operand packed. Each level implies those before it.
enum class Packing : uint8_t {
  kAny,    // any strides; the order, if there is one, is only a preference
  kInner,  // the order's innermost axis is contiguous
  kRows,   // and the other axes act as one, so that TensorRef::row_pitch has a value
  kDense,
};

struct LayoutRule {
  Ints order;  // outermost first
  Packing packing = Packing::kAny;
  int64_t alignment = 1;  // for TensorRef::is_aligned; a fresh dense tensor must be able to meet it
};

// By operand. Those left out, such as an epilogue's, take any strides.
struct LayoutRules {
  std::vector<LayoutRule> inputs;
  std::vector<LayoutRule> outputs;
};

// A node whose operands have places that meet its rules. Sources other than iota, views, concat,
// bitcast and the session's own steps never become one: what they need is done by maps. No output
// overlaps an input, except that a map or an epilogue may read the very element that it writes.
struct Operation {
  Op op = Op::kMap;
  Attributes attributes;
  ScalarProgram program;  // as Node::program
  std::vector<TensorRef> inputs;
  std::vector<TensorRef> outputs;
  OriginPtr origin;

  template <typename T>
  decltype(auto) get(Key<T> key) const {
    return attributes.get(key);
  }
  int own_input_count() const;  // leaving out the epilogue's
  Size flops() const;
  std::string to_string() const;  // all that decides which kernel is best, so a tuning key

  // A map from one to the other, which casts if their dtypes differ.
  static Operation copy(const TensorRef& from, const TensorRef& to);
};

class Backend {
 public:
  virtual ~Backend() = default;

  // An engine with everything set but its plans.
  virtual CompiledEngine new_engine() = 0;

  // Whether a softmax, norm, attention, quantised matmul or integer product has a kernel. If not,
  // it is decomposed.
  virtual bool keeps_whole(const Node& composite) const = 0;
  // Whether `node`'s kernel can run its epilogue. Asked of each candidate for fusion.
  virtual bool accepts_epilogue(const Node& node) const = 0;
  // The back end's own rewrites, run before and after fusion.
  virtual Graph before_fusion(Graph graph) const { return graph; }
  virtual Graph after_fusion(Graph graph) const { return graph; }

  virtual LayoutRules layout_rules(const Node& node) const = 0;

  // The steps for each of a plan's operations, which come all at once so that candidates can be
  // compiled in parallel. Steps may use new temporaries and constants.
  virtual std::vector<std::vector<Step>> select(std::span<const Operation> operations) = 0;
};

// `target` is empty for this host's. `options` outlives the back end.
namespace cpu {
std::unique_ptr<Backend> make_backend(const CompileOptions& options, const std::string& target);
}
namespace cuda {
std::unique_ptr<Backend> make_backend(const CompileOptions& options, const std::string& target);
}

}  // namespace ingot
