#include "backends/cpu/run/tile_program.h"

#include <algorithm>
#include <bit>

#include "backends/cpu/run/elements.h"
#include "backends/cpu/run/tile_functions.h"

namespace ingot::cpu {

struct TileStep {
  ScalarFn fn = ScalarFn::kInput;
  DType dtype = DType::kFloat32;
  uint8_t operands[3] = {};  // earlier steps, the last repeated to make three; or an input's number
  uint8_t slot = 0;
  TileFunction function = nullptr;
  union {
    float floats[kWidestVector];
    double real;
    int64_t integer;
  } constant = {};
};

struct TileBlock {
  int64_t row;
  int64_t column;
  int64_t rows;
  int64_t columns;
  // Rows too short for vectors are first packed end to end.
  bool is_narrow;
  std::byte* slots;
};

namespace {

constexpr int kMostSteps = 2 * kMaxScalarInstrs;
constexpr int kSlotMemory = 24 << 10;
constexpr int kMostBlockElements = 1024;

int arity_of(const TileStep& step) {
  return info_of(step.fn).arity;
}

// Turns instructions into steps, leaving out casts that change nothing in how a value is held.
class Translator {
 public:
  Translator(std::span<const ScalarInstr> program, Isa isa) : program_(program), isa_(isa) {
    for (size_t index = 0; index < program.size(); ++index) {
      step_of_[index] = translate(program[index]);
    }
    const int result = step_of_[program.size() - 1];
    std::fill_n(last_use_, kMostSteps, -1);
    last_use_[result] = kMostSteps;
    for (int index = result; index >= 0; --index) {
      for (int k = 0; is_used(index) && k < arity_of(steps_[index]); ++k) {
        int& last_use = last_use_[steps_[index].operands[k]];
        last_use = std::max(last_use, index);
      }
    }
  }

  int used_step_count() const {
    return static_cast<int>(
        std::count_if(last_use_, last_use_ + count_, [](int use) { return use >= 0; }));
  }

  // Writes the steps that the result needs, and gives the number of slots that they use.
  int emit(TileStep* output) const {
    uint8_t new_index[kMostSteps];
    int busy_until[kMostSteps];
    int slot_count = 0;
    int emitted = 0;
    for (int index = 0; index < count_; ++index) {
      if (!is_used(index)) continue;
      new_index[index] = emitted;
      TileStep& step = output[emitted++] = steps_[index];
      if (arity_of(step) > 0) {
        for (uint8_t& operand : step.operands) operand = new_index[operand];
      }
      while (step.slot < slot_count && busy_until[step.slot] >= index) ++step.slot;
      slot_count = std::max(slot_count, step.slot + 1);
      busy_until[step.slot] = step.fn == ScalarFn::kConstant ? index : last_use_[index];
    }
    return slot_count;
  }

 private:
  bool is_used(int step) const { return last_use_[step] >= 0; }

  uint8_t append(const TileStep& step) {
    steps_[count_] = step;
    return count_++;
  }

  uint8_t translate(const ScalarInstr& instr) {
    if (instr.fn == ScalarFn::kInput) return add_input(instr.operands[0], instr.dtype);
    if (instr.fn == ScalarFn::kConstant) return add_constant(instr);
    if (instr.fn == ScalarFn::kCast) return add_cast(instr.operands[0], instr.dtype);

    const int last = info_of(instr.fn).arity - 1;
    TileStep step{instr.fn, instr.dtype};
    for (int k = 0; k < 3; ++k) step.operands[k] = step_of_[instr.operands[std::min(k, last)]];
    return add_function(step, program_[instr.operands[last]].dtype);
  }

  uint8_t add_input(int number, DType dtype) {
    return append({ScalarFn::kInput, dtype, {static_cast<uint8_t>(number)}});
  }

  uint8_t add_constant(const ScalarInstr& instr) {
    TileStep step{instr.fn, instr.dtype};
    const auto real = std::bit_cast<double>(instr.bits);
    if (is_integer(instr.dtype)) {
      step.constant.integer = instr.bits;
    } else if (instr.dtype == DType::kFloat64) {
      step.constant.real = real;
    } else {
      const double value = instr.dtype == DType::kBool ? instr.bits != 0 : real;
      std::fill_n(step.constant.floats, kWidestVector, static_cast<float>(value));
    }
    return append(step);
  }

