#include "compiler/lower/schedule.h"

#include "compiler/error.h"
#include "compiler/lower/strides.h"

namespace ingot {
namespace {

void describe(const Operation& operation, std::vector<Step>& steps) {
  bool has_flops = false;
  for (Step& step : steps) {
    if (step.label.empty()) step.label = name_of(operation.op);
    if (step.origin == nullptr) step.origin = operation.origin;
    has_flops |= step.flops != 0;
  }
  // Steps that only prepare operands come first.
  if (!has_flops && !steps.empty()) steps.back().flops = operation.flops();
}

}  // namespace

void Schedule::add(Operation operation) {
  entries_.emplace_back(operations_.size());
  operations_.push_back(std::move(operation));
}

void Schedule::add(Step step) {
  entries_.emplace_back(std::move(step));
}

void Schedule::copy(const TensorRef& from, const TensorRef& to, const OriginPtr& origin) {
  if (is_empty(to.shape) || is_same_place(from, to)) return;
  Operation operation = Operation::copy(from, to);
  operation.origin = origin;
  add(std::move(operation));
}

void Schedule::land_here(int jump) {
  std::get<Step>(entries_[jump]).target = position();
}

std::vector<Step> Schedule::select(Backend& backend) && {
  std::vector<std::vector<Step>> selected = backend.select(operations_);
  expect(selected.size() == operations_.size(), "steps for each operation");

  std::vector<Step> steps;
  std::vector<int> first_steps;
  for (auto& entry : entries_) {
    first_steps.push_back(static_cast<int>(steps.size()));
    if (const size_t* index = std::get_if<size_t>(&entry)) {
      describe(operations_[*index], selected[*index]);
      for (Step& step : selected[*index]) steps.push_back(std::move(step));
    } else {
      steps.push_back(std::move(std::get<Step>(entry)));
    }
  }
  first_steps.push_back(static_cast<int>(steps.size()));

  for (Step& step : steps) {
    const bool jumps = step.kind == StepKind::kJump || step.kind == StepKind::kJumpUnless;
    if (jumps) step.target = first_steps[step.target];
  }
  return steps;
}

}  // namespace ingot
