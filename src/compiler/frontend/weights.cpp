#include "compiler/frontend/weights.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "compiler/error.h"

namespace ingot::frontend {
namespace {

bool have_same_contents(const Constant& a, const Constant& b) {
  return a.dtype == b.dtype && a.shape == b.shape &&
         (a.byte_count() == 0 || std::memcmp(a.data(), b.data(), a.byte_count()) == 0);
}

bool overlap(const Constant& a, const Constant& b) {
  const std::less<> is_before;
  return is_before(a.data(), b.data() + b.byte_count()) &&
         is_before(b.data(), a.data() + a.byte_count());
}

}  // namespace

ConstantPtr WeightPool::share(const std::string& name, const ConstantPtr& weight) {
  ConstantPtr& shared = by_place_[{weight->data(), weight->dtype, weight->shape}];
  const auto [begin, end] = by_name_.equal_range(name);
  for (auto entry = begin; entry != end; ++entry) {
    if (!shared && have_same_contents(*entry->second, *weight)) shared = entry->second;
    if (shared == entry->second) return shared;
  }
  if (!shared && weight->name.empty()) {
    shared =
        std::make_shared<Constant>(Constant{weight->dtype, weight->shape, weight->storage, name});
  }
  if (!shared) shared = weight;
  by_name_.emplace(name, shared);
  return shared;
}

bool WeightPool::mark_as_state(const ConstantPtr& shared) {
  if (state_names_.contains(shared)) return false;
  for (const auto& [name, other] : by_name_) {
    if (other == shared || !overlap(*shared, *other)) continue;
    refuse("the model writes to {}, which shares part of its memory with {}; clone one of them",
           shared->name, name);
  }
  // Different modules may each have a buffer of this name.
  const auto namesakes = std::count_if(state_names_.begin(), state_names_.end(), [&](auto& entry) {
    return entry.first->name == shared->name;
  });
  state_names_[shared] =
      namesakes == 0 ? shared->name : fmt::format("{}#{}", shared->name, namesakes);
  return true;
}

const std::string* WeightPool::state_name(const ConstantPtr& shared) const {
  const auto found = state_names_.find(shared);
  return found != state_names_.end() ? &found->second : nullptr;
}

}  // namespace ingot::frontend
