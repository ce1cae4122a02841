#include "runtime/optional/device_inputs.h"

#include "format/metadata.h"
#include "runtime/layout.h"

namespace ingot {
namespace {

// So that a copy is as well or as badly aligned as its original.
constexpr size_t kKeptAlignment = kExternalAlignment;

TensorView bytes_at(void* data, size_t count, int64_t stride = 1) {
  return {data, DType::kUInt8, 1, {static_cast<int64_t>(count)}, {stride}};
}

}  // namespace

int64_t set_row_major(ingot_tensor& tensor) {
  int64_t count = 1;
  for (int axis = tensor.rank; axis-- > 0;) {
    tensor.strides[axis] = count;
    const int64_t size = tensor.shape[axis];
    if (size < 0 || __builtin_mul_overflow(count, size > 0 ? size : 1, &count)) return -1;
  }
  return format::bytes_reached(to_view(tensor), 0);
}

Status make_blank_outputs(const Model& model, size_t method, Array<ingot_tensor>& outputs) {
  INGOT_TRY(check_method(model, method));
  const fb::Engine& engine = model.engine_table();
  const fb::Plan& plan = *engine.plans()->Get(engine.methods()->Get(method)->plans()->Get(0));
  INGOT_TRY(outputs.allocate(model.allocator(), plan.outputs()->size()));
  for (ingot_tensor& output : outputs) output = {};
  return {};
}

DeviceInputs::~DeviceInputs() {
  for (void* memory : memory_) {
    if (memory != nullptr) executor_.release(memory);
  }
}

Status DeviceInputs::copy_from(Session::Inputs given) {
  INGOT_TRY(tensors_.allocate(model_.allocator(), given.size()));
  INGOT_TRY(memory_.allocate(model_.allocator(), given.size()));
  for (void*& memory : memory_) memory = nullptr;
  for (size_t index = 0; index < given.size(); ++index) {
    ingot_tensor& tensor = tensors_[index] = given[index];
    const bool has_data = tensor.data != nullptr && !is_empty(tensor);
    INGOT_TRY(has_data ? add_copy(tensor, memory_[index]) : add_zeros(tensor, memory_[index]));
  }
  return executor_.synchronize();
}

Status DeviceInputs::add_zeros(ingot_tensor& tensor, void*& memory) {
  const int64_t bytes = set_row_major(tensor);
  if (bytes < 0 || static_cast<uint64_t>(bytes) >= SIZE_MAX) {
    return fail(INGOT_BAD_INPUT, "the inputs are too large: a size overflows");
  }
  INGOT_TRY(executor_.allocate(bytes + 1, &memory));
  tensor.data = memory;
  tensor.device = model_.device();
  // The spare byte at the end is broadcast over the others.
  const uint8_t zero = 0;
  uint8_t* spare = static_cast<uint8_t*>(memory) + bytes;
  INGOT_TRY(executor_.upload(&zero, spare, 1));
  if (bytes == 0) return {};
  return executor_.copy(bytes_at(spare, bytes, /*stride=*/0), bytes_at(memory, bytes));
}

Status DeviceInputs::add_copy(ingot_tensor& tensor, void*& memory) {
  const ingot_device device = model_.device();
  const bool is_on_host = tensor.device.kind == INGOT_CPU;
  if (!is_on_host && (tensor.device.kind != device.kind || tensor.device.index != device.index)) {
    return {};  // the call refuses it by name
  }
  const Extent extent = extent_of(tensor);
  const size_t bytes = extent.end - extent.begin;
  const size_t before_first = reinterpret_cast<uintptr_t>(tensor.data) - extent.begin;
  const size_t skipped = extent.begin % kKeptAlignment;
  INGOT_TRY(executor_.allocate(skipped + bytes, &memory));
  std::byte* from = static_cast<std::byte*>(tensor.data) - before_first;
  std::byte* to = static_cast<std::byte*>(memory) + skipped;
  tensor.data = to + before_first;
  tensor.device = device;
  if (is_on_host) return executor_.upload(from, to, bytes);
  return executor_.copy(bytes_at(from, bytes), bytes_at(to, bytes));
}

}  // namespace ingot
