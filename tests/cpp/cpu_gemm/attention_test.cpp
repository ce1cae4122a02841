#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu_gemm/trial.h"

namespace ingot::cpu_gemm {
namespace {

constexpr double kScale = 0.7;

struct Heads {
  int64_t batch = 1;
  int64_t heads = 1;
  int64_t groups = 1;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;
  int64_t width = 0;
  bool is_causal = false;
  DType dtype = DType::kFloat32;
};

// `mask` is [queries, keys], or has no values.
Data attend(const Heads& h, const Data& q, const Data& k, const Data& v, const Data& mask) {
  Data result = zeros({h.batch, h.heads, h.queries, h.width}, h.dtype);
  for (int64_t row = 0; row < h.batch * h.heads * h.queries; ++row) {
    const int64_t query = row % h.queries;
    const int64_t first_key = row / h.queries / (h.heads / h.groups) * h.keys;
    std::vector<double> scores(h.is_causal ? std::min(h.keys, query + 1) : h.keys);
    double largest = -INFINITY;
    for (int64_t key = 0; key < scores.size(); ++key) {
      const double* left = &q.values[row * h.depth];
      const double* right = &k.values[(first_key + key) * h.depth];
      double score = 0;
      for (int64_t i = 0; i < h.depth; ++i) score += kScale * left[i] * right[i];
      if (!mask.values.empty()) {
        const double entry = mask.values[query * h.keys + key];
        score += mask.dtype != DType::kBool ? entry : entry != 0 ? 0 : -INFINITY;
      }
      scores[key] = score;
      largest = std::max(score, largest);
    }
    if (largest == -INFINITY) continue;
    double total = 0;
    for (double& score : scores) total += score = std::exp(score - largest);
    double* sums = &result.values[row * h.width];
    for (int64_t key = 0; key < scores.size(); ++key) {
      const double weight = scores[key] / total;
      const double* value = &v.values[(first_key + key) * h.width];
      for (int64_t i = 0; i < h.width; ++i) sums[i] += weight * value[i];
    }
  }
  return result;
}

void check_heads(const Heads& h, const Data& mask = {}, bool has_nan = false) {
  SCOPED_TRACE(fmt::format("{} queries, {} keys, causal {}", h.queries, h.keys, h.is_causal));
  Data q = random_data({h.batch, h.heads, h.queries, h.depth}, h.dtype);
  const Data k = random_data({h.batch, h.groups, h.keys, h.depth}, h.dtype);
  const Data v = random_data({h.batch, h.groups, h.keys, h.width}, h.dtype);
  if (has_nan) q.values[h.depth] = NAN;

  Trial trial;
  Builder& builder = trial.builder();
  const Size keys = mask.values.empty() ? Size(Symbol{"keys", {0, 4096}, 64}) : h.keys;
  const Value query = trial.input(q);
  const Value key = trial.input(k, {h.batch, h.groups, keys, h.depth});
  const Value value = trial.input(v, {h.batch, h.groups, keys, h.width});
  const Value broadcast_mask =
      mask.values.empty()
          ? Value{}
          : builder.broadcast(trial.input(mask), {h.batch, h.heads, h.queries, keys});
  // A product of bfloat16 pairs rounds the weights too, as PyTorch does.
  trial.check(builder.attention(query, key, value, broadcast_mask, kScale, h.is_causal),
              attend(h, q, k, v, mask), "attention", h.dtype == DType::kBFloat16 ? 2 : 1);
}

// Query i sees the keys from `first + i` to before `end + i`.
void check_ranges(const Heads& h, int64_t first, int64_t end, DType cache_dtype) {
  SCOPED_TRACE(fmt::format("{} queries, keys {} to {} of {}", h.queries, first, end, h.keys));
  const Data q = random_data({h.batch, h.heads, h.queries, h.depth}, h.dtype);
  const Data k = random_data({h.batch, h.groups, h.keys, h.depth}, cache_dtype);
  const Data v = random_data({h.batch, h.groups, h.keys, h.width}, cache_dtype);
  Data firsts = zeros({1, h.queries}, DType::kInt64);
  Data ends = firsts;
  Data mask = zeros({h.queries, h.keys}, DType::kBool);
  for (int64_t query = 0; query < h.queries; ++query) {
    firsts.values[query] = static_cast<double>(first + query);
    ends.values[query] = static_cast<double>(end + query);
    for (int64_t key = 0; key < h.keys; ++key) {
      mask.values[query * h.keys + key] = key >= first + query && key < end + query ? 1 : 0;
    }
  }
  Trial trial;
  const Value in[] = {trial.input(q), trial.input(k), trial.input(v), trial.input(firsts),
                      trial.input(ends)};
  const bool is_one_query = h.queries == 1 && h.depth % 16 == 0;
  trial.check(trial.builder().ranged_attention(in[0], in[1], in[2], in[3], in[4], kScale),
              attend(h, q, k, v, mask), is_one_query ? "attention_one_query" : "attention",
              h.dtype == DType::kBFloat16 ? 2 : 1);
}

TEST(Attention, RangesOfKeys) {
  for (const int64_t queries : {1, 7, 110}) {
    const Heads heads = {2, 7, 1, queries, 700, 16, 32};
    check_ranges(heads, -200, 1, DType::kFloat32);
    check_ranges(heads, 230, 301, DType::kFloat16);  // a window, which crosses a block's end
    check_ranges(heads, 690, 900, DType::kFloat32);
    check_ranges(heads, 40, 30, DType::kFloat32);
  }
  check_ranges({1, 4, 2, 1, 90, 24, 24}, 3, 77, DType::kFloat32);
  check_ranges({1, 6, 2, 1, 300, 64, 64, false, DType::kBFloat16}, 0, 257, DType::kBFloat16);
  check_ranges({1, 4, 2, 9, 300, 64, 64, false, DType::kBFloat16}, 5, 257, DType::kBFloat16);
}

TEST(Attention, AwkwardShapes) {
  for (const bool is_causal : {false, true}) {
    check_heads({2, 3, 3, 13, 17, 20, 11, is_causal});
    check_heads({1, 1, 1, 400, 270, 8, 5, is_causal});  // several blocks of queries and of keys
    check_heads({1, 2, 2, 50, 600, 7, 72, is_causal});
    check_heads({1, 2, 1, 3, 1, 1, 1, is_causal});
  }
}

TEST(Attention, GroupedHeads) {
  check_heads({2, 6, 2, 1, 300, 16, 16});
  check_heads({1, 8, 2, 5, 9, 16, 24, true});
  check_heads({1, 4, 2, 70, 70, 8, 8, true});
}

TEST(Attention, MasksThatHideWholeRowsAndBlocks) {
  const Heads heads = {1, 4, 2, 9, 301, 12, 10};
  for (const DType dtype : {DType::kBool, DType::kFloat32}) {
    const double hidden = dtype == DType::kBool ? 0 : -INFINITY;
    Data mask = random_data({heads.queries, heads.keys}, dtype);
    std::fill_n(mask.values.begin(), heads.keys + 280, hidden);
    std::fill_n(mask.values.end() - 280, 280, hidden);
    check_heads(heads, mask);
  }
}

TEST(Attention, ARowOfTheLowestFloatIsUniform) {
  Data mask = zeros({3, 20});
  std::fill_n(mask.values.begin(), 30, std::numeric_limits<float>::lowest());
  check_heads({1, 1, 1, 3, 20, 8, 8}, mask);
}

TEST(Attention, NoKeysGiveZeros) {
  check_heads({1, 2, 2, 4, 0, 8, 8});
}

TEST(Attention, NanStaysInItsRow) {
  check_heads({1, 2, 2, 7, 300, 8, 8}, {}, true);
}

TEST(Attention, HalfTypes) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    check_heads({1, 2, 2, 19, 23, 16, 16, true, dtype}, random_data({19, 23}, dtype));
    check_heads({1, 4, 2, 5, 301, 64, 41, false, dtype});
    check_heads({1, 1, 1, 290, 290, 10, 72, true, dtype});
    check_heads({1, 1, 1, 1530, 270, 4, 6, false, dtype});
    check_heads({1, 1, 1, 7, 9, 5, 3, false, dtype});
    check_heads({1, 2, 2, 7, 300, 8, 8, false, dtype}, {}, /*has_nan=*/true);

    Data mask = random_data({9, 301}, DType::kBool);
    std::fill_n(mask.values.begin(), 301 + 280, 0);  // a whole row, and then a whole block
    check_heads({1, 4, 2, 9, 301, 12, 10, false, dtype}, mask);
  }
}

}  // namespace
}  // namespace ingot::cpu_gemm
