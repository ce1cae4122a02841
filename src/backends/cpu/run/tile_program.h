// Runs a scalar program over tiles, one instruction at a time on blocks that fit the nearest cache.
#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/run/codes.h"
#include "backends/cpu/run/tile.h"
#include "base/allocator.h"
#include "base/scalar.h"

namespace ingot::cpu {

struct TileBlock;
struct TileStep;

class TileProgram {
 public:
  TileProgram();
  ~TileProgram();

  // `program` is not empty, and outlives this.
  Status prepare(std::span<const ScalarInstr> program, Isa isa, const ingot_allocator& allocator);

  int input_count() const { return input_count_; }
  // Whether a tensor can stand for an input or take the result. Besides the program's own dtype,
  // float32 does for a half type, which is how an epilogue gets a sum that is not yet rounded.
  bool accepts_input(int number, DType dtype) const;
  bool accepts_output(DType dtype) const;
  // Null unless the program does nothing but quantise input 0.
  const Quantizer* as_quantizer() const;

  // Tiles may have any size and strides. Float32 ones with contiguous rows are used where they lie,
  // and `output` may be the very same elements as an input. Each instruction costs an indirect
  // call, so tiles of a few thousand elements are best. Gives bits for the error word.
  uint32_t run(const Tile* inputs, const Tile& output, int64_t rows, int64_t columns) const;

 private:
  uint32_t run_block(const Tile* inputs, const Tile& output, const TileBlock& block) const;

  std::span<const ScalarInstr> program_;
  Array<TileStep> steps_;
  Quantizer quantizer_;  // takes the last step's value, if `quantizes_`
  bool quantizes_ = false;
  Isa isa_ = Isa::kPortable;
  int input_count_ = 0;
  int block_elements_ = 0;
  int slot_bytes_ = 0;
};

}  // namespace ingot::cpu
