// The C interface of the compiler.
#include <cstring>

#include "compiler/api/compiler.h"
#include "compiler/api/guarded.h"
#include "compiler/api/option_table.h"
#include "runtime/c_api.h"
#include "runtime/layout.h"

struct ingot_compiler : ingot::Compiler {};

namespace ingot {
namespace {

void check_tensor(const std::string& what, const ingot_tensor& tensor) {
  if (tensor.device.kind != INGOT_CPU) {
    raise(INGOT_INVALID_ARGUMENT, "{}: expected a tensor in host memory", what);
  }
  bool is_sound = tensor.dtype >= 0 && tensor.dtype < kDTypeCount && tensor.rank >= 0 &&
                  tensor.rank <= kMaxRank;
  int64_t bytes = sizeof(double);
  for (int axis = 0; is_sound && axis < tensor.rank; ++axis) {
    is_sound =
        tensor.shape[axis] >= 0 && !__builtin_mul_overflow(bytes, tensor.shape[axis], &bytes);
  }
  if (!is_sound || (tensor.data == nullptr && !is_empty(tensor))) {
    raise(INGOT_INVALID_ARGUMENT, "{}: expected data, a known dtype and a sound shape", what);
  }
}

bool is_row_major(const ingot_tensor& tensor) {
  int64_t stride = 1;
  for (int axis = tensor.rank; axis-- > 0; stride *= tensor.shape[axis]) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] != stride) return false;
  }
  return true;
}

// Appends the elements of `tensor` from `axis` inwards, beginning at `from`.
void gather(const ingot_tensor& tensor, int axis, const std::byte* from, std::byte*& to) {
  const int width = size_of(static_cast<DType>(tensor.dtype));
  if (axis == tensor.rank) {
    std::memcpy(to, from, width);
    to += width;
    return;
  }
  for (int64_t index = 0; index < tensor.shape[axis]; ++index) {
    gather(tensor, axis + 1, from + index * tensor.strides[axis] * width, to);
  }
}

std::shared_ptr<Constant> dense_copy(const ingot_tensor& tensor) {
  const auto dtype = static_cast<DType>(tensor.dtype);
  auto constant = allocate_constant(dtype, {tensor.shape, tensor.shape + tensor.rank});
  const auto* data = static_cast<const std::byte*>(tensor.data);
  std::byte* next = constant->storage.get();
  if (is_empty(tensor)) return constant;
  if (is_row_major(tensor)) {
    std::memcpy(next, data, constant->byte_count());
  } else {
    gather(tensor, 0, data, next);
  }
  return constant;
}

// Uses the caller's memory where it is dense and aligned.
ConstantPtr to_constant(const char* name, const ingot_tensor& tensor) {
  check_tensor(fmt::format("weight '{}'", name), tensor);
  const auto dtype = static_cast<DType>(tensor.dtype);
  Ints shape(tensor.shape, tensor.shape + tensor.rank);
  auto* data = static_cast<std::byte*>(tensor.data);
  const bool is_aligned = reinterpret_cast<uintptr_t>(data) % size_of(dtype) == 0;
  if (!is_empty(tensor) && is_aligned && is_row_major(tensor)) {
    const std::shared_ptr<std::byte> borrowed(data, [](std::byte*) {});
    return std::make_shared<const Constant>(Constant{dtype, std::move(shape), borrowed, name});
  }
  const std::shared_ptr<Constant> constant = dense_copy(tensor);
  constant->name = name;
  return constant;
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
  return guarded([&] { compiler->add_source(method, ingot::read_pt2(path)); }).to_c();
}

ingot_status ingot_compiler_add_program(ingot_compiler* compiler, const char* method,
                                        const char* json, const char* const* weight_names,
                                        const ingot_tensor* weights, size_t weight_count) {
  INGOT_REQUIRE(compiler != nullptr && method != nullptr && json != nullptr);
  INGOT_REQUIRE(weight_count == 0 || (weight_names != nullptr && weights != nullptr));
  for (size_t i = 0; i < weight_count; ++i) INGOT_REQUIRE(weight_names[i] != nullptr);
  const auto add = [&] {
    std::map<std::string, ingot::ConstantPtr> constants;
    for (size_t i = 0; i < weight_count; ++i) {
      constants[weight_names[i]] = ingot::to_constant(weight_names[i], weights[i]);
    }
    compiler->add_source(method, ingot::read_program_json(json, std::move(constants)));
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
  INGOT_REQUIRE(compiler != nullptr && method != nullptr && (inputs != nullptr || input_count == 0));
  const auto add = [&] {
    std::vector<ingot::ConstantPtr> copies;
    for (size_t i = 0; i < input_count; ++i) {
      ingot::check_tensor(fmt::format("calibration input {}", i), inputs[i]);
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
