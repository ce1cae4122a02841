// Every operation of the IR, with its operands and attributes.
//
// Shapes are logical: where elements lie in memory is decided when the graph is lowered. Nothing
// broadcasts or promotes implicitly. Sums over half types accumulate in float32. A matmul or a
// convolution of uint8 or int8 by int8 is an "integer product": it sums exactly, and gives int32.
// Axes are never negative, and any size may be zero at run time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/op_kinds.h"
#include "compiler/ir/attributes.h"

namespace ingot {

enum class Op : uint8_t {
  // ---- Sources ----
  kInput,     // one of Graph::inputs
  kConstant,  // {kValue}
  kState,     // {kName, kValue: initial} a mutable buffer, as it is when the call begins
  kIota,      // {kStart, kStep: one size each} -> int64 [n], holding start + i * step

  // ---- Views: index maps that move no data ----
  kReshape,    // (x) in row-major order
  kPermute,    // (x) {kAxes} result axis i is x's axis kAxes[i]
  kSlice,      // (x) {kAxis, kStart, kStep: one size each} in bounds; the step is positive
  kBroadcast,  // (x) same rank; axes of constant size one stretch
  kWindows,    // (x) {kAxis, kStep} as Tensor.unfold: a new last axis runs along each window

  // ---- Primitives ----
  kMap,     // (inputs of the result's shape...) Node::program on each element
  kConcat,  // (parts...) {kAxis}
  kPad,  // (x) {kBefore: a size per axis, kFill} the result's shape gives the rest; none negative
  kBitcast,  // (x) the same bytes as another dtype of the same width
  kReduce,   // (x) {kAxes, kReduction} reduced axes stay, with size one
  // (x) {kAxis, kReduction: max or min} -> int64, the axis staying. The first wins; NaN beats all.
  kArgReduce,
  kScan,  // (x) {kAxis, kReduction: sum, product, max or min} inclusive
  // (x) {kAxis, kDescending} -> (values, int64 indices). Stable, with NaN the largest. The results
  // may be shorter along the axis than x, and then hold the first entries only.
  kSort,
  // (data, k int64 indices of one shape B) {kWrapNegative} -> B + data.shape[k:]. The indices pick
  // along data's first k axes. One out of range is never followed, and fails the call.
  kGather,
  // (data, updates: B + data.shape[k:], k indices) {kReduction: not mean, kWrapNegative} -> data,
  // changed. A back end's result already holds data: it receives (updates, indices...) alone.
  kScatter,
  // (a [..., M, K], b [..., N, K]) -> [..., M, N]. Leading axes agree, unless b is just [N, K].
  kMatMul,
  // (x [N, C, spatial...], weight [O, window..., C / groups]) {kStrides, kDilations, kPadBefore,
  // kGroups} -> [N, O, spatial...]. Two or three spatial axes; whatever lies outside x is zero.
  kConv,
  // (x [N, C, spatial...]) {kReduction: max, sum or mean, kWindow, kStrides, kDilations,
  // kPadBefore}. Two or three spatial axes. Only taps inside x count, also towards a mean's
  // divisor.
  kPool,
  // (boxes [n, 4] as x1 y1 x2 y2, best first) {kThreshold} -> bool [n], true for each box whose
  // intersection over union with every kept earlier one is at most the threshold.
  kSuppress,

