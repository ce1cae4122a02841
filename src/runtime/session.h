// One thread's means to run a model: its memory, its state, and its plans' last sizes.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "runtime/binding.h"

namespace ingot {

class Session;

struct ReleaseSession {
  void operator()(Session* session) const;
};
using SessionPtr = std::unique_ptr<Session, ReleaseSession>;

// The functions are those of ingot/runtime.h.
class Session {
 public:
  using Inputs = std::span<const ingot_tensor>;
  using Outputs = std::span<ingot_tensor>;
  using StepReport = void (*)(void* user, const ingot_step_time*);

  static Status create(Model& model, bool deferred_checks, SessionPtr& session);

  Status reset();
  Status output_shapes(size_t method, Inputs inputs, Outputs outputs);
  Status run(size_t method, Inputs inputs, Outputs outputs, void* stream);
  Status profile(size_t method, Inputs inputs, void* stream, StepReport report, void* user);
  ingot_session_stats stats() const;

  Executor& executor() const { return *executor_; }

 private:
  friend class Call;
  friend struct ReleaseSession;

  explicit Session(Model& model) : model_(model.share()) {}

  Status prepare(bool deferred_checks);
  // Finds the first of the method's variants that holds for the inputs, and measures it.
  Status choose_variant(size_t method, Inputs inputs, size_t output_count, Binding*& chosen);

  ModelPtr model_;
  Owned<Executor> executor_;
  SessionMemory memory_;
  Array<Binding> bindings_;  // by plan
  std::atomic<bool> is_busy_ = false;
  uint64_t hidden_copies_ = 0;

  // Room for a call to work in.
  Array<void*> input_addresses_;
  Array<void*> output_addresses_;
  Array<ingot_tensor> host_inputs_;
  Array<int64_t> host_sizes_;
};

// Fails, listing what there is, if the model has no method of this index.
Status check_method(const Model& model, size_t method);

}  // namespace ingot
