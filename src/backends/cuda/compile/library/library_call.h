// A library's step, with the copies and the map that go round it.
#pragma once

#include "backends/cuda/compile/library/epilogue_split.h"
#include "backends/cuda/compile/tactic.h"
#include "backends/cuda/run/step_format.h"

namespace ingot::cuda {

class LibraryCall {
 public:
  LibraryCall(const char* kernel, const Operation& operation, const TacticContext& context);

  // Each gives `tensor` if the library can use it where it is, and otherwise a temporary that is
  // dense in `order` and is copied to or from. A graph cannot change the addresses in a library's
  // kernels, so a plan's inputs and outputs are always copied.
  TensorRef readable(const TensorRef& tensor, bool is_usable, const Ints& order = {});
  // This is for the operation's output, and also takes on the rest of the epilogue.
  TensorRef writable(const EpilogueSplit& epilogue, bool is_usable, const Ints& order = {});

  // Adds `count` tactics, one for each of the library's first suggestions. Only one that
  // `always_works` may be chosen without being tried.
  void offer(const std::string& name, const std::vector<TensorRef>& inputs, const TensorRef& output,
             int count, bool always_works, std::vector<Tactic>& tactics) const;

  LibrarySettings settings;

 private:
  TensorRef scratch(DType dtype, const Shape& shape, const Ints& order);
  double estimate() const;

  const char* kernel_;
  const Operation& operation_;
  const TacticContext& context_;
  std::vector<Operation> before_;
  std::vector<Operation> after_;
  int64_t scratch_bytes_ = 0;
};

// How many of a library's suggestions are worth timing.
int suggestion_count(const Operation& operation, const CompileOptions& options);

void offer_matmul(const Operation& operation, const TacticContext& context,
                  std::vector<Tactic>& tactics);
void offer_conv(const Operation& operation, const TacticContext& context,
                std::vector<Tactic>& tactics);
void offer_unfolded_conv(const Operation& operation, const TacticContext& context,
                         std::vector<Tactic>& tactics);
void offer_fused_attention(const Operation& operation, const TacticContext& context,
                           std::vector<Tactic>& tactics);

}  // namespace ingot::cuda
