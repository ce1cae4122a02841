#include <cmath>

#include "conformance/case.h"

namespace ingot::conformance {
namespace {

using enum DType;
using enum ScalarFn;

const std::vector<DType> kAllDTypes = {kBool,  kUInt8,   kInt8,     kInt16,   kInt32,
                                       kInt64, kFloat16, kBFloat16, kFloat32, kFloat64};

bool applies_to(ScalarFn fn, DType dtype) {
  if (dtype == kBool) {
    return fn == kAdd || fn == kMul || fn == kMin || fn == kMax || (fn >= kEqual && fn <= kNot);
  }
  const ScalarDomain domain = info_of(fn).domain;
  return domain == ScalarDomain::kAny || (domain == ScalarDomain::kFloat) == is_float(dtype);
}

// The first 144 pairs of operands are every pair of special values.
Filler operand_values(DType dtype, bool is_second) {
  return [=](int64_t position, double random) {
    static constexpr double kFloats[] = {0, -0.0, 1,   -1,       0.5,       -2.5,
                                         3, 20,   -20, INFINITY, -INFINITY, NAN};
    const double top = std::ldexp(1, std::min(8 * size_of(dtype) - 1, 52));
    const double integers[] = {1, -1, 2, -2, 3, 7, 8, 31, 64, top - 1, -top, is_second ? 5.0 : 0.0};
    if (dtype == kBool) return 2 * random;
    if (position < 144) {
      return (is_float(dtype) ? kFloats : integers)[is_second ? position % 12 : position / 12];
    }
    return is_float(dtype) ? 12 * random - 6 : is_second ? 1 + 9 * random : 200 * random - 100;
  };
}

// Row r of the result is function r, so that one kernel tries many.
void draw_functions(Sketch& s, DType dtype, const std::vector<ScalarFn>& functions) {
  ScalarProgram program;
  const int a = program.add_input(0, dtype);
  const int b = program.add_input(1, dtype);
  const int row = program.add_input(2, kInt32);
  int result = a;
  for (int r = 0; r < functions.size(); ++r) {
    const ScalarFn fn = functions[r];
    int value = info_of(fn).arity == 1 ? program.add(fn, {a}) : program.add(fn, {a, b});
    if (info_of(fn).gives_bool && dtype != kBool) value = program.add_cast(value, dtype);
    result = program.add(
        kSelect, {program.add(kEqual, {row, program.add_integer(r, kInt32)}), value, result});
  }
  const Value rows = s.random(kInt32, {std::ssize(functions), 1}, [](int64_t position, double) {
    return static_cast<double>(position);
  });
  s.output(s.map(program, {s.random(dtype, {1001}, operand_values(dtype, false)),
                           s.random(dtype, {1001}, operand_values(dtype, true)), rows}));
}

void add_function_cases(Cases& cases) {
  cases.add_each("functions", kAllDTypes, [](Sketch& s, DType dtype) {
    std::vector<ScalarFn> batch;
    for (auto number = static_cast<size_t>(kAdd); number < std::size(kScalarFnInfo); ++number) {
      if (applies_to(static_cast<ScalarFn>(number), dtype))
        batch.push_back(static_cast<ScalarFn>(number));
      if (batch.size() == 14 || (number + 1 == std::size(kScalarFnInfo) && !batch.empty())) {
        draw_functions(s, dtype, batch);
        batch.clear();
      }
    }
  });
  cases
      .add("casts",
           [](Sketch& s) {
             for (size_t i = 0; i < kAllDTypes.size(); ++i) {
               const DType from = kAllDTypes[i];
               s.output(s.cast(s.random(from, {264},
                                        between(from == kBool ? 0 : -100, from == kBool ? 2 : 100)),
                               kAllDTypes[(3 * i + 3) % kAllDTypes.size()]));
             }
           })
      .also_on_older_gpus = true;
}

void add_layout_cases(Cases& cases) {
  cases.add_each("broadcast", {kInt8, kFloat16, kFloat32}, [](Sketch& s, DType dtype) {
    const Value x = s.apply(kMul, {s.random(dtype, {3, 5, 24}), s.random(dtype, {3, 1, 24})});
    s.output(s.apply(kAdd, {x, s.random(dtype, {5, 1})}));
  });
  cases.add_each("transpose", {kBool, kFloat16, kFloat32, kInt64}, [](Sketch& s, DType dtype) {
    s.output(s.permute(s.random(dtype, {2, 40, 12, 14}), {0, 2, 3, 1}));
  });
  cases.add("transpose_odd_with_operand", [](Sketch& s) {
    s.output(
        s.apply(kAdd, {s.random(kFloat16, {2, 3, 7, 9}), s.channels_last(kFloat16, {2, 3, 7, 9})}));
  });
  cases.add("transpose_large", [](Sketch& s) {
    s.output(s.transpose(s.random(kFloat16, {1528, 1496}), 0, 1));
  });
  cases.add("transpose_dynamic", [](Sketch& s) {
    s.output(s.transpose(s.random(kFloat32, {s.dynamic(0, 70), s.dynamic(1, 33, 200)}), 0, 1));
  });
  cases.add("misaligned_slices", [](Sketch& s) {
    const Value x = s.random(kBFloat16, {9, 50});
    s.output(s.apply(kSub, {s.slice(x, 1, 1, 16), s.slice(x, 1, 8, 16, 2)}));
  });
  cases.add("map_of_one_element",
            [](Sketch& s) { s.output(s.apply(kExp, {s.random(kFloat32, {})})); });
  cases.add("map_of_nothing", [](Sketch& s) {
    s.output(s.apply(kExp, {s.random(kFloat32, {0, 3})}));
  });
  cases.add("map_large", [](Sketch& s) { s.output(s.apply(kNeg, {s.random(kInt32, {1100003})})); });
  cases.add("map_dynamic", [](Sketch& s) {
    s.output(s.with_epilogue(s.random(kFloat16, {s.dynamic(0, 37), 40}), 1, kGelu));
  });
  cases.add("concat", [](Sketch& s) {
    const Size rows = s.dynamic(0, 5, 64);
    s.output(s.concat(
        {s.random(kFloat16, {rows, 8}), s.apply(kRelu, {s.random(kFloat16, {rows, 3})})}, 1));
  });
  cases.add("iota", [](Sketch& s) {
    const Value x = s.random(kInt64, {s.dynamic(0, 300)});
    s.output(s.apply(kAdd, {x, s.iota(x.size(0), x.size(0), -3)}));
  });
}

void add_pad_cases(Cases& cases) {
  cases.add_each("pad", {kBool, kInt32, kFloat16}, [](Sketch& s, DType dtype) {
    s.output(s.pad(s.random(dtype, {3, 5, 7}), {0, 2, 3}, {1, -1, 6}, 1));
  });
  cases.add("pad_whole_vectors", [](Sketch& s) {
    s.output(s.pad(s.random(kFloat16, {s.dynamic(0, 5), 16}), {1, 8}, {2, 16}, -INFINITY));
  });
  cases.add("pad_image_channels", [](Sketch& s) {
    const Value image = s.permute(s.random(kFloat32, {2, 3, 17, 19}), {0, 2, 3, 1});
    s.output(s.cast(s.pad(image, {0, 3, 3, 0}, {0, 3, 4, 1}, 0), kFloat16));
  });
}

}  // namespace

void add_elementwise_cases(Cases& cases) {
  add_function_cases(cases);
  add_layout_cases(cases);
  add_pad_cases(cases);
}

}  // namespace ingot::conformance
