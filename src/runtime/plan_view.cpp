#include "runtime/plan_view.h"

#include <algorithm>
#include <cstring>

#include "format/metadata.h"
#include "runtime/model.h"

namespace ingot {
namespace {

using format::items;
using AttributeTables = flatbuffers::Vector<flatbuffers::Offset<fb::Attribute>>;

const fb::Attribute* find(const void* attributes, const char* name) {
  if (attributes == nullptr) return nullptr;
  for (const fb::Attribute* attribute : *static_cast<const AttributeTables*>(attributes)) {
    if (std::strcmp(attribute->name()->c_str(), name) == 0) return attribute;
  }
  return nullptr;
}

const fb::Step& as_step(const void* table) {
  return *static_cast<const fb::Step*>(table);
}

const fb::Plan& as_plan(const void* table) {
  return *static_cast<const fb::Plan*>(table);
}

const fb::Engine& as_engine(const void* table) {
  return *static_cast<const fb::Engine*>(table);
}

const fb::Tensor& tensor_of(const void* plan, TensorId tensor) {
  return *as_plan(plan).tensors()->Get(tensor);
}

}  // namespace

int64_t AttributesView::integer(const char* name, int64_t otherwise) const {
  const fb::Attribute* attribute = find(table_, name);
  return attribute != nullptr ? attribute->integer().value_or(otherwise) : otherwise;
}

double AttributesView::real(const char* name, double otherwise) const {
  const fb::Attribute* attribute = find(table_, name);
  return attribute != nullptr ? attribute->real().value_or(otherwise) : otherwise;
}

const char* AttributesView::text(const char* name) const {
  const fb::Attribute* attribute = find(table_, name);
  return attribute != nullptr && attribute->text() != nullptr ? attribute->text()->c_str() : "";
}

std::span<const int64_t> AttributesView::integers(const char* name) const {
  const fb::Attribute* attribute = find(table_, name);
  return items(attribute != nullptr ? attribute->integers() : nullptr);
}

std::span<const SizeId> AttributesView::sizes(const char* name) const {
  const fb::Attribute* attribute = find(table_, name);
  return items(attribute != nullptr ? attribute->sizes() : nullptr);
}

std::span<const std::byte> AttributesView::data(const char* name) const {
  const fb::Attribute* attribute = find(table_, name);
  if (attribute == nullptr || !attribute->section().has_value()) return {};
  return model_->section(*attribute->section());
}

bool StepView::is_kernel() const {
  return as_step(table_).kind() == fb::StepKind::Kernel;
}

const char* StepView::kernel() const {
  return as_step(table_).kernel()->c_str();
}

const char* StepView::label() const {
  return as_step(table_).label()->c_str();
}

std::span<const TensorId> StepView::inputs() const {
  return items(as_step(table_).inputs());
}

std::span<const TensorId> StepView::outputs() const {
  return items(as_step(table_).outputs());
}

std::span<const ScalarInstr> StepView::program() const {
  return format::program_of(as_step(table_));
}

AttributesView StepView::attributes() const {
  return {model_, as_step(table_).attributes()};
}

uint32_t PlanView::step_count() const {
  return as_plan(table_).steps()->size();
}

StepView PlanView::step(uint32_t index) const {
  return {model_, as_plan(table_).steps()->Get(index)};
}

uint32_t PlanView::tensor_count() const {
  return as_plan(table_).tensors()->size();
}

Storage PlanView::storage(TensorId tensor) const {
  return static_cast<Storage>(tensor_of(table_, tensor).storage());
}

uint32_t PlanView::buffer_index(TensorId tensor) const {
  return tensor_of(table_, tensor).buffer();
}

TensorView PlanView::typical(TensorId tensor) const {
  const fb::Tensor& table = tensor_of(table_, tensor);
  const int64_t* sizes = as_plan(table_).sizes()->data();
  TensorView view;
  format::read_layout(table, sizes, view);
  if (storage(tensor) != Storage::kConstant) return view;

  // Where a size depends on the data, its typical value is a guess that may not fit.
  const format::Bytes section = model_->section(table.buffer());
  const int64_t offset = sizes[table.offset()];
  const int64_t reached = format::bytes_reached(view, offset);
  if (reached < 0 || reached > section.size()) return view;
  const int64_t start = reached > 0 ? offset * size_of(view.dtype) : 0;
  view.data = const_cast<std::byte*>(section.data()) + start;
  return view;
}

bool PlanView::is_static(TensorId tensor) const {
  return tensor_of(table_, tensor).is_static();
}

Status PlanView::check_static_tensors(const ingot_allocator& allocator) const {
  const fb::Plan& plan = as_plan(table_);
  Array<bool> changes;  // by size
  INGOT_TRY(changes.allocate(allocator, plan.sizes()->size()));
  for (size_t size = 0; size < changes.size(); ++size)
    changes[size] = size < plan.symbols()->size();
  for (const fb::Stage* stage : *plan.stages()) {
    for (const fb::SizeInstr& instr : items(stage->program())) changes[instr.result()] = true;
  }

  const auto is_dynamic = [&](uint32_t size) { return changes[size]; };
  for (const fb::Tensor* tensor : *plan.tensors()) {
    if (!tensor->is_static()) continue;
    TensorView view;
    format::read_layout(*tensor, plan.sizes()->data(), view);
    if (is_dynamic(tensor->offset()) || std::ranges::any_of(items(tensor->shape()), is_dynamic) ||
        std::ranges::any_of(items(tensor->strides()), is_dynamic) ||
        format::bytes_reached(view, 0) < 0) {
      return fail(INGOT_BAD_FILE, "the file is damaged: it has an unsound static tensor");
    }
  }
  return {};
}

const char* EngineView::target() const {
  return as_engine(table_).target()->c_str();
}

uint32_t EngineView::version() const {
  return as_engine(table_).version();
}

AttributesView EngineView::attributes() const {
  return {model_, as_engine(table_).attributes()};
}

uint32_t EngineView::plan_count() const {
  return as_engine(table_).plans()->size();
}

PlanView EngineView::plan(uint32_t index) const {
  return {model_, as_engine(table_).plans()->Get(index)};
}

uint32_t EngineView::constant_count() const {
  return model_->section_count();
}

std::span<const std::byte> EngineView::constant(uint32_t index) const {
  return model_->section(index);
}

bool EngineView::is_mapped() const {
  return model_->is_mapped();
}

void EngineView::done_with(std::span<const std::byte> constant) const {
  model_->evict(constant);
}

}  // namespace ingot
