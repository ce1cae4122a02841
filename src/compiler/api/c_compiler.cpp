// The C interface of the compiler.
#include "compiler/api/compiler.h"
#include "compiler/api/guarded.h"
#include "compiler/api/host_tensors.h"
#include "compiler/api/option_table.h"
#include "runtime/c_api.h"

struct ingot_compiler : ingot::Compiler {};

namespace ingot {
namespace {

NamedWeights borrow_weights(const char* const* names, const ingot_tensor* tensors, size_t count) {
  NamedWeights weights;
  for (size_t i = 0; i < count; ++i) {
    if (names[i] == nullptr) raise(INGOT_INVALID_ARGUMENT, "weight {}: its name is NULL", i);
    weights[names[i]] = borrow_weight(names[i], tensors[i]);
  }
  return weights;
}

}  // namespace
}  // namespace ingot

using ingot::guarded;

ingot_status ingot_compiler_create(ingot_compiler** compiler) {
  INGOT_REQUIRE(compiler != nullptr);
  *compiler = nullptr;
  return guarded([&] { *compiler = new ingot_compiler; }).to_c();
}

void ingot_compiler_release(ingot_compiler* compiler) {
  delete compiler;
}

const ingot_option_info* ingot_compiler_option(size_t index) {
  const auto table = ingot::option_table();
  return index < table.size() ? &table[index].info : nullptr;
}

ingot_status ingot_compiler_set_option(ingot_compiler* compiler, const char* name,
                                       const char* value) {
  INGOT_REQUIRE(compiler != nullptr && name != nullptr && value != nullptr);
  return guarded([&] { compiler->set_option(name, value); }).to_c();
}

ingot_status ingot_compiler_add_asset(ingot_compiler* compiler, const char* name, const void* data,
                                      size_t bytes) {
  INGOT_REQUIRE(compiler != nullptr && name != nullptr && (data != nullptr || bytes == 0));
  const auto* text = static_cast<const char*>(data);
  return guarded([&] { compiler->add_asset(name, std::string(text, text + bytes)); }).to_c();
}

ingot_status ingot_compiler_add_pt2(ingot_compiler* compiler, const char* method,
                                    const char* path) {
  INGOT_REQUIRE(compiler != nullptr && method != nullptr && path != nullptr);
  const auto add = [&] {
    std::string json;
    auto source = ingot::read_pt2(path, &json);
    compiler->add_source(method, std::move(json), std::move(source));
  };
  return guarded(add).to_c();
}

ingot_status ingot_compiler_add_program(ingot_compiler* compiler, const char* method,
                                        const char* json, const char* const* weight_names,
                                        const ingot_tensor* weights, size_t weight_count) {
  INGOT_REQUIRE(compiler != nullptr && method != nullptr && json != nullptr);
  INGOT_REQUIRE(weight_count == 0 || (weight_names != nullptr && weights != nullptr));
  const auto add = [&] {
    auto constants = ingot::borrow_weights(weight_names, weights, weight_count);
    compiler->add_source(method, json, ingot::read_program_json(json, std::move(constants)));
  };
  return guarded(add).to_c();
}

ingot_status ingot_compiler_add_refit(ingot_compiler* compiler, ingot_model* model,
                                      const char* const* weight_names, const ingot_tensor* weights,
                                      size_t weight_count, int32_t is_partial) {
  INGOT_REQUIRE(compiler != nullptr && model != nullptr);
  INGOT_REQUIRE(weight_count == 0 || (weight_names != nullptr && weights != nullptr));
  const auto add = [&] {
    compiler->add_refit(*ingot::from_c(model),
                        ingot::borrow_weights(weight_names, weights, weight_count),
                        is_partial != 0);
  };
  return guarded(add).to_c();
}

ingot_status ingot_compiler_add_ingot(ingot_compiler* compiler, const char* path) {
  INGOT_REQUIRE(compiler != nullptr && path != nullptr);
  return guarded([&] { compiler->add_ingot(path); }).to_c();
}

ingot_status ingot_compiler_set_input_range(ingot_compiler* compiler, const char* input,
                                            int32_t rank, const int64_t* min_shape,
                                            const int64_t* opt_shape, const int64_t* max_shape) {
  INGOT_REQUIRE(compiler != nullptr && input != nullptr && rank >= 0 && rank <= INGOT_MAX_RANK);
  INGOT_REQUIRE(rank == 0 ||
                (min_shape != nullptr && opt_shape != nullptr && max_shape != nullptr));
  const auto set = [&] {
    compiler->set_input_range(input, {min_shape, min_shape + rank}, {opt_shape, opt_shape + rank},
                              {max_shape, max_shape + rank});
  };
  return guarded(set).to_c();
}

ingot_status ingot_compiler_add_calibration(ingot_compiler* compiler, const char* method,
                                            const ingot_tensor* inputs, size_t input_count) {
  INGOT_REQUIRE(compiler != nullptr && method != nullptr &&
                (inputs != nullptr || input_count == 0));
  const auto add = [&] {
    std::vector<ingot::ConstantPtr> copies;
    for (size_t i = 0; i < input_count; ++i) {
      ingot::check_host_tensor(fmt::format("calibration input {}", i), inputs[i]);
      copies.push_back(ingot::dense_copy(inputs[i]));
    }
    compiler->add_calibration(method, std::move(copies));
  };
  return guarded(add).to_c();
}

ingot_status ingot_compiler_signature(ingot_compiler* compiler, const char* method,
                                      const char** signature) {
  INGOT_REQUIRE(compiler != nullptr && method != nullptr && signature != nullptr);
  return guarded([&] { *signature = compiler->signature(method).c_str(); }).to_c();
}

ingot_status ingot_compiler_add_converter(ingot_compiler* compiler, const char* name,
                                          ingot_converter converter, void* user) {
  INGOT_REQUIRE(compiler != nullptr && name != nullptr && converter != nullptr);
  return guarded([&] { compiler->add_converter(name, {converter, user}); }).to_c();
}

void ingot_compiler_set_progress(ingot_compiler* compiler, ingot_progress progress, void* user) {
  if (compiler != nullptr) compiler->set_progress(progress, user);
}

ingot_status ingot_compiler_analyze(ingot_compiler* compiler, const char** report) {
  INGOT_REQUIRE(compiler != nullptr && report != nullptr);
  return guarded([&] { *report = compiler->analyze().c_str(); }).to_c();
}

ingot_status ingot_compiler_build_file(ingot_compiler* compiler, const char* path) {
  INGOT_REQUIRE(compiler != nullptr && path != nullptr);
  return guarded([&] { compiler->build_file(path); }).to_c();
}

ingot_status ingot_compiler_build(ingot_compiler* compiler, const ingot_load_options* options,
                                  ingot_model** model) {
  INGOT_REQUIRE(compiler != nullptr && model != nullptr);
  *model = nullptr;
  ingot_load_options load_options;
  INGOT_C_TRY(ingot::read_load_options(options, load_options));
  return guarded([&] { *model = ingot::to_c(compiler->build(load_options)); }).to_c();
}
