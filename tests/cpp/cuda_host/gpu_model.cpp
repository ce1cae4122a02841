#include "cuda_host/gpu_model.h"

#include <cmath>
#include <cstdlib>

#include "base/float16.h"
#include "compiler/api/build.h"
#include "compiler/error.h"

namespace ingot::testing {
namespace {

template <typename T>
void put(Constant& constant, int64_t index, T value) {
  reinterpret_cast<T*>(constant.storage.get())[index] = value;
}

}  // namespace

std::string message_of(Status status) {
  return status.ok() ? "" : status.message();
}

std::string message_of(CUresult result) {
  return message_of(cuda::check(result, "do what the test asked"));
}

CompileOptions gpu_options() {
  return {.device = {INGOT_CUDA, 0}, .optimization_level = 0, .driver_only = true, .cache = false};
}

ConstantPtr random_constant(DType dtype, const Ints& shape, unsigned seed, double bound) {
  const std::shared_ptr<Constant> constant = allocate_constant(dtype, shape);
  uint64_t state = seed;
  for (int64_t i = 0, count = constant->element_count(); i < count; ++i) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    const double unit = static_cast<double>(state >> 11) * 0x1p-53;
    const auto value = static_cast<float>((2 * unit - 1) * bound);
    switch (dtype) {
      case DType::kFloat32: put(*constant, i, value); break;
      case DType::kFloat16: put(*constant, i, float_to_float16(value)); break;
      case DType::kBFloat16: put(*constant, i, float_to_bfloat16(value)); break;
      case DType::kInt64: put(*constant, i, static_cast<int64_t>(unit * bound)); break;
      default: refuse("the tests make no random {}", name_of(dtype));
    }
  }
  return constant;
}

double error_between(const Constant& actual, const Constant& expected) {
  if (actual.shape != expected.shape) return INFINITY;
  double difference = 0;
  double magnitude = 1e-30;
  for (int64_t i = 0, count = expected.element_count(); i < count; ++i) {
    if (std::isnan(actual.element(i))) return INFINITY;
    difference = std::max(difference, std::abs(actual.element(i) - expected.element(i)));
    magnitude = std::max(magnitude, std::abs(expected.element(i)));
  }
  return difference / magnitude;
}

ScopedVariable::ScopedVariable(const char* name, const std::string& value) : name_(name) {
  setenv(name, value.c_str(), 1);
}

ScopedVariable::~ScopedVariable() {
  unsetenv(name_);
}

GpuModel::GpuModel(const Graph& graph, const CompileOptions& options, bool deferred_checks)
    : model_(Build({Program{{Method{"forward", {graph}}}}}, options).load({})) {
  raise_if_failed(Session::create(*model_, deferred_checks, session_));
  cuda::Device device;
  raise_if_failed(cuda::open_device(0, device));
  scope_ = std::make_unique<cuda::ContextScope>(device);
}

GpuModel::~GpuModel() {
  for (void* memory : allocations_) session_->executor().release(memory);
}

ingot_tensor GpuModel::send(const ConstantPtr& constant) {
  ingot_tensor tensor = {nullptr,
                         {INGOT_CUDA, 0},
                         static_cast<int32_t>(constant->dtype),
                         static_cast<int32_t>(constant->shape.size())};
  int64_t stride = 1;
  for (int axis = tensor.rank; axis-- > 0; stride *= tensor.shape[axis]) {
    tensor.shape[axis] = constant->shape[axis];
    tensor.strides[axis] = stride;
  }
  Executor& executor = session_->executor();
  raise_if_failed(executor.allocate(constant->byte_count(), &tensor.data));
  allocations_.push_back(tensor.data);
  raise_if_failed(executor.upload(constant->data(), tensor.data, constant->byte_count()));
  return tensor;
}

ingot_tensor GpuModel::blank_like(const ConstantPtr& constant) {
  const std::shared_ptr<Constant> poison = allocate_constant(constant->dtype, constant->shape);
  std::memset(poison->storage.get(), 0xff, poison->byte_count());
  return send(poison);
}

ConstantPtr GpuModel::fetch(const ingot_tensor& dense) {
  const std::shared_ptr<Constant> constant =
      allocate_constant(static_cast<DType>(dense.dtype), {dense.shape, dense.shape + dense.rank});
  raise_if_failed(
      session_->executor().download(dense.data, constant->storage.get(), constant->byte_count()));
  return constant;
}

Status GpuModel::run(const std::vector<ingot_tensor>& inputs, ingot_tensor output,
                     CUstream stream) {
  return session_->run(0, inputs, {&output, 1}, stream);
}

}  // namespace ingot::testing
