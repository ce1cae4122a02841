// einsum and tensordot, as a series of matrix products.
#include <algorithm>
#include <cctype>

#include "compiler/convert/shared.h"
#include "compiler/convert/table.h"

namespace ingot::frontend {
namespace {

// One character for each axis. Those of an ellipsis count upwards from 1, from the last backwards.
using Labels = std::string;

struct Labelled {
  Tensor tensor;
  Labels labels;

  int axis(char label) const { return static_cast<int>(labels.find(label)); }
  bool has(char label) const { return labels.find(label) != Labels::npos; }

  Shape sizes(const Labels& wanted) const {
    Shape shape;
    for (const char label : wanted) shape.push_back(tensor.size(axis(label)));
    return shape;
  }

  // Labels that the tensor lacks get axes of size one.
  Tensor arranged(const Labels& wanted) const {
    Ints order;
    Shape shape;
    for (const char label : wanted) {
      if (has(label)) order.push_back(axis(label));
      shape.push_back(has(label) ? tensor.size(axis(label)) : 1);
    }
    return tensor.permute(order).reshape(shape);
  }
};

Labels ellipsis_labels(int count) {
  Labels labels;
  for (int label = count; label > 0; --label) labels += static_cast<char>(label);
  return labels;
}

Labels expand_ellipsis(Labels labels, int count) {
  const size_t dots = labels.find("...");
  return dots == Labels::npos ? labels : labels.replace(dots, 3, ellipsis_labels(count));
}

Labelled take_diagonals(Labelled x) {
  for (size_t first = 0; first < x.labels.size(); ++first) {
    const char label = x.labels[first];
    const size_t second = x.labels.find(label, first + 1);
    if (second == Labels::npos) continue;
    x.tensor = x.tensor.diagonal(0, first, second);
    x.labels.erase(second, 1).erase(first, 1).push_back(label);
    return take_diagonals(x);
  }
  return x;
}

Labelled sum_all_but(const Labelled& x, const Labels& needed) {
  Ints axes;
  Labels kept;
  for (const char label : x.labels) {
    if (needed.find(label) == Labels::npos) {
      axes.push_back(x.axis(label));
    } else {
      kept += label;
    }
  }
  return {drop_axes(x.tensor.sum(axes), axes), kept};
}

// An axis of size one broadcasts against the other tensor's, which is as good as not having it.
Labelled drop_broadcast_axes(Labelled x, const Labelled& other) {
  for (const char label : Labels(x.labels)) {
    const int axis = x.axis(label);
    if (!other.has(label) || x.tensor.size(axis) != 1) continue;
    x.tensor = x.tensor.squeeze(axis);
    x.labels.erase(axis, 1);
  }
  return x;
}

Labelled contract(Labelled a, Labelled b, const Labels& needed) {
  a = drop_broadcast_axes(a, b);
  b = drop_broadcast_axes(b, a);
  a = sum_all_but(a, needed + b.labels);
  b = sum_all_but(b, needed + a.labels);
  Labels batch;
  Labels rows;
  Labels summed;
  Labels columns;
  for (const char label : a.labels) {
    (!b.has(label) ? rows : needed.find(label) != Labels::npos ? batch : summed) += label;
  }
  for (const char label : b.labels) {
    if (!a.has(label)) columns += label;
  }
  const Labels labels = batch + rows + columns;
  if (summed.empty()) return {a.arranged(labels) * b.arranged(labels), labels};

  const auto as_matrices = [&](const Labelled& x, const Labels& own) {
    const Shape matrix = {element_count(x.sizes(own)), element_count(x.sizes(summed))};
    return x.arranged(batch + own + summed).reshape(join(x.sizes(batch), matrix));
  };
  const Tensor product = linear(as_matrices(a, rows), as_matrices(b, columns));
  return {product.reshape(join(a.sizes(batch + rows), b.sizes(columns))), labels};
}

Tensor contract_all(const std::vector<Labelled>& operands, const Labels& result) {
  Labelled total = operands.at(0);
  for (size_t next = 1; next < operands.size(); ++next) {
    Labels needed = result;
    for (size_t later = next + 1; later < operands.size(); ++later)
      needed += operands[later].labels;
    total = contract(total, operands[next], needed);
  }
  return sum_all_but(total, result).arranged(result);
}

// With no arrow, the result has the ellipsis and then, in order, the letters that appear once.
Labels implicit_result(const std::string& terms) {
  Labels labels = "...";
  for (char letter = 'A'; letter <= 'z'; ++letter) {
    if (std::count(terms.begin(), terms.end(), letter) == 1) labels += letter;
  }
  return labels;
}

Tensor einsum(Call& c) {
  c.ignore({"path"});
  std::string equation = c.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string terms = equation.substr(0, arrow);
  const DType dtype = c.common_dtype({"tensors"});

  std::vector<Labelled> operands;
  int widest_ellipsis = 0;
  size_t start = 0;
  for (const Tensor& tensor : c.tensors("tensors")) {
    const std::string term = terms.substr(start, terms.find(',', start) - start);
    start += term.size() + 1;
    const auto letters = std::count_if(term.begin(), term.end(), [](char l) { return l != '.'; });
    const int ellipsis = tensor.rank() - static_cast<int>(letters);
    widest_ellipsis = std::max(widest_ellipsis, ellipsis);
    operands.push_back(take_diagonals({tensor.to(dtype), expand_ellipsis(term, ellipsis)}));
  }
  const Labels result =
      arrow == std::string::npos ? implicit_result(terms) : equation.substr(arrow + 2);
  return contract_all(operands, expand_ellipsis(result, widest_ellipsis));
}

Tensor tensordot(Call& c) {
  Labelled a = {c.tensor(0)};
  Labelled b = {c.tensor(1)};
  for (int axis = 0; axis < a.tensor.rank(); ++axis) a.labels += static_cast<char>('A' + axis);
  for (int axis = 0; axis < b.tensor.rank(); ++axis) b.labels += static_cast<char>('a' + axis);
  const Ints own = c.integers("dims_self");
  const Ints others = c.integers("dims_other");
  for (size_t i = 0; i < own.size(); ++i) {
    b.labels[b.tensor.axis(others.at(i))] = a.labels[a.tensor.axis(own[i])];
  }
  return contract_all({a, b}, expand_ellipsis(implicit_result(a.labels + b.labels), 0));
}

}  // namespace

void add_einsum_converters(ConverterTable& table) {
  table.add("einsum", einsum);
  table.add("tensordot", tensordot);
}

}  // namespace ingot::frontend
