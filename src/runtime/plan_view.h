// What a back end's run half sees of a loaded file. The views point into the file, and are valid as
// long as the model. The loader has checked every index in them, and the session checks that every
// tensor lies within its buffer; whether operands suit a kernel is for the back end to check.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/scalar.h"
#include "base/status.h"
#include "base/storage.h"
#include "base/tensor_view.h"

namespace ingot {

class Model;

using SizeId = uint32_t;    // an entry of a plan's table of sizes
using TensorId = uint32_t;  // an entry of a plan's table of tensors

// A step's or an engine's attributes by name. An absent one reads as empty, or as `otherwise`.
class AttributesView {
 public:
  AttributesView(const Model* model, const void* table) : model_(model), table_(table) {}

  int64_t integer(const char* name, int64_t otherwise = 0) const;  // also bools and enums
  double real(const char* name, double otherwise = 0) const;
  const char* text(const char* name) const;
  std::span<const int64_t> integers(const char* name) const;
  std::span<const SizeId> sizes(const char* name) const;
  std::span<const std::byte> data(const char* name) const;  // a constant, in host memory

 private:
  const Model* model_;
  const void* table_;
};

class StepView {
 public:
  StepView(const Model* model, const void* table) : model_(model), table_(table) {}

  bool is_kernel() const;  // the session itself runs every other kind of step
  const char* kernel() const;
  const char* label() const;
  std::span<const TensorId> inputs() const;
  std::span<const TensorId> outputs() const;
  std::span<const ScalarInstr> program() const;  // well formed and well typed
  AttributesView attributes() const;

 private:
  const Model* model_;
  const void* table_;
};

class PlanView {
 public:
  PlanView(const Model* model, const void* table) : model_(model), table_(table) {}

  uint32_t step_count() const;
  StepView step(uint32_t index) const;

  uint32_t tensor_count() const;
  Storage storage(TensorId tensor) const;
  uint32_t buffer_index(TensorId tensor) const;  // among the constants, states, inputs or outputs

  // A tensor at the shapes that the plan was tuned for. `data` is in host memory for a constant,
  // and otherwise null.
  TensorView typical(TensorId tensor) const;
  bool is_static(TensorId tensor) const;  // its offset, shape and strides never change
  // A back end that relies on `is_static` asks this first. The loader's core has no room for it.
  Status check_static_tensors(const ingot_allocator& allocator) const;

 private:
  const Model* model_;
  const void* table_;
};

class EngineView {
 public:
  EngineView(const Model* model, const void* table) : model_(model), table_(table) {}

  const char* target() const;  // such as "x86-64" or "sm_90"
  uint32_t version() const;
  AttributesView attributes() const;

  uint32_t plan_count() const;  // every variant of every method
  PlanView plan(uint32_t index) const;

  uint32_t constant_count() const;  // the whole file's, of which the plans use some
  std::span<const std::byte> constant(uint32_t index) const;
  bool is_mapped() const;  // the constants are pages of a file, not the caller's memory
  // Says that the engine has its own copy, so that mapped pages can be given back for now.
  void done_with(std::span<const std::byte> constant) const;

 private:
  const Model* model_;
  const void* table_;
};

}  // namespace ingot
