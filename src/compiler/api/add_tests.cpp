// Stores test cases in a model's file, leaving its engines as they are.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "compiler/api/backends.h"
#include "compiler/api/guarded.h"
#include "compiler/api/host_tensors.h"
#include "compiler/plan/file_writer.h"
#include "format/metadata.h"
#include "ingot/compiler.h"
#include "runtime/c_api.h"
#include "runtime/optional/test_cases.h"

namespace ingot {
namespace {

constexpr double kFullPrecisionTolerance = 1e-4;

// As ingot.verify has them.
double tolerance_of(std::string_view precision) {
  if (precision == "int4") return 0.5;
  if (precision == "int8") return 0.2;
  if (precision == "bf16") return 0.1;
  if (precision == "fp16") return 2e-2;
  return precision == "tf32" ? 5e-3 : kFullPrecisionTolerance;
}

// By the coarsest type that the model computes in, stores, takes or gives.
double default_tolerance(const Model& model, std::span<const ConstantPtr> tensors) {
  double tolerance = kFullPrecisionTolerance;
  for (const fb::Option* option : *model.file().options()) {
    const std::string name = option->name()->str();
    if (name != "precision" && name != "weights" && name != "precision_pins") continue;
    const std::string value = option->value()->str();
    tolerance = std::max(tolerance, tolerance_of(value.substr(value.rfind('=') + 1)));
  }
  for (const ConstantPtr& tensor : tensors) {
    if (tensor->dtype == DType::kFloat16) tolerance = std::max(tolerance, tolerance_of("fp16"));
    if (tensor->dtype == DType::kBFloat16) tolerance = std::max(tolerance, tolerance_of("bf16"));
  }
  return tolerance;
}

std::vector<ConstantPtr> copy_inputs(const ingot_model* model, const ingot_test_case& test) {
  std::vector<ConstantPtr> copies;
  std::vector<ingot_tensor> on_device(test.inputs, test.inputs + test.input_count);
  for (ingot_tensor& input : on_device) {
    check_host_tensor(fmt::format("input {}", copies.size()), input);
    copies.push_back(dense_copy(input));
    input.device = ingot_model_device(model);
  }
  ingot_memory_info unused = {sizeof unused};  // predicting checks the inputs, and needs no engine
  const ingot_status status =
      ingot_model_predict_memory(model, test.method, on_device.data(), on_device.size(), &unused);
  if (status != nullptr) raise(status->code, "{}", status->message);
  return copies;
}

ConstantPtr copy_output(const ingot_model* model, const ingot_test_case& test, size_t index) {
  ingot_tensor_info info = {};
  ingot_model_output_info(model, test.method, index, &info);
  const ingot_tensor& output = test.outputs[index];
  check_host_tensor(fmt::format("output '{}'", info.name), output);
  if (output.dtype != info.dtype || output.rank != info.rank) {
    raise(INGOT_BAD_INPUT, "output '{}': expected {} of rank {}, got {} of rank {}", info.name,
          name_of(static_cast<DType>(info.dtype)), info.rank,
          name_of(static_cast<DType>(output.dtype)), output.rank);
  }
  return dense_copy(output);
}

std::string lay_out(const TestHeader& header, std::span<const ConstantPtr> tensors,
                    std::string_view method) {
  std::string asset(sizeof header + tensors.size() * sizeof(TestTensor), '\0');
  std::memcpy(asset.data(), &header, sizeof header);
  asset += method;
  for (size_t index = 0; index < tensors.size(); ++index) {
    const Constant& tensor = *tensors[index];
    asset.resize((asset.size() + kTestAlignment - 1) / kTestAlignment * kTestAlignment);
    TestTensor entry = {static_cast<int32_t>(tensor.dtype),
                        static_cast<int32_t>(tensor.shape.size()),
                        {},
                        asset.size()};
    std::copy(tensor.shape.begin(), tensor.shape.end(), entry.shape);
    std::memcpy(&asset[sizeof header + index * sizeof entry], &entry, sizeof entry);
    asset.append(reinterpret_cast<const char*>(tensor.data()), tensor.byte_count());
  }
  return asset;
}

std::string write_case(const ingot_model* model, const ingot_test_case& test) {
  std::vector<ConstantPtr> tensors = copy_inputs(model, test);
  ingot_method_info method = {};
  ingot_model_method_info(model, test.method, &method);
  if (test.output_count != method.output_count) {
    raise(INGOT_INVALID_ARGUMENT, "method '{}': expected {} outputs, got {}", method.name,
          method.output_count, test.output_count);
  }
  for (size_t index = 0; index < test.output_count; ++index) {
    tensors.push_back(copy_output(model, test, index));
  }
  const TestHeader header = {
      static_cast<uint32_t>(test.input_count), static_cast<uint32_t>(test.output_count),
      std::strlen(method.name),
      test.tolerance < 0 ? default_tolerance(*from_c(model), tensors) : test.tolerance};
  return lay_out(header, tensors, method.name);
}

ModelPtr add_tests(const ingot_model* handle, std::span<const ingot_test_case> tests, bool replaces,
                   ingot_load_options options) {
  const Model& old = *from_c(handle);
  old.warn_if_rebuilt();
  FileWriter file;
  file.start_from(old, replaces ? kTestAssetPrefix : "");
  size_t number = replaces ? 0 : count_test_cases(old);
  for (const ingot_test_case& test : tests) {
    file.add_asset(fmt::format("{}{}", kTestAssetPrefix, number++), write_case(handle, test));
  }
  ModelPtr model;
  raise_if_failed(Model::create(options, model));
  file.copy_into(*model);
  const std::string device = name_of(old.device());
  if (options.device == nullptr) options.device = device.c_str();
  if (old.engine() != nullptr) raise_if_failed(model->load_engine(options));
  return model;
}

}  // namespace
}  // namespace ingot

ingot_status ingot_model_add_tests(const ingot_model* model, const ingot_test_case* tests,
                                   size_t test_count, int32_t replace,
                                   const ingot_load_options* options, ingot_model** result) {
  INGOT_REQUIRE(model != nullptr && result != nullptr && (tests != nullptr || test_count == 0));
  *result = nullptr;
  const std::span<const ingot_test_case> cases(tests, test_count);
  for (const ingot_test_case& test : cases) {
    INGOT_REQUIRE(test.inputs != nullptr || test.input_count == 0);
    INGOT_REQUIRE(test.outputs != nullptr || test.output_count == 0);
    INGOT_REQUIRE(std::isfinite(test.tolerance));
  }
  ingot_load_options load_options;
  INGOT_C_TRY(ingot::read_load_options(options, load_options));
  const auto add = [&] {
    *result = ingot::to_c(ingot::add_tests(model, cases, replace != 0, load_options));
  };
  return ingot::guarded(add).to_c();
}