  // ---- Composites ----
  // (x) {kLog, kZeroEmptyRows} over the last axis. With kZeroEmptyRows, a row of -inf gives zeros.
  kSoftmax,
  // (x [..., C], weight [C], bias [C]) {kEpsilon, kCentered} layer norm, or RMS norm if not
  // centred.
  kNorm,
  // (q [B, H, L, D], k [B, G, S, D], v [B, G, S, E], optional mask [B, H, L, S]) {kScale, kCausal}
  // -> [B, H, L, E]. Head h uses group h / (H / G). A bool mask keeps where true, and one of q's
  // dtype is added. With kCausal, query i sees keys up to i. A row with no key left gives zeros.
  kAttention,
  // (q, k, v, first int64 [B, L], end int64 [B, L]) {kScale} As kAttention, where query i sees the
  // keys j for which first[i] <= j < end[i]. Its cost follows those ranges rather than S, which is
  // what a cache of keys needs. Any range is allowed: it is cut to the keys that there are.
  kRangedAttention,
  // (projected inputs [T, B, gates * H], weight [gates * H, H], bias [gates * H], h [B, H], and for
  // an LSTM c [B, H]) {kCell, kReverse} -> (every h [T, B, H], the last h, for an LSTM the last c).
  kRecurrent,
  // (a [..., M, K], codes uint8 [N, K * bits / 8], scales [N, G], offsets [N, G]) {kBits: 4 or 8}
  // -> [..., M, N]. As kMatMul with b = code * scale + offset, where each of the G groups spans
  // K / G columns. Of two 4-bit codes, the first is in the low half of the byte. Scales and offsets
  // are float16 or float32. A back end may round `a` to 8 bits, in blocks of 32 or more.
  kQuantizedMatMul,

  // ---- Steps that the session runs itself ----
  kReadSize,  // (int64 x of one element) {kSizes: the new symbol that takes its value} -> nothing
  // (inputs...) {kName, kArguments, kSizes} -> results. See ingot_host_call. A symbol that first
  // appears as a whole axis of a result is defined by the call.
  kHostCall,
  kIf,  // (bool condition, operands...) Node::bodies = {then, else}, each taking the operands
  // (carried..., others...) Node::bodies = {condition, body}, each taking all of those. The body
  // gives the next carried values, in the same shapes, and the node gives the last.
  kWhile,

  kCustom,  // {kName, optional kFlops, ...} made by a back end's own rewrite, or a user's plugin
};

const char* name_of(Op op);  // as files store it
std::optional<Op> op_named(std::string_view name);

constexpr bool is_view(Op op) {
  return op >= Op::kReshape && op <= Op::kWindows;
}

namespace attr {

inline constexpr Key<std::string> kArguments{"arguments"};
inline constexpr Key<Ints> kAxes{"axes"};
inline constexpr Key<int> kAxis{"axis"};
inline constexpr Key<Sizes> kBefore{"before"};
inline constexpr Key<int> kBits{"bits"};
inline constexpr Key<bool> kCausal{"causal"};
inline constexpr Key<Cell> kCell{"cell"};
inline constexpr Key<bool> kCentered{"centered"};
inline constexpr Key<bool> kDescending{"descending"};
inline constexpr Key<Ints> kDilations{"dilations"};
inline constexpr Key<double> kEpsilon{"epsilon"};
inline constexpr Key<double> kFill{"fill"};
inline constexpr Key<Sizes> kFlops{"flops"};
inline constexpr Key<int64_t> kGroups{"groups"};
inline constexpr Key<bool> kLog{"log"};
inline constexpr Key<std::string> kName{"name"};
inline constexpr Key<Ints> kPadBefore{"pad_before"};
inline constexpr Key<Reduction> kReduction{"reduction"};
inline constexpr Key<bool> kReverse{"reverse"};
inline constexpr Key<double> kScale{"scale"};
inline constexpr Key<Sizes> kSizes{"sizes"};
inline constexpr Key<Sizes> kStart{"start"};
inline constexpr Key<Sizes> kStep{"step"};
inline constexpr Key<Ints> kStrides{"strides"};
inline constexpr Key<double> kThreshold{"threshold"};
inline constexpr Key<ConstantPtr> kValue{"value"};
inline constexpr Key<Ints> kWindow{"window"};
inline constexpr Key<bool> kWrapNegative{"wrap_negative"};
inline constexpr Key<bool> kZeroEmptyRows{"zero_empty_rows"};

}  // namespace attr
}  // namespace ingot
