// What follows an integer product: a Rescaling, and then a program.
//
// A step's inputs are its own two, then scales and biases if it `rescales`, then an addend and its
// scales if it `has_addend`, and then those of its program. All have the result's shape, with the
// channels last. The program's input 0 is float32 if the step rescales, and otherwise int32.
#pragma once

#include "backends/cpu/run/fast/strips.h"

namespace ingot::cpu {

class IntegerEpilogue {
 public:
  Status prepare(const KernelSetup& setup);
  bool suits(const Operands& operands) const;

 private:
  friend class IntegerDestination;

  static constexpr int kScales = 2;
  static constexpr int kBiases = 3;
  static constexpr int kAddend = 4;
  static constexpr int kAddendScales = 5;

  int first_program_input() const { return 2 + 2 * rescales_ + 2 * has_addend_; }

  bool rescales_ = false;
  bool has_addend_ = false;
  TileProgram program_;
  bool is_identity_ = false;
  const Quantizer* quantizer_ = nullptr;  // if that is all of the program
  Isa isa_ = Isa::kPortable;
};

// An epilogue bound to one call's tensors.
class IntegerDestination final : public StripSink {
 public:
  // `corrections` are added to each column's sums, unless null.
  IntegerDestination(const IntegerEpilogue& epilogue, const KernelCall& call,
                     const int32_t* corrections);

  void deliver(const Strip& strip) const override;

 private:
  const IntegerEpilogue& epilogue_;
  const KernelCall& call_;
  const int32_t* corrections_;
  Tile inputs_[IntegerEpilogue::kAddendScales + kMaxScalarInputs];  // as the step numbers them
  Tile output_;
};

}  // namespace ingot::cpu
