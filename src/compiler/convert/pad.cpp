// Padding in every mode. A negative amount crops.
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

enum class Mode : uint8_t { kConstant, kReflect, kReplicate, kCircular };

// The `count` entries that extend one end of an axis.
Tensor margin(const Tensor& x, int axis, const Size& count, bool is_after, Mode mode) {
  const Size& length = x.size(axis);
  if (count == 0) return x.slice(axis, 0, 0);
  if (mode == Mode::kReplicate) {
    return x.slice(axis, is_after ? length - 1 : 0, 1).broadcast_axis(axis, count);
  }
  const Size spare = length - count - (mode == Mode::kReflect ? 1 : 0);
  x.builder().require_at_least_zero(spare, "padding is wider than the axis that it is taken from");
  if (mode == Mode::kCircular) return x.slice(axis, is_after ? 0 : spare, count);
  return x.slice(axis, is_after ? spare : 1, count).flip(axis);
}

Tensor pad_from_self(Tensor x, int axis, const Size& before, const Size& after, Mode mode) {
  const auto crop = [&](const Tensor& t) { return t.pad(axis, min(before, 0), min(after, 0)); };
  if (mode == Mode::kCircular) x = crop(x);
  const Tensor padded = concat(
      {margin(x, axis, max(before, 0), false, mode), x, margin(x, axis, max(after, 0), true, mode)},
      axis);
  return mode == Mode::kCircular ? padded : crop(padded);
}

// The amounts come in pairs, from the last axis backwards.
Tensor pad(Call& c, Mode mode) {
  Tensor x = c.self();
  const Sizes amounts = c.sizes(1);
  const double fill = c.real("value", 0);
  Sizes before(x.rank(), 0);
  Sizes after(x.rank(), 0);
  for (int pair = 0; 2 * pair + 1 < amounts.size(); ++pair) {
    const int axis = x.axis(-1 - pair);
    before[axis] = amounts[2 * pair];
    after[axis] = amounts[2 * pair + 1];
    if (mode != Mode::kConstant) x = pad_from_self(x, axis, before[axis], after[axis], mode);
  }
  return mode == Mode::kConstant ? c.wrap(c.builder().pad(x.value(), before, after, fill)) : x;
}

Tensor pad_in_named_mode(Call& c) {
  const std::string mode = c.text("mode", "constant");
  if (mode == "reflect") return pad(c, Mode::kReflect);
  if (mode == "replicate") return pad(c, Mode::kReplicate);
  return pad(c, mode == "circular" ? Mode::kCircular : Mode::kConstant);
}

}  // namespace

void add_pad_converters(ConverterTable& table) {
  const auto in_own_mode = [](Call& c) { return pad(c, c.variant<Mode>()); };
  table.add("pad", pad_in_named_mode);
  table.add("constant_pad_nd", in_own_mode, Mode::kConstant);
  table.add("reflection_pad1d reflection_pad2d reflection_pad3d", in_own_mode, Mode::kReflect);
  table.add("replication_pad1d replication_pad2d replication_pad3d", in_own_mode, Mode::kReplicate);
  table.add("_pad_circular", in_own_mode, Mode::kCircular);
}

}  // namespace ingot::frontend
