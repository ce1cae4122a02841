// Runs a file's own test cases on the device that it was loaded on.
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "base/error_scale.h"
#include "base/float16.h"
#include "format/metadata.h"
#include "runtime/c_api.h"
#include "runtime/layout.h"
#include "runtime/optional/device_inputs.h"
#include "runtime/optional/test_cases.h"

namespace ingot {
namespace {

template <typename T>
T element(const void* data, int64_t index) {
  return static_cast<const T*>(data)[index];
}

double read_number(const void* data, DType dtype, int64_t index) {
  switch (dtype) {
    case DType::kBool:
    case DType::kUInt8: return element<uint8_t>(data, index);
    case DType::kInt8: return element<int8_t>(data, index);
    case DType::kInt16: return element<int16_t>(data, index);
    case DType::kInt32: return element<int32_t>(data, index);
    case DType::kInt64: return static_cast<double>(element<int64_t>(data, index));
    case DType::kFloat16: return float16_to_float(element<uint16_t>(data, index));
    case DType::kBFloat16: return bfloat16_to_float(element<uint16_t>(data, index));
    case DType::kFloat32: return element<float>(data, index);
    default: return element<double>(data, index);
  }
}

// Where the element lies that comes at `index` in row-major order.
int64_t place_of(const TensorView& view, int64_t index) {
  int64_t place = 0;
  for (int axis = view.rank; axis-- > 0; index /= view.shape[axis]) {
    place += index % view.shape[axis] * view.strides[axis];
  }
  return place;
}

double distance(int64_t a, int64_t b) {
  return static_cast<double>(static_cast<uint64_t>(std::max(a, b)) - std::min(a, b));
}

struct Gap {
  double absolute = 0;  // infinite unless infinities and NaNs are in the same places
  double scale = 0;     // of what is expected

  double relative() const { return absolute == 0 ? 0 : scale > 0 ? absolute / scale : INFINITY; }
};

Gap measure(const TensorView& result, const ingot_tensor& expected) {
  if (!has_type(expected, result)) return {INFINITY};
  Gap gap;
  ErrorScale scale;
  const int64_t count = result.element_count();
  for (int64_t index = 0; index < count; ++index) {
    const int64_t place = place_of(result, index);
    const double got = read_number(result.data, result.dtype, place);
    const double wanted = read_number(expected.data, result.dtype, index);
    double difference = std::fabs(got - wanted);
    if (result.dtype == DType::kInt64) {  // which a double cannot hold
      difference =
          distance(element<int64_t>(result.data, place), element<int64_t>(expected.data, index));
    } else if (got == wanted || (std::isnan(got) && std::isnan(wanted))) {
      difference = 0;
    }
    scale.add(wanted, difference == 0);
    gap.absolute = std::isnan(difference) ? INFINITY : std::max(gap.absolute, difference);
  }
  gap.scale = scale.value();
  return gap;
}

class SelfCheck {
 public:
  SelfCheck(Model& model, double atol, ingot_self_check& result)
      : model_(model), atol_(atol), result_(result) {}

  Status run() {
    result_ = {.passed = 1, .test_count = count_test_cases(model_)};
    if (result_.test_count == 0) {
      return fail(INGOT_INVALID_ARGUMENT,
                  "the file has no test cases; `ingot add-test` stores them");
    }
    INGOT_TRY(Session::create(model_, /*deferred_checks=*/false, session_));
    for (size_t index = 0; index < result_.test_count; ++index) INGOT_TRY(run_case(index));
    return {};
  }

 private:
  Status run_case(size_t index) {
    TestCase test;
    INGOT_TRY(test.read(model_, index));
    Array<ingot_tensor> outputs;
    INGOT_TRY(outputs.allocate(model_.allocator(), test.outputs().size()));
    for (ingot_tensor& output : outputs) output = {};
    DeviceInputs inputs(model_, session_->executor());
    INGOT_TRY(inputs.copy_from(test.inputs()));
    INGOT_TRY(
        session_->run(test.method(), inputs.tensors(), {outputs.data(), outputs.size()}, nullptr));

    for (size_t output = 0; output < outputs.size(); ++output) {
      TensorView view = to_view(outputs[output]);
      Array<std::byte> host;
      INGOT_TRY(host.allocate(model_.allocator(), format::bytes_reached(view, 0), kTestAlignment));
      if (host.size() > 0)
        INGOT_TRY(session_->executor().download(view.data, host.data(), host.size()));
      view.data = host.data();
      judge(view, test, index, output);
    }
    return {};
  }

  void judge(const TensorView& view, const TestCase& test, size_t index, size_t output) {
    const Gap gap = measure(view, test.outputs()[output]);
    result_.absolute_error = std::max(result_.absolute_error, gap.absolute);
    result_.relative_error = std::max(result_.relative_error, gap.relative());
    const double stored = is_float(view.dtype) ? test.tolerance() * gap.scale : 0;
    const double allowed = atol_ >= 0 ? atol_ : stored;
    if (gap.absolute <= allowed || std::exchange(result_.passed, 0) == 0) return;

    ingot_tensor_info info = {.name = ""};
    ingot_model_output_info(reinterpret_cast<ingot_model*>(&model_), test.method(), output, &info);
    if (has_type(test.outputs()[output], view)) {
      std::snprintf(result_.failure, sizeof result_.failure,
                    "test case %zu: output '%s' is off by %.3g, and %.3g is allowed", index,
                    info.name, gap.absolute, allowed);
    } else {
      std::snprintf(result_.failure, sizeof result_.failure,
                    "test case %zu: output '%s' has another shape or dtype", index, info.name);
    }
  }

  Model& model_;
  double atol_;
  ingot_self_check& result_;
  SessionPtr session_;
};

}  // namespace
}  // namespace ingot

ingot_status ingot_model_self_check(ingot_model* model, double atol, ingot_self_check* result) {
  INGOT_REQUIRE(model != nullptr && result != nullptr && !std::isnan(atol));
  ingot_self_check all = {};
  const ingot::Status status = ingot::SelfCheck(*ingot::from_c(model), atol, all).run();
  if (!status.ok()) all.passed = 0;
  ingot::write_result(all, result);
  return status.to_c();
}