  uint8_t add_cast(int operand, DType to) {
    const ScalarInstr& source = program_[operand];
    const uint8_t value = step_of_[operand];
    const bool is_held_as_float = held_as(source.dtype) == DType::kFloat32;
    if (to == DType::kFloat32 && is_held_as_float) return value;
    if (to == DType::kFloat32 && source.fn == ScalarFn::kInput) {
      return add_input(source.operands[0], to);
    }
    if (is_half(to) && !is_held_as_float) {
      const uint8_t as_float =
          add_function({ScalarFn::kCast, DType::kFloat32, {value, value, value}}, source.dtype);
      return add_function({ScalarFn::kCast, to, {as_float, as_float, as_float}}, DType::kFloat32);
    }
    return add_function({ScalarFn::kCast, to, {value, value, value}}, source.dtype);
  }

  uint8_t add_function(TileStep step, DType operand) {
    if (held_as(operand) == DType::kFloat32) {
      step.function = INGOT_FOR_ISA(isa_, find_vector_function)(step.fn, step.dtype);
    }
    if (step.function == nullptr) step.function = find_scalar_function(step.fn, operand);
    return append(step);
  }

  std::span<const ScalarInstr> program_;
  Isa isa_;
  int count_ = 0;
  TileStep steps_[kMostSteps];
  int last_use_[kMostSteps];           // by step; negative if the result does not need it
  uint8_t step_of_[kMaxScalarInstrs];  // by instruction
};

bool is_crosswise(const Tile& tile) {
  return tile.row_stride == 1 && tile.column_stride > 1;
}

bool can_stand_for(DType tensor, DType value) {
  return tensor == value || tensor == compute_type(value);
}

template <typename T>
TileValues load_input(Isa isa, const Tile& tile, const TileBlock& block, T* slot) {
  if (tile.row_stride == 0 && tile.column_stride == 0) {
    load_tile<T>(isa, tile, {slot, 0}, 1, kWidestVector);
    return {slot, 0, 0};
  }
  const bool is_packed = block.rows == 1 || tile.row_stride == block.columns;
  if (is_rows_of<T>(tile, block.columns) && (is_packed || !block.is_narrow)) {
    return {tile.data, tile.row_stride, 1};
  }
  if (!block.is_narrow && tile.column_stride == 0 && block.columns >= kWidestVector) {
    load_tile<T>(isa, tile, {slot, kWidestVector}, block.rows, kWidestVector);
    return {slot, kWidestVector, 0};
  }
  const bool repeats_row = !block.is_narrow && tile.row_stride == 0;
  load_tile<T>(isa, tile, {slot, block.columns}, repeats_row ? 1 : block.rows, block.columns);
  return {slot, repeats_row ? 0 : block.columns, 1};
}

uint32_t call_function(const TileStep& step, const TileValues* values, const TileValues& result,
                       const TileBlock& block) {
  TileCall call{result, {}, block.rows, block.columns, step.fn, step.dtype};
  bool is_one_run = result.pitch == block.columns;
  for (int k = 0; k < 3; ++k) {
    call.operands[k] = values[step.operands[k]];
    is_one_run &= call.operands[k].pitch == block.columns * call.operands[k].step;
  }
  if (is_one_run) {
    call.columns *= call.rows;
    call.rows = 1;
  }
  return step.function(call);
}

void store_result(Isa isa, const TileValues& result, DType held, const Tile& output,
                  const TileBlock& block, std::byte* slot) {
  with_compute_type(held, [&]<typename T>(T) {
    const Tile source{result.data, held, result.pitch, result.step};
    // A value that is broadcast along rows is spread out first, clear of the steps' own slots.
    const Rows<T> rows =
        read_rows(isa, source, block.rows, block.columns, reinterpret_cast<T*>(slot));
    store_tile(isa, rows, output, block.rows, block.columns);
  });
}

void store_codes(Isa isa, const TileValues& result, const Quantizer& quantizer, const Tile& output,
                 const TileBlock& block) {
  const Tile source{result.data, DType::kFloat32, result.pitch, result.step};
  const Rows<float> rows =
      read_rows(isa, source, block.rows, block.columns, reinterpret_cast<float*>(block.slots));
  const bool is_direct = output.column_stride == 1;
  uint8_t codes[kMostBlockElements];
  const Tile target = is_direct ? output : Tile{codes, output.dtype, block.columns};
  INGOT_FOR_ISA(isa, quantize_rows)(quantizer, rows.tile(), target, block.rows, block.columns);
  if (!is_direct) INGOT_FOR_ISA(isa, copy_tile)(target, output, block.rows, block.columns);
}

}  // namespace

TileProgram::TileProgram() = default;
TileProgram::~TileProgram() = default;

Status TileProgram::prepare(std::span<const ScalarInstr> program, Isa isa,
                            const ingot_allocator& allocator) {
  input_count_ = 0;
  for (const ScalarInstr& instr : program) {
    if (instr.fn == ScalarFn::kInput) input_count_ = std::max(input_count_, instr.operands[0] + 1);
  }
  if (program.empty() || program.size() > kMaxScalarInstrs || input_count_ > kMaxScalarInputs) {
    return fail(INGOT_BAD_FILE, "a program has %zu instructions and %d inputs", program.size(),
                input_count_);
  }
  program_ = program;
  isa_ = isa;

  const size_t length = split_quantizer(program, quantizer_);
  quantizes_ = length < program.size();
  const Translator translator(program.first(length), isa);
  INGOT_TRY(steps_.allocate(allocator, translator.used_step_count()));
  const int slot_count = translator.emit(steps_.data()) + 1;  // the first is for storing
  int widest = sizeof(float);
  for (const TileStep& step : steps_) widest = std::max(widest, size_of(held_as(step.dtype)));
  const auto fitting = std::bit_floor(static_cast<unsigned>(kSlotMemory / slot_count / widest));
  block_elements_ = std::min<int>(fitting, kMostBlockElements);
  slot_bytes_ = block_elements_ * widest;
  return {};
}

bool TileProgram::accepts_input(int number, DType dtype) const {
  return std::all_of(program_.begin(), program_.end(), [&](const ScalarInstr& instr) {
    return instr.fn != ScalarFn::kInput || instr.operands[0] != number ||
           can_stand_for(dtype, instr.dtype);
  });
}

bool TileProgram::accepts_output(DType dtype) const {
  return can_stand_for(dtype, program_.back().dtype);
}

const Quantizer* TileProgram::as_quantizer() const {
  const TileStep& first = steps_[0];
  const bool is_alone =
      steps_.size() == 1 && first.fn == ScalarFn::kInput && first.operands[0] == 0;
  return quantizes_ && is_alone ? &quantizer_ : nullptr;
}

uint32_t TileProgram::run(const Tile* inputs, const Tile& output, int64_t rows,
                          int64_t columns) const {
  if (columns == 0) return 0;
  alignas(64) std::byte slots[kSlotMemory];
  // Transposing a tile is quick only if a block has several of its rows.
  const bool transposes =
      is_crosswise(output) || std::any_of(inputs, inputs + input_count_, is_crosswise);
  const int64_t least_rows = transposes ? std::clamp<int64_t>(rows, 1, kWidestVector) : 1;
  const int64_t width = std::min<int64_t>(columns, block_elements_ / least_rows);
  const int64_t height = block_elements_ / width;
  const bool is_narrow = width < kWidestVector;
  uint32_t errors = 0;
  for (int64_t row = 0; row < rows; row += height) {
    for (int64_t column = 0; column < columns; column += width) {
      errors |= run_block(inputs, output.at(row, column),
                          {row, column, std::min(height, rows - row),
                           std::min(width, columns - column), is_narrow, slots});
    }
  }
  return errors;
}

uint32_t TileProgram::run_block(const Tile* inputs, const Tile& output,
                                const TileBlock& block) const {
  size_t count = steps_.size();
  const TileStep& last = steps_[count - 1];
  const DType held = held_as(last.dtype);
  // Storing rounds to a half type anyway. Such a cast's operand is the step before it.
  if (last.fn == ScalarFn::kCast && is_half(output.dtype)) --count;
  const bool writes_directly = last.function != nullptr && output.dtype == held &&
                               output.column_stride == 1 &&
                               (!block.is_narrow || output.row_stride == block.columns);

  TileValues values[kMostSteps];
  uint32_t errors = 0;
  for (size_t index = 0; index < count; ++index) {
    TileStep& step = steps_[index];
    void* slot = block.slots + (step.slot + 1) * slot_bytes_;
    if (step.fn == ScalarFn::kConstant) {
      values[index] = {&step.constant, 0, 0};
    } else if (step.fn == ScalarFn::kInput) {
      const Tile tile = inputs[step.operands[0]].at(block.row, block.column);
      values[index] = with_compute_type(held_as(step.dtype), [&]<typename T>(T) {
        return load_input(isa_, tile, block, static_cast<T*>(slot));
      });
    } else {
      values[index] = writes_directly && &step == &last
                          ? TileValues{output.data, output.row_stride, 1}
                          : TileValues{slot, block.columns, 1};
      errors |= call_function(step, values, values[index], block);
    }
  }
  if (quantizes_) {
    store_codes(isa_, values[count - 1], quantizer_, output, block);
  } else if (!writes_directly) {
    store_result(isa_, values[count - 1], held, output, block, block.slots);
  }
  return errors;
}

}  // namespace ingot::cpu
