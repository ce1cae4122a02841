#include "compiler/plan/lifetimes.h"

#include <algorithm>
#include <unordered_map>

namespace ingot {
namespace {

// A value is carried into a loop, out of it, or from one turn to the next, unless it is made and
// used up within one turn.
void extend_over_loop(Lifetime& lifetime, bool begins_with_read, int top, int bottom) {
  if (lifetime.last < top || lifetime.first > bottom) return;
  if (lifetime.first >= top && lifetime.last <= bottom && !begins_with_read) return;
  lifetime.first = std::min(lifetime.first, top);
  lifetime.last = std::max(lifetime.last, bottom);
}

// Steps on large buffers fill the device by themselves, so holding those would only cost memory.
int steps_held(const Buffer& buffer, int reuse_distance) {
  constexpr int64_t kHeldByteSteps = int64_t{16} << 20;
  constexpr int64_t kAllowedGrowth = 16;  // of that cost, at the largest shapes
  const int64_t bytes =
      std::max({buffer.bytes.hint(), buffer.bytes.range().max / kAllowedGrowth, int64_t{1}});
  return static_cast<int>(std::min<int64_t>(reuse_distance, kHeldByteSteps / bytes));
}

}  // namespace

std::vector<Lifetime> find_lifetimes(std::span<const Step> steps, int reuse_distance) {
  std::vector<Lifetime> lifetimes;
  std::vector<bool> begins_with_read;
  std::unordered_map<const Buffer*, size_t> indices;
  const auto note_use = [&](const TensorRef& tensor, int position, bool is_read) {
    if (tensor.buffer->storage != Storage::kArena) return;
    const auto [entry, is_new] = indices.try_emplace(tensor.buffer.get(), lifetimes.size());
    if (is_new) {
      lifetimes.push_back({tensor.buffer.get(), position});
      begins_with_read.push_back(is_read);
    }
    lifetimes[entry->second].last = position;
  };
  for (int position = 0; position < steps.size(); ++position) {
    for (const TensorRef& input : steps[position].inputs) note_use(input, position, true);
    for (const TensorRef& output : steps[position].outputs) note_use(output, position, false);
  }

  // Inner loops end first, so an outer one sees what they have extended.
  for (int position = 0; position < steps.size(); ++position) {
    const Step& step = steps[position];
    const bool jumps = step.kind == StepKind::kJump || step.kind == StepKind::kJumpUnless;
    if (!jumps || step.target > position) continue;
    for (size_t index = 0; index < lifetimes.size(); ++index) {
      extend_over_loop(lifetimes[index], begins_with_read[index], step.target, position);
    }
  }
  for (Lifetime& lifetime : lifetimes) {
    lifetime.last += steps_held(*lifetime.buffer, reuse_distance);
  }
  return lifetimes;
}

}  // namespace ingot
