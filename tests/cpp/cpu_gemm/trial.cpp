#include "cpu_gemm/trial.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <random>
#include <utility>

#include "base/float16.h"
#include "compiler/api/build.h"
#include "compiler/error.h"
#include "compiler/pipeline.h"
#include "support/target.h"

namespace ingot::cpu_gemm {
namespace {

using Bytes = std::vector<std::byte>;
constexpr const char* kIsaVariable = "INGOT_CPU_ISA";

void encode(double value, DType dtype, std::byte* to) {
  if (is_integer(dtype)) {
    const auto whole = static_cast<int64_t>(value);
    std::memcpy(to, &whole, size_of(dtype));
    return;
  }
  const auto single = static_cast<float>(value);
  const uint16_t half =
      dtype == DType::kFloat16 ? float_to_float16(single) : float_to_bfloat16(single);
  const bool flag = value != 0;
  const void* from = is_half(dtype) ? static_cast<const void*>(&half) : &single;
  std::memcpy(to, dtype == DType::kBool ? &flag : from, size_of(dtype));
}

double decode(const std::byte* from, DType dtype) {
  if (dtype == DType::kUInt8) return static_cast<uint8_t>(*from);
  if (dtype == DType::kInt8) return static_cast<int8_t>(*from);
  if (dtype == DType::kInt32) return *reinterpret_cast<const int32_t*>(from);
  float single = 0;
  uint16_t half = 0;
  std::memcpy(is_half(dtype) ? static_cast<void*>(&half) : &single, from, size_of(dtype));
  if (!is_half(dtype)) return single;
  return dtype == DType::kFloat16 ? float16_to_float(half) : bfloat16_to_float(half);
}

Bytes encode(const Data& data) {
  const int size = size_of(data.dtype);
  Bytes bytes(data.values.size() * size + 1);
  for (size_t i = 0; i < data.values.size(); ++i) {
    encode(data.values[i], data.dtype, &bytes[i * size]);
  }
  return bytes;
}

target::Port describe(const Data& data, Bytes& bytes) {
  ingot_tensor tensor = {bytes.data(), {INGOT_CPU, 0}, static_cast<int32_t>(data.dtype)};
  tensor.rank = static_cast<int32_t>(data.shape.size());
  int64_t stride = 1;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    tensor.shape[axis] = data.shape[axis];
    tensor.strides[axis] = stride;
    stride *= data.shape[axis];
  }
  return {tensor, bytes.size()};
}

std::vector<const char*> instruction_sets(DType dtype) {
  static const cpu::Isa kBest = target::best_isa();
  using enum cpu::Isa;
  std::vector<cpu::Isa> sets = {kPortable, kAvx2, kAvx512};
  if (dtype == DType::kBFloat16) sets.insert(sets.end(), {kAvx512Bf16, kAmx});
  if (is_integer(dtype)) sets.insert(sets.end(), {kAvxVnni, kAvx512Vnni, kAmx});
  if (kBest == kNeonDot) sets.push_back(kNeonDot);
  std::vector<const char*> names;
  for (const cpu::Isa isa : sets) {
    if (isa <= kBest) names.push_back(cpu::name_of(isa));
  }
  return names;
}

struct Outcome {
  Bytes output;
  std::string labels;  // each after a line break
};

Outcome run(std::span<const std::byte> file, int threads, const std::vector<target::Port>& inputs,
            const Data& like) {
  Bytes output(like.values.size() * size_of(like.dtype) + 1, std::byte{0x7f});
  target::Call call = {
      file, threads, inputs, {describe(like, output)}, /*wants_labels=*/threads == 1};
  target::run(call);
  return {std::move(output), call.labels};
}

// Relative to the largest result. A half type's is one rounding of that.
double tolerance_of(DType dtype) {
  return dtype == DType::kBFloat16 ? 0x1p-8 : dtype == DType::kFloat16 ? 0x1p-11 : 5e-6;
}

double largest_finite(const Data& data) {
  double largest = 0;
  for (const double value : data.values) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

void compare(const Bytes& output, const Data& expected, double tolerance) {
  for (size_t i = 0; i < expected.values.size(); ++i) {
    const double got = decode(&output[i * size_of(expected.dtype)], expected.dtype);
    const double want = expected.values[i];
    if (std::isnan(want) ? std::isnan(got) : got == want || std::abs(got - want) <= tolerance) {
      continue;
    }
    FAIL() << "element " << i << " is " << got << ", not " << want << " within " << tolerance;
  }
  EXPECT_EQ(output.back(), std::byte{0x7f}) << "the byte after the output changed";
}

// The element of `data` that broadcasting puts at `index` of `shape`.
double broadcast_at(const Data& data, const Ints& shape, int64_t index) {
  int64_t offset = 0;
  int64_t stride = 1;
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    offset += index % shape[axis] % data.shape[axis] * stride;
    index /= shape[axis];
    stride *= data.shape[axis];
  }
  return data.values[offset];
}

}  // namespace

Data zeros(Ints shape, DType dtype) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return {std::move(shape), std::vector<double>(count), dtype};
}

