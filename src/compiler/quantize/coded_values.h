// Decides which of a graph's tensors are held in 8 bits, and how.
//
// A layer's input is quantised as early as can be: before the views, max pools and concatenations
// that lead to it, if nothing else needs those in float32. Tensors joined in that way share a
// coding.
#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "compiler/passes/uses.h"
#include "compiler/quantize/layers.h"
#include "compiler/quantize/quantization.h"
#include "compiler/quantize/rounding.h"

namespace ingot {

struct CalibratedSite {
  const Site* site = nullptr;
  const ActivationRange* range = nullptr;
};

class CodedValues {
 public:
  // `may_read_codes` says whether an addition may take its operand from codes. With
  // `shuns_padding`, a zero point is given up where a step would have to pad with it.
  CodedValues(const Graph& graph, const std::vector<CalibratedSite>& sites,
              const std::function<bool(const Node&)>& may_read_codes, bool shuns_padding);

  // Whether nothing needs it in float32.
  bool is_only_coded(Value value) const { return only_coded_.contains(value); }
  // Whether its codes come from its operands' codes.
  bool is_passed_on(Value value) const { return passed_on_.contains(value); }
  // Of a site's tensor, or of one that is only coded.
  Coding coding(Value value) const;

 private:
  struct Group {
    ActivationRange range;
    int channel_axis = 0;
    bool is_image = false;  // padding and ReLUs need one zero point for all its channels
    bool is_padded = false;
  };

  void add_site(const CalibratedSite& site);
  bool has_only_coded_readers(Value value,
                              const std::function<bool(const Node&)>& may_read_codes) const;
  Value leader(Value value) const;
  void join(Value value, Value other);
  Coding coding_with_exact_zero(const Group& group) const;

  Uses uses_;
  bool shuns_padding_;
  std::unordered_set<const Node*> layers_;
  std::unordered_set<Value> residuals_;  // inputs of convolutions, and shortcuts
  std::unordered_set<Value> smoothed_;   // inputs of matrix products, with a range for each channel
  std::unordered_set<Value> only_coded_;
  std::unordered_set<Value> passed_on_;
  std::unordered_map<Value, Value> joined_to_;
  std::unordered_map<Value, Group> groups_;  // by leader
};

}  // namespace ingot
