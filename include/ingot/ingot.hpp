// Loads and runs .ingot files from C++. Failures throw ingot::Error.
//
//   ingot::Model model("model.ingot");
//   ingot::Session session(model);
//   ingot::Tensor x = ingot::Tensor::from_vector(pixels, {1, 3, 224, 224});
//   std::vector<float> y = session.run({x.to_device(session)})[0].to_vector<float>();
#ifndef INGOT_INGOT_HPP
#define INGOT_INGOT_HPP

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/runtime.h"
#include "ingot/tensor.hpp"

namespace ingot {
inline namespace v1 {

// See ingot_load_options.
struct LoadOptions {
  std::string device;
  int threads = 0;
  bool never_rebuild = false;
  const ingot_allocator* allocator = nullptr;
  std::vector<ingot_host_handler> handlers;

  ingot_load_options raw() const {
    return {sizeof(ingot_load_options),
            device.empty() ? nullptr : device.c_str(),
            threads,
            never_rebuild ? 1 : 0,
            allocator,
            handlers.data(),
            handlers.size()};
  }
};

// Its names are valid as long as the model.
struct MethodInfo {
  std::string name;
  std::vector<ingot_tensor_info> inputs;
  std::vector<ingot_tensor_info> outputs;
};

// Immutable. Copies share the weights, and any number of threads may use them.
class Model {
 public:
  explicit Model(const std::string& path, const LoadOptions& options = {}) {
    const ingot_load_options raw_options = options.raw();
    ingot_model* model = nullptr;
    check(ingot_model_load(path.c_str(), &raw_options, &model));
    handle_.reset(model, ingot_model_release);
  }
  explicit Model(ingot_model* adopted) : handle_(adopted, ingot_model_release) {}

  // Refers to a model that the caller goes on owning.
  static Model borrow(ingot_model* model) {
    Model borrowed(static_cast<ingot_model*>(nullptr));
    borrowed.handle_.reset(model, [](ingot_model*) {});
    return borrowed;
  }

  // `data` must outlive the model and its sessions.
  static Model from_memory(const void* data, size_t bytes, const LoadOptions& options = {}) {
    const ingot_load_options raw_options = options.raw();
    ingot_model* model = nullptr;
    check(ingot_model_load_memory(data, bytes, &raw_options, &model));
    return Model(model);
  }

  void save(const std::string& path) const { check(ingot_model_save(raw(), path.c_str())); }
  ingot_device device() const { return ingot_model_device(raw()); }
  bool has_state() const { return ingot_model_has_state(raw()) != 0; }

  // Valid as long as the model.
  std::optional<std::string_view> asset(const std::string& name) const {
    size_t bytes = 0;
    const void* data = ingot_model_asset(raw(), name.c_str(), &bytes);
    if (data == nullptr) return std::nullopt;
    return std::string_view(static_cast<const char*>(data), bytes);
  }

  std::vector<std::string> asset_names() const {
    std::vector<std::string> names(ingot_model_asset_count(raw()));
    for (size_t i = 0; i < names.size(); ++i) names[i] = ingot_model_asset_name(raw(), i);
    return names;
  }

  size_t method_count() const { return ingot_model_method_count(raw()); }
  size_t find_method(const std::string& name) const {
    size_t index = 0;
    check(ingot_model_find_method(raw(), name.c_str(), &index));
    return index;
  }

  MethodInfo method(size_t index = 0) const {
    ingot_method_info info;
    check(ingot_model_method_info(raw(), index, &info));
    MethodInfo method = {info.name, std::vector<ingot_tensor_info>(info.input_count),
                         std::vector<ingot_tensor_info>(info.output_count)};
    for (size_t i = 0; i < info.input_count; ++i) {
      check(ingot_model_input_info(raw(), index, i, &method.inputs[i]));
    }
    for (size_t i = 0; i < info.output_count; ++i) {
      check(ingot_model_output_info(raw(), index, i, &method.outputs[i]));
    }
    return method;
  }

  // See ingot_model_self_check.
  ingot_self_check self_check(double atol = -1) const {
    ingot_self_check result = {};
    result.struct_size = sizeof result;
    check(ingot_model_self_check(raw(), atol, &result));
    return result;
  }

  ingot_model* raw() const { return handle_.get(); }

 private:
  std::shared_ptr<ingot_model> handle_;
};

// A model's working memory and state, for one thread at a time. Methods go by index or by name, and
// the first is the default. `stream` is a CUstream.
class Session {
 public:
  using Tensors = std::vector<Tensor>;

  explicit Session(Model model, bool deferred_checks = false, uint64_t memory_limit = 0)
      : model_(std::move(model)) {
    const ingot_session_options options = {sizeof options, deferred_checks ? 1 : 0, memory_limit};
    ingot_session* session = nullptr;
    check(ingot_session_create(model_.raw(), &options, &session));
    handle_.reset(session, ingot_session_release);
  }
  Session(Session&&) = default;
  Session& operator=(Session&&) = default;

  // The outputs are new, row-major tensors on the model's device.
  Tensors run(const Tensors& inputs) { return run(size_t{0}, inputs); }
  Tensors run(const std::string& method, const Tensors& inputs, void* stream = nullptr) {
    return run(model_.find_method(method), inputs, stream);
  }
  Tensors run(size_t method, const Tensors& inputs, void* stream = nullptr) {
    describe_outputs(method, inputs);
    Tensors results;
    results.reserve(outputs_.size());
    for (ingot_tensor& output : outputs_) {
      Tensor& result = results.emplace_back(output);
      if (std::count(output.shape, output.shape + output.rank, -1) > 0) continue;
      result.raw_ = Tensor::row_major(output.dtype, result.shape());
      result.allocate_on(output.device, handle_);
      output = result.raw_;
    }
    call(method, stream);
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].raw_.data != nullptr) continue;
      results[i] = Tensor::download(raw(), outputs_[i]).to_device(*this);
    }
    return results;
  }

  // Writes into tensors that the caller already has. Once warm, this allocates nothing.
  void run_into(size_t method, const Tensors& inputs, const Tensors& outputs,
                void* stream = nullptr) {
    unwrap(inputs, inputs_);
    unwrap(outputs, outputs_);
    call(method, stream);
  }

  // A size that depends on the data is -1.
  std::vector<Tensor::Shape> output_shapes(size_t method, const Tensors& inputs) {
    describe_outputs(method, inputs);
    std::vector<Tensor::Shape> shapes;
    shapes.reserve(outputs_.size());
    for (const ingot_tensor& output : outputs_) shapes.push_back(Tensor(output).shape());
    return shapes;
  }

  std::vector<ingot_step_time> profile(size_t method, const Tensors& inputs,
                                       void* stream = nullptr) {
    using Steps = std::vector<ingot_step_time>;
    const auto add = [](void* steps, const ingot_step_time* step) noexcept {
      static_cast<Steps*>(steps)->push_back(*step);
    };
    Steps steps;
    unwrap(inputs, inputs_);
    check(
        ingot_session_profile(raw(), method, inputs_.data(), inputs_.size(), stream, add, &steps));
    return steps;
  }

  // Each of `calls` is a method's inputs. See ingot_session_warmup.
  void warmup(size_t method, const std::vector<Tensors>& calls, void* stream = nullptr) {
    const size_t count = model_.method(method).inputs.size();
    inputs_.clear();
    for (const Tensors& call : calls) {
      if (call.size() != count) describe_outputs(method, call);  // which says what is missing
      for (const Tensor& tensor : call) inputs_.push_back(tensor.raw());
    }
    check(ingot_session_warmup(raw(), method, inputs_.data(), count, calls.size(), stream));
  }

  void reset() { check(ingot_session_reset(raw())); }
  void synchronize() { check(ingot_device_synchronize(raw())); }

  ingot_session_stats stats() const {
    ingot_session_stats stats = {};
    stats.struct_size = sizeof stats;
    ingot_session_get_stats(raw(), &stats);
    return stats;
  }

  const Model& model() const { return model_; }
  ingot_session* raw() const { return handle_.get(); }

 private:
  friend class Tensor;

  static void unwrap(const Tensors& tensors, std::vector<ingot_tensor>& raw) {
    raw.clear();
    for (const Tensor& tensor : tensors) raw.push_back(tensor.raw());
  }

  void describe_outputs(size_t method, const Tensors& inputs) {
    ingot_method_info info;
    check(ingot_model_method_info(model_.raw(), method, &info));
    unwrap(inputs, inputs_);
    outputs_.resize(info.output_count);
    check(ingot_session_output_shapes(raw(), method, inputs_.data(), inputs_.size(),
                                      outputs_.data(), outputs_.size()));
  }

  void call(size_t method, void* stream) {
    check(ingot_session_run(raw(), method, inputs_.data(), inputs_.size(), outputs_.data(),
                            outputs_.size(), stream));
  }

  Model model_;
  std::shared_ptr<ingot_session> handle_;
  std::vector<ingot_tensor> inputs_;
  std::vector<ingot_tensor> outputs_;
};

inline Tensor Tensor::to_device(const Session& session) const {
  const ingot_device target = session.model().device();
  if (target.kind == INGOT_CPU) return to_host();
  if (raw_.device.kind == target.kind && raw_.device.index == target.index) return *this;
  const Tensor host = to_host().contiguous();
  Tensor result(host.raw_);
  result.allocate_on(target, session.handle_);
  check(ingot_device_upload(session.raw(), host.raw_.data, result.raw_.data, byte_count()));
  return result;
}

}  // namespace v1
}  // namespace ingot

#endif  // INGOT_INGOT_HPP
