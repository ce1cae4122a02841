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

// Turns a second thread's call, or one from inside a host operator, into an error.
class Claim {
 public:
  explicit Claim(std::atomic<bool>& is_busy)
      : is_busy_(is_busy), is_held_(!is_busy.exchange(true, std::memory_order_acquire)) {}
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() {
    if (is_held_) is_busy_.store(false, std::memory_order_release);
  }

  Status status() const;

 private:
  std::atomic<bool>& is_busy_;
  bool is_held_;
};

// The functions are those of ingot/runtime.h.
class Session {
 public:
  using Inputs = std::span<const ingot_tensor>;
  using Outputs = std::span<ingot_tensor>;
  using StepReport = void (*)(void* user, const ingot_step_time*);

  static Status create(Model& model, bool deferred_checks, SessionPtr& session,
                       uint64_t memory_limit = 0);

  Status reset();
  Status output_shapes(size_t method, Inputs inputs, Outputs outputs);
  Status run(size_t method, Inputs inputs, Outputs outputs, void* stream);
  Status profile(size_t method, Inputs inputs, void* stream, StepReport report, void* user);
  ingot_session_stats stats() const;

  const Model& model() const { return *model_; }
  Executor& executor() const { return *executor_; }

 private:
  friend class Call;
  friend class WarmUp;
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
  bool is_warming_up_ = false;
  uint64_t hidden_copies_ = 0;
  ingot_session_stats uncounted_ = {};  // what warming up has added to the counters

  // Room for a call to work in.
  Array<void*> input_addresses_;
  Array<void*> output_addresses_;
  Array<ingot_tensor> host_inputs_;
  Array<int64_t> host_sizes_;
};

// Fails, listing what there is, if the model has no method of this index.
Status check_method(const Model& model, size_t method);

}  // namespace ingot
