// What a step of a CPU plan becomes when its model is loaded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/cpu/run/isa.h"
#include "backends/cpu/run/thread_pool.h"
#include "runtime/plan_view.h"

namespace ingot::cpu {

// Raise it when a kernel's name, operands or attributes change their meaning.
inline constexpr uint32_t kEngineVersion = 1;

struct Operands {
  const TensorView* tensors = nullptr;
  std::span<const TensorId> inputs;
  std::span<const TensorId> outputs;

  int input_count() const { return static_cast<int>(inputs.size()); }
  int output_count() const { return static_cast<int>(outputs.size()); }
  const TensorView& input(int index) const { return tensors[inputs[index]]; }
  const TensorView& output(int index = 0) const { return tensors[outputs[index]]; }
};

class WeightStore;

// What a kernel is made from. Only `allocator` and what `step` points to outlive the making.
struct KernelSetup {
  StepView step;
  PlanView plan;
  Operands typical;  // at the shapes that the plan was tuned for; only constants have data
  const ingot_allocator& allocator;
  ThreadPool& pool;
  Isa isa;
  WeightStore& weights;

  // Whether an input is a weight that is the same view on every call.
  bool is_constant(int input) const;

  // Gives aligned memory, which the engine owns, for a rearranged copy of such an input, and notes
  // that this step will not read the original. Steps that ask for the same view, `format` and size
  // share the copy: `is_new` is true for the first, which must fill it.
  Status packed_weight(int input, uint64_t format, size_t bytes, void*& memory, bool& is_new) const;
};

// A session's working memory. It grows to the largest request, and is not kept between steps.
class Scratch {
 public:
  Scratch(const ingot_allocator& allocator, int thread_count)
      : allocator_(&allocator), thread_count_(thread_count) {}

  // Call it once in a run, before any task starts. Every part is aligned to kBufferAlignment.
  Status reserve(size_t bytes_per_thread, size_t shared_bytes = 0);
  void release() { memory_.clear(); }

  template <typename T>
  T* of_thread(int thread) const {
    return reinterpret_cast<T*>(memory_.data() + thread * thread_pitch_);
  }
  template <typename T>
  T* shared() const {
    return of_thread<T>(thread_count_);
  }

 private:
  const ingot_allocator* allocator_;
  int thread_count_;
  size_t thread_pitch_ = 0;
  Array<std::byte> memory_;
};

struct KernelCall : Operands {
  const int64_t* sizes;  // by SizeId
  ThreadPool& pool;
  Scratch& scratch;
  uint32_t& error_word;
  Isa isa;

  // Sets bits of the error word, from any thread.
  void report(uint32_t errors) const {
    if (errors != 0) __atomic_fetch_or(&error_word, errors, __ATOMIC_RELAXED);
  }
};

// Immutable once prepared, since every session of the model runs it.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // Reads attributes and packs weights. It comes first, so it checks whatever it relies on.
  virtual Status prepare(const KernelSetup& setup) = 0;
  // Whether `run` would stay within these operands. Asked at load, and before each run of a step
  // with a tensor that is not static.
  virtual bool suits(const Operands& operands) const = 0;
  // Never called if every output is empty. An input still may be.
  virtual Status run(const KernelCall& call) const = 0;
};

// For `prepare`, when a step is not one that the compiler could have made.
Status malformed_step();

using KernelFactory = Status (*)(const KernelSetup& setup, Owned<Kernel>& kernel);

template <typename Derived>
Status make_kernel(const KernelSetup& setup, Owned<Kernel>& kernel) {
  INGOT_TRY(kernel.emplace<Derived>(setup.allocator));
  return kernel->prepare(setup);
}

}  // namespace ingot::cpu
