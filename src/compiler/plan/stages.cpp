#include "compiler/plan/stages.h"

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "compiler/error.h"

namespace ingot {
namespace {

// The symbol, if `size` is a multiple of one plus a constant.
const Symbol* lone_symbol(const Size& size) {
  const auto terms = size.terms();
  if (terms.size() != 1 || terms[0].factors.size() != 1) return nullptr;
  const SizeAtom& atom = *terms[0].factors[0];
  return atom.kind == SizeAtom::Kind::kSymbol ? &atom.symbol : nullptr;
}

class StageFinder {
 public:
  explicit StageFinder(const Plan& plan) {
    stages_.guards = plan.guards;
    for (uint32_t index = 0; index < plan.inputs.size(); ++index) {
      define_from_shape(plan.inputs[index].tensor.shape, 0, index);
    }
    for (const Step& step : plan.steps) {
      uint32_t stage = 0;
      if (step.kind == StepKind::kReadSize) stage = add_read(step);
      if (step.kind == StepKind::kHostCall) stage = add_host_call(step);
      stages_.defined_by_step.push_back(stage);
    }
  }

  Stages take() { return std::move(stages_); }

 private:
  bool define(const Size& size, uint32_t stage, uint32_t operand, uint32_t axis) {
    const Symbol* symbol = lone_symbol(size);
    if (symbol == nullptr || !known_.insert(symbol->name).second) return false;
    stages_.symbols.push_back(
        {*symbol, stage, operand, axis, size.terms()[0].coefficient, size.constant_part()});
    return true;
  }

  void define_from_shape(const Shape& shape, uint32_t stage, uint32_t operand) {
    for (uint32_t axis = 0; axis < shape.size(); ++axis) define(shape[axis], stage, operand, axis);
  }

  uint32_t add_host_call(const Step& step) {
    const size_t symbols_before = stages_.symbols.size();
    for (uint32_t index = 0; index < step.outputs.size(); ++index) {
      define_from_shape(step.outputs[index].shape, stages_.count, index);
    }
    return stages_.symbols.size() > symbols_before ? stages_.count++ : 0;
  }

  uint32_t add_read(const Step& step) {
    const Sizes& sizes = step.attributes.get(attr::kSizes);
    expect(sizes.size() == 1, "read_size to name one size");
    const Size& size = sizes[0];
    // Each branch of a condition may read the same size.
    const auto [read, is_new] = stages_of_reads_.try_emplace(size.to_string(), stages_.count);
    if (!is_new) return read->second;

    if (!define(size, stages_.count, 0, 0)) {
      // The size is known already, so the value read must merely agree with it.
      const Size value(Symbol{fmt::format("the value read for {}", read->first), {}, size.hint()});
      define(value, stages_.count, 0, 0);
      const std::string message = fmt::format("a size from the data must equal {}", read->first);
      stages_.guards.push_back({value - size, message});
      stages_.guards.push_back({size - value, message});
    }
    return stages_.count++;
  }

  Stages stages_;
  std::unordered_set<std::string> known_;
  std::unordered_map<std::string, uint32_t> stages_of_reads_;
};

}  // namespace

Stages find_stages(const Plan& plan) {
  return StageFinder(plan).take();
}

}  // namespace ingot
