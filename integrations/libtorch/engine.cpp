#include "engine.h"

#include <torch/custom_class.h>

#include <algorithm>

#include "ingot/torch.hpp"
#include "tensors.h"

namespace ingot::libtorch {
namespace {

Model load(const at::Tensor& file, const ingot_device* device) {
  LoadOptions options;
  options.handlers = {handler(device)};
  return Model::from_memory(file.data_ptr(), file.nbytes(), options);
}

bool depends_on_data(const ingot_tensor& output) {
  return std::count(output.shape, output.shape + output.rank, -1) > 0;
}

using EnginePtr = c10::intrusive_ptr<Engine>;

// NOLINTNEXTLINE(cert-err58-cpp): this is how libtorch registers a class
const auto kRegistration =
    torch::class_<Engine>("ingot", "Engine")
        .def(torch::init<at::Tensor>())
        .def("run", &Engine::run)
        .def("reset", &Engine::reset)
        .def_pickle([](const EnginePtr& self) { return self->file(); },
                    [](const at::Tensor& file) { return EnginePtr::make(file); });

}  // namespace

// A session out of the pool, for one call.
class Engine::Lease {
 public:
  explicit Lease(Engine& engine)
      : engine_(engine),
        state_lock_(engine.model_.has_state() ? Lock(engine.state_mutex_) : Lock()),
        session_(take(engine)) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    const Lock lock(engine_.pool_mutex_);
    engine_.idle_.push_back(std::move(session_));
  }

  ingot_session* raw() const { return session_.raw(); }

 private:
  using Lock = std::unique_lock<std::mutex>;

  static Session take(Engine& engine) {
    const Lock lock(engine.pool_mutex_);
    if (engine.idle_.empty()) return Session(engine.model_);
    Session session = std::move(engine.idle_.back());
    engine.idle_.pop_back();
    return session;
  }

  Engine& engine_;
  Lock state_lock_;
  Session session_;
};

Engine::Engine(const at::Tensor& file)
    : file_(file.cpu().clone(at::MemoryFormat::Contiguous)), model_(load(file_, &device_)) {
  device_ = model_.device();
}

std::vector<at::Tensor> Engine::run(const std::string& method,
                                    const std::vector<at::Tensor>& inputs) {
  const size_t index = model_.find_method(method);
  ingot_method_info info;
  check(ingot_model_method_info(model_.raw(), index, &info));
  std::vector<ingot_tensor> described(inputs.size());
  std::transform(inputs.begin(), inputs.end(), described.begin(), describe);
  std::vector<ingot_tensor> outputs(info.output_count);

  const Lease session(*this);
  check(ingot_session_output_shapes(session.raw(), index, described.data(), described.size(),
                                    outputs.data(), outputs.size()));
  std::vector<at::Tensor> results(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (depends_on_data(outputs[i])) continue;
    results[i] = allocate(outputs[i], device_);
    outputs[i].data = results[i].data_ptr();
  }
  check(ingot_session_run(session.raw(), index, described.data(), described.size(), outputs.data(),
                          outputs.size(), current_stream(device_)));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!results[i].defined()) results[i] = view(outputs[i]).clone();
  }
  return results;
}

void Engine::reset() {
  check(ingot_session_reset(Lease(*this).raw()));
}

}  // namespace ingot::libtorch
