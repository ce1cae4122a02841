#include <cmath>

#include "conformance/case.h"

namespace ingot::conformance {
namespace {

using enum DType;

enum class Mask { kNone, kKeep, kAdded, kPadding };

struct AttentionCase {
  DType dtype = kFloat16;
  Size batches = 2;
  int64_t heads = 3;
  int64_t groups = 3;
  Size queries;
  Size keys;
  int64_t depth = 64;
  int64_t value_depth = 64;
  Mask mask = Mask::kNone;
  bool causal = false;
};

// The first rows of a full mask hide every key, or add the same huge amount to each.
Value draw_mask(Sketch& s, const AttentionCase& c) {
  const int64_t keys = c.keys.hint();
  switch (c.mask) {
    case Mask::kNone: return {};
    case Mask::kKeep:
      return s.random(kBool, {c.batches, 1, c.queries, c.keys},
                      [=](int64_t position, double random) {
                        return position < keys + keys / 2 ? 0 : 3 * random;
                      });
    case Mask::kAdded:
      return s.random(c.dtype, {c.heads, c.queries, c.keys},
                      [=](int64_t position, double random) -> double {
                        if (position >= keys && position < 2 * keys && c.dtype == kBFloat16)
                          return -3e38;
                        return position < keys || random < 0.2 ? -INFINITY : 4 * random;
                      });
    case Mask::kPadding:
      return s.random(c.dtype, {c.batches, 1, 1, c.keys}, [](int64_t position, double random) {
        return position % 4 != 0 && random < 0.2 ? -65504 : 0;
      });
  }
  return {};
}

// Heads lie inside positions, as a projection leaves them.
void draw(Sketch& s, const AttentionCase& c) {
  const auto operand = [&](const Size& length, int64_t heads, int64_t depth) {
    return s.transpose(s.random(c.dtype, {c.batches, length, heads, depth}), 1, 2);
  };
  const Value q = operand(c.queries, c.heads, c.depth);
  const Value k = operand(c.keys, c.groups, c.depth);
  const Value v = operand(c.keys, c.groups, c.value_depth);
  const double scale = 1 / std::sqrt(static_cast<double>(c.depth));
  s.output(s.transpose(s.attention(q, k, v, draw_mask(s, c), scale, c.causal), 1, 2));
}

}  // namespace

void add_attention_cases(Cases& cases) {
  const auto add = [&](const char* name, const AttentionCase& c) -> Case& {
    return cases.add(std::string("attention_") + name, [=](Sketch& s) { draw(s, c); });
  };
  add("padded", {.queries = 128, .keys = 128, .mask = Mask::kPadding}).also_on_older_gpus = true;
  add("odd", {.queries = 197, .keys = 197});
  add("long", {.batches = 1, .queries = 300, .keys = 700});
  add("many_heads", {.batches = 50,
                     .heads = 8,
                     .groups = 2,
                     .queries = 20,
                     .keys = 400,
                     .depth = 16,
                     .value_depth = 8});
  add("causal",
      {.dtype = kBFloat16, .heads = 4, .groups = 2, .queries = 450, .keys = 450, .causal = true});
  add("wide", {.queries = 140, .keys = 290, .depth = 128, .value_depth = 128, .mask = Mask::kKeep});
  add("uneven", {.dtype = kBFloat16,
                 .queries = 70,
                 .keys = 333,
                 .depth = 72,
                 .value_depth = 40,
                 .mask = Mask::kAdded});
  add("one_query", {.groups = 1, .queries = 1, .keys = 256, .mask = Mask::kPadding});
  add("float32", {.dtype = kFloat32,
                  .queries = 33,
                  .keys = 70,
                  .depth = 20,
                  .value_depth = 150,
                  .mask = Mask::kAdded,
                  .causal = true});
  add("float32_plain", {.dtype = kFloat32, .queries = 130, .keys = 197, .mask = Mask::kKeep});
  add("odd_heads", {.queries = 40, .keys = 65, .depth = 21, .value_depth = 7});
  add("float64", {.dtype = kFloat64,
                  .groups = 1,
                  .queries = 9,
                  .keys = 40,
                  .depth = 5,
                  .value_depth = 5,
                  .mask = Mask::kKeep});
  cases.add("attention_dynamic", [](Sketch& s) {
    const Size length = s.dynamic(1, 100, 512);
    draw(s, {.batches = s.dynamic(1, 2, 32),
             .queries = length,
             .keys = length,
             .mask = Mask::kPadding});
  });
  cases.add("attention_without_keys",
            [](Sketch& s) { draw(s, {.queries = 20, .keys = s.dynamic(0, 70)}); });
}

}  // namespace ingot::conformance
