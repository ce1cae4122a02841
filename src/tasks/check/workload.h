// The calls that a check makes, in a session of their own.
#pragma once

#include <vector>

#include "ingot/ingot.hpp"

namespace ingot::gate {

class Workload {
 public:
  explicit Workload(const Model& model);

  size_t size() const { return calls_.size(); }
  Session& session() { return session_; }

  // Calls go in order, and round again. `prepare` undoes what earlier ones wrote, and is not timed.
  void prepare(size_t call);
  void run(size_t call);  // complete on return
  // Prepares and makes each call once, and gives the bytes of all their outputs.
  std::vector<std::byte> results();

 private:
  struct Call {
    size_t method = 0;
    MethodInfo info;
    std::vector<Tensor> originals;  // on the host
    std::vector<Tensor> inputs;     // the session's own copies
    std::vector<ingot_tensor> raw_inputs;
    std::vector<ingot_tensor> raw_outputs;
  };

  void add(size_t method, std::vector<Tensor> inputs);

  Session session_;
  void* stream_;
  std::vector<Call> calls_;
};

}  // namespace ingot::gate
