// Gather, scatter, sort and suppression.
#include <cmath>

#include "conformance/case.h"

namespace ingot::conformance {
namespace {

using enum DType;

void add_gather_cases(Cases& cases) {
  cases.add_each("embedding", {kInt8, kFloat16}, [](Sketch& s, DType dtype) {
    const Value ids = s.indices({2, s.dynamic(0, 9, 512)}, 0, 50);
    s.output(s.with_epilogue(s.gather(s.weights(dtype, {50, 48}, 9), {ids}, false), -1));
  });
  cases.add("gather_elements", [](Sketch& s) {
    s.output(s.gather(s.random(kFloat64, {7, 9}),
                      {s.indices({5, 1}, -7, 7), s.indices({11}, -9, 9)}, true));
  });
  cases.add("gather_misaligned_rows", [](Sketch& s) {
    s.output(
        s.gather(s.slice(s.random(kFloat16, {9, 19}), 1, 0, 16), {s.indices({6}, 0, 9)}, false));
  });
  cases.add("gather_inner_axis", [](Sketch& s) {
    const Value data = s.move_axis(s.random(kFloat32, {4, 6, 10}), 2, 0);
    s.output(s.move_axis(s.gather(data, {s.indices({8}, 0, 10)}, false), 0, 2));
  });
}

void add_scatter_cases(Cases& cases) {
  const std::pair<const char*, Reduction> reductions[] = {{"overwrite", Reduction::kNone},
                                                          {"sum", Reduction::kSum},
                                                          {"product", Reduction::kProduct},
                                                          {"max", Reduction::kMax},
                                                          {"min", Reduction::kMin}};
  for (const auto& [name, reduction] : reductions) {
    cases.add(std::string("scatter_rows_") + name, [reduction = reduction](Sketch& s) {
      const DType dtype = reduction == Reduction::kNone ? kFloat16 : kInt32;
      s.output(s.scatter(s.random(dtype, {11, 24}), s.random(dtype, {20, 24}),
                         {s.indices({20}, -11, 11)}, reduction, true));
    });
  }
  cases.add("scatter_many_elements", [](Sketch& s) {
    const Size count = s.dynamic(0, 3000);
    s.output(s.scatter(s.random(kFloat32, {31, 17}), s.random(kFloat32, {count}),
                       {s.indices({count}, 0, 31), s.indices({count}, 0, 17)}, Reduction::kSum,
                       false));
  });
  cases.add("scatter_ascending", [](Sketch& s) {
    const Value targets = s.scan(s.indices({300}, 0, 2), Reduction::kSum, 0);
    s.output(s.scatter(s.random(kFloat32, {301, 8}), s.random(kFloat32, {300, 8}), {targets},
                       Reduction::kSum, false));
  });
  cases.add("scatter_into_cache", [](Sketch& s) {
    const Value cache = s.move_axis(s.random(kBFloat16, {2, 3, 20, 16}), 2, 0);
    const Value updates = s.move_axis(s.random(kBFloat16, {2, 3, 1, 16}), 2, 0);
    s.output(s.move_axis(
        s.scatter(cache, updates, {s.indices({1}, 0, 20)}, Reduction::kNone, false), 0, 2));
  });
}

void draw_sort(Sketch& s, DType dtype, const Shape& shape, int axis, bool descending,
               const Size& count) {
  const Filler with_ties = [=](int64_t position, double random) -> double {
    if (is_float(dtype) && position % 97 == 5) return position % 2 == 0 ? NAN : -INFINITY;
    return dtype == kBool ? 2 * random : std::round(200 * random - 100) / 2;
  };
  const auto [values, positions] =
      s.sort(s.random(dtype, shape, with_ties), axis, descending, count);
  s.output(values);
  s.output(positions);
}

void add_sort_cases(Cases& cases) {
  cases.add_each("sort", {kBool, kUInt8, kInt64, kFloat16, kFloat64}, [](Sketch& s, DType dtype) {
    draw_sort(s, dtype, {3, 301}, 1, size_of(dtype) == 8, 301);
  });
  cases.add("sort_outer_axis", [](Sketch& s) { draw_sort(s, kFloat32, {9, 5}, 0, true, 4); });
  cases.add("sort_long", [](Sketch& s) { draw_sort(s, kFloat32, {70001}, 0, false, 70001); });
  cases.add("top_of_long", [](Sketch& s) { draw_sort(s, kFloat32, {2, 70001}, 1, true, 50); });
  cases.add("sort_dynamic", [](Sketch& s) {
    const Size length = s.dynamic(0, 1500);
    draw_sort(s, kInt32, {2, length}, 1, false, length);
  });
}

}  // namespace

void add_indexing_cases(Cases& cases) {
  add_gather_cases(cases);
  add_scatter_cases(cases);
  add_sort_cases(cases);
  cases.add("suppress", [](Sketch& s) {
    const Filler corners = [](int64_t position, double random) {
      return std::floor(40 * random) + (position % 4 < 2 ? 0 : 25);
    };
    s.output(s.suppress(s.random(kFloat32, {s.dynamic(0, 500), 4}, corners), 0.451));
  });
}

}  // namespace ingot::conformance
