#include "backends/cpu/run/fast/simd/bfloat16.h"
#include "backends/cpu/run/fast/simd/finish.h"
#include "backends/cpu/run/fast/strip.h"
#include "backends/cpu/run/simd/halves.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

// Neighbouring vectors of a row, which share each choice of dtype or function.
template <int kVectors>
class Run {
 public:
  // Only a run of one vector may have fewer columns than lanes.
  HWY_INLINE explicit Run(int64_t columns) : count_(kVectors > 1 ? kLanes : columns) {
    INGOT_UNROLL
    for (Floats& value : values_) value = splat(0);
  }

  HWY_INLINE void add(const Run& other) {
    INGOT_UNROLL
    for (int index = 0; index < kVectors; ++index) values_[index] += other.values_[index];
  }

  HWY_INLINE void read(const void* data, DType dtype, int64_t offset) {
    if (dtype == DType::kBFloat16) return read<BFloat16Format>(data, offset);
    if (dtype == DType::kFloat16) return read<Float16Format>(data, offset);
    read<Float32Format>(data, offset);
  }

  HWY_INLINE void write(void* data, DType dtype, int64_t offset) const {
    if (dtype == DType::kBFloat16) return write<BFloat16Format>(data, offset);
    if (dtype == DType::kFloat16) return write<Float16Format>(data, offset);
    write<Float32Format>(data, offset);
  }

  template <typename Function>
  HWY_INLINE void apply(const Function& function) {
    INGOT_UNROLL
    for (Floats& value : values_) value = function(value);
  }

#if INGOT_HAS_PAIRS
  HWY_INLINE void write_pairs(uint16_t* to) const {
    store_rounded(values_, to, count_);
  }
#endif

 private:
  template <typename Format>
  HWY_INLINE void read(const void* data, int64_t offset) {
    const auto* from = static_cast<const typename Format::Element*>(data) + offset;
    INGOT_UNROLL
    for (int index = 0; index < kVectors; ++index, from += kLanes) {
      values_[index] = count_ == kLanes ? Format::read(from) : read_first<Format>(from, count_);
    }
  }

  template <typename Format>
  HWY_INLINE void write(void* data, int64_t offset) const {
    auto* to = static_cast<typename Format::Element*>(data) + offset;
    if (count_ < kLanes) return write_first<Format>(values_[0], to, count_);
    INGOT_UNROLL
    for (int index = 0; index < kVectors; ++index, to += kLanes) Format::write(values_[index], to);
  }

  Floats values_[kVectors];
  int64_t count_;  // in each vector
};

template <int kVectors>
HWY_INLINE void activate_and_write(Run<kVectors>& run, const LateFinish& finish, int64_t offset) {
  if (finish.activation == Activation::kClamp) {
    run.apply([&](Floats x) { return clamp(x, finish.low, finish.high); });
  } else if (finish.activation == Activation::kHardSwish) {
    run.apply(hard_swish);
  }
#if INGOT_HAS_PAIRS
  if (finish.isa >= Isa::kAvx512Bf16 && finish.out.dtype == DType::kBFloat16) {
    with_rough_form(finish.function, [&](const auto& function) { run.apply(function); });
    return run.write_pairs(static_cast<uint16_t*>(finish.out.data) + offset);
  }
#endif
  if (finish.function == ScalarFn::kSilu) run.apply(silu);
  if (finish.function == ScalarFn::kGelu) run.apply(gelu);
  if (finish.function == ScalarFn::kGeluTanh) run.apply(gelu_tanh);
  run.write(finish.out.data, finish.out.dtype, offset);
}

// Goes down a run of columns.
template <int kVectors>
HWY_NOINLINE HWY_FLATTEN void finish_columns(const Strip& shared_strip,
                                             const LateFinish& shared_finish, int64_t column) {
  // Copies, which no store can be suspected of changing.
  const Strip strip = shared_strip;
  const LateFinish finish = shared_finish;
  const int64_t count = HWY_MIN(strip.columns - column, kLanes);
  Run<kVectors> bias(count);
  if (finish.bias.data != nullptr) bias.read(finish.bias.data, finish.bias.dtype, column);
  for (int64_t row = 0; row < strip.rows; ++row) {
    Run<kVectors> sums(count);
    sums.read(strip.sums, DType::kFloat32, row * strip.pitch + column);
    sums.add(bias);
    if (finish.addend.data != nullptr) {
      Run<kVectors> addend(count);
      addend.read(finish.addend.data, finish.addend.dtype, row * finish.addend.row_stride + column);
      sums.add(addend);
    }
    activate_and_write(sums, finish, row * finish.out.row_stride + column);
  }
}

}  // namespace

void finish_strip(const Strip& strip, const LateFinish& finish) {
  int64_t column = 0;
  if constexpr (kLanes == 16) {
    for (; column + 4 * kLanes <= strip.columns; column += 4 * kLanes) {
      finish_columns<4>(strip, finish, column);
    }
  }
  for (; column + 2 * kLanes <= strip.columns; column += 2 * kLanes) {
    finish_columns<2>(strip, finish, column);
  }
  for (; column < strip.columns; column += kLanes) finish_columns<1>(strip, finish, column);
}

}  // namespace ingot::cpu::INGOT_ISA
