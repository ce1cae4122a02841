#include "compiler/api/compiler.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "base/log.h"
#include "compiler/api/calibration_input.h"
#include "compiler/api/option_table.h"
#include "compiler/api/report.h"
#include "compiler/error.h"
#include "compiler/partition/support.h"
#include "compiler/pipeline.h"
#include "compiler/quantize/precision_plan.h"
#include "runtime/optional/test_cases.h"

namespace ingot {
namespace {

using Assets = std::map<std::string, std::string>;
using Clock = std::chrono::steady_clock;

bool has_method(const Program& program, const std::string& name) {
  for (const Method& method : program.methods) {
    if (method.name == name) return true;
  }
  return false;
}

std::string precision_name(const CompileOptions& options) {
  return find_option("precision")->show(options).front();
}

[[noreturn]] void reject_twice(const std::string& method) {
  raise(INGOT_INVALID_ARGUMENT,
        "method '{}' is given twice, and one from an .ingot file takes no further variants",
        method);
}

// The test cases of `added` are numbered after the others.
void join_assets(Assets& assets, Assets added, const std::string& path) {
  const auto test_name = [](size_t number) {
    return fmt::format("{}{}", kTestAssetPrefix, number);
  };
  size_t next = 0;
  while (assets.contains(test_name(next))) ++next;
  for (size_t number = 0; auto test = added.extract(test_name(number)); ++number) {
    assets[test_name(next++)] = std::move(test.mapped());
  }
  assets.merge(added);
  for (const auto& [name, contents] : added) {
    if (name.starts_with("ingot.") || assets[name] == contents) continue;
    log(INGOT_LOG_WARNING, "'%s': its asset '%s' is dropped, since an earlier file has another",
        path.c_str(), name.c_str());
  }
}

}  // namespace

void Compiler::set_option(const std::string& name, const std::string& value) {
  ingot::set_option(options_, name, value);
  options_set_.insert(name);
  if (name == "refittable") is_refittable_ = value == "true";
  if (find_option(name)->scope != OptionScope::kProcess) recipe_.options.emplace_back(name, value);
  conversion_.reset();
}

void Compiler::set_progress(ingot_progress progress, void* user) {
  progress_ = progress;
  progress_user_ = user;
}

void Compiler::add_asset(const std::string& name, std::string contents) {
  if (name.empty() || name == kReportAsset) {
    raise(INGOT_INVALID_ARGUMENT, "asset: expected a name other than '' and '{}'", kReportAsset);
  }
  assets_[name] = std::move(contents);
}

void Compiler::add_source(const std::string& method, std::string json,
                          std::shared_ptr<SourceProgram> source) {
  if (method.empty()) raise(INGOT_INVALID_ARGUMENT, "method: expected a name, got ''");
  if (has_method(stored_.program, method)) reject_twice(method);
  recipe_.variants.push_back({method, std::move(json), std::move(source)});
  conversion_.reset();
}

void Compiler::add_converter(const std::string& name, frontend::CustomConverter converter) {
  const std::string normal = frontend::normal_operator(name);
  const std::string family = normal.substr(0, normal.find('.', normal.find('.') + 1));
  if (name.empty() || frontend::ConverterTable::get().find(family, false).converter != nullptr) {
    raise(INGOT_INVALID_ARGUMENT, "converter: expected an operator with no built-in one, got '{}'",
          name);
  }
  converters_[normal] = converter;
  conversion_.reset();
}

void Compiler::check_new_method(const std::string& name) const {
  if (has_method(stored_.program, name)) reject_twice(name);
  for (const RecipeVariant& source : recipe_.variants) {
    if (source.method == name) reject_twice(name);
  }
}

void Compiler::add_ingot(const std::string& path) {
  ModelPtr model;
  raise_if_failed(Model::create({}, model));
  raise_if_failed(model->open_file(path.c_str()));
  CompileOptions options = {.device = model->device()};
  FileContents contents = read_contents(*model, options);
  for (const Method& method : contents.program.methods) check_new_method(method.name);
  if (!stored_.program.methods.empty() && options.precision != stored_options_.precision) {
    raise(INGOT_INVALID_ARGUMENT, "'{}': expected the precision {} of the file before it, got {}",
          path, precision_name(stored_options_), precision_name(options));
  }

  for (Method& method : contents.program.methods) {
    stored_.program.methods.push_back(std::move(method));
  }
  join_assets(stored_.assets, std::move(contents.assets), path);
  stored_.report = merge_reports(stored_.report, contents.report);
  stored_options_ = options;
  ++stored_file_count_;
  conversion_.reset();
}

void Compiler::set_input_range(const std::string& input, const Ints& min_shape,
                               const Ints& opt_shape, const Ints& max_shape) {
  if (recipe_.variants.empty()) {
    raise(INGOT_INVALID_ARGUMENT,
          "input '{}': a range applies to the exported program added last, and there is none",
          input);
  }
  conversion_.reset();
  RecipeVariant& last = recipe_.variants.back();
  ingot::set_input_range(*last.source, input, min_shape, opt_shape, max_shape);
  last.ranges.push_back({input, min_shape, opt_shape, max_shape});
}

void Compiler::add_calibration(const std::string& method, std::vector<ConstantPtr> inputs) {
  const auto is_named = [&](const RecipeVariant& source) { return source.method == method; };
  if (!has_method(stored_.program, method) &&
      std::none_of(recipe_.variants.begin(), recipe_.variants.end(), is_named)) {
    raise(INGOT_INVALID_ARGUMENT, "calibration: no method '{}' has been added", method);
  }
  edit_quantization(options_).samples.push_back({method, std::move(inputs)});
}

const std::string& Compiler::signature(const std::string& method) {
  const std::string name = "ingot.signature/" + method;
  for (const auto* assets : {&converted(start()).assets, &std::as_const(stored_).assets}) {
    if (const auto found = assets->find(name); found != assets->end()) return found->second;
  }
  raise(INGOT_INVALID_ARGUMENT, "no method '{}' has been added", method);
}

CompileOptions Compiler::start() const {
  if (recipe_.variants.empty() && stored_.program.methods.empty()) {
    raise(INGOT_INVALID_ARGUMENT, "there is nothing to compile: add a program first");
  }
  CompileOptions options = options_;
  if (!stored_.program.methods.empty()) {
    // A file that is built again keeps the settings that are not overridden.
    if (!options_set_.contains("device")) options.device = stored_options_.device;
    for (const Option& option : option_table()) {
      if (option.scope != OptionScope::kEngines || options_set_.contains(option.info.name))
        continue;
      option.parse(option.info.name, option.show(stored_options_).front(), options);
    }
  }
  options.progress = [timeout = options.timeout, callback = progress_, user = progress_user_,
                      began = Clock::now(), builder = std::this_thread::get_id()](
                         std::string_view stage, size_t done, size_t total) {
    if (timeout > 0 && std::chrono::duration<double>(Clock::now() - began).count() > timeout) {
      raise(INGOT_TIMEOUT, "the build passed its timeout of {} s, in the stage '{}'", timeout,
            stage);
    }
    if (callback == nullptr || std::this_thread::get_id() != builder) return;
    if (callback(user, std::string(stage).c_str(), done, total) != 0) {
      raise(INGOT_CANCELLED, "the build was cancelled, in the stage '{}'", stage);
    }
  };
  return options;
}

const Conversion& Compiler::converted(const CompileOptions& options) {
  options.progress("convert", 0, 1);
  if (conversion_) return *conversion_;
  std::vector<SourceVariant> sources;
  sources.reserve(recipe_.variants.size());
  for (const RecipeVariant& each : recipe_.variants) sources.push_back({each.method, each.source});
  conversion_ = sources.empty() ? Conversion() : convert(sources, options, converters_);
  return *conversion_;
}

const std::string& Compiler::analyze() {
  analysis_ = merge_reports(stored_.report, converted(start()).report);
  return analysis_;
}

// Otherwise a file's graphs are optimised again, which only those with all their digits can be.
bool Compiler::keeps_stored_precision(const CompileOptions& options) const {
  const CompileOptions& stored = stored_options_;
  const Quantization& settings = quantization_of(options);
  const bool has_same_weights =
      options.weights == stored.weights && options.weight_group_size == stored.weight_group_size;
  const bool has_new_choices = !options.precision_pins.empty() || !settings.samples.empty() ||
                               settings.calibration || settings.max_error > 0;
  const bool has_same_precision = options.precision == stored.precision && !has_new_choices;
  if (stored_.program.methods.empty() || (has_same_precision && has_same_weights)) return true;
  if (stored.precision >= Precision::kFp16 && options.precision != stored.precision) {
    raise(INGOT_INVALID_ARGUMENT,
          "precision: the file's weights are rounded to {0} already, so expected {0}, got {1}; "
          "compile the original model instead",
          precision_name(stored), precision_name(options));
  }
  const bool is_quantized =
      stored.precision == Precision::kInt8 || stored.weights != WeightFormat::kAsComputed;
  if (is_quantized || (stored.precision >= Precision::kFp16 && has_new_choices)) {
    raise(INGOT_INVALID_ARGUMENT,
          "the file's weights are rounded already, so its layers cannot be given other precisions; "
          "compile the original model instead");
  }
  return false;
}

FileContents Compiler::gather(CompileOptions options) {
  open_calibration_file(options);
  FileContents contents = {.assets = assets_, .keeps_tactics = is_refit_};
  converted(options);
  Conversion conversion = *std::exchange(conversion_, std::nullopt);
  contents.report = merge_reports(stored_.report, conversion.report);
  contents.assets.merge(conversion.assets);

  const std::vector<Method>& stored = stored_.program.methods;
  std::vector<Method>& methods =
      (keeps_stored_precision(options) ? contents.program : conversion.program).methods;
  methods.insert(methods.begin(), stored.begin(), stored.end());
  Findings findings;
  if (!conversion.program.methods.empty()) {
    for (Method& method : optimize(std::move(conversion.program), options, findings).methods) {
      contents.program.methods.push_back(std::move(method));
    }
  }
  if (findings.calibration != nullptr) {
    const std::string& text = contents.assets[kCalibrationAsset] = to_string(*findings.calibration);
    write_calibration_file(options, text);
  }
  contents.assets.insert(stored_.assets.begin(), stored_.assets.end());
  add_recipe(contents);
  contents.report = merge_reports(
      contents.report,
      report_precision(contents.program, findings.calibration.get(), findings.warnings));
  return contents;
}

void Compiler::build_file(const std::string& path) {
  const CompileOptions options = start();
  raise_if_failed(AtomicFile().open(path.c_str()));  // a wrong path should not cost a whole build
  Build(gather(options), options).write(path);
}

ModelPtr Compiler::build(const ingot_load_options& load_options) {
  CompileOptions options = start();
  edit_quantization(options).handlers = {load_options.handlers, load_options.handler_count};
  return Build(gather(options), options).load(load_options);
}

}  // namespace ingot
