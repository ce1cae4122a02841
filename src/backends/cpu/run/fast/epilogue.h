// What follows a product or a convolution: a Finish in registers, then a program on the hot tile.
//
// A step's inputs are its own, a bias and an addend if its attributes say so, and then those of
// its program. Its first output is the result. Its last, which may be the same one, takes the
// float32 sums. All of these have the result's shape, with the channels last.
#pragma once

#include "backends/cpu/run/fast/multiply.h"
#include "backends/cpu/run/kernel.h"
#include "backends/cpu/run/tile_program.h"

namespace ingot::cpu {

// Sees a tensor as [every axis but the last, the last], if its strides allow.
bool as_matrix(const TensorView& tensor, Tile& matrix);

// A Finish with no operands, from the attributes whose names start with `prefix`.
Finish read_activation(const AttributesView& attributes, const char* prefix);

class Epilogue {
 public:
  Status prepare(const KernelSetup& setup, int own_inputs = 2);
  bool suits(const Operands& operands) const;

 private:
  friend class Destination;

  int first_program_input() const { return own_inputs_ + has_bias_ + has_addend_; }
  bool program_suits(const Operands& operands) const;

  int own_inputs_ = 0;
  bool has_bias_ = false;
  bool has_addend_ = false;
  bool has_program_ = false;
  Finish finish_;
  TileProgram program_;
};

// An epilogue bound to one call's tensors.
class Destination {
 public:
  // A program runs best on about this many elements at once.
  static constexpr int64_t kProgramElements = 2048;

  Destination(const Epilogue& epilogue, const KernelCall& call);

  int64_t pitch() const { return inputs_[0].row_stride; }
  float* sums(int64_t row, int64_t column) const {
    return static_cast<float*>(inputs_[0].data) + row * pitch() + column;
  }

  // For the tile that starts at this element.
  Finish finish(int64_t row, int64_t column) const {
    const Finish& all = finish_;
    return {all.bias != nullptr ? all.bias + column : nullptr,
            all.addend != nullptr ? all.addend + row * all.addend_pitch + column : nullptr,
            all.addend_pitch,
            all.activation,
            all.low,
            all.high};
  }

  // Turns finished sums into results.
  void run_program(int64_t row, int64_t column, int64_t rows, int64_t columns) const;

 private:
  const KernelCall* call_;
  const TileProgram* program_;  // may be null
  Finish finish_;
  Tile inputs_[kMaxScalarInputs];  // the sums come first
  Tile output_;
};

}  // namespace ingot::cpu
