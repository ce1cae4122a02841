#include "backends/cuda/run/bound_launch.h"

#include <cstdio>

#include "backends/cuda/run/tensor_map.h"

namespace ingot::cuda {

Status BoundLaunch::bind(const Kernel& kernel, const Bindings& bindings, CUdeviceptr error_word) {
  SettingsReader reader(kernel.settings);
  settings_ = reader.next<LaunchSettings>();
  function_ = kernel.function;
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t blocks = bindings.sizes[kernel.sizes[axis]];
    const int64_t limit = axis == 0 ? INT32_MAX : UINT16_MAX;
    if (blocks > limit) {
      return fail(INGOT_BAD_INPUT,
                  "the shapes need %ld blocks along axis %d of a grid, where a GPU allows %ld",
                  blocks, axis, limit);
    }
    grid_[axis] = blocks;
  }
  return bind_arguments(reader, kernel, bindings, error_word);
}

Status BoundLaunch::bind_arguments(SettingsReader& reader, const Kernel& kernel,
                                   const Bindings& bindings, CUdeviceptr error_word) {
  CUtensorMap* map = maps_;
  for (int64_t i = 0; i < settings_.argument_count; ++i) {
    const auto [kind, index] = reader.next<ArgumentSettings>();
    const bool is_input = kind == ArgumentKind::kInput || kind == ArgumentKind::kInputMap;
    const std::span<const uint32_t> operands = is_input ? kernel.inputs : kernel.outputs;
    arguments_[i] = &values_[i];
    switch (kind) {
      case ArgumentKind::kInput:
      case ArgumentKind::kOutput:
        values_[i] = to_address(bindings.tensors[operands[index]].data);
        break;
      case ArgumentKind::kSize: values_[i] = bindings.sizes[kernel.sizes[index]]; break;
      case ArgumentKind::kErrorWord: values_[i] = error_word; break;
      case ArgumentKind::kInputMap:
      case ArgumentKind::kOutputMap: {
        const auto settings = reader.next<TensorMapSettings>();
        int64_t upper_corner[2] = {};
        for (int axis = 0; axis < 2 && settings.is_im2col != 0; ++axis) {
          upper_corner[axis] = bindings.sizes[kernel.sizes[settings.upper_corner + axis]];
        }
        INGOT_TRY(
            encode_tensor_map(bindings.tensors[operands[index]], settings, upper_corner, *map));
        arguments_[i] = map++;
        break;
      }
    }
  }
  return {};
}

Status BoundLaunch::enqueue(CUstream stream, bool starts_early) {
  CUlaunchAttribute attributes[2] = {};
  CUlaunchConfig config = {};
  config.gridDimX = grid_[0];
  config.gridDimY = grid_[1];
  config.gridDimZ = grid_[2];
  config.blockDimX = settings_.threads;
  config.blockDimY = 1;
  config.blockDimZ = 1;
  config.sharedMemBytes = settings_.shared_bytes;
  config.hStream = stream;
  config.attrs = attributes;

  const int64_t* cluster = settings_.cluster;
  if (cluster[0] != 1 || cluster[1] != 1 || cluster[2] != 1) {
    CUlaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attribute.value.clusterDim.x = cluster[0];
    attribute.value.clusterDim.y = cluster[1];
    attribute.value.clusterDim.z = cluster[2];
  }
  if (starts_early) {
    CUlaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attribute.value.programmaticStreamSerializationAllowed = 1;
  }

  const CUresult result = driver().launch_kernel(&config, function_, arguments_, nullptr);
  if (result == CUDA_SUCCESS) return {};
  char doing[256];
  std::snprintf(doing, sizeof doing,
                "launch %u x %u x %u blocks of %ld threads, in clusters of %ld x %ld x %ld, with "
                "%ld bytes of shared memory",
                grid_[0], grid_[1], grid_[2], settings_.threads, cluster[0], cluster[1], cluster[2],
                settings_.shared_bytes);
  return driver_failure(result, doing);
}

Status BoundLaunch::update(CUgraphExec graph, CUgraphNode node) {
  CUDA_KERNEL_NODE_PARAMS parameters = {};
  parameters.func = function_;
  parameters.gridDimX = grid_[0];
  parameters.gridDimY = grid_[1];
  parameters.gridDimZ = grid_[2];
  parameters.blockDimX = settings_.threads;
  parameters.blockDimY = 1;
  parameters.blockDimZ = 1;
  parameters.sharedMemBytes = settings_.shared_bytes;
  parameters.kernelParams = arguments_;
  return check(driver().set_node_parameters(graph, node, &parameters), "update a graph's kernel");
}

}  // namespace ingot::cuda
