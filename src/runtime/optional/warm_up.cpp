// Makes a session's first calls ahead of time, and hides their traces.
#include "format/metadata.h"
#include "runtime/c_api.h"
#include "runtime/call.h"
#include "runtime/optional/device_inputs.h"

namespace ingot {

class WarmUp {
 public:
  WarmUp(Session& session, size_t method, void* stream)
      : session_(session), model_(*session.model_), method_(method), stream_(stream) {}

  Status run(const ingot_tensor* inputs, size_t input_count, size_t call_count) {
    const Claim claim(session_.is_busy_);
    INGOT_TRY(claim.status());
    INGOT_TRY(save_state());
    const ingot_session_stats before = session_.stats();
    Status status;
    // Graphs hold addresses, so they are captured in a second pass, once no arena will move.
    const int passes = model_.device().kind == INGOT_CPU ? 1 : 2;
    for (int pass = 0; pass < passes; ++pass) {
      session_.is_warming_up_ = pass == 1;
      for (size_t index = 0; index < call_count && status.ok(); ++index) {
        status = call({inputs + index * input_count, input_count});
      }
    }
    session_.is_warming_up_ = false;
    forget_counts_since(before);
    return status;
  }

 private:
  Status call(Session::Inputs given) {
    Array<ingot_tensor> outputs;
    INGOT_TRY(make_blank_outputs(model_, method_, outputs));
    Binding* binding = nullptr;
    INGOT_TRY(session_.choose_variant(method_, given, outputs.size(), binding));
    // Tensors on the device may still be waiting for work on the caller's stream.
    INGOT_TRY(executor().begin_call(stream_));
    INGOT_TRY(executor().end_call());
    DeviceInputs inputs(model_, executor());
    INGOT_TRY(inputs.copy_from(given));
    const Status status =
        Call(session_, *binding, inputs.tensors(), {outputs.data(), outputs.size()}, stream_).run();
    INGOT_TRY(restore_state());
    INGOT_TRY(status);
    return executor().synchronize();
  }

  Status save_state() {
    const auto& states = *model_.engine_table().states();
    INGOT_TRY(saved_.allocate(model_.allocator(), states.size()));
    for (uint32_t index = 0; index < states.size(); ++index) {
      Array<std::byte>& copy = saved_[index];
      INGOT_TRY(copy.allocate(model_.allocator(), states.Get(index)->bytes()));
      if (copy.size() == 0) continue;
      INGOT_TRY(executor().download(session_.memory_.state(index).data, copy.data(), copy.size()));
    }
    return {};
  }

  Status restore_state() {
    for (uint32_t index = 0; index < saved_.size(); ++index) {
      const Array<std::byte>& copy = saved_[index];
      if (copy.size() == 0) continue;
      INGOT_TRY(executor().upload(copy.data(), session_.memory_.state(index).data, copy.size()));
    }
    return {};
  }

  void forget_counts_since(const ingot_session_stats& before) {
    const ingot_session_stats now = session_.stats();
    ingot_session_stats& uncounted = session_.uncounted_;
    uncounted.hidden_copies += now.hidden_copies - before.hidden_copies;
    uncounted.allocations += now.allocations - before.allocations;
    uncounted.synchronizations += now.synchronizations - before.synchronizations;
    uncounted.graph_misses += now.graph_misses - before.graph_misses;
  }

  Executor& executor() const { return session_.executor(); }

  Session& session_;
  const Model& model_;
  size_t method_;
  void* stream_;
  Array<Array<std::byte>> saved_;  // each state, on the host
};

}  // namespace ingot

ingot_status ingot_session_warmup(ingot_session* session, size_t method, const ingot_tensor* inputs,
                                  size_t input_count, size_t call_count, void* stream) {
  INGOT_REQUIRE(session != nullptr);
  INGOT_REQUIRE(inputs != nullptr || input_count == 0 || call_count == 0);
  return ingot::WarmUp(*ingot::from_c(session), method, stream)
      .run(inputs, input_count, call_count)
      .to_c();
}
