// Binding: from shapes to symbols, and from symbols to every size.
#include <cinttypes>

#include "format/metadata.h"
#include "format/size_fn.h"
#include "runtime/binding.h"
#include "runtime/text.h"

namespace ingot {
namespace {

using format::items;

[[gnu::cold, gnu::noinline]] Status mismatch(const fb::Plan& plan, const fb::Port& port,
                                             const ingot_tensor& input, const char* detail = "") {
  Text text;
  text.add("input '%s': expected ", port.name()->c_str());
  text.add_type(plan.tensors()->Get(port.tensor())->dtype(), port.min_shape()->size(),
                port.min_shape()->data(), port.max_shape()->data());
  text.add("%s, got ", detail).add_type(input);
  return fail(INGOT_BAD_INPUT, "%s", text.c_str());
}

bool is_in_range(const fb::Plan& plan, const fb::Port& port, const ingot_tensor& input) {
  const auto least = items(port.min_shape());
  const auto most = items(port.max_shape());
  if (input.dtype != plan.tensors()->Get(port.tensor())->dtype()) return false;
  if (input.rank != static_cast<int>(least.size())) return false;
  for (int axis = 0; axis < input.rank; ++axis) {
    if (input.shape[axis] < least[axis] || input.shape[axis] > most[axis]) return false;
  }
  return true;
}

bool solve(const fb::Symbol& symbol, int64_t size, int64_t& value) {
  int64_t scaled = 0;
  if (__builtin_sub_overflow(size, symbol.shift(), &scaled) || scaled == INT64_MIN) return false;
  value = scaled / symbol.scale();
  return scaled % symbol.scale() == 0 && value >= symbol.min() && value <= symbol.max();
}

}  // namespace

uint32_t Binding::first_symbol(uint32_t stage) const {
  return stage == 0 ? 0 : plan_->stages()->Get(stage - 1)->symbols_end();
}

void Binding::set_symbol(uint32_t stage, SizeId symbol, int64_t value) {
  if (sizes_[symbol] == value) return;
  sizes_[symbol] = value;
  for (size_t later = stage; later < stages_.size(); ++later) {
    stages_[later].progress = Progress::kStale;
  }
}

Status Binding::compute(uint32_t stage) {
  if (stages_[stage].progress != Progress::kStale) return {};
  for (const fb::SizeInstr& instr : items(plan_->stages()->Get(stage)->program())) {
    if (!format::apply(static_cast<format::SizeFn>(instr.fn()), sizes_[instr.left()],
                       sizes_[instr.right()], sizes_[instr.result()])) {
      return fail(INGOT_BAD_INPUT, "the inputs are too large: a size overflows 64 bits");
    }
  }
  stages_[stage].progress = Progress::kComputed;
  return {};
}

Status Binding::check_guards(uint32_t stage, std::span<const ingot_tensor> inputs) {
  if (stages_[stage].progress != Progress::kComputed) return {};
  for (const fb::Guard* guard : *plan_->stages()->Get(stage)->guards()) {
    if (sizes_[guard->at_least_zero()] >= 0) continue;
    Text got;
    for (uint32_t index = 0; index < inputs.size(); ++index) {
      got.add("%s'%s' as ", index > 0 ? ", " : "", plan_->inputs()->Get(index)->name()->c_str());
      got.add_type(inputs[index]);
    }
    for (SizeId id = first_symbol(stage); id < first_symbol(stage + 1); ++id) {
      got.add("%s%s = %" PRId64, got.empty() ? "" : ", ",
              plan_->symbols()->Get(id)->name()->c_str(), sizes_[id]);
    }
    return fail(INGOT_BAD_INPUT, "the sizes break a condition of the model: %s; got %s",
                guard->message()->c_str(), got.c_str());
  }
  stages_[stage].progress = Progress::kGuarded;
  return {};
}

Status Binding::solve_input_symbols(std::span<const ingot_tensor> inputs) {
  const uint32_t end = first_symbol(1);
  for (SizeId id = 0; id < end; ++id) {
    const fb::Symbol& symbol = *plan_->symbols()->Get(id);
    const ingot_tensor& input = inputs[symbol.operand()];
    int64_t value = 0;
    if (!solve(symbol, input.shape[symbol.axis()], value)) {
      Text detail;
      detail.add(" with axis %" PRIu32 " a multiple of %" PRId64, symbol.axis(), symbol.scale());
      if (symbol.shift() != 0) detail.add(" plus %" PRId64, symbol.shift());
      return mismatch(*plan_, *plan_->inputs()->Get(symbol.operand()), input, detail.c_str());
    }
    set_symbol(0, id, value);
  }
  return {};
}

Status Binding::check_shared_sizes(const fb::Port& port, const ingot_tensor& input) const {
  const auto shape = items(plan_->tensors()->Get(port.tensor())->shape());
  for (int axis = 0; axis < input.rank; ++axis) {
    if (input.shape[axis] == sizes_[shape[axis]]) continue;
    Text detail;
    detail.add(" with size %" PRId64 " on axis %d, to agree with ", sizes_[shape[axis]], axis);
    if (shape[axis] < first_symbol(1)) {
      const fb::Symbol& symbol = *plan_->symbols()->Get(shape[axis]);
      detail.add("axis %" PRIu32 " of '%s'", symbol.axis(),
                 plan_->inputs()->Get(symbol.operand())->name()->c_str());
    } else {
      detail.add("the other sizes given");
    }
    return mismatch(*plan_, port, input, detail.c_str());
  }
  return {};
}

Status Binding::measure_inputs(std::span<const ingot_tensor> inputs) {
  const auto& ports = *plan_->inputs();
  for (uint32_t index = 0; index < ports.size(); ++index) {
    const fb::Port& port = *ports.Get(index);
    if (!is_in_range(*plan_, port, inputs[index])) return mismatch(*plan_, port, inputs[index]);
  }
  INGOT_TRY(solve_input_symbols(inputs));
  INGOT_TRY(compute(0));
  for (uint32_t index = 0; index < ports.size(); ++index) {
    INGOT_TRY(check_shared_sizes(*ports.Get(index), inputs[index]));
  }
  return check_guards(0, inputs);
}

Status Binding::define_symbol(uint32_t stage, SizeId symbol, int64_t size) {
  const fb::Symbol& table = *plan_->symbols()->Get(symbol);
  int64_t value = 0;
  if (!solve(table, size, value)) {
    Text range;
    if (table.min() > -INT64_MAX) range.add("at least %" PRId64, table.min());
    if (table.max() < INT64_MAX) {
      range.add("%sat most %" PRId64, range.empty() ? "" : " and ", table.max());
    }
    return fail(INGOT_BAD_INPUT,
                "the size %s, which comes from the data: expected %s, got %" PRId64,
                table.name()->c_str(), range.c_str(), size);
  }
  set_symbol(stage, symbol, value);
  return {};
}

Status Binding::measure_value(uint32_t stage, int64_t value) {
  INGOT_TRY(define_symbol(stage, first_symbol(stage), value));
  INGOT_TRY(compute(stage));
  return check_guards(stage);
}

Status Binding::measure_results(uint32_t stage, const ingot_tensor* results) {
  for (SizeId id = first_symbol(stage); id < first_symbol(stage + 1); ++id) {
    const fb::Symbol& symbol = *plan_->symbols()->Get(id);
    INGOT_TRY(define_symbol(stage, id, results[symbol.operand()].shape[symbol.axis()]));
  }
  INGOT_TRY(compute(stage));
  return check_guards(stage);
}

}  // namespace ingot
