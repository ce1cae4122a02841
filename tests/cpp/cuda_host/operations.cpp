#include "cuda_host/operations.h"

#include <algorithm>
#include <cmath>

#include "cuda_host/gpu_model.h"

namespace ingot::testing {
namespace {

TensorRef weights(DType dtype, const Ints& shape, double bound) {
  return constant_tensor(random_constant(dtype, shape, shape.size(), bound));
}

void add_epilogue(Operation& operation, int channel_axis, std::string_view stages) {
  if (stages.empty()) return;
  const TensorRef& output = operation.outputs[0];
  ScalarProgram& program = operation.program;
  const int own = program.add_input(0, output.dtype);
  int value = own;
  for (const char stage : stages) {
    if (stage == 'b' || stage == 'r') {
      Ints bias_shape(output.rank(), 1);
      bias_shape[channel_axis] = output.size(channel_axis).value();
      operation.inputs.push_back(stage == 'b'
                                     ? weights(output.dtype, bias_shape, 1).broadcast(output.shape)
                                     : temporary(output.dtype, output.shape, output.order()));
      const int addend = program.add_input(program.input_count(), output.dtype);
      value = program.add(ScalarFn::kAdd, {value, addend});
    } else if (stage == 'o') {
      value = program.add(ScalarFn::kMul, {value, own});
    } else {
      value = program.add(stage == 'u' ? ScalarFn::kRelu : ScalarFn::kGelu, {value});
    }
  }
}

}  // namespace

Operation matmul(DType dtype, const Size& rows, int64_t columns, int64_t depth,
                 std::string_view epilogue) {
  Operation operation = {.op = Op::kMatMul,
                         .inputs = {temporary(dtype, {rows, depth}),
                                    weights(dtype, {columns, depth}, 1 / std::sqrt(depth))},
                         .outputs = {temporary(dtype, {rows, columns})}};
  add_epilogue(operation, 1, epilogue);
  return operation;
}

Operation batched_matmul(DType dtype, int64_t rows, int64_t columns, int64_t depth) {
  return {.op = Op::kMatMul,
          .inputs = {temporary(dtype, {2, 3, rows, depth}, {0, 2, 1, 3}),
                     temporary(dtype, {2, 3, columns, depth}, {0, 1, 3, 2})},
          .outputs = {temporary(dtype, {2, 3, rows, columns})}};
}

Operation conv(DType dtype, const ConvSpec& spec, std::string_view epilogue) {
  const int rank = static_cast<int>(spec.image.size());
  const int64_t reach = (spec.window - 1) * spec.dilation;
  Ints order = identity_order(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  Ints filter(rank, spec.window);
  filter.front() = spec.out_channels;
  filter.back() = spec.image[1].value() / spec.groups;
  Shape result = {spec.image[0], spec.out_channels};
  for (int axis = 2; axis < rank; ++axis) {
    result.push_back(floor_div(spec.image[axis] - 1, spec.stride) + 1);
  }
  Operation operation = {
      .op = Op::kConv,
      .inputs = {temporary(dtype, spec.image, order),
                 weights(dtype, filter, 1 / (std::sqrt(filter.back()) * spec.window))},
      .outputs = {temporary(dtype, result, order)}};
  operation.attributes.set(attr::kStrides, Ints(rank - 2, spec.stride))
      .set(attr::kDilations, Ints(rank - 2, spec.dilation))
      .set(attr::kPadBefore, Ints(rank - 2, reach / 2))
      .set(attr::kGroups, spec.groups);
  add_epilogue(operation, 1, epilogue);
  return operation;
}

Operation attention(DType dtype, const Shape& queries, int64_t groups, int64_t keys, bool causal) {
  const Shape memory = {queries[0], groups, keys, queries[3]};
  const Ints heads_inside = {0, 2, 1, 3};
  Operation operation = {
      .op = Op::kAttention,
      .inputs = {temporary(dtype, queries, heads_inside), temporary(dtype, memory, heads_inside),
                 temporary(dtype, memory)},
      .outputs = {temporary(dtype, queries, heads_inside)}};
  operation.attributes.set(attr::kScale, 0.125).set(attr::kCausal, causal);
  return operation;
}

}  // namespace ingot::testing
