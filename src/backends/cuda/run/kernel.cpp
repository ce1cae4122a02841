#include "backends/cuda/run/kernel.h"

#include <string_view>

namespace ingot::cuda {
namespace {

constexpr int kStagingBytes = 16 * 1024;

bool is_within(int64_t index, size_t count) {
  return index >= 0 && static_cast<size_t>(index) < count;
}

bool is_valid_map(const TensorMapSettings& map, size_t size_count) {
  return map.is_im2col == 0 || is_within(map.upper_corner, size_count - 1);
}

bool parse_launch(Kernel& kernel) {
  SettingsReader reader(kernel.settings);
  const auto launch = reader.next<LaunchSettings>();
  if (kernel.sizes.size() < 3 || !is_within(launch.argument_count, kMaxArguments + 1)) return false;
  int maps = 0;
  for (int64_t i = 0; i < launch.argument_count; ++i) {
    const auto [kind, index] = reader.next<ArgumentSettings>();
    size_t count = 0;
    switch (kind) {
      case ArgumentKind::kInput:
      case ArgumentKind::kInputMap: count = kernel.inputs.size(); break;
      case ArgumentKind::kOutput:
      case ArgumentKind::kOutputMap: count = kernel.outputs.size(); break;
      case ArgumentKind::kSize: count = kernel.sizes.size(); break;
      case ArgumentKind::kErrorWord: count = 1; break;
    }
    if (!is_within(index, count)) return false;
    kernel.uses_error_word |= kind == ArgumentKind::kErrorWord;
    if (kind != ArgumentKind::kInputMap && kind != ArgumentKind::kOutputMap) continue;
    if (++maps > kMaxTensorMaps) return false;
    if (!is_valid_map(reader.next<TensorMapSettings>(), kernel.sizes.size())) return false;
  }
  return reader.has_read_exactly_all();
}

bool parse_library_call(const Kernel& kernel) {
  SettingsReader reader(kernel.settings);
  const auto settings = reader.next<LibrarySettings>();
  const size_t inputs = kernel.kind == KernelKind::kAttention
                            ? 3
                            : 2 + (settings.has_bias != 0) + (settings.has_residual != 0);
  return reader.has_read_exactly_all() && settings.choice >= 0 && kernel.inputs.size() == inputs &&
         kernel.outputs.size() == 1;
}

}  // namespace

Status Kernel::parse(const char* name) {
  const std::string_view text = name;
  if (text == kLaunchStep) {
    kind = KernelKind::kLaunch;
  } else if (text == kMatMulStep) {
    kind = KernelKind::kMatMul;
  } else if (text == kConvStep) {
    kind = KernelKind::kConv;
  } else if (text == kAttentionStep) {
    kind = KernelKind::kAttention;
  } else {
    return fail(INGOT_NO_ENGINE, "this release has no GPU kernel named '%s'", name);
  }
  if (kind == KernelKind::kLaunch ? parse_launch(*this) : parse_library_call(*this)) return {};
  return fail(INGOT_BAD_FILE, "the settings of step '%s' do not suit its operands", label);
}

bool Kernel::is_empty(const Bindings& bindings) const {
  if (kind != KernelKind::kLaunch) return bindings.tensors[outputs[0]].element_count() == 0;
  return bindings.sizes[sizes[0]] <= 0 || bindings.sizes[sizes[1]] <= 0 ||
         bindings.sizes[sizes[2]] <= 0;
}

int64_t Kernel::shared_bytes() const {
  return SettingsReader(settings).next<LaunchSettings>().shared_bytes;
}

Status Kernel::failure(Status cause) const {
  return fail(cause.code(), "%s, in step '%s'", cause.message(), label);
}

Status Code::load(const Device& device, std::span<const std::byte> cubin, int64_t dynamic_bytes) {
  constexpr size_t kElfHeaderBytes = 64;
  if (cubin.size() < kElfHeaderBytes || std::memcmp(cubin.data(), "\177ELF", 4) != 0) {
    return fail(INGOT_BAD_FILE, "a GPU kernel's code is not a cubin");
  }
  const Driver& api = driver();
  const CUresult loaded = api.load_module(module_.receive(), cubin.data());
  if (loaded == CUDA_ERROR_INVALID_IMAGE || loaded == CUDA_ERROR_NO_BINARY_FOR_GPU) {
    return fail(INGOT_NO_ENGINE,
                "the driver (CUDA %d.%d) cannot load kernels for the %s; they may come from a "
                "newer CUDA",
                api.version / 1000, api.version % 1000 / 10, device.name);
  }
  INGOT_TRY(check(loaded, "load a kernel"));
  INGOT_TRY(check(api.get_function(&function_, module_.get(), kEntryPoint), "find a kernel"));

  int static_bytes = 0;
  INGOT_TRY(
      check(api.function_attribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function_),
            "describe a kernel"));
  INGOT_TRY(
      check(api.set_function_attribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                       device.shared_bytes - static_bytes),
            "raise a kernel's shared memory limit"));
  // Kernels share a multiprocessor only if they divide its memory alike. Those that stage tiles in
  // shared memory have no use for L1, so they all take the same division.
  if (dynamic_bytes + static_bytes >= kStagingBytes) {
    INGOT_TRY(check(
        api.set_function_attribute(function_, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                   CU_SHAREDMEM_CARVEOUT_MAX_SHARED),
        "set a kernel's share of shared memory"));
  }
  if (device.architecture != 90) return {};
  return check(
      api.set_function_attribute(function_, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
      "allow large clusters");
}

int64_t extent_in_bytes(const TensorView& tensor) {
  int64_t last = 0;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] == 0) return 0;
    last += (tensor.shape[axis] - 1) * tensor.strides[axis];
  }
  return (last + 1) * size_of(tensor.dtype);
}

}  // namespace ingot::cuda
