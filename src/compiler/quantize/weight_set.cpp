#include "compiler/quantize/weight_set.h"

#include "base/float16.h"
#include "compiler/passes/rewriter.h"

namespace ingot {
namespace {

constexpr int kMaxDepth = 64;  // of a weight's expression

template <typename Convert>
void read_halves(const std::byte* data, std::span<float> elements, Convert convert) {
  for (size_t i = 0; i < elements.size(); ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, data + i * sizeof(bits), sizeof(bits));
    elements[i] = convert(bits);
  }
}

}  // namespace

Value WeightSet::identify(Value value) {
  Seen seen;
  return {intern(*value.node, seen, 0), value.index};
}

const Node* WeightSet::intern(const Node& node, Seen& seen, int depth) {
  if (const auto found = seen.find(&node); found != seen.end()) return found->second;
  if (depth == kMaxDepth || !is_foldable(node)) return nullptr;
  auto copy = std::make_shared<Node>(node);
  for (Value& input : copy->inputs) {
    input.node = intern(*input.node, seen, depth + 1);
    if (!input) return nullptr;
  }
  const auto [entry, is_new] = unique_.insert(copy.get());
  if (is_new) nodes_.push_back(std::move(copy));
  return seen[&node] = *entry;
}

void read_row(const Constant& constant, int64_t row, std::span<float> elements) {
  const int64_t first = row * static_cast<int64_t>(elements.size());
  const std::byte* data = constant.data() + first * size_of(constant.dtype);
  if (elements.empty()) return;
  if (constant.dtype == DType::kFloat32) {
    std::memcpy(elements.data(), data, elements.size_bytes());
  } else if (constant.dtype == DType::kBFloat16) {
    read_halves(data, elements, [](uint16_t bits) { return bfloat16_to_float(bits); });
  } else if (constant.dtype == DType::kFloat16) {
    read_halves(data, elements, [](uint16_t bits) { return float16_to_float(bits); });
  } else {
    for (int64_t i = 0; i < elements.size(); ++i) {
      elements[i] = static_cast<float>(constant.element(first + i));
    }
  }
}

std::vector<float> read_all(const Constant& constant) {
  std::vector<float> elements(constant.element_count());
  read_row(constant, 0, elements);
  return elements;
}

}  // namespace ingot
