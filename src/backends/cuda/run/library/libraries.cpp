#include "backends/cuda/run/library/libraries.h"

#include "runtime/device.h"

namespace ingot::cuda {
namespace {

constexpr size_t kPlanCapacity = 1024;
constexpr size_t kSmallestWorkspace = 1 << 20;
constexpr uint64_t kLargestAlignment = 16;  // that the choice of a kernel depends on

Status add_operand(const TensorView& tensor, LibraryProblem& problem, void** addresses) {
  if (tensor.rank > kMaxLibraryRank) {
    return fail(INGOT_BAD_FILE, "a library's operand cannot have %d axes", tensor.rank);
  }
  addresses[problem.operand_count] = tensor.data;
  LibraryOperand& operand = problem.operands[problem.operand_count++];
  operand.dtype_code = static_cast<int64_t>(tensor.dtype);
  operand.rank = tensor.rank;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    operand.shape[axis] = tensor.shape[axis];
    operand.strides[axis] = tensor.shape[axis] == 1 ? 0 : tensor.strides[axis];
  }
  const uint64_t bits = to_address(tensor.data) | kLargestAlignment;
  operand.alignment = static_cast<int64_t>(bits & (~bits + 1));
  return {};
}

}  // namespace

size_t library_version(KernelKind kind) {
  return kind == KernelKind::kMatMul ? cublas_version() : cudnn_version();
}

Status require_library(KernelKind kind) {
  if (library_version(kind) != 0) return {};
  return fail(INGOT_NO_ENGINE,
              "the engine uses %s, which was not found: install it, or compile with driver_only",
              kind == KernelKind::kMatMul ? "cuBLASLt (libcublasLt.so.12 or .13)"
                                          : "cuDNN 9 (libcudnn.so.9)");
}

Status Libraries::prepare(const Kernel& kernel, const Bindings& bindings) {
  void* addresses[kMaxLibraryOperands] = {};
  LibraryPlan* plan = nullptr;
  return prepare(kernel, bindings, addresses, plan);
}

Status Libraries::enqueue(const Kernel& kernel, const Bindings& bindings, CUstream stream) {
  void* addresses[kMaxLibraryOperands] = {};
  LibraryPlan* plan = nullptr;
  INGOT_TRY(prepare(kernel, bindings, addresses, plan));
  return plan->enqueue(addresses, to_pointer(workspaces_[workspace_count_ - 1].get()), stream);
}

Status Libraries::prepare(const Kernel& kernel, const Bindings& bindings, void** addresses,
                          LibraryPlan*& plan) {
  LibraryProblem problem;
  problem.kind_code = static_cast<int64_t>(kernel.kind);
  problem.settings = SettingsReader(kernel.settings).next<LibrarySettings>();
  for (const uint32_t id : kernel.inputs) {
    INGOT_TRY(add_operand(bindings.tensors[id], problem, addresses));
  }
  INGOT_TRY(add_operand(bindings.tensors[kernel.outputs[0]], problem, addresses));

  INGOT_TRY(find_plan(problem, plan));
  return reserve_workspace(plan->workspace_bytes());
}

Status Libraries::find_plan(const LibraryProblem& problem, LibraryPlan*& plan) {
  if (slots_.size() == 0) INGOT_TRY(slots_.allocate(allocator_, kPlanCapacity));
  for (const Slot& slot : slots_) {
    plan = slot.plan.get();
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): it has no padding
    if (plan != nullptr && std::memcmp(&slot.problem, &problem, sizeof problem) == 0) return {};
  }

  const bool is_cublas = problem.kind() == KernelKind::kMatMul;
  Owned<Library>& library = is_cublas ? cublas_ : cudnn_;
  if (library.get() == nullptr) {
    INGOT_TRY(require_library(problem.kind()));
    INGOT_TRY(is_cublas ? open_cublas(allocator_, library) : open_cudnn(allocator_, library));
  }
  for (size_t tries = 0; tries < kPlanCapacity; ++tries) {
    Slot& slot = slots_[next_slot_++ % kPlanCapacity];
    if (slot.plan.get() != nullptr && slot.plan->owns_code()) continue;
    slot.problem = problem;
    const Status status = library->plan(problem, slot.plan);
    if (!status.ok()) slot.plan.reset();
    plan = slot.plan.get();
    return status;
  }
  return fail(INGOT_OUT_OF_MEMORY, "a session can hold at most %zu compiled cuDNN plans",
              kPlanCapacity);
}

Status Libraries::reserve_workspace(size_t bytes) {
  if (workspace_count_ > 0 && bytes <= workspace_bytes_) return {};
  const size_t least = workspace_count_ == 0 ? kSmallestWorkspace : 2 * workspace_bytes_;
  if (bytes < least) bytes = least;
  if (held_bytes_ + bytes > limit_) return over_memory_limit();
  INGOT_TRY(
      allocate_on_device(bytes, "a library's workspace", workspaces_[workspace_count_].receive()));
  ++workspace_count_;
  workspace_bytes_ = bytes;
  held_bytes_ += bytes;
  return {};
}

}  // namespace ingot::cuda
