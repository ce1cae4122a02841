#include "compiler/evaluate.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/api/backends.h"
#include "compiler/error.h"
#include "compiler/pipeline.h"
#include "compiler/plan/file_writer.h"
#include "runtime/layout.h"
#include "runtime/session.h"

namespace ingot {
namespace {

// Moves constants to and from a session's device. On the CPU it uses their own memory.
class Transfers {
 public:
  Transfers(Session& session, ingot_device device)
      : executor_(session.executor()), device_(device) {}
  Transfers(const Transfers&) = delete;
  Transfers& operator=(const Transfers&) = delete;
  ~Transfers() {
    for (void* memory : allocations_) executor_.release(memory);
  }

  ingot_tensor send(const Constant& constant, bool is_mutated) {
    const ingot_tensor tensor = place(constant, is_mutated);
    if (tensor.data != constant.data()) {
      raise_if_failed(executor_.upload(constant.data(), tensor.data, constant.byte_count()));
    }
    return tensor;
  }

  // A dense tensor on the device, like `constant`.
  ingot_tensor place(const Constant& constant, bool needs_own_memory = false) {
    expect(constant.shape.size() <= kMaxRank, "a constant's rank to be within the limit");
    ingot_tensor tensor = {constant.storage.get(), device_, static_cast<int32_t>(constant.dtype),
                           static_cast<int32_t>(constant.shape.size())};
    int64_t stride = 1;
    for (int axis = tensor.rank; axis-- > 0; stride *= tensor.shape[axis]) {
      tensor.shape[axis] = constant.shape[axis];
      tensor.strides[axis] = stride;
    }
    if (constant.byte_count() > 0 && (device_.kind != INGOT_CPU || needs_own_memory)) {
      raise_if_failed(executor_.allocate(constant.byte_count(), &tensor.data));
      allocations_.push_back(tensor.data);
    }
    return tensor;
  }

  void fetch(const ingot_tensor& dense, Constant& constant) {
    if (dense.data == constant.data()) return;
    raise_if_failed(executor_.download(dense.data, constant.storage.get(), constant.byte_count()));
  }

  ingot_tensor make_dense(const ingot_tensor& tensor, const Constant& like) {
    const ingot_tensor dense = place(like);
    if (!is_empty(dense)) raise_if_failed(executor_.copy(to_view(tensor), to_view(dense)));
    return dense;
  }

 private:
  Executor& executor_;
  ingot_device device_;
  std::vector<void*> allocations_;
};

std::shared_ptr<Constant> allocate_like(const ingot_tensor& tensor) {
  return allocate_constant(static_cast<DType>(tensor.dtype),
                           {tensor.shape, tensor.shape + tensor.rank});
}

void append_with_operands(const Node& node, Graph& graph,
                          std::unordered_map<const Node*, const Node*>& copies) {
  if (copies.contains(&node)) return;
  auto copy = std::make_shared<Node>(node);
  for (Value& input : copy->inputs) {
    append_with_operands(*input.node, graph, copies);
    input.node = copies.at(input.node);
  }
  copies[&node] = copy.get();
  graph.nodes.push_back(std::move(copy));
}

}  // namespace

struct Evaluator::Parts {
  struct Ports {
    std::vector<bool> is_mutated;  // by input
    size_t output_count = 0;
  };

  std::vector<ingot_tensor> send(Transfers& transfers, size_t method,
                                 const std::vector<ConstantPtr>& arguments) const {
    const std::vector<bool>& is_mutated = methods[method].is_mutated;
    std::vector<ingot_tensor> inputs;
    for (const ConstantPtr& argument : arguments) {
      const size_t index = inputs.size();
      inputs.push_back(transfers.send(*argument, index < is_mutated.size() && is_mutated[index]));
    }
    return inputs;
  }

  ingot_device device = {};
  std::vector<Ports> methods;
  FileWriter file;
  ModelPtr model;
  SessionPtr session;
};

Evaluator::Evaluator(const Program& program, const CompileOptions& options,
                     std::span<const ingot_host_handler> handlers)
    : parts_(std::make_unique<Parts>()) {
  parts_->device = options.device;
  for (const Method& method : program.methods) {
    Parts::Ports& ports = parts_->methods.emplace_back();
    ports.output_count = method.variants.front().outputs.size();
    for (const GraphInput& input : method.variants.front().inputs) {
      ports.is_mutated.push_back(static_cast<bool>(input.updated));
    }
  }
  parts_->file.add_engine(build_engine(program, *make_backend(options, ""), options));
  const std::string device = name_of(options.device);
  const ingot_load_options load_options = {.device = device.c_str(),
                                           .threads = options.threads,
                                           .handlers = handlers.data(),
                                           .handler_count = handlers.size()};
  raise_if_failed(Model::create(load_options, parts_->model));
  parts_->file.lend_to(*parts_->model);
  raise_if_failed(parts_->model->load_engine(load_options));
  raise_if_failed(Session::create(*parts_->model, /*deferred_checks=*/false, parts_->session));
}

Evaluator::~Evaluator() = default;

bool Evaluator::accepts(size_t method, const std::vector<ConstantPtr>& inputs) {
  Transfers transfers(*parts_->session, parts_->device);
  std::vector<ingot_tensor> outputs(parts_->methods[method].output_count);
  return parts_->session->output_shapes(method, parts_->send(transfers, method, inputs), outputs)
      .ok();
}

std::vector<ConstantPtr> Evaluator::run(size_t method, const std::vector<ConstantPtr>& inputs) {
  Session& session = *parts_->session;
  Transfers transfers(session, parts_->device);
  const std::vector<ingot_tensor> sent = parts_->send(transfers, method, inputs);
  std::vector<ingot_tensor> outputs(parts_->methods[method].output_count);
  raise_if_failed(session.output_shapes(method, sent, outputs));

  // Where a shape is known beforehand, the plan writes straight into the result.
  std::vector<std::shared_ptr<Constant>> results(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (std::count(outputs[i].shape, outputs[i].shape + outputs[i].rank, -1) > 0) continue;
    results[i] = allocate_like(outputs[i]);
    outputs[i] = transfers.place(*results[i]);
  }
  raise_if_failed(session.run(method, sent, outputs, nullptr));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (results[i] == nullptr) {
      results[i] = allocate_like(outputs[i]);
      outputs[i] = transfers.make_dense(outputs[i], *results[i]);
    }
    transfers.fetch(outputs[i], *results[i]);
  }
  return {results.begin(), results.end()};
}

std::vector<ConstantPtr> evaluate(const Graph& graph, const std::vector<ConstantPtr>& inputs,
                                  const CompileOptions& options) {
  return Evaluator(Program{{Method{"evaluate", {graph}}}}, options).run(0, inputs);
}

ConstantPtr compute(Value value, const CompileOptions& options) {
  if (value.op() == Op::kConstant) return value.node->get(attr::kValue);
  Graph graph;
  std::unordered_map<const Node*, const Node*> copies;
  append_with_operands(*value.node, graph, copies);
  graph.outputs.push_back({"weight", {copies.at(value.node), value.index}});
  return evaluate(graph, {}, {.threads = options.threads}).front();
}

}  // namespace ingot
