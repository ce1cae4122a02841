// Reduce, arg-reduce, scan, softmax and norm.
#include <cmath>

#include "conformance/case.h"

namespace ingot::conformance {
namespace {

using enum DType;
using enum Reduction;

double mostly_finite(int64_t position, double random) {
  return position % 1013 == 700 ? NAN : std::round(40 * random) - 20;
}

void add_reduce_cases(Cases& cases) {
  cases.add_each("sum", {kInt8, kInt64, kBFloat16, kFloat64}, [](Sketch& s, DType dtype) {
    const Value x = s.random(dtype, {37, 200});
    s.output(s.reduce(x, kSum, {1}));
    s.output(s.reduce(x, kSum, {0}));
  });
  cases.add_each("extremes", {kBool, kUInt8, kInt16}, [](Sketch& s, DType dtype) {
    const Value x = s.random(dtype, {5, 3, 7});
    s.output(s.reduce(x, kMax, {1}));
    s.output(s.reduce(x, kMin, {0, 2}));
  });
  cases
      .add("extremes_with_nan",
           [](Sketch& s) {
             const Value x = s.random(kFloat32, {50, 61}, mostly_finite);
             s.output(s.reduce(x, kMax, {1}));
             s.output(s.reduce(x, kMin, {0}));
           })
      .also_on_older_gpus = true;
  cases.add("product", [](Sketch& s) {
    s.output(s.reduce(s.random(kFloat32, {40, 9}), kProduct, {1}));
  });
  cases.add("global_average", [](Sketch& s) {
    const Value x = s.channels_last(kFloat16, {s.dynamic(1, 2, 8), 72, 14, 14});
    s.output(s.with_epilogue(s.reduce(x, kMean, {2, 3}), 1));
  });
  cases.add("mean_of_long_row", [](Sketch& s) {
    s.output(s.reduce(s.random(kFloat32, {300001}, between(0, 1)), kMean, {0}));
  });
  cases.add("sum_of_long_columns", [](Sketch& s) {
    s.output(s.with_epilogue(s.reduce(s.random(kInt32, {50000, 6}), kSum, {0}), 1));
  });
  cases.add("sum_dynamic", [](Sketch& s) {
    const Value x = s.random(kFloat32, {12, s.dynamic(0, 700)});
    s.output(s.reduce(x, kSum, {1}));
    s.output(s.reduce(s.random(kFloat32, {x.size(1), 12}), kMean, {0}));
  });
  cases.add_each("arg_extremes", {kInt8, kFloat16, kFloat64}, [](Sketch& s, DType dtype) {
    const Value x = s.random(dtype, {24, 520}, is_float(dtype) ? Filler(mostly_finite) : Filler());
    s.output(s.arg_reduce(x, kMax, 1));
    s.output(s.arg_reduce(x, kMin, 0));
  });
  cases.add_each("arg_long", {kInt8, kFloat32}, [](Sketch& s, DType dtype) {
    s.output(s.arg_reduce(s.random(dtype, {2, s.dynamic(1, 70001)}), kMax, 1));
  });
}

void add_scan_cases(Cases& cases) {
  cases.add_each("scan", {kInt8, kFloat16}, [](Sketch& s, DType dtype) {
    s.output(s.scan(s.random(dtype, {5, 150}), kSum, 1));
  });
  cases.add("scan_long", [](Sketch& s) {
    s.output(s.scan(s.random(kInt64, {2, s.dynamic(0, 3000)}), kSum, 1));
  });
  cases.add("scan_short", [](Sketch& s) {
    s.output(s.scan(s.random(kFloat32, {7, 300}), kProduct, 0));
  });
  cases.add("scan_max", [](Sketch& s) {
    s.output(s.scan(s.random(kFloat32, {6, 400}, mostly_finite), kMax, 1));
  });
}

void add_row_cases(Cases& cases) {
  cases.add_each("softmax", {kFloat16, kFloat32, kFloat64}, [](Sketch& s, DType dtype) {
    s.output(s.softmax(s.random(dtype, {7, 1000}, between(-8, 8)), 1, dtype == kFloat64));
  });
  cases.add("softmax_of_empty_rows", [](Sketch& s) {
    const Value x = s.random(kFloat32, {9, 5}, [](int64_t position, double random) -> double {
      return position < 10 || position % 3 == 0 ? -INFINITY : random;
    });
    s.output(s.softmax(x, 1, false, true));
    s.output(s.softmax(x, 1, true));
  });
  cases.add("softmax_outer_axis", [](Sketch& s) {
    s.output(s.softmax(s.random(kBFloat16, {2, 16, 33}), 1, false));
  });
  cases.add("softmax_dynamic", [](Sketch& s) {
    s.output(s.softmax(s.random(kFloat16, {5, s.dynamic(0, 128, 512)}), 1, false));
    s.output(s.softmax(s.random(kFloat32, {3, s.dynamic(0, 20000)}), 1, true));
  });
  cases.add_each("layer_norm", {kFloat16, kFloat32}, [](Sketch& s, DType dtype) {
    const Value x = s.random(dtype, {s.dynamic(0, 7, 512), 768}, between(10, 14));
    s.output(s.norm(x, s.weights(dtype, {768}), s.weights(dtype, {768}), 1e-5, true));
  });
  cases.add("rms_norm_with_epilogue", [](Sketch& s) {
    const Value y =
        s.norm(s.random(kBFloat16, {3, 11, 20}), s.random(kBFloat16, {20}), {}, 1e-6, false);
    s.output(s.apply(ScalarFn::kMul, {y, s.random(kBFloat16, {3, 11, 20})}));
  });
  cases.add("norm_of_long_rows", [](Sketch& s) {
    s.output(s.norm(s.random(kFloat32, {2, 50001}), {}, {}, 1e-5, true));
  });
}

}  // namespace

void add_reduction_cases(Cases& cases) {
  add_reduce_cases(cases);
  add_scan_cases(cases);
  add_row_cases(cases);
}

}  // namespace ingot::conformance
