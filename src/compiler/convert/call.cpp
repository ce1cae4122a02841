#include "compiler/convert/call.h"

#include <algorithm>

#include "compiler/convert/table.h"
#include "compiler/frontend/eager_layout.h"
#include "compiler/frontend/source.h"
#include "compiler/frontend/symbols.h"

namespace ingot::frontend {
namespace {

using Kind = Operand::Kind;

// These say where a result lies or how it is computed, and never what it holds.
constexpr std::string_view kIrrelevantArguments[] = {
    "device",   "layout",        "pin_memory",    "memory_format", "non_blocking",
    "implicit", "cudnn_enabled", "requires_grad", "sparse_grad"};

std::string describe(Slot slot) {
  return slot.name != nullptr ? fmt::format("argument '{}'", slot.name)
                              : fmt::format("argument {}", slot.position);
}

bool is_size(const Operand& operand) {
  return (operand.kind == Kind::kInt || operand.kind == Kind::kBool) && !operand.value;
}

// The export knows nothing of a call that a custom converter makes. Only its first result is used.
bool is_recorded(const SourceNode& node) {
  return !node.target.empty();
}

void require_record(const SourceNode& node) {
  if (!is_recorded(node)) refuse("that converts only where the export has recorded its results");
}

int64_t constant_integer(const Size& size, Slot slot) {
  if (!size.is_constant()) refuse("{} must not depend on dynamic sizes", describe(slot));
  return size.value();
}

}  // namespace

Call::Call(Builder& builder, Symbols& symbols, const SourceGraph& graph, const SourceNode& node,
           std::vector<Operand> arguments, int64_t variant)
    : builder_(&builder),
      symbols_(&symbols),
      graph_(&graph),
      node_(&node),
      arguments_(std::move(arguments)),
      was_read_(arguments_.size()),
      variant_(variant) {}

const std::string& Call::family() const {
  return node_->family;
}

std::vector<Operand> Call::delegate(const Converter& converter, std::vector<Operand> arguments) {
  std::swap(arguments_, arguments);
  const int64_t variant = std::exchange(variant_, converter.variant);
  std::vector<Operand> results = converter.convert(*this);
  variant_ = variant;
  arguments_ = std::move(arguments);
  return results;
}

const Operand& Call::operand(Slot slot) {
  static const Operand kNone;
  for (size_t i = 0; i < arguments_.size(); ++i) {
    if (slot.name != nullptr ? node_->arguments[i].name != slot.name : i != slot.position) continue;
    was_read_[i] = true;
    return arguments_[i];
  }
  return kNone;
}

bool Call::has(Slot slot) {
  return operand(slot).kind != Kind::kNone;
}

void Call::ignore(std::initializer_list<Slot> slots) {
  for (const Slot slot : slots) operand(slot);
}

const Operand& Call::required(Slot slot, bool (*is_right)(const Operand&), const char* expected) {
  const Operand& found = operand(slot);
  if (!is_right(found)) refuse("its converter needs {} to be {}", describe(slot), expected);
  return found;
}

Tensor Call::tensor(Slot slot) {
  return wrap(required(
                  slot, [](const Operand& x) { return x.is_tensor(); }, "a tensor")
                  .value);
}

Tensor Call::optional_tensor(Slot slot) {
  return has(slot) ? tensor(slot) : Tensor();
}

Tensors Call::tensors(Slot slot) {
  const auto is_list = [](const Operand& x) {
    return x.kind == Kind::kList && std::all_of(x.items.begin(), x.items.end(), [](auto& item) {
             return item.is_tensor() || item.kind == Kind::kNone;
           });
  };
  Tensors tensors;
  for (const Operand& item : required(slot, is_list, "a list of tensors").items) {
    tensors.push_back(wrap(item.value));
  }
  return tensors;
}

Size Call::size(Slot slot) {
  return required(slot, is_size, "an integer").size;
}

Size Call::size(Slot slot, const Size& fallback) {
  return has(slot) ? size(slot) : fallback;
}

Sizes Call::sizes(Slot slot) {
  const Operand& list = operand(slot);
  if (list.kind != Kind::kList) return has(slot) ? Sizes{size(slot)} : Sizes();
  Sizes sizes;
  for (const Operand& item : list.items) {
    if (!is_size(item)) refuse("its converter needs {} to hold integers", describe(slot));
    sizes.push_back(item.size);
  }
  return sizes;
}

int64_t Call::integer(Slot slot) {
  return constant_integer(size(slot), slot);
}

int64_t Call::integer(Slot slot, int64_t fallback) {
  return has(slot) ? integer(slot) : fallback;
}

Ints Call::integers(Slot slot) {
  Ints integers;
  for (const Size& size : sizes(slot)) integers.push_back(constant_integer(size, slot));
  return integers;
}

Ints Call::per_axis(Slot slot, int count, int64_t fallback) {
  Ints values = integers(slot);
  if (values.size() <= 1) values.assign(count, values.empty() ? fallback : Ints(values)[0]);
  if (values.size() != count) refuse("{} must have 1 or {} entries", describe(slot), count);
  const auto is_huge = [](int64_t value) { return value < INT32_MIN || value > INT32_MAX; };
  if (std::ranges::any_of(values, is_huge)) refuse("{} must fit in 32 bits", describe(slot));
  return values;
}

double Call::real(Slot slot) {
  const auto is_constant = [](const Operand& x) { return x.constant().has_value(); };
  return required(slot, is_constant, "a constant").constant().value_or(0);
}

double Call::real(Slot slot, double fallback) {
  return has(slot) ? real(slot) : fallback;
}

bool Call::flag(Slot slot, bool fallback) {
  return has(slot) ? integer(slot) != 0 : fallback;
}

std::string Call::text(Slot slot, const char* fallback) {
  if (!has(slot)) return fallback;
  return required(
             slot, [](const Operand& x) { return x.kind == Kind::kOther && !x.source->is_name(); },
             "text")
      .source->text;
}

DType Call::dtype(Slot slot, DType fallback) {
  const auto is_dtype = [](const Operand& x) {
    return x.source->kind == Argument::Kind::kDType && x.source->dtype.foreign == nullptr;
  };
  return has(slot) ? required(slot, is_dtype, "a dtype of Ingot's").source->dtype.stored : fallback;
}

DType Call::common_dtype(std::initializer_list<Slot> slots) {
  Promotion promotion;
  for (const Slot slot : slots) promotion.add(operand(slot));
  return promotion.dtype();
}

Tensor Call::as(const Operand& operand, DType dtype) {
  if (operand.value) return wrap(operand.value).to(dtype);
  if (!operand.is_number()) refuse("its converter needs an argument to be a tensor or a number");
  if (const auto constant = operand.constant(); constant && is_float(dtype)) {
    return wrap(builder_->scalar(*constant, dtype));
  }
  return wrap(operand.kind == Kind::kFloat ? builder_->scalar(operand.real, DType::kFloat64)
                                           : builder_->from_size(operand.size))
      .to(dtype);
}

Tensor Call::stored_as(Slot slot, DType dtype) {
  return as(slot, operand(slot).is_tensor() ? dtype : compute_type(dtype)).to(dtype);
}

Tensor Call::wide(Slot slot) {
  return has(slot) ? wide(slot, 0) : tensor(slot);
}

Tensor Call::wide(Slot slot, double fallback) {
  if (!formula_dtype_) {
    Promotion promotion;
    for (const Operand& argument : arguments_) promotion.add(argument);
    formula_dtype_ = float_type(promotion.dtype());
  }
  const DType dtype = compute_type(*formula_dtype_);
  return has(slot) ? as(slot, dtype) : wrap(builder_->scalar(fallback, dtype));
}

size_t Call::result_count() const {
  require_record(*node_);
  return node_->results.size();
}

bool Call::uses_result(size_t index) const {
  if (!is_recorded(*node_)) return index == 0;
  return index < result_count() && graph_->used.contains(node_->results[index].text);
}

const TensorMeta& Call::result_meta(size_t index) const {
  if (index >= result_count() || node_->results[index].kind != Argument::Kind::kTensor) {
    refuse("its converter needs result {} to be a tensor", index);
  }
  return graph_->meta(node_->results[index].text);
}

DType Call::result_dtype(size_t index) const {
  for (size_t i = 0; !is_recorded(*node_) && i < arguments_.size(); ++i) {
    const Argument& argument = node_->arguments[i].value;
    if (argument.kind == Argument::Kind::kDType) return argument.dtype.stored;
    const bool inherits = arguments_[0].is_tensor() && is_float(arguments_[0].value.dtype());
    if (i > 0 && arguments_[i].is_tensor()) break;
    if (inherits && i + 1 == arguments_.size()) return arguments_[0].value.dtype();
  }
  const DType recorded = result_meta(index).dtype.stored;
  if (arguments_.empty() || !arguments_[0].is_tensor()) return recorded;
  // A dtype that the result merely inherits is wrong if the argument's record is.
  const Operand& first = arguments_[0];
  const bool is_named = std::any_of(node_->arguments.begin(), node_->arguments.end(), [](auto& a) {
    return a.value.kind == Argument::Kind::kDType || a.name == "other";
  });
  return !is_named && recorded == first.meta->dtype.stored ? first.value.dtype() : recorded;
}

bool Call::result_is_complex() const {
  return result_meta(0).dtype.is_complex;
}

Size Call::result_size(int axis) {
  const std::vector<SourceSize>& sizes = result_meta(0).sizes;
  const auto size = symbols_->find(sizes[normalize_axis(axis, static_cast<int>(sizes.size()))]);
  if (!size) refuse("the size of its result cannot be worked out before it runs");
  return *size;
}

EagerLayout Call::layout_of(Slot slot) {
  tensor(slot);
  return {*operand(slot).meta, *symbols_};
}

EagerLayout Call::result_layout() {
  return {is_recorded(*node_) ? result_meta(0) : TensorMeta(), *symbols_};
}

Size Call::offset_of(Slot slot) {
  tensor(slot);
  const auto offset = symbols_->find(operand(slot).meta->offset);
  if (!offset) refuse("the offset of {} in its memory is unknown", describe(slot));
  return *offset;
}

bool Call::was_traced_on_gpu() const {
  return is_recorded(*node_) && result_meta(0).device == "cuda";
}

bool Call::changes_device() {
  self();
  return is_recorded(*node_) && operand(0).meta->device != result_meta(0).device;
}

Size Call::read_count(const Tensor& count, const Size& bound) {
  constexpr int64_t kLargestHint = 1 << 20;
  Size size = symbols_->define({0, bound.range().max}, std::min(bound.hint(), kLargestHint));
  builder_->read_size(count.value(), size);
  return size;
}

Size Call::read_count(const Tensor& count) {
  Size size = symbols_->define_for({}, {0, kUnbounded});
  builder_->read_size(count.value(), size);
  return size;
}

Size Call::read_result(const Tensor& number) {
  const auto recorded = graph_->sizes.find(node_->results.at(0).text);
  Size size =
      symbols_->define_for(recorded != graph_->sizes.end() ? recorded->second : SourceSize(), {});
  builder_->read_size(number.value(), size);
  return size;
}

void Call::write(Slot slot, const Tensor& value) {
  const Tensor old = tensor(slot);
  writes_.emplace_back(operand(slot).source, value.to(old.dtype()).reshape(old.shape()).value());
}

void Call::finish(std::vector<Operand>& results) {
  for (size_t i = 0; i < arguments_.size(); ++i) {
    const std::string& name = node_->arguments[i].name;
    if (was_read_[i] || arguments_[i].kind == Kind::kNone) continue;
    if (std::count(std::begin(kIrrelevantArguments), std::end(kIrrelevantArguments), name) == 0) {
      refuse("its converter does not take the argument '{}'", name);
    }
  }
  if (!formula_dtype_) return;
  for (Operand& result : results) {
    if (!result.is_tensor() || result.value.dtype() != compute_type(*formula_dtype_)) continue;
    result.value = builder_->cast(result.value, *formula_dtype_);
  }
}

}  // namespace ingot::frontend
