#include "compiler/plan/arena.h"

#include <algorithm>
#include <bit>
#include <map>

#include "base/allocator.h"

namespace ingot {
namespace {

using format::SizeFn;

// Ranges of addresses in order, with those that touch merged.
class RangeSet {
 public:
  void add(int64_t begin, int64_t end) {
    auto first = first_ending_after(begin - 1);
    auto last = first;
    for (; last != ranges_.end() && last->first <= end; ++last) {
      begin = std::min(begin, last->first);
      end = std::max(end, last->second);
    }
    ranges_.insert(ranges_.erase(first, last), {begin, end});
  }

  // The lowest address from `start` on with `length` free.
  int64_t next_gap(int64_t start, int64_t length) const {
    auto range = first_ending_after(start);
    for (; range != ranges_.end() && range->first < start + length; ++range) start = range->second;
    return start;
  }

 private:
  using Ranges = std::vector<std::pair<int64_t, int64_t>>;

  Ranges::const_iterator first_ending_after(int64_t address) const {
    return std::partition_point(ranges_.begin(), ranges_.end(),
                                [&](const auto& range) { return range.second <= address; });
  }

  Ranges ranges_;
};

// Which addresses are taken at which moments, as a segment tree over time. A question then costs a
// few merged sets, however many buffers are live.
class Occupancy {
 public:
  explicit Occupancy(size_t moments) : leaves_(std::bit_ceil(moments)), nodes_(2 * leaves_) {}

  // Takes the lowest `length` addresses that are free from `begin` until just before `end`.
  int64_t take(size_t begin, size_t end, int64_t length) {
    inside_.clear();
    across_.clear();
    split(1, 0, leaves_, begin, end);

    int64_t start = 0;
    for (int64_t before = -1; before != start;) {
      before = start;
      for (const Node* node : inside_) start = node->sometimes.next_gap(start, length);
      for (const Node* node : across_) start = node->throughout.next_gap(start, length);
    }
    for (Node* node : inside_) {
      node->throughout.add(start, start + length);
      node->sometimes.add(start, start + length);
    }
    for (Node* node : across_) node->sometimes.add(start, start + length);
    return start;
  }

 private:
  struct Node {
    RangeSet throughout;  // taken for all of this node's time, but not for all of its parent's
    RangeSet sometimes;   // the same, of this node and every one below it
  };

  void split(size_t node, size_t low, size_t high, size_t begin, size_t end) {
    if (end <= low || high <= begin) return;
    if (begin <= low && high <= end) return inside_.push_back(&nodes_[node]);
    across_.push_back(&nodes_[node]);
    split(2 * node, low, (low + high) / 2, begin, end);
    split(2 * node + 1, (low + high) / 2, high, begin, end);
  }

  size_t leaves_;
  std::vector<Node> nodes_;
  std::vector<Node*> inside_;  // the nodes that make up the time in question
  std::vector<Node*> across_;  // their ancestors
};

template <typename Key>
std::vector<size_t> sorted_indices(size_t count, Key key) {
  std::vector<std::pair<int64_t, size_t>> keyed(count);
  for (size_t index = 0; index < count; ++index) keyed[index] = {key(index), index};
  std::sort(keyed.begin(), keyed.end());
  std::vector<size_t> indices(count);
  for (size_t rank = 0; rank < count; ++rank) indices[rank] = keyed[rank].second;
  return indices;
}

// Largest first, each as low as it will go.
std::vector<int64_t> place_typical(std::span<const Lifetime> lifetimes,
                                   const std::vector<int64_t>& lengths) {
  // Two lifetimes overlap exactly when one holds the other's start, so only starts are moments.
  std::vector<int> moments;
  moments.reserve(lifetimes.size());
  for (const Lifetime& lifetime : lifetimes) moments.push_back(lifetime.first);
  std::sort(moments.begin(), moments.end());
  moments.erase(std::unique(moments.begin(), moments.end()), moments.end());
  const auto moments_before = [&](int step) {
    return std::lower_bound(moments.begin(), moments.end(), step) - moments.begin();
  };

  Occupancy occupancy(moments.size());
  std::vector<int64_t> starts(lifetimes.size());
  for (const size_t i : sorted_indices(lifetimes.size(), [&](size_t i) { return -lengths[i]; })) {
    starts[i] = occupancy.take(moments_before(lifetimes[i].first),
                               moments_before(lifetimes[i].last + 1), lengths[i]);
  }
  return starts;
}

// For each buffer, those that are its lower neighbour at some time. Any two that are live together
// are joined by a chain of these, and there are at most two for each buffer in all.
std::vector<std::vector<size_t>> find_supports(std::span<const Lifetime> lifetimes,
                                               const std::vector<int64_t>& starts) {
  const size_t count = lifetimes.size();
  const auto deaths = sorted_indices(count, [&](size_t i) { return lifetimes[i].last; });
  auto next_death = deaths.begin();
  std::vector<std::vector<size_t>> supports(count);
  std::map<int64_t, size_t> live;
  for (const size_t born : sorted_indices(count, [&](size_t i) { return lifetimes[i].first; })) {
    for (; lifetimes[*next_death].last < lifetimes[born].first; ++next_death) {
      live.erase(starts[*next_death]);
    }
    const auto entry = live.emplace(starts[born], born).first;
    if (entry != live.begin()) supports[born].push_back(std::prev(entry)->second);
    if (std::next(entry) != live.end()) supports[std::next(entry)->second].push_back(born);
  }
  return supports;
}

}  // namespace

ArenaLayout lay_out_arena(std::span<const Lifetime> lifetimes, SizeTable& sizes) {
  constexpr auto kUnit = static_cast<int64_t>(kBufferAlignment);
  constexpr int64_t kMostUnits = int64_t{1} << 36;
  std::vector<SizeId> lengths;
  std::vector<int64_t> typical_lengths;
  for (const Lifetime& lifetime : lifetimes) {
    // A size in a branch that is not taken may come out negative.
    lengths.push_back(sizes.add(round_up(max(lifetime.buffer->bytes, 0), kUnit)));
    typical_lengths.push_back(
        std::clamp<int64_t>(sizes[lengths.back()].hint / kUnit, 1, kMostUnits));
  }
  const std::vector<int64_t> typical_starts = place_typical(lifetimes, typical_lengths);
  const auto supports = find_supports(lifetimes, typical_starts);

  const SizeId zero = sizes.constant(0);
  const auto higher = [&](SizeId a, SizeId b) {
    return a == zero ? b : sizes.apply(SizeFn::kMax, a, b);
  };
  ArenaLayout layout = {std::vector<SizeId>(lifetimes.size(), zero), zero};
  std::vector<SizeId> ends(lifetimes.size());
  std::vector<bool> is_topmost(lifetimes.size(), true);
  for (const size_t i : sorted_indices(ends.size(), [&](size_t i) { return typical_starts[i]; })) {
    for (const size_t support : supports[i]) {
      layout.starts[i] = higher(layout.starts[i], ends[support]);
      is_topmost[support] = false;
    }
    ends[i] = sizes.apply(SizeFn::kAdd, layout.starts[i], lengths[i]);
  }
  for (size_t i = 0; i < ends.size(); ++i) {
    if (is_topmost[i]) layout.bytes = higher(layout.bytes, ends[i]);
  }
  return layout;
}

}  // namespace ingot
