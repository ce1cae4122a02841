// One run of a plan whose inputs have been measured.
#pragma once

#include <cstdint>

#include "runtime/session.h"

namespace ingot {

namespace fb {
struct Step;
}

class Call {
 public:
  Call(Session& session, Binding& binding, Session::Inputs inputs, Session::Outputs outputs,
       void* stream)
      : session_(session),
        executor_(session.executor()),
        binding_(binding),
        inputs_(inputs),
        outputs_(outputs),
        stream_(stream) {}

  // If `step_seconds` is set, adds each step's time to it.
  Status run(double* step_seconds = nullptr);

 private:
  struct HostCall;

  // call.cpp: the steps.
  Status run_on_device();
  Status run_steps();
  Status check_entered(uint32_t first_step, uint32_t end_step) const;
  static Status unknown_size();
  Status run_own_step(const fb::Step& step, uint32_t& next);
  Status read_element(const fb::Step& step, void* element);
  Status enter(uint32_t stage);

  // call_ports.cpp: the caller's tensors.
  Status check_tensor(const char* role, const char* name, const ingot_tensor& tensor) const;
  Status check_inputs() const;
  bool can_use_in_place(const ingot_tensor& tensor, const TensorView& view) const;
  Status attach_inputs();
  bool is_callers(uint32_t output) const;
  bool overlaps_an_input(const ingot_tensor& output) const;
  Status check_apart(uint32_t output) const;
  Status attach_output(uint32_t index);
  Status hand_back();
  Status copy(TensorView from, TensorView to);

  // call_host.cpp: operators that the host runs.
  Status call_host(const fb::Step& step);
  Status take_results(const fb::Step& step, const ingot_tensor* results);

  Session& session_;
  Executor& executor_;
  Binding& binding_;
  Session::Inputs inputs_;
  Session::Outputs outputs_;
  void* stream_;
  double* step_seconds_ = nullptr;
};

}  // namespace ingot
