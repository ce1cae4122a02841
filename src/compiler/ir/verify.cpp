#include "compiler/ir/verify.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/error.h"

namespace ingot {
namespace {

bool may_equal(const Size& a, const Size& b) {
  return a == b || !(a - b).is_constant();
}

bool may_equal(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const Size& x, const Size& y) { return may_equal(x, y); });
}

class NodeVerifier {
 public:
  explicit NodeVerifier(const Node& node) : node_(node), own_(node.own_input_count()) {}

  void run() const {
    for (const Value input : node_.inputs) check(static_cast<bool>(input), "every input to be set");
    for (const TensorType& type : node_.results) {
      if (type.shape.size() > kMaxRank) {
        refuse("a tensor has {} axes, and the most is {}", type.shape.size(), kMaxRank);
      }
      for (const Size& size : type.shape) check(size.range().max >= 0, "no negative size");
    }
    if (node_.op == Op::kMap || !node_.program.empty()) check_program();
    if (is_view(node_.op)) {
      check_view();
    } else {
      check_operation();
    }
  }

 private:
  void check(bool holds, const char* what) const {
    if (holds) return;
    std::string types;
    for (const Value input : node_.inputs)
      types += (input ? to_string(input.type()) : "unset") + ' ';
    types += "->";
    for (const TensorType& type : node_.results) types += ' ' + to_string(type);
    raise(INGOT_INTERNAL, "internal error: expected {} in {} {} {}{}", what, name_of(node_.op),
          node_.attributes.to_string(), types,
          node_.origin != nullptr ? ", from " + node_.origin->node : "");
  }

  void check_counts(int fewest_inputs, int most_inputs, size_t results = 1) const {
    check(own_ >= fewest_inputs && own_ <= most_inputs, "another number of inputs");
    check(node_.results.size() == results, "another number of results");
  }

  Value in(int index) const { return node_.inputs[index]; }
  Value out() const { return node_.result(); }

  void check_program() const {
    check(!node_.program.empty() && !node_.results.empty(), "a program for the first result");
    check(node_.program.result_dtype() == out().dtype(), "the program's dtype");
    check(own_ >= 0, "the epilogue's inputs");
    const bool is_map = node_.op == Op::kMap;
    for (const ScalarInstr& instr : node_.program.instrs) {
      if (instr.fn != ScalarFn::kInput || (!is_map && instr.operands[0] == 0)) continue;
      const int index = is_map ? instr.operands[0] : own_ + instr.operands[0] - 1;
      check(index < node_.inputs.size() && in(index).dtype() == instr.dtype,
            "inputs of the dtypes that the program reads");
      check(may_equal(in(index).shape(), out().shape()), "program inputs of the result's shape");
    }
  }

  void check_view() const {
    check_counts(1, 1);
    check(in(0).dtype() == out().dtype(), "a view to keep its dtype");
    if (node_.op == Op::kReshape) {
      check(may_equal(element_count(in(0).shape()), element_count(out().shape())),
            "the same number of elements");
      return;
    }
    check(out().rank() == in(0).rank() + (node_.op == Op::kWindows ? 1 : 0), "another rank");
    if (node_.op == Op::kPermute) {
      const Ints& axes = node_.get(attr::kAxes);
      check(axes.size() == out().rank(), "an axis for each axis");
      for (int axis = 0; axis < out().rank(); ++axis) {
        check(std::count(axes.begin(), axes.end(), axis) == 1, "a permutation");
      }
    } else if (node_.op == Op::kBroadcast) {
      for (int axis = 0; axis < out().rank(); ++axis) {
        check(in(0).size(axis) == 1 || may_equal(in(0).size(axis), out().size(axis)),
              "only axes of size one to stretch");
      }
    } else {
      check_axis();
      check(node_.get(attr::kStep).size() == 1, "a step");
    }
  }

  void check_axis() const {
    check(node_.get(attr::kAxis) >= 0 && node_.get(attr::kAxis) < in(0).rank(), "an axis in range");
  }

  void check_indices(int first) const {
    for (int i = first; i < own_; ++i) {
      check(in(i).dtype() == DType::kInt64 && may_equal(in(i).shape(), in(first).shape()),
            "int64 indices of one shape");
    }
    check(own_ - first <= in(0).rank(), "at most one index for each axis");
  }

  void check_window() const {
    const size_t spatial = in(0).rank() - 2;
    check((spatial == 2 || spatial == 3) && out().rank() == in(0).rank(), "2 or 3 spatial axes");
    for (const Key<Ints> key : {attr::kStrides, attr::kDilations, attr::kPadBefore}) {
      check(node_.get(key).size() == spatial, "a setting for each spatial axis");
    }
  }

  bool has_like_operands() const {
    return in(0).dtype() == in(1).dtype() || is_integer_product(node_);
  }

