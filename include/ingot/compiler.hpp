// Compiles exported PyTorch programs from C++. Failures throw ingot::Error.
//
//   ingot::Compiler compiler;
//   compiler.set("device", "cuda").set("precision", "fp16").add_pt2("model.pt2");
//   compiler.build_file("model.ingot");
#ifndef INGOT_COMPILER_HPP
#define INGOT_COMPILER_HPP

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "ingot/compiler.h"
#include "ingot/ingot.hpp"

namespace ingot {
inline namespace v1 {

// See ingot/compiler.h for what each function does.
class Compiler {
 public:
  // Returns whether to go on. An exception from it ends the build and reaches the caller.
  using Progress = std::function<bool(const char* stage, size_t done, size_t total)>;

  Compiler() {
    ingot_compiler* compiler = nullptr;
    check(ingot_compiler_create(&compiler));
    handle_.reset(compiler);
  }

  // Sets an option, or adds to one that is a list.
  Compiler& set(const std::string& name, const std::string& value) {
    check(ingot_compiler_set_option(raw(), name.c_str(), value.c_str()));
    return *this;
  }
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Compiler& set(const std::string& name, T value) {
    if constexpr (std::is_same_v<T, bool>) {
      return set(name, value ? "true" : "false");
    } else {
      return set(name, std::to_string(value));
    }
  }

  Compiler& add_pt2(const std::string& path, const std::string& method = "forward") {
    check(ingot_compiler_add_pt2(raw(), method.c_str(), path.c_str()));
    return *this;
  }

  Compiler& add_ingot(const std::string& path) {
    check(ingot_compiler_add_ingot(raw(), path.c_str()));
    return *this;
  }

  Compiler& add_asset(const std::string& name, std::string_view contents) {
    check(ingot_compiler_add_asset(raw(), name.c_str(), contents.data(), contents.size()));
    return *this;
  }

  Compiler& set_input_range(const std::string& input, const Tensor::Shape& min_shape,
                            const Tensor::Shape& opt_shape, const Tensor::Shape& max_shape) {
    if (opt_shape.size() != min_shape.size() || max_shape.size() != min_shape.size()) {
      throw Error(INGOT_INVALID_ARGUMENT,
                  "input '" + input + "': expected three shapes of one rank");
    }
    check(ingot_compiler_set_input_range(raw(), input.c_str(),
                                         static_cast<int32_t>(min_shape.size()), min_shape.data(),
                                         opt_shape.data(), max_shape.data()));
    return *this;
  }

  Compiler& set_progress(Progress progress) {
    observer_->progress = std::move(progress);
    ingot_compiler_set_progress(raw(), observer_->progress ? Observer::notify : nullptr,
                                observer_.get());
    return *this;
  }

  std::string analyze() {
    const char* report = nullptr;
    finish(ingot_compiler_analyze(raw(), &report));
    return report;
  }

  void build_file(const std::string& path) {
    finish(ingot_compiler_build_file(raw(), path.c_str()));
  }

  Model build(const LoadOptions& options = {}) {
    const ingot_load_options raw_options = options.raw();
    ingot_model* model = nullptr;
    finish(ingot_compiler_build(raw(), &raw_options, &model));
    return Model(model);
  }

  ingot_compiler* raw() const { return handle_.get(); }

 private:
  struct Release {
    void operator()(ingot_compiler* compiler) const { ingot_compiler_release(compiler); }
  };

  // Carries an exception round the C interface.
  struct Observer {
    Progress progress;
    std::exception_ptr thrown;

    static int notify(void* user, const char* stage, size_t done, size_t total) {
      auto& self = *static_cast<Observer*>(user);
      try {
        return self.progress(stage, done, total) ? 0 : 1;
      } catch (...) {
        self.thrown = std::current_exception();
        return 1;
      }
    }
  };

  void finish(ingot_status status) {
    const std::exception_ptr thrown = std::exchange(observer_->thrown, nullptr);
    if (status != nullptr && thrown) std::rethrow_exception(thrown);
    check(status);
  }

  std::unique_ptr<ingot_compiler, Release> handle_;
  std::unique_ptr<Observer> observer_ = std::make_unique<Observer>();
};

}  // namespace v1
}  // namespace ingot

#endif  // INGOT_COMPILER_HPP
