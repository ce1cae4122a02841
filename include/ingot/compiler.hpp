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
#include <vector>

#include "ingot/compiler.h"
#include "ingot/ingot.hpp"

namespace ingot {
inline namespace v1 {

// One call of an operator, as a converter sees it.
class Call {
 public:
  Call(ingot_call* call, const ingot_argument* arguments, size_t count)
      : call_(call), arguments_(arguments, arguments + count) {}

  static ingot_value boolean(bool value) {
    return {INGOT_VALUE_BOOL, value ? 1 : 0, 0, nullptr, nullptr, 0};
  }
  static ingot_value integer(int64_t value) {
    return {INGOT_VALUE_INT, value, 0, nullptr, nullptr, 0};
  }
  static ingot_value real(double value) {
    return {INGOT_VALUE_FLOAT, 0, value, nullptr, nullptr, 0};
  }
  // Borrows `items`.
  static ingot_value list(const std::vector<ingot_value>& items) {
    return {INGOT_VALUE_LIST, 0, 0, nullptr, items.data(), items.size()};
  }

  // Of the kind INGOT_VALUE_NONE if it was left out.
  ingot_value argument(std::string_view name) const {
    for (const ingot_argument& argument : arguments_) {
      if (argument.name == name) return argument.value;
    }
    return {};
  }

  ingot_value emit(const std::string& name, const std::vector<ingot_argument>& arguments) {
    ingot_value result = {};
    check(ingot_call_emit(call_, name.c_str(), arguments.data(), arguments.size(), &result));
    return result;
  }

  ingot_tensor describe(const ingot_value& tensor) const {
    ingot_tensor type = {};
    check(ingot_call_describe(call_, &tensor, &type));
    return type;
  }

  void add_result(const ingot_value& tensor) { check(ingot_call_add_result(call_, &tensor)); }

 private:
  ingot_call* call_;
  std::vector<ingot_argument> arguments_;
};

// See ingot/compiler.h for what each function does.
class Compiler {
 public:
  // Returns whether to go on. An exception from it ends the build and reaches the caller.
  using Progress = std::function<bool(const char* stage, size_t done, size_t total)>;
  // An exception from it makes the call fall back, with its message as the reason.
  using Converter = std::function<void(Call& call)>;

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

  Compiler& add_calibration(const std::vector<Tensor>& inputs,
                            const std::string& method = "forward") {
    std::vector<ingot_tensor> tensors;
    tensors.reserve(inputs.size());
    for (const Tensor& input : inputs) tensors.push_back(input.raw());
    check(ingot_compiler_add_calibration(raw(), method.c_str(), tensors.data(), tensors.size()));
    return *this;
  }

  Compiler& add_converter(const std::string& name, Converter converter) {
    converters_.push_back(std::make_unique<Adapter>(Adapter{std::move(converter), {}}));
    check(ingot_compiler_add_converter(raw(), name.c_str(), Adapter::convert,
                                       converters_.back().get()));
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

  // Turns a converter's exception into a refusal.
  struct Adapter {
    Converter converter;
    std::string refusal;

    static const char* convert(void* user, ingot_call* raw, const ingot_argument* arguments,
                               size_t count) {
      auto& self = *static_cast<Adapter*>(user);
      try {
        Call call(raw, arguments, count);
        self.converter(call);
        return nullptr;
      } catch (const std::exception& error) {
        self.refusal = error.what();
        return self.refusal.c_str();
      } catch (...) {
        return "its converter threw an exception";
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
  std::vector<std::unique_ptr<Adapter>> converters_;
};

}  // namespace v1
}  // namespace ingot

#endif  // INGOT_COMPILER_HPP
