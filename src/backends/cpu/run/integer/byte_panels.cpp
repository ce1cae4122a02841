#include "backends/cpu/run/integer/byte_panels.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/run/integer/multiply.h"
#include "backends/cpu/run/memory.h"

namespace ingot::cpu {
namespace {

// Stands before the columns' corrections and the panels, since steps can share all three.
struct Header {
  int short_run;
};

struct Shape {
  int64_t columns;  // of a group
  int64_t taps;
  int64_t channels;
  int64_t tap_words;
  int64_t width;  // these two of a panel
  int64_t depth;
};

// `panel` is zero so far.
void pack_panel(const Shape& shape, const int8_t* weights, int64_t pitch, int64_t count,
                int8_t* panel) {
  const int64_t row_bytes = shape.width * kWordBytes;
  const int64_t whole = shape.channels / kWordBytes;
  for (int64_t column = 0; column < count; ++column) {
    for (int64_t tap = 0; tap < shape.taps; ++tap) {
      const int8_t* from = weights + column * pitch + tap * shape.channels;
      int8_t* to = panel + tap * shape.tap_words * row_bytes + column * kWordBytes;
      for (int64_t word = 0; word < whole; ++word, from += kWordBytes, to += row_bytes) {
        std::memcpy(to, from, kWordBytes);
      }
      if (whole < shape.tap_words) std::memcpy(to, from, shape.channels % kWordBytes);
    }
  }
}

int longest_short_run(const Shape& shape, const int8_t* panel, Isa isa) {
  const int64_t depth = shape.taps * shape.tap_words;
  int run = kLongestShortRun;
  for (; run > 0; run /= 2) {
    // A segment may be one tap or several, so unless taps are whole runs one can start anywhere.
    const int step = shape.taps == 1 || shape.tap_words % run == 0 ? run : 1;
    if (INGOT_FOR_ISA(isa, allows_short_runs)(panel, depth, shape.width, run, step)) break;
  }
  return run;
}

int32_t correction_of(const int8_t* weights, int64_t count, int offset) {
  int64_t sum = 0;
  for (int64_t index = 0; index < count; ++index) sum += weights[index];
  return static_cast<int32_t>(sum * offset);
}

void lower_to(int& least, int value) {
  int seen = __atomic_load_n(&least, __ATOMIC_RELAXED);
  while (value < seen && !__atomic_compare_exchange_n(&least, &seen, value, true, __ATOMIC_RELAXED,
                                                      __ATOMIC_RELAXED)) {
  }
}

}  // namespace

Status BytePanels::prepare(const KernelSetup& setup, const ConvWindow& window, int left_offset) {
  const TensorView& weight = setup.typical.input(1);
  if (!setup.is_constant(1) || weight.dtype != DType::kInt8 || weight.rank != 2 ||
      weight.element_count() == 0 || (weight.strides[1] != 1 && weight.shape[1] > 1) ||
      weight.shape[0] % window.groups != 0 || weight.shape[1] % window.taps() != 0) {
    return malformed_step();
  }
  const auto choose = INGOT_FOR_ISA(setup.isa, choose_byte_multiplier);
  const ByteMultiplier& plainest = choose(setup.isa, 0);
  const bool needs_runs = &choose(setup.isa, kLongestShortRun) != &plainest;
  const int offset = plainest.left_offset - left_offset;

  Shape shape = {weight.shape[0] / window.groups, window.taps(), weight.shape[1] / window.taps()};
  shape.tap_words = tap_words_ = divide_up(shape.channels, kWordBytes);
  const Packer layout(setup.isa, plainest.multiplier);
  shape.width = layout.panel_width(shape.columns);
  shape.depth = layout.padded_depth(shape.taps * tap_words_);
  const int64_t group_panels = divide_up(shape.columns, shape.width);
  const int64_t panel_bytes = shape.width * shape.depth * kWordBytes;
  group_words_ = group_panels * shape.width * shape.depth;

  // Corrections are read in whole vectors.
  const size_t corrections_at = aligned_size(sizeof(Header));
  const size_t panels_at =
      corrections_at + aligned_size((weight.shape[0] + kLineFloats) * sizeof(int32_t));
  const uint64_t variant = (window.groups << 20 | shape.taps) << 1 | (left_offset != 0 ? 1 : 0);
  void* memory = nullptr;
  bool is_new = false;
  INGOT_TRY(setup.packed_weight(1, format_key(WeightFormat::kBytePanels, shape.width, variant),
                                panels_at + window.groups * group_words_ * kWordBytes, memory,
                                is_new));
  auto* const bytes = static_cast<int8_t*>(memory);
  auto& header = *static_cast<Header*>(memory);
  auto* const corrections = reinterpret_cast<int32_t*>(bytes + corrections_at);

  if (is_new) {
    std::memset(memory, 0, panels_at);
    header.short_run = kLongestShortRun;
    setup.pool.for_each(window.groups * group_panels, [&](int64_t task, int /*thread*/) {
      const int64_t within = task % group_panels * shape.width;
      const int64_t first = task / group_panels * shape.columns + within;
      const int64_t count = std::min(shape.width, shape.columns - within);
      const int64_t pitch = weight.strides[0];
      const int8_t* weights = static_cast<const int8_t*>(weight.data) + first * pitch;
      int8_t* panel = bytes + panels_at + task * panel_bytes;
      std::memset(panel, 0, panel_bytes);
      pack_panel(shape, weights, pitch, count, panel);
      if (needs_runs) lower_to(header.short_run, longest_short_run(shape, panel, setup.isa));
      for (int64_t column = 0; column < count && offset != 0; ++column) {
        corrections[first + column] =
            correction_of(weights + column * pitch, weight.shape[1], offset);
      }
    });
  }
  packer_ = Packer(setup.isa, choose(setup.isa, header.short_run).multiplier);
  panels_ = reinterpret_cast<const float*>(bytes + panels_at);
  corrections_ = offset != 0 ? corrections : nullptr;
  return {};
}

}  // namespace ingot::cpu
