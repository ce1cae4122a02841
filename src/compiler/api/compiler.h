// What stands behind an ingot_compiler: the programs, assets and options gathered so far.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/api/build.h"
#include "compiler/api/recipe.h"
#include "ingot/compiler.h"

namespace ingot {

class Compiler {
 public:
  void set_option(const std::string& name, const std::string& value);
  void set_progress(ingot_progress progress, void* user);
  void add_asset(const std::string& name, std::string contents);
  // `source` was read from `json`.
  void add_source(const std::string& method, std::string json,
                  std::shared_ptr<SourceProgram> source);
  void add_refit(Model& model, const NamedWeights& weights, bool is_partial);
  void add_converter(const std::string& name, frontend::CustomConverter converter);
  void add_ingot(const std::string& path);
  void set_input_range(const std::string& input, const Ints& min_shape, const Ints& opt_shape,
                       const Ints& max_shape);
  void add_calibration(const std::string& method, std::vector<ConstantPtr> inputs);

  const std::string& signature(const std::string& method);
  const std::string& analyze();
  void build_file(const std::string& path);
  ModelPtr build(const ingot_load_options& load_options);

 private:
  void check_new_method(const std::string& name) const;
  // The options of a build that starts now.
  CompileOptions start() const;
  const Conversion& converted(const CompileOptions& options);
  bool keeps_stored_precision(const CompileOptions& options) const;
  FileContents gather(CompileOptions options);
  void add_recipe(FileContents& contents) const;

  CompileOptions options_;
  std::set<std::string> options_set_;
  ingot_progress progress_ = nullptr;
  void* progress_user_ = nullptr;
  std::map<std::string, std::string> assets_;

  frontend::CustomConverters converters_;
  Recipe recipe_;                         // the exported programs, and the options that were set
  std::optional<Conversion> conversion_;  // of those, kept from `analyze` for a build
  bool is_refittable_ = true;
  bool is_refit_ = false;

  // From .ingot files, and so optimised already.
  FileContents stored_;
  CompileOptions stored_options_;
  int stored_file_count_ = 0;

  std::string analysis_;
};

}  // namespace ingot
