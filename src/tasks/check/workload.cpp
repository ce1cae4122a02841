#include "tasks/check/workload.h"

#include <cstring>
#include <random>

#include "base/float16.h"

namespace ingot::gate {
namespace {

constexpr uintptr_t kStreamPerThread = 2;  // CUDA's handle for the calling thread's own stream

// Integers are zero, which is a sound index into anything.
Tensor invent(const ingot_tensor_info& info) {
  Tensor tensor(static_cast<ingot_dtype>(info.dtype), {info.opt_shape, info.opt_shape + info.rank});
  std::minstd_rand random;
  std::normal_distribution<float> normal;
  void* data = tensor.raw().data;
  for (size_t index = 0, count = tensor.element_count(); index < count; ++index) {
    const float value = normal(random);
    switch (info.dtype) {
      case INGOT_BOOL: static_cast<bool*>(data)[index] = true; break;
      case INGOT_FLOAT16: static_cast<uint16_t*>(data)[index] = float_to_float16(value); break;
      case INGOT_BFLOAT16: static_cast<uint16_t*>(data)[index] = float_to_bfloat16(value); break;
      case INGOT_FLOAT32: static_cast<float*>(data)[index] = value; break;
      case INGOT_FLOAT64: static_cast<double*>(data)[index] = value; break;
      default: return tensor;
    }
  }
  return tensor;
}

}  // namespace

Workload::Workload(const Model& model)
    : session_(model),
      stream_(model.device().kind == INGOT_CUDA ? reinterpret_cast<void*>(kStreamPerThread)
                                                : nullptr) {
  const size_t tests = ingot_model_test_count(model.raw());
  for (size_t test = 0, method = 0; test < tests; ++test) {
    check(ingot_model_test_inputs(model.raw(), test, &method, nullptr, 0));
    std::vector<ingot_tensor> inputs(model.method(method).inputs.size());
    check(ingot_model_test_inputs(model.raw(), test, &method, inputs.data(), inputs.size()));
    add(method, {inputs.begin(), inputs.end()});
  }
  for (size_t method = 0; tests == 0 && method < model.method_count(); ++method) {
    std::vector<Tensor> inputs;
    for (const ingot_tensor_info& info : model.method(method).inputs)
      inputs.push_back(invent(info));
    add(method, std::move(inputs));
  }
  if (calls_.empty()) throw Error(INGOT_BAD_FILE, "the model has no methods");
}

void Workload::add(size_t method, std::vector<Tensor> inputs) {
  Call& call =
      calls_.emplace_back(Call{method, session_.model().method(method), std::move(inputs)});
  for (const Tensor& original : call.originals) {
    const Tensor copy(original.dtype(), original.shape());
    std::memcpy(copy.raw().data, original.raw().data, original.byte_count());
    call.raw_inputs.push_back(call.inputs.emplace_back(copy.to_device(session_)).raw());
  }
  call.raw_outputs.resize(call.info.outputs.size());
}

void Workload::prepare(size_t call) {
  if (call % size() == 0 && session_.model().has_state()) session_.reset();
  Call& next = calls_[call % size()];
  for (size_t index = 0; index < next.inputs.size(); ++index) {
    if (next.info.inputs[index].is_mutated == 0) continue;
    const Tensor& original = next.originals[index];
    check(ingot_device_upload(session_.raw(), original.raw().data, next.raw_inputs[index].data,
                              original.byte_count()));
  }
  for (ingot_tensor& output : next.raw_outputs) output.data = nullptr;
  session_.synchronize();
}

void Workload::run(size_t call) {
  Call& next = calls_[call % size()];
  check(ingot_session_run(session_.raw(), next.method, next.raw_inputs.data(),
                          next.raw_inputs.size(), next.raw_outputs.data(), next.raw_outputs.size(),
                          stream_));
  session_.synchronize();
}

std::vector<std::byte> Workload::results() {
  std::vector<std::byte> bytes;
  for (size_t call = 0; call < size(); ++call) {
    prepare(call);
    run(call);
    for (const ingot_tensor& output : calls_[call].raw_outputs) {
      const size_t start = bytes.size();
      bytes.resize(start + Tensor(output).byte_count());
      check(ingot_device_download(session_.raw(), output.data, bytes.data() + start,
                                  bytes.size() - start));
    }
  }
  return bytes;
}

}  // namespace ingot::gate
