// Tactics for the operation of norm_fusion.h.
#include "backends/cuda/compile/gemm/families.h"
#include "backends/cuda/compile/gemm/norm_fusion.h"

namespace ingot::cuda::gemm {
namespace {

using enum ScalarFn;

constexpr DType kFloat = DType::kFloat32;
// The rounding in a float's mean square. No smaller variance can be told from zero.
constexpr double kVarianceNoise = 0x1p-22;

// Appends `epilogue` with its half arithmetic retyped to float32, as all of `inputs` of a half type
// are. A half value is held as a float anyway, but a cast to get one would round.
int add_widened(ScalarProgram& program, const ScalarProgram& epilogue,
                std::span<const int> inputs) {
  std::vector<int> placed;
  for (ScalarInstr instr : epilogue.instrs) {
    if (instr.fn == kInput) {
      placed.push_back(inputs[instr.operands[0]]);
      continue;
    }
    for (int i = 0; i < info_of(instr.fn).arity; ++i) instr.operands[i] = placed[instr.operands[i]];
    if (instr.fn != kCast) instr.dtype = compute_type(instr.dtype);
    program.instrs.push_back(instr);
    const int index = static_cast<int>(program.instrs.size()) - 1;
    placed.push_back(is_half(instr.dtype) ? program.add_cast(index, kFloat) : index);
  }
  return placed.back();
}

// A plain product whose epilogue normalises. Its last two inputs are each row's sum and squares.
class NormalizingMatMul {
 public:
  NormalizingMatMul(const Operation& fused, Operation matmul, const TensorRef& totals)
      : fused_(fused), matmul_(std::move(matmul)), totals_(totals) {}

  Operation build() {
    const DType dtype = matmul_.inputs[0].dtype;
    const ScalarProgram epilogue =
        matmul_.program.empty() ? ScalarProgram::identity(dtype) : matmul_.program;
    std::vector<int> operands = {widened(0, dtype)};
    for (int i = 2; i < matmul_.inputs.size(); ++i) {
      operands.push_back(widened(i - 1, matmul_.inputs[i].dtype));
    }
    int& normalized = operands[std::max(fused_.get(kNormalized) - 1, 0)];
    normalized = normalize(normalized);
    program_.add_cast(add_widened(program_, epilogue, operands), epilogue.result_dtype());
    matmul_.program = program_;
    return matmul_;
  }

 private:
  int widened(int number, DType dtype) {
    const int input = program_.add_input(number, dtype);
    return is_half(dtype) ? program_.add_cast(input, kFloat) : input;
  }

  int read(const TensorRef& tensor) {
    matmul_.inputs.push_back(tensor.broadcast(matmul_.outputs[0].shape));
    return program_.add_input(static_cast<int>(matmul_.inputs.size()) - 2, kFloat);
  }

  int times(int value, double factor) {
    return program_.add(kMul, {value, program_.add_constant(factor, kFloat)});
  }

  int read_average(int moment) {
    Shape shape = matmul_.outputs[0].shape;
    shape.back() = 1;
    const auto channels = static_cast<double>(fused_.inputs[2].size(0).value() * kColumnsPerMoment);
    return times(read(*totals_.sliced(2, moment, 1).reshaped(shape)), 1 / channels);
  }

  int normalize(int value) {
    const bool has_row_sums = fused_.own_input_count() == 4;
    const int row_sums = has_row_sums ? read(fused_.inputs[3]) : -1;
    const int mean = read_average(0);
    int variance = read_average(1);
    if (fused_.get(attr::kCentered)) {
      const int square = program_.add(kMul, {mean, mean});
      variance = program_.add(
          kMax, {program_.add(kSub, {variance, square}), times(square, kVarianceNoise)});
      value =
          program_.add(kSub, {value, has_row_sums ? program_.add(kMul, {mean, row_sums}) : mean});
    }
    const int epsilon = program_.add_constant(fused_.get(attr::kEpsilon), kFloat);
    return program_.add(kMul,
                        {value, program_.add(kRsqrt, {program_.add(kAdd, {variance, epsilon})})});
  }

  const Operation& fused_;
  Operation matmul_;
  const TensorRef& totals_;
  ScalarProgram program_;
};

// Adds up `function` of `from` in float32, along one axis.
void add_total(std::vector<Operation>& steps, const TensorRef& from,
               std::optional<ScalarFn> function, int axis, const TensorRef& to) {
  Operation map = Operation::copy(from, temporary(kFloat, from.shape));
  const int value = static_cast<int>(map.program.instrs.size()) - 1;
  if (function == kAbs) map.program.add(kAbs, {value});
  if (function == kMul) map.program.add(kMul, {value, value});
  const Attributes sum =
      Attributes().set(attr::kAxes, {axis}).set(attr::kReduction, Reduction::kSum);
  const Operation reduce{Op::kReduce, sum, {}, map.outputs, {to}};
  steps.insert(steps.end(), {map, reduce});
}

// The same from ordinary operations, for the tuner to check the fused kernels against.
Tactic step_by_step(const Operation& fused, const Operation& matmul, const TensorRef& totals,
                    const TacticContext& context) {
  std::vector<Operation> steps;
  if (fused.get(kNormalized) != kNothing) {
    const TensorRef& moments = fused.inputs[2];
    add_total(steps, moments.sliced(2, 0, 1), {}, 0, totals.sliced(2, 0, 1));
    add_total(steps, moments.sliced(2, 1, 1), kAbs, 0, totals.sliced(2, 1, 1));
  }
  steps.push_back(matmul);
  if (fused.outputs.size() > 1) {
    const TensorRef& moments = fused.outputs[1];
    const TensorRef parts = fused.outputs[0]
                                .reshaped({moments.size(1), moments.size(0), kColumnsPerMoment})
                                ->permuted({1, 0, 2});
    add_total(steps, parts, {}, 2, moments.sliced(2, 0, 1));
    add_total(steps, parts, kMul, 2, moments.sliced(2, 1, 1));
  }

  // A reference need not be fast, so its steps are not tuned.
  Tactic tactic{"step by step", {}, 1};
  for (const Operation& step : steps) {
    std::vector<Tactic> plain;
    add_plain_tactics(step, context, plain);
    tactic.actions.insert(tactic.actions.end(), plain[0].actions.begin(), plain[0].actions.end());
  }
  return tactic;
}

}  // namespace

void add_matmul_with_norms_tactics(const Operation& operation, const TacticContext& context,
                                   std::vector<Tactic>& tactics) {
  Operation matmul{Op::kMatMul, {}, operation.program, operation.inputs, {operation.outputs[0]}};
  matmul.inputs.erase(matmul.inputs.begin() + 2,
                      matmul.inputs.begin() + operation.own_input_count());
  const bool normalizes = operation.get(kNormalized) != kNothing;
  const TensorRef totals = temporary(kFloat, {1, normalizes ? operation.inputs[2].size(1) : 0, 2});
  if (normalizes) matmul = NormalizingMatMul(operation, matmul, totals).build();
  tactics.push_back(step_by_step(operation, matmul, totals, context));

  std::optional<Problem> problem = as_problem(matmul, context);
  if (!problem) return;
  if (normalizes) {
    problem->epilogue_inputs.resize(problem->epilogue_inputs.size() - 2);
    problem->read_moments = operation.inputs[2];
  }
  if (operation.outputs.size() > 1) problem->written_moments = operation.outputs[1];
  add_tensor_core_tactics(*problem, context, tactics);
}

}  // namespace ingot::cuda::gemm
