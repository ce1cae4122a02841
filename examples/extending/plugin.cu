// A kernel plugin in CUDA: runs example::soft_shrink (see converter.py) on the GPU, with no
// PyTorch.
//
//   nvcc -shared -Xcompiler -fPIC -I include examples/extending/plugin.cu -o plugin.so
#include <ingot/runtime.h>

#include <cstdio>
#include <cstring>

namespace {

__global__ void soft_shrink(const float* values, float* result, size_t count, float threshold) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) result[i] = values[i] - fminf(fmaxf(values[i], -threshold), threshold);
}

int supports(void* /*user*/, const char* name) {
  return std::strcmp(name, "example.soft_shrink.default") == 0;
}

const char* run(void* /*user*/, const ingot_host_call* call) {
  const ingot_tensor& input = call->inputs[0];  // dense and row-major
  if (input.dtype != INGOT_FLOAT32 || input.device.kind != INGOT_CUDA) {
    return "soft_shrink takes float32 on a GPU";
  }
  float threshold = 0;
  const char* field = std::strstr(call->arguments, "\"float\"");
  if (field == nullptr || std::sscanf(field, "\"float\" : \"%f", &threshold) != 1) {
    return "soft_shrink needs a threshold";
  }
  size_t count = 1;
  for (int axis = 0; axis < input.rank; ++axis) count *= input.shape[axis];

  // Everything goes on the call's stream, so nothing here waits for the GPU.
  const auto stream = static_cast<cudaStream_t>(call->stream);
  ingot_tensor output = input;
  cudaError_t error = cudaMallocAsync(&output.data, (count + 1) * sizeof(float), stream);
  if (error != cudaSuccess) return cudaGetErrorString(error);
  soft_shrink<<<count / 256 + 1, 256, 0, stream>>>(
      static_cast<const float*>(input.data), static_cast<float*>(output.data), count, threshold);
  error = cudaGetLastError();
  const ingot_status status = error == cudaSuccess ? call->deliver(call, &output) : nullptr;
  cudaFreeAsync(output.data, stream);
  if (error != cudaSuccess) return cudaGetErrorString(error);
  return status == nullptr ? nullptr : status->message;
}

}  // namespace

extern "C" INGOT_API const ingot_host_handler ingot_plugin = {supports, run, nullptr};
