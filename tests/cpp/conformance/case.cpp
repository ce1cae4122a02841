#include "conformance/case.h"

#include <algorithm>
#include <cmath>

#include "base/float16.h"
#include "compiler/error.h"

namespace ingot::conformance {
namespace {

double random_at(uint64_t seed, uint64_t position) {
  uint64_t bits = (seed + 1) * 0x9e3779b97f4a7c15 + position * 0xd1342543de82ef95;
  for (int round = 0; round < 2; ++round) bits = (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9;
  return static_cast<double>(bits >> 11) * 0x1p-53;
}

void store(Constant& tensor, int64_t position, double value) {
  const auto put = [&](auto element) {
    std::memcpy(tensor.storage.get() + position * sizeof(element), &element, sizeof(element));
  };
  switch (tensor.dtype) {
    case DType::kFloat16: return put(float_to_float16(static_cast<float>(value)));
    case DType::kBFloat16: return put(float_to_bfloat16(static_cast<float>(value)));
    case DType::kFloat32: return put(static_cast<float>(value));
    case DType::kFloat64: return put(value);
    case DType::kBool: return put(value >= 1);
    default:
      const auto integer = static_cast<int64_t>(std::floor(value));
      const int bytes = size_of(tensor.dtype);
      std::memcpy(tensor.storage.get() + position * bytes, &integer, bytes);
  }
}

ConstantPtr filled(DType dtype, const Ints& shape, const Filler& filler, uint64_t seed) {
  const auto tensor = allocate_constant(dtype, shape);
  const int64_t count = tensor->element_count();
  for (int64_t i = 0; i < count; ++i) store(*tensor, i, filler(i, random_at(seed, i)));
  return tensor;
}

double tolerance_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return 0x1p-8;
    case DType::kBFloat16: return 0x1p-5;
    case DType::kFloat32: return 2e-5;
    case DType::kFloat64: return 1e-12;
    default: return 0;
  }
}

// Rounding in a sum goes with the size of typical results, not that of one that happens to be
// small.
double typical_magnitude(const Constant& tensor) {
  std::vector<double> magnitudes;
  for (int64_t i = 0; i < tensor.element_count(); i += 1 + tensor.element_count() / 999) {
    const double value = tensor.element(i);
    if (std::isfinite(value) && value != 0) magnitudes.push_back(std::abs(value));
  }
  std::ranges::sort(magnitudes);
  return magnitudes.empty() ? 0 : magnitudes[magnitudes.size() / 2];
}

}  // namespace

Filler between(double low, double high) {
  return [=](int64_t /*position*/, double random) { return low + (high - low) * random; };
}

Size Sketch::dynamic(int64_t min, int64_t hint, int64_t max) {
  symbols_.push_back({fmt::format("s{}", symbols_.size()), {min, max}, hint});
  return Size(symbols_.back());
}

Value Sketch::random(DType dtype, Shape shape, Filler filler) {
  if (!filler) {
    filler = is_float(dtype)         ? between(-2, 2)
             : dtype == DType::kBool ? between(0, 2)
                                     : between(-9, 9);
  }
  fillers_.push_back(std::move(filler));
  return input(fmt::format("x{}", fillers_.size()), {dtype, std::move(shape)});
}

Value Sketch::channels_last(DType dtype, Shape shape) {
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return move_axis(random(dtype, std::move(shape)), -1, 1);
}

Value Sketch::indices(Shape shape, int64_t low, int64_t end) {
  return random(DType::kInt64, std::move(shape),
                between(static_cast<double>(low), static_cast<double>(end)));
}

Value Sketch::weights(DType dtype, const Ints& shape, double bound) {
  return constant(filled(dtype, shape, between(-bound, bound), 1000 + graph().nodes.size()));
}

Value Sketch::with_epilogue(Value x, int axis, ScalarFn activation) {
  Ints shape(x.rank(), 1);
  shape[normalize_axis(axis, x.rank())] = x.size(axis).value();
  return apply(activation, {apply(ScalarFn::kAdd, {x, weights(x.dtype(), shape)})});
}

void Sketch::output(Value value) {
  graph().outputs.push_back({fmt::format("y{}", graph().outputs.size()), value});
}

std::vector<SymbolValues> Sketch::runs() const {
  std::vector<SymbolValues> runs(symbols_.empty() ? 1 : 3);
  for (const Symbol& symbol : symbols_) {
    runs[0][symbol.name] = symbol.hint;
    runs[1][symbol.name] = symbol.range.min;
    runs[2][symbol.name] = std::min(symbol.range.max, 3 * symbol.hint / 2 * 2 + 1);
  }
  return runs;
}

std::vector<ConstantPtr> Sketch::make_inputs(const SymbolValues& values) const {
  std::vector<ConstantPtr> inputs;
  for (const GraphInput& input : graph().inputs) {
    Ints shape;
    for (const Size& size : input.value.shape()) {
      shape.push_back(size.substitute([&](const Symbol& s) { return values.at(s.name); }).value());
    }
    inputs.push_back(filled(input.value.dtype(), shape, fillers_[inputs.size()], inputs.size()));
  }
  return inputs;
}

Case& Cases::add(std::string name, std::function<void(Sketch&)> draw) {
  return cases_.emplace_back(Case{std::move(name), std::move(draw)});
}

void Cases::add_each(const std::string& name, const std::vector<DType>& dtypes,
                     const std::function<void(Sketch&, DType)>& draw) {
  for (const DType dtype : dtypes) {
    add(name + "_" + name_of(dtype), [=](Sketch& sketch) { draw(sketch, dtype); });
  }
}

std::string difference(const Constant& actual, const Constant& expected, int code_slack) {
  if (actual.dtype != expected.dtype || actual.shape != expected.shape) return "the types differ";
  const double tolerance = tolerance_of(expected.dtype);
  const double typical = typical_magnitude(expected);
  const int bytes = size_of(expected.dtype);
  const int64_t count = expected.element_count();
  int64_t wrong = 0;
  std::string examples;
  for (int64_t i = 0; i < count; ++i) {
    if (std::memcmp(actual.data() + i * bytes, expected.data() + i * bytes, bytes) == 0) continue;
    const double got = actual.element(i);
    const double wanted = expected.element(i);
    const bool is_close = std::isfinite(wanted) && is_float(expected.dtype) &&
                          std::abs(got - wanted) <= tolerance * (std::abs(wanted) + typical);
    const bool is_within_slack = bytes == 1 && std::abs(got - wanted) <= code_slack;
    if (is_close || is_within_slack || (std::isnan(got) && std::isnan(wanted))) continue;
    if (++wrong <= 6) examples += fmt::format("; [{}] is {}, not {}", i, got, wanted);
  }
  return wrong == 0 ? "" : fmt::format("{} of {} elements differ{}", wrong, count, examples);
}

}  // namespace ingot::conformance