Data random_data(Ints shape, DType dtype) {
  // A test gets the same numbers whichever others run before it.
  static std::minstd_rand engine;
  static const testing::TestInfo* seeded_for = nullptr;
  const testing::TestInfo* test = testing::UnitTest::GetInstance()->current_test_info();
  if (std::exchange(seeded_for, test) != test) engine.seed();

  Data data = zeros(std::move(shape), dtype);
  for (double& value : data.values) {
    value = 2.0 * engine() / std::minstd_rand::max() - 1;
    if (is_integer(dtype)) value = std::floor(value * 128) + (dtype == DType::kUInt8 ? 128 : 0);
    std::byte bytes[sizeof(float)];
    encode(value, dtype, bytes);
    value = dtype == DType::kBool ? value > -0.5 : decode(bytes, dtype);
  }
  return data;
}

Value Trial::input(const Data& data, Shape shape) {
  if (shape.empty()) shape.assign(data.shape.begin(), data.shape.end());
  inputs_.push_back(data);
  return builder_.input(fmt::format("x{}", inputs_.size()), {data.dtype, std::move(shape)});
}

Value Trial::constant(const Data& data) {
  return builder_.constant(copy_constant(data.dtype, data.shape, encode(data).data()));
}

Value Trial::add_tail(Tail tail, int channel_axis, Value sums, Data& expected) {
  const Ints& shape = expected.shape;
  if (tail == Tail::kClamp) largest_sum_ = largest_finite(expected);
  const auto combine = [&](ScalarFn fn, const Data& data, Value value) {
    sums = builder_.apply(fn, {sums, value});
    for (size_t i = 0; i < expected.values.size(); ++i) {
      const double other = broadcast_at(data, shape, static_cast<int64_t>(i));
      double& element = expected.values[i];
      element = fn == ScalarFn::kAdd ? element + other : element * other;
    }
  };
  // An operand that a step has just made, which the result may take the place of.
  const auto add_residual = [&] {
    Data residual = random_data(shape, expected.dtype);
    const Value given = input(residual, sums.shape());
    combine(ScalarFn::kAdd, residual, builder_.reduce(given, Reduction::kSum, {}));
  };

  Ints by_channel(shape.size(), 1);
  by_channel[channel_axis] = shape[channel_axis];
  if (tail != Tail::kNone) {
    const Data bias = random_data(by_channel, expected.dtype);
    combine(ScalarFn::kAdd, bias, constant(bias));
  }
  if (tail == Tail::kResidualRelu) {
    add_residual();
    sums = builder_.apply(ScalarFn::kRelu, {sums});
    for (double& value : expected.values) value = std::max(value, 0.0);
  } else if (tail == Tail::kClamp) {
    sums = builder_.apply(ScalarFn::kMin, builder_.apply(ScalarFn::kMax, sums, -4), 6);
    for (double& value : expected.values) value = std::clamp(value, -4.0, 6.0);
  } else if (tail == Tail::kHardSwish) {
    sums = builder_.apply(ScalarFn::kHardSwish, {sums});
    for (double& value : expected.values) value *= std::clamp(value + 3, 0.0, 6.0) / 6;
  } else if (tail == Tail::kSilu || tail == Tail::kSiluResidual) {
    sums = builder_.apply(ScalarFn::kSilu, {sums});
    for (double& value : expected.values) value /= 1 + std::exp(-value);
    if (tail == Tail::kSiluResidual) add_residual();
  } else if (tail == Tail::kGelu) {
    sums = builder_.apply(ScalarFn::kGelu, {sums});
    for (double& value : expected.values) value *= std::erfc(-value / std::sqrt(2.0)) / 2;
  } else if (tail == Tail::kGeluTanh) {
    sums = builder_.apply(ScalarFn::kGeluTanh, {sums});
    for (double& value : expected.values) {
      value *= (1 + std::tanh(std::sqrt(2 / M_PI) * value * (1 + 0.044715 * value * value))) / 2;
    }
  } else if (tail == Tail::kScaledBySample) {
    by_channel[0] = shape[0];
    Shape symbolic(by_channel.begin(), by_channel.end());
    symbolic[0] = sums.size(0);
    const Data scale = random_data(by_channel, expected.dtype);
    combine(ScalarFn::kMul, scale, input(scale, symbolic));
  }
  return sums;
}

void Trial::check(Value result, const Data& expected, const std::string& kernel, int roundings) {
  graph_.outputs.push_back({"y", result});
  const CompileOptions options;
  const ModelPtr model = Build({optimize({{{"forward", {graph_}}}}, options)}, options).load({});
  const std::span<const std::byte> file = model->bytes();

  std::vector<Bytes> storage;
  std::vector<target::Port> inputs;
  inputs.reserve(inputs_.size());
  for (const Data& data : inputs_) {
    inputs.push_back(describe(data, storage.emplace_back(encode(data))));
  }

  // A clamp leaves a sum's own error as it was, but the result is rounded after it.
  const double tolerance =
      roundings * std::max(tolerance_of(DType::kFloat32) * largest_sum_,
                           tolerance_of(expected.dtype) * largest_finite(expected));
  DType computed = is_integer(inputs_[0].dtype) ? inputs_[0].dtype : expected.dtype;
  if (kernel == "matmul_quantized") computed = DType::kInt8;
  for (const char* isa : instruction_sets(computed)) {
    SCOPED_TRACE(isa);
    setenv(kIsaVariable, isa, 1);
    const Outcome alone = run(file, 1, inputs, expected);
    EXPECT_NE(alone.labels.find('\n' + kernel), std::string::npos) << "steps:" << alone.labels;
    compare(alone.output, expected, tolerance);
    EXPECT_TRUE(run(file, 5, inputs, expected).output == alone.output) << "five threads differ";
  }
  unsetenv(kIsaVariable);
}

}  // namespace ingot::cpu_gemm
