// Decides which float32 values of a graph may be held in a half type.
//
// Matrix products, convolutions and attention may. Other nodes follow their operands, unless the
// result could leave the type's range or will be used as an index.
#pragma once

#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "compiler/passes/rewriter.h"

namespace ingot {

// What is known of a float32 value. A node's result is usually the greatest of its operands'.
enum class HalfKind : uint8_t {
  kFloat,  // left as it is, though what is made of it may be half
  kHalf,
  kWide,  // could leave a half type's range, as squares and sums do
  kTiny,  // lies below it, as what a layer scale of 1e-6 gives does
  kHuge,  // lies above it, as a mask's fill does
};

double largest_finite(DType half);

// A view of one rewrite's notes, so it can be made anew for each node.
class HalfKinds {
 public:
  HalfKinds(Rewriter& rewriter, DType half)
      : b_(rewriter), notes_(rewriter.notes<Notes>()), half_(half) {}

  // Values are of the new graph, and `node` is the one on offer.
  HalfKind of(Value value) const;
  HalfKind of_result(const Node& node);
  void set(Value value, HalfKind kind);

 private:
  struct Notes {
    std::unordered_map<Value, HalfKind> kinds;                        // absent ones are kFloat
    std::optional<std::unordered_set<const Node*>> index_arithmetic;  // in the old graph
    std::optional<std::unordered_set<const Node*>> score_arithmetic;  // likewise
  };

  HalfKind greatest(const std::vector<Value>& values) const;
  bool is_huge(double number) const;
  bool is_tiny(double number) const;
  bool is_embedding(const Node& gather) const;
  bool ends_dequantizing() const;
  bool masks_scores(const Node& map) const;

  HalfKind of_constant(const Constant& constant) const;
  HalfKind of_follower(const Node& node) const;
  HalfKind of_map(const Node& node) const;
  HalfKind of_map_on_halves(const Node& node) const;
  HalfKind of_sum_with_tiny(const Node& node) const;

  Rewriter& b_;
  Notes& notes_;
  DType half_;
};

}  // namespace ingot
