// What a decoder's step is made of: layers on a few rows, and attention over a cache.
#include <cmath>

#include "conformance/case.h"

namespace ingot::conformance {
namespace {

using enum DType;

struct LayerCase {
  DType dtype = kFloat16;
  Size rows = 1;
  int64_t depth = 0;
  int64_t columns = 0;
  int bits = 0;  // zero for plain weights
  int64_t groups = 1;
  DType scale_dtype = kFloat16;
};

Value layer(Sketch& s, Value x, const LayerCase& c) {
  const double bound = 1 / std::sqrt(static_cast<double>(c.depth));
  if (c.bits == 0) return s.matmul(x, s.weights(c.dtype, {c.columns, c.depth}, bound));
  const Ints groups = {c.columns, c.groups};
  return s.quantized_matmul(x, s.weights(kUInt8, {c.columns, c.depth * c.bits / 8}, 128),
                            s.weights(c.scale_dtype, groups, bound / (1 << c.bits)),
                            s.weights(c.scale_dtype, groups, bound / 2), c.bits);
}

void draw_residual(Sketch& s, const LayerCase& c) {
  const Value product = layer(s, s.random(c.dtype, {1, c.rows, c.depth}), c);
  s.output(s.apply(ScalarFn::kAdd, {product, s.random(c.dtype, product.shape())}));
}

void draw_gated(Sketch& s, const LayerCase& c, bool centered) {
  const Value x = s.norm(s.random(c.dtype, {c.rows, c.depth}), s.weights(c.dtype, {c.depth}),
                         centered ? s.weights(c.dtype, {c.depth}) : Value{}, 1e-5, centered);
  const Value gate = s.with_epilogue(layer(s, x, c), -1, ScalarFn::kSilu);
  s.output(s.apply(ScalarFn::kMul, {gate, layer(s, x, c)}));
}

struct CacheCase {
  DType dtype = kBFloat16;
  DType cache_dtype = dtype;
  int64_t batches = 1;
  int64_t heads = 8;
  int64_t groups = 2;
  Size queries = 1;
  int64_t keys = 700;
  int64_t depth = 64;
};

Value attend(Sketch& s, const CacheCase& c, Value q, Value k, Value v) {
  // Some ranges are empty, and some reach past the keys at either end.
  const Value first = s.indices({c.batches, c.queries}, -c.keys / 4, c.keys / 2);
  const Value end = s.indices({c.batches, c.queries}, c.keys / 3, c.keys + c.keys / 4);
  return s.ranged_attention(q, k, v, first, end, 1 / std::sqrt(static_cast<double>(c.depth)));
}

Value random_cache(Sketch& s, const CacheCase& c) {
  return s.random(c.cache_dtype, {c.batches, c.groups, c.keys, c.depth});
}

void draw_ranged(Sketch& s, const CacheCase& c) {
  const Value q = s.transpose(s.random(c.dtype, {c.batches, c.queries, c.heads, c.depth}), 1, 2);
  const Value k = random_cache(s, c);
  s.output(attend(s, c, q, k, random_cache(s, c)));
}

void draw_cached(Sketch& s, const CacheCase& c) {
  const Value position = s.indices({1}, c.keys / 2, c.keys / 2 + 1);
  const Value cosine = s.random(c.dtype, {c.depth});
  const auto projected = [&](int64_t heads) {
    return s.transpose(s.random(c.dtype, {c.batches, 1, heads, c.depth}), 1, 2);
  };
  const auto updated = [&](Value entry) {
    const Value cache = s.move_axis(random_cache(s, c), 2, 0);
    entry = s.move_axis(s.cast(entry, c.cache_dtype), 2, 0);
    const Value result =
        s.move_axis(s.scatter(cache, entry, {position}, Reduction::kNone, true), 0, 2);
    s.output(result);
    return result;
  };
  const Value q = s.apply(ScalarFn::kMul, {projected(c.heads), cosine});
  const Value k = updated(s.apply(ScalarFn::kMul, {projected(c.groups), cosine}));
  s.output(attend(s, c, q, k, updated(projected(c.groups))));
}

void add_layers(Cases& cases) {
  const auto residual = [&](const char* name, const LayerCase& c) -> Case& {
    return cases.add(std::string("decode_layer_") + name, [=](Sketch& s) { draw_residual(s, c); });
  };
  const auto gated = [&](const char* name, const LayerCase& c, bool centered) -> Case& {
    return cases.add(std::string("decode_gated_") + name,
                     [=](Sketch& s) { draw_gated(s, c, centered); });
  };
  residual("deep", {.dtype = kBFloat16, .depth = 8200, .columns = 531});
  residual("wide", {.dtype = kFloat32, .rows = 3, .depth = 36, .columns = 70001});
  residual("int8", {.depth = 1040, .columns = 301, .bits = 8, .scale_dtype = kFloat32});
  residual("int4", {.rows = 2, .depth = 1440, .columns = 1202, .bits = 4, .groups = 15});
  residual("int4_odd_groups", {.depth = 42, .columns = 9, .bits = 4, .groups = 6});
  cases.add("decode_layer_int4_dynamic", [](Sketch& s) {
    draw_residual(s,
                  {.rows = s.dynamic(0, 70), .depth = 256, .columns = 72, .bits = 4, .groups = 8});
  });
  gated("rms", {.dtype = kBFloat16, .depth = 576, .columns = 1537}, false).also_on_older_gpus =
      true;
  gated("centered", {.dtype = kFloat32, .rows = 4, .depth = 1100, .columns = 90}, true);
  gated("int4", {.depth = 2112, .columns = 700, .bits = 4, .groups = 66}, false)
      .also_on_older_gpus = true;
}

void add_caches(Cases& cases) {
  const auto ranged = [&](const char* name, const CacheCase& c) {
    cases.add(std::string("decode_ranged_") + name, [=](Sketch& s) { draw_ranged(s, c); });
  };
  const auto cached = [&](const char* name, const CacheCase& c) -> Case& {
    return cases.add(std::string("decode_cached_") + name, [=](Sketch& s) { draw_cached(s, c); });
  };
  ranged("one_query", {.dtype = kFloat16, .batches = 9, .heads = 3, .groups = 1, .depth = 80});
  ranged("narrow_cache", {.dtype = kFloat32, .cache_dtype = kFloat16, .queries = 37, .keys = 150});
  cases.add("decode_ranged_chunk", [](Sketch& s) {
    draw_ranged(s, {.batches = 2, .queries = s.dynamic(1, 100, 512), .keys = 300});
  });
  cached("grouped", {.keys = 2500}).also_on_older_gpus = true;
  cached("wide", {.dtype = kFloat16, .batches = 2, .heads = 4, .groups = 1, .depth = 256});
  cached("float32", {.dtype = kFloat32, .heads = 3, .groups = 3, .keys = 40, .depth = 16});
}

}  // namespace

void add_decode_cases(Cases& cases) {
  add_layers(cases);
  add_caches(cases);
}

}  // namespace ingot::conformance
