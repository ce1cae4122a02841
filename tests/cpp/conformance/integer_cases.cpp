// Integer products, and the layers that make or carry 8-bit codes.
#include "conformance/case.h"

namespace ingot::conformance {
namespace {

using enum DType;
using enum ScalarFn;

double lowest_code(DType dtype) {
  return dtype == kInt8 ? -128 : 0;
}

Value codes(Sketch& s, DType dtype, Shape shape) {
  return s.random(dtype, std::move(shape), between(lowest_code(dtype), lowest_code(dtype) + 256));
}

// `shape` is [images, y, x, channels].
Value image_codes(Sketch& s, DType dtype, Shape shape) {
  return s.move_axis(codes(s, dtype, std::move(shape)), -1, 1);
}

Value quantize(Sketch& s, Value x, DType dtype) {
  const double lowest = lowest_code(dtype);
  return s.cast(s.apply(kMin, s.apply(kMax, s.apply(kRound, {x}), lowest), lowest + 255), dtype);
}

Value scaled(Sketch& s, Value x, int axis, double scale) {
  Ints shape(x.rank(), 1);
  shape[normalize_axis(axis, x.rank())] = x.size(axis).value();
  const Value product = s.apply(kMul, {s.cast(x, kFloat32), s.weights(kFloat32, shape, scale)});
  return s.apply(kAdd, {product, s.weights(kFloat32, shape, 50)});
}

WindowSpec window(int64_t stride, int64_t pad) {
  return {{stride, stride}, {1, 1}, {pad, pad}, {pad, pad}};
}

// Their sums must match to the bit.
void add_exact_cases(Cases& cases) {
  cases.add_each("integer_matmul", {kUInt8, kInt8}, [](Sketch& s, DType dtype) {
    s.output(
        s.matmul(codes(s, dtype, {s.dynamic(0, 20, 99), 1100}), s.weights(kInt8, {45, 1100}, 128)));
  });
  cases.add("integer_matmul_batched", [](Sketch& s) {
    s.output(s.matmul(codes(s, kUInt8, {3, 41, 17}), codes(s, kInt8, {3, 33, 17})));
  });
  cases
      .add("integer_conv",
           [](Sketch& s) {
             s.output(s.conv(image_codes(s, kUInt8, {2, 9, 11, 3}),
                             s.weights(kInt8, {24, 3, 3, 3}, 128), window(2, 1), 1));
           })
      .also_on_older_gpus = true;
  cases.add("integer_conv_grouped", [](Sketch& s) {
    const Value x = image_codes(s, kUInt8, {2, 9, 10, 24});
    s.output(s.conv(x, s.weights(kInt8, {18, 3, 3, 12}, 128), window(1, 1), 2));
    s.output(s.conv(x, s.weights(kInt8, {24, 3, 3, 1}, 128), window(1, 1), 24));
  });
  cases.add_each("pool_of_codes", {kUInt8, kInt8}, [](Sketch& s, DType dtype) {
    const Value x = image_codes(s, dtype, {2, 141, 130, 64});
    s.output(s.move_axis(s.pool(x, Reduction::kMax, {3, 3}, window(2, 1)), 1, -1));
  });
  cases.add_each("quantize", {kUInt8, kInt8}, [](Sketch& s, DType dtype) {
    // Ties, and values beyond either end.
    const Filler halves = [](int64_t position, double) { return position * 0.5 - 300; };
    s.output(quantize(s, s.random(kFloat32, {1200}, halves), dtype));
    const Value odd = s.apply(kRound, {s.random(kFloat16, {1199}, halves)});
    s.output(s.cast(s.apply(kMax, s.apply(kMin, odd, 100), 3), dtype));
  });
}

void add_requantizing_cases(Cases& cases) {
  const auto add = [&](const char* name, std::function<void(Sketch&)> draw) {
    cases.add(name, std::move(draw)).code_slack = 1;
  };
  add("requantized_conv", [](Sketch& s) {
    const Value x = image_codes(s, kUInt8, {2, 9, 11, 64});
    const Value sums = s.conv(x, s.weights(kInt8, {64, 3, 3, 64}, 128), window(1, 1), 1);
    const Value residual = s.apply(kMul, s.cast(x, kFloat32), 0.37);
    const Value y = quantize(s, s.apply(kAdd, {scaled(s, sums, 1, 3e-4), residual}), kUInt8);
    s.output(s.move_axis(y, 1, -1));
  });
  add("requantized_gelu", [](Sketch& s) {
    const Value x = codes(s, kInt8, {70, 96});
    const Value sums = s.matmul(x, s.weights(kInt8, {96, 96}, 128));
    const Value y = s.apply(kGelu, {s.apply(kMul, scaled(s, sums, -1, 2e-3), 0.03)});
    s.output(quantize(s, s.apply(kAdd, {s.apply(kMul, y, 30), s.cast(x, kFloat32)}), kInt8));
  });
  add("norm_with_codes", [](Sketch& s) {
    const Value y = s.norm(s.random(kFloat16, {s.dynamic(0, 5, 64), 384}),
                           s.weights(kFloat16, {384}), s.weights(kFloat16, {384}), 1e-5, true);
    s.output(y);
    s.output(quantize(s, scaled(s, y, -1, 50), kInt8));
  });
  add("norm_of_many_rows_with_codes", [](Sketch& s) {
    const Value y = s.norm(s.random(kFloat16, {4301, 512}), s.weights(kFloat16, {512}),
                           s.weights(kFloat16, {512}), 1e-5, true);
    s.output(y);
    s.output(quantize(s, scaled(s, y, -1, 50), kInt8));
  });
  add("attention_to_codes", [](Sketch& s) {
    const auto heads = [&] { return s.transpose(s.random(kFloat16, {2, 150, 3, 40}), 1, 2); };
    const Value q = heads();
    const Value k = heads();
    const Value y = s.attention(q, k, heads(), {}, 0.3, false);
    const Value rows = s.reshape(s.transpose(y, 1, 2), {2, 150, 120});
    s.output(quantize(s, scaled(s, rows, -1, 100), kInt8));
  });
}

}  // namespace

void add_integer_cases(Cases& cases) {
  add_exact_cases(cases);
  add_requantizing_cases(cases);
}

}  // namespace ingot::conformance
