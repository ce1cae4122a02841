#include "backends/cuda/compile/tuner/sizes.h"

#include <fmt/core.h>

#include <algorithm>

namespace ingot::cuda {
namespace {

// The graph's guards are not known here, so sizes that agree at the optimum may have to.
bool keeps_agreements(const std::vector<TensorRef>& tensors, const TrialSizes& sizes) {
  std::map<int64_t, int64_t> by_optimum;
  for (const TensorRef& tensor : tensors) {
    for (const Size& size : tensor.shape) {
      if (size == 1) continue;
      if (by_optimum.try_emplace(size.hint(), sizes(size)).first->second != sizes(size))
        return false;
    }
  }
  return true;
}

bool is_filled_and_inside(const TensorRef& tensor, const TrialSizes& sizes) {
  return std::ranges::all_of(tensor.shape, [&](const Size& size) { return sizes(size) > 0; }) &&
         sizes(tensor.offset) >= 0 &&
         sizes(tensor.offset + tensor.extent()) * size_of(tensor.dtype) <=
             sizes(tensor.buffer->bytes);
}

}  // namespace

int64_t TrialSizes::operator()(const Size& size) const {
  if (is_optimum()) return size.hint();
  const auto value_of = [&](const Symbol& symbol) {
    const auto found = symbols.find(symbol.name);
    return found != symbols.end() ? found->second : symbol.hint;
  };
  return size.substitute(value_of).value();
}

std::string TrialSizes::to_string() const {
  std::string text;
  for (const auto& [name, value] : symbols) {
    text += fmt::format("{}{}={}", text.empty() ? "" : ", ", name, value);
  }
  return text;
}

std::vector<TrialSizes> other_sizes(const Operation& operation) {
  std::vector<TensorRef> tensors = operation.inputs;
  tensors.insert(tensors.end(), operation.outputs.begin(), operation.outputs.end());
  std::vector<TrialSizes> others;
  for (const int64_t thirds : {2, 5}) {
    TrialSizes sizes;
    const auto move = [&](const Symbol& symbol) {
      const int64_t wanted = (symbol.hint * thirds + 2) / 3 | 1;
      const int64_t value = std::clamp(wanted, symbol.range.min, symbol.range.max);
      if (value != symbol.hint) sizes.symbols[symbol.name] = value;
    };
    for (const TensorRef& tensor : tensors) {
      for (const Size& size : tensor.shape) size.for_each_symbol(move);
    }
    const auto is_sound = [&](const TensorRef& tensor) {
      return is_filled_and_inside(tensor, sizes);
    };
    if (!sizes.is_optimum() && keeps_agreements(tensors, sizes) &&
        std::ranges::all_of(tensors, is_sound)) {
      others.push_back(std::move(sizes));
    }
  }
  return others;
}

}  // namespace ingot::cuda
