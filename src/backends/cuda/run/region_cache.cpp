#include "backends/cuda/run/region_cache.h"

#include <algorithm>

namespace ingot::cuda {
namespace {

constexpr size_t kCapacity = 256;

}  // namespace

std::span<const ExternalUse> Region::external_uses() const {
  const auto first_from = [&](uint32_t step) {
    return std::partition_point(plan.external_uses.begin(), plan.external_uses.end(),
                                [step](ExternalUse use) { return use.step < step; });
  };
  return {first_from(first), first_from(end)};
}

bool RegionCache::Entry::holds(const Region& region) const {
  const std::span<const int64_t> wanted = region.frame.symbols;
  return last_use != 0 && plan == region.frame.plan && first == region.first && end == region.end &&
         std::equal(symbols.begin(), symbols.end(), wanted.begin(), wanted.end());
}

void RegionCache::Entry::clear() {
  last_use = 0;
  recording.clear();
}

Status RegionCache::run(const Region& region, CUstream stream) {
  if (region.frame.memory_epoch != memory_epoch_) {
    for (Entry& entry : entries_) entry.recording.clear();
    memory_epoch_ = region.frame.memory_epoch;
  }
  Entry* entry = find(region);
  const bool is_ready = entry != nullptr && entry->recording.is_recorded();
  if (!is_ready) ++misses_;
  if (entry == nullptr && region.frame.is_warm_up) {
    INGOT_TRY(remember(region));
    entry = find(region);
  }
  if (entry == nullptr) {
    INGOT_TRY(launcher_.enqueue_in_order(region.kernels(), region.bindings(), stream));
    return remember(region);
  }
  entry->last_use = ++clock_;
  const Status status = is_ready ? rebind(region, *entry) : record(region, *entry);
  if (!status.ok()) {
    entry->clear();
    return status;
  }
  return entry->recording.launch(stream);
}

RegionCache::Entry* RegionCache::find(const Region& region) {
  for (Entry& entry : entries_) {
    if (entry.holds(region)) return &entry;
  }
  return nullptr;
}

Status RegionCache::remember(const Region& region) {
  if (entries_.size() == 0) INGOT_TRY(entries_.allocate(launcher_.allocator(), kCapacity));
  Entry& entry =
      *std::min_element(entries_.begin(), entries_.end(),
                        [](const Entry& a, const Entry& b) { return a.last_use < b.last_use; });
  entry.clear();
  const std::span<const int64_t> symbols = region.frame.symbols;
  INGOT_TRY(entry.symbols.allocate(launcher_.allocator(), symbols.size()));
  std::copy(symbols.begin(), symbols.end(), entry.symbols.begin());
  entry.plan = region.frame.plan;
  entry.first = region.first;
  entry.end = region.end;
  entry.last_use = ++clock_;
  return {};
}

Status RegionCache::record(const Region& region, Entry& entry) {
  const std::span<const ExternalUse> uses = region.external_uses();
  INGOT_TRY(entry.addresses.allocate(launcher_.allocator(), uses.size()));
  for (size_t i = 0; i < uses.size(); ++i) {
    entry.addresses[i] = region.frame.tensors[uses[i].tensor].data;
  }
  return entry.recording.record(launcher_, region.kernels(), region.bindings(),
                                launcher_.switches().branches);
}

Status RegionCache::rebind(const Region& region, Entry& entry) {
  const std::span<const ExternalUse> uses = region.external_uses();
  uint32_t last_rebound = region.end;
  for (size_t i = 0; i < uses.size(); ++i) {
    const auto [step, tensor] = uses[i];
    if (entry.addresses[i] == region.frame.tensors[tensor].data) continue;
    entry.addresses[i] = region.frame.tensors[tensor].data;
    if (step == last_rebound) continue;
    last_rebound = step;
    INGOT_TRY(entry.recording.rebind(launcher_, step - region.first, region.plan.kernels[step],
                                     region.bindings()));
  }
  return {};
}

}  // namespace ingot::cuda
