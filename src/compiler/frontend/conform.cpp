#include "compiler/frontend/conform.h"

#include <algorithm>

#include "compiler/error.h"

namespace ingot::frontend {
namespace {

// Two formulas for one size may differ in form, so they are compared where they were exported and
// where they are tuned.
bool may_be_equal(const Size& ours, const Size& recorded, const Symbols& symbols) {
  if (symbols.depends_on_data(ours) || symbols.depends_on_data(recorded)) return true;
  return symbols.example(ours) == symbols.example(recorded) || ours.hint() == recorded.hint();
}

Size agreed_size(const Size& ours, const SourceSize& source, Symbols& symbols, int axis) {
  const auto recorded = symbols.find(source);
  if (!recorded || ours == *recorded) return ours;
  if (!may_be_equal(ours, *recorded, symbols)) {
    refuse("its converter gives axis {} the size {}, where PyTorch gives {}", axis,
           ours.to_string(), recorded->to_string());
  }
  // The export may know more, from its guards, and later calls rely on that.
  const bool is_simpler = recorded->is_constant() || recorded->as_symbol() != nullptr;
  return is_simpler && !ours.is_constant() ? *recorded : ours;
}

Value conform_tensor(Builder& builder, Symbols& symbols, Value value, const TensorMeta& meta) {
  if (!meta.is_strided) refuse("it gives a sparse tensor");
  if (value.dtype() != meta.dtype.stored) {
    refuse("its converter gives {}, where PyTorch gives {}", name_of(value.dtype()),
           meta.dtype.name());
  }
  const size_t rank = meta.sizes.size() + (meta.dtype.is_complex ? 1 : 0);
  // Converters treat a tensor with no axes as a vector of one.
  if (rank == 0 && value.shape() == Shape{1}) value = builder.reshape(value, {});
  if (value.rank() != rank) {
    refuse("its converter gives {} axes, where PyTorch gives {}", value.rank(), rank);
  }
  Shape shape = value.shape();
  for (int axis = 0; axis < meta.sizes.size(); ++axis) {
    shape[axis] = agreed_size(shape[axis], meta.sizes[axis], symbols, axis);
  }
  return assume_shape(builder, value, shape, "a size and what the export assumed about it");
}

bool differs(Value value, const TensorMeta& meta, Symbols& symbols) {
  if (value.dtype() != meta.dtype.stored) return true;
  if (value.rank() != meta.sizes.size()) return !meta.sizes.empty() || value.shape() != Shape{1};
  for (int axis = 0; axis < value.rank(); ++axis) {
    const auto recorded = symbols.find(meta.sizes[axis]);
    if (!recorded) continue;
    if (symbols.depends_on_data(value.size(axis)) && recorded->is_constant()) return true;
    if (!may_be_equal(value.size(axis), *recorded, symbols)) return true;
  }
  return false;
}

bool has_kind_of(const Operand& result, const Argument& recorded) {
  switch (recorded.kind) {
    case Argument::Kind::kTensor: return result.is_tensor();
    case Argument::Kind::kSymInt: return result.kind == Operand::Kind::kInt;
    case Argument::Kind::kSymBool: return result.kind == Operand::Kind::kBool;
    default: return result.kind == Operand::Kind::kFloat;
  }
}

void bind_new_symbols(Symbols& symbols, const SourceGraph& graph, const Argument& recorded,
                      const Operand& result) {
  if (result.is_tensor()) {
    const std::vector<SourceSize>& sizes = graph.meta(recorded.text).sizes;
    for (int axis = 0; axis < std::min<int>(sizes.size(), result.value.rank()); ++axis) {
      symbols.bind_if_new(sizes[axis], result.value.size(axis));
    }
  } else if (result.kind == Operand::Kind::kInt && graph.sizes.contains(recorded.text)) {
    symbols.bind_if_new(graph.sizes.at(recorded.text), result.size);
  }
}

}  // namespace

Value assume_shape(Builder& builder, Value value, const Shape& shape, const char* what) {
  if (value.rank() != shape.size()) refuse("{} differ in rank", what);
  for (int axis = 0; axis < value.rank(); ++axis) {
    builder.require_equal(value.size(axis), shape[axis], what);
    value = builder.slice(value, axis, 0, shape[axis]);
  }
  return value;
}

void conform(Builder& builder, Symbols& symbols, const SourceGraph& graph, const SourceNode& node,
             std::vector<Operand>& results, std::unordered_set<const TensorMeta*>* distrusted) {
  results.resize(node.results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const Argument& recorded = node.results[i];
    const bool is_needed = recorded.is_name() && graph.used.contains(recorded.text);
    // Beyond the first, results are often by-products whose shapes vary with the device.
    if (!recorded.is_name() || (!is_needed && (i > 0 || !results[i].value))) {
      results[i] = {};
    } else if (!has_kind_of(results[i], recorded)) {
      refuse("its converter does not give result {}", i);
    } else if (results[i].is_tensor()) {
      const TensorMeta& meta = graph.meta(recorded.text);
      if (distrusted != nullptr && differs(results[i].value, meta, symbols)) {
        distrusted->insert(&meta);
      } else {
        results[i].value = conform_tensor(builder, symbols, results[i].value, meta);
      }
    }
  }
  for (size_t i = 0; i < results.size(); ++i) {
    bind_new_symbols(symbols, graph, node.results[i], results[i]);
  }
}

}  // namespace ingot::frontend
