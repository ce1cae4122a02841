// One call of an operator, as its converter sees it.
//
// A converter serves every overload of its operator, and tells them apart by their arguments. One
// that it never looks at makes the call fall back, so an unknown overload cannot go wrong silently.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/convert/operand.h"
#include "compiler/convert/tensor.h"
#include "compiler/error.h"

namespace ingot::frontend {

class Symbols;
struct Converter;
struct EagerLayout;
struct SourceGraph;
struct SourceNode;

// An argument's name in the operator's schema, or the position of one that cannot be left out.
struct Slot {
  Slot(const char* name) : name(name) {}      // NOLINT(google-explicit-constructor)
  Slot(int position) : position(position) {}  // NOLINT(google-explicit-constructor)

  const char* name = nullptr;
  int position = -1;
};

class Call {
 public:
  Call(Builder& builder, Symbols& symbols, const SourceGraph& graph, const SourceNode& node,
       std::vector<Operand> arguments, int64_t variant);

  Builder& builder() const { return *builder_; }
  Symbols& symbols() const { return *symbols_; }
  Tensor wrap(Value value) const { return {*builder_, value}; }
  const std::string& family() const;
  // What the table's entry gave, where several operators share a converter.
  template <typename T>
  T variant() const {
    return static_cast<T>(variant_);
  }

  // ---- Arguments. One that is None or left out takes the fallback; with none, it refuses. ----
  const Operand& operand(Slot slot);
  bool has(Slot slot);
  void ignore(std::initializer_list<Slot> slots);

  Tensor self() { return tensor(0); }
  Tensor tensor(Slot slot);
  Tensor optional_tensor(Slot slot);
  Tensors tensors(Slot slot);  // None gives an unset one
  Size size(Slot slot);
  Size size(Slot slot, const Size& fallback);
  Sizes sizes(Slot slot);  // a lone size is a list of one, and None is an empty list
  int64_t integer(Slot slot);
  int64_t integer(Slot slot, int64_t fallback);
  Ints integers(Slot slot);
  // One for each of `count` axes, where a single value stands for all. Their products fit 64 bits.
  Ints per_axis(Slot slot, int count, int64_t fallback);
  double real(Slot slot);
  double real(Slot slot, double fallback);
  bool flag(Slot slot, bool fallback = false);
  std::string text(Slot slot, const char* fallback = "");
  DType dtype(Slot slot, DType fallback);

  // Has another converter work on changed copies of the arguments.
  const std::vector<Operand>& arguments() const { return arguments_; }
  std::vector<Operand> delegate(const Converter& converter, std::vector<Operand> arguments);

  // ---- Tensors and numbers alike ----
  DType common_dtype(std::initializer_list<Slot> slots);
  // A literal of a half dtype keeps a float's precision, as in PyTorch's arithmetic.
  Tensor as(const Operand& operand, DType dtype);
  Tensor as(Slot slot, DType dtype) { return as(operand(slot), dtype); }
  // Rounds such a literal too, as storing or comparing it does.
  Tensor stored_as(Slot slot, DType dtype);
  // For a formula of several steps: the argument in the float type that all the call's tensors
  // promote to, but float32 for halves. The results are then rounded back, once.
  Tensor wide(Slot slot);
  Tensor wide(Slot slot, double fallback);

  // ---- What the export recorded ----
  size_t result_count() const;
  bool uses_result(size_t index) const;  // an unused one may be left unset
  DType result_dtype(size_t index = 0) const;
  bool result_is_complex() const;
  Size result_size(int axis);
  EagerLayout layout_of(Slot slot);
  EagerLayout result_layout();
  Size offset_of(Slot slot);  // of its first element in its storage
  bool changes_device();      // from the first argument to the result
  bool was_traced_on_gpu() const;

  // ---- Effects ----
  // Reads an integer at run time, as a size that lies from zero up to `bound`.
  Size read_count(const Tensor& count, const Size& bound);
  Size read_count(const Tensor& count);
  // Reads the integer that is the call's own result.
  Size read_result(const Tensor& number);
  void write(Slot slot, const Tensor& value);
  // From a view's converter: this call makes a copy after all.
  void mark_as_copy() { is_copy_ = true; }

  // For an operator whose results the export is known to describe wrongly.
  void distrust_record() { distrusts_record_ = true; }

  // ---- For the interpreter ----
  bool distrusts_record() const { return distrusts_record_; }
  const std::vector<std::pair<const Argument*, Value>>& writes() const { return writes_; }
  bool is_copy() const { return is_copy_; }
  // Rounds the results of a formula, and refuses if an argument was overlooked.
  void finish(std::vector<Operand>& results);

 private:
  const Operand& required(Slot slot, bool (*is_right)(const Operand&), const char* expected);
  const TensorMeta& result_meta(size_t index) const;

  Builder* builder_;
  Symbols* symbols_;
  const SourceGraph* graph_;
  const SourceNode* node_;
  std::vector<Operand> arguments_;
  std::vector<bool> was_read_;
  int64_t variant_;
  std::optional<DType> formula_dtype_;
  std::vector<std::pair<const Argument*, Value>> writes_;
  bool is_copy_ = false;
  bool distrusts_record_ = false;
};

}  // namespace ingot::frontend
