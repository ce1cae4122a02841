// A plan with concrete sizes and addresses, kept between calls so that only changes cost anything.
//
// Each stage of a plan is first measured, which gives its sizes, and then placed, which gives its
// tensors their addresses.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/session_memory.h"

namespace ingot {

namespace fb {
struct Plan;
struct Port;
struct Tensor;
}  // namespace fb

class Binding {
 public:
  Status create(const Model& model, uint32_t plan);

  // These fail with INGOT_BAD_INPUT if the plan does not hold for the sizes.
  Status measure_inputs(std::span<const ingot_tensor> inputs);
  Status measure_value(uint32_t stage, int64_t value);
  Status measure_results(uint32_t stage, const ingot_tensor* results);

  // Checks the stage's tensors against their buffers. Views of inputs and outputs get no address.
  Status place(uint32_t stage, SessionMemory& memory);
  // Gives them one, and lets the current call use the stage. Entering stage 0 begins a call.
  void enter(uint32_t stage, const void* const* inputs, const void* const* outputs);
  bool is_entered(TensorId tensor) const;

  const fb::Plan& plan() const { return *plan_; }
  const int64_t* sizes() const { return sizes_.data(); }
  const TensorView& tensor(TensorId id) const { return tensors_[id]; }
  uint32_t stage_of(TensorId id) const;
  uint32_t region_end(uint32_t step) const { return region_ends_[step]; }
  Frame frame() const;

 private:
  enum class Progress : uint8_t { kStale, kComputed, kGuarded, kPlaced };
  struct StageState {
    Progress progress = Progress::kStale;
    uint64_t entered_in = 0;  // the last call that entered it
  };

  uint32_t first_symbol(uint32_t stage) const;
  TensorId first_tensor(uint32_t stage) const;
  void set_symbol(uint32_t stage, SizeId symbol, int64_t value);
  Status solve_input_symbols(std::span<const ingot_tensor> inputs);
  Status define_symbol(uint32_t stage, SizeId symbol, int64_t size);
  Status compute(uint32_t stage);
  Status check_guards(uint32_t stage, std::span<const ingot_tensor> inputs = {});
  Status check_shared_sizes(const fb::Port& port, const ingot_tensor& input) const;
  DeviceBuffer buffer_of(const fb::Tensor& tensor, const SessionMemory& memory) const;
  Status place_tensor(TensorId id, const SessionMemory& memory);

  const Model* model_ = nullptr;
  const fb::Plan* plan_ = nullptr;
  uint32_t plan_index_ = 0;
  Array<int64_t> sizes_;
  Array<TensorView> tensors_;
  Array<StageState> stages_;
  Array<TensorId> externals_;    // the views of inputs and outputs, in order
  Array<uint32_t> region_ends_;  // for each step, the next that is not a kernel
  uint64_t epoch_ = 0;           // of the memory that the addresses point into
  uint64_t call_ = 0;
  uint32_t known_symbols_ = 0;  // in the current call
};

}  // namespace ingot
