// What follows a product or a convolution: a Finish in registers, then a program on the hot tile.
//
// A step's inputs are its own, a bias and an addend if its attributes say so, and then those of
// its program. Its first output is the result. Its last, which may be the same one, takes the
// float32 sums. All of these have the result's shape, with the channels last.
//
// A step that `is_late` keeps its sums in scratch instead, and applies its Finish to them there.
// Its bias and addend may be of a half type. A Rounding can finish them in registers instead.
#pragma once

#include "backends/cpu/run/fast/strip.h"
#include "backends/cpu/run/kernel.h"
#include "backends/cpu/run/tile_program.h"

namespace ingot::cpu {

// Sees a tensor as [every axis but the last, the last], if its strides allow.
bool as_matrix(const TensorView& tensor, Tile& matrix);

// A Finish with no operands, from the attributes whose names start with `prefix`.
Finish read_activation(const AttributesView& attributes, const char* prefix);

class Epilogue {
 public:
  // Only a kernel that asks Destination::place where its sums go `can_be_late`.
  Status prepare(const KernelSetup& setup, int own_inputs = 2, bool can_be_late = false);
  bool suits(const Operands& operands) const;

 private:
  friend class Destination;

  int first_program_input() const { return own_inputs_ + has_bias_ + has_addend_; }
  bool program_suits(const Operands& operands) const;

  int own_inputs_ = 0;
  bool has_bias_ = false;
  bool has_addend_ = false;
  bool has_program_ = false;
  bool is_late_ = false;
  bool has_plain_program_ = false;        // which a LateFinish can stand for
  ScalarFn function_ = ScalarFn::kInput;  // of such a program
  Finish finish_;
  TileProgram program_;
};

// An epilogue bound to one call's tensors.
class Destination final : public StripSink {
 public:
  // A program runs best on about this many elements at once.
  static constexpr int64_t kProgramElements = 2048;

  Destination(const Epilogue& epilogue, const KernelCall& call);

  bool is_late() const { return epilogue_->is_late_; }

  // Takes a strip that points at scratch, and points it at the sums' own place if they have one.
  Strip place(const Strip& strip) const {
    if (is_late()) return strip;
    return {strip.row, strip.column, strip.rows, strip.columns, sums(strip.row, strip.column),
            pitch()};
  }

  int64_t pitch() const { return inputs_[0].row_stride; }
  float* sums(int64_t row, int64_t column) const {
    return static_cast<float*>(inputs_[0].data) + row * pitch() + column;
  }

  // For the tile that starts at this element.
  Finish finish(int64_t row, int64_t column) const {
    if (is_late()) return {};
    const Finish& all = finish_;
    return {all.bias != nullptr ? all.bias + column : nullptr,
            all.addend != nullptr ? all.addend + row * all.addend_pitch + column : nullptr,
            all.addend_pitch,
            all.activation,
            all.low,
            all.high};
  }

  // Whether a Rounding and the Finish's activation can do all that `deliver` would.
  bool suits_rounding() const;
  // Sets those two, for the tile that starts at this element.
  void round_in_registers(int64_t row, int64_t column, Finish& finish, Rounding& rounding) const;

  // Turns finished sums into results.
  void run_program(int64_t row, int64_t column, int64_t rows, int64_t columns) const;

  // The same for sums that went where `place` said, with `finish`.
  void complete(const Strip& strip) const;
  // Turns bare sums, wherever they are, into results.
  void deliver(const Strip& strip) const override;

 private:
  // Whether the result can be written without the tile interpreter.
  bool is_direct() const;
  void run_program(const Tile& sums, int64_t row, int64_t column, int64_t rows,
                   int64_t columns) const;

  const Epilogue* epilogue_;
  const KernelCall* call_;
  Tile bias_;
  Tile addend_;
  Finish finish_;
  Tile inputs_[kMaxScalarInputs];  // the sums come first
  Tile output_;
};

}  // namespace ingot::cpu