  void check_quantized_matmul() const {
    check_counts(4, 4);
    const int bits = node_.get(attr::kBits);
    check(bits == 4 || bits == 8, "codes of 4 or 8 bits");
    check(in(1).dtype() == DType::kUInt8 && in(1).rank() == 2, "a matrix of bytes");
    check(in(0).rank() >= 2 && in(0).size(-1) * bits == in(1).size(1) * 8,
          "a code for each column");
    check(in(2).rank() == 2 && in(2).type() == in(3).type() && in(2).size(0) == in(1).size(0),
          "scales and offsets of [N, G]");
  }

  void check_matmul() const {
    check_counts(2, 2);
    check(has_like_operands(), "operands of one dtype");
    check(in(0).rank() >= 2 && (in(1).rank() == 2 || in(1).rank() == in(0).rank()), "other ranks");
    check(may_equal(in(0).size(-1), in(1).size(-1)), "last axes that agree");
    Shape shape = in(0).shape();
    shape.back() = in(1).size(-2);
    check(may_equal(shape, out().shape()), "a result of [..., M, N]");
  }

  void check_attention() const {
    check_counts(3, 4);
    for (int i = 0; i < own_; ++i) {
      check(in(i).rank() == 4, "operands of rank 4");
      check(in(i).dtype() == in(0).dtype() || (i == 3 && in(i).dtype() == DType::kBool),
            "operands of one dtype");
    }
  }

  // A cache may be kept in another type than the queries.
  void check_ranged_attention() const {
    check_counts(5, 5);
    for (int i = 0; i < 3; ++i) check(in(i).rank() == 4, "operands of rank 4");
    check(in(1).dtype() == in(2).dtype() &&
              compute_type(in(0).dtype()) == compute_type(in(1).dtype()),
          "keys and values of one dtype, computed as the queries are");
    for (const int i : {3, 4}) {
      check(in(i).dtype() == DType::kInt64 &&
                may_equal(in(i).shape(), {in(0).size(0), in(0).size(2)}),
            "int64 bounds for each query");
    }
  }

  void check_operation() const {
    switch (node_.op) {
      case Op::kInput:
      case Op::kIota: return check_counts(0, 0);
      case Op::kConstant:
      case Op::kState:
        check_counts(0, 0);
        return check(node_.get(attr::kValue) != nullptr, "a value");
      case Op::kConcat:
        check_counts(1, INT32_MAX);
        for (int i = 0; i < own_; ++i) {
          check(in(i).dtype() == out().dtype() && in(i).rank() == out().rank(), "like parts");
        }
        return check_axis();
      case Op::kPad:
        check_counts(1, 1);
        return check(node_.get(attr::kBefore).size() == in(0).rank(), "padding for each axis");
      case Op::kBitcast:
        check_counts(1, 1);
        return check(size_of(in(0).dtype()) == size_of(out().dtype()), "dtypes of one width");
      case Op::kReduce:
      case Op::kSoftmax:
      case Op::kSuppress: return check_counts(1, 1);
      case Op::kArgReduce:
      case Op::kScan: check_counts(1, 1); return check_axis();
      case Op::kSort: check_counts(1, 1, 2); return check_axis();
      case Op::kGather: check_counts(2, 1 + kMaxRank); return check_indices(1);
      case Op::kScatter:
        check_counts(3, 2 + kMaxRank);
        check(in(0).dtype() == in(1).dtype(), "updates of the data's dtype");
        return check_indices(2);
      case Op::kMatMul: return check_matmul();
      case Op::kQuantizedMatMul: return check_quantized_matmul();
      case Op::kConv:
        check_counts(2, 2);
        check(has_like_operands() && in(0).rank() == in(1).rank(), "like operands");
        return check_window();
      case Op::kPool: check_counts(1, 1); return check_window();
      case Op::kNorm:
        check_counts(3, 3);
        return check(in(1).rank() == 1 && in(2).rank() == 1, "a weight and a bias of rank 1");
      case Op::kAttention: return check_attention();
      case Op::kRangedAttention: return check_ranged_attention();
      case Op::kRecurrent: {
        const int states = node_.get(attr::kCell) == Cell::kLstm ? 2 : 1;
        return check_counts(3 + states, 3 + states, 1 + states);
      }
      case Op::kReadSize: return check_counts(1, 1, 0);
      case Op::kIf:
      case Op::kWhile: return check(node_.bodies.size() == 2, "two bodies");
      default: return;
    }
  }

  const Node& node_;
  int own_;
};

}  // namespace

void verify(const Node& node) {
  NodeVerifier(node).run();
}

void verify(const Graph& graph) {
  std::unordered_set<const Node*> defined;
  const auto is_defined = [&](Value value) {
    return defined.contains(value.node) && value.index < value.node->results.size();
  };
  for (const NodePtr& node : graph.nodes) {
    if (!std::all_of(node->inputs.begin(), node->inputs.end(), is_defined)) {
      raise(INGOT_INTERNAL, "internal error: an input of {} is not defined before it",
            name_of(node->op));
    }
    verify(*node);
    for (const auto& body : node->bodies) verify(*body);
    defined.insert(node.get());
  }
  for (const GraphInput& input : graph.inputs) expect(is_defined(input.value), "defined inputs");
  for (const Value root : graph.roots()) expect(is_defined(root), "defined outputs");
}

}  // namespace ingot
