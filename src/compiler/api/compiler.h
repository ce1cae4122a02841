// What stands behind an ingot_compiler: the programs, assets and options gathered so far.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/api/build.h"
#include "compiler/frontend/frontend.h"
#include "ingot/compiler.h"

namespace ingot {

class Compiler {
 public:
  void set_option(const std::string& name, const std::string& value);
  void set_progress(ingot_progress progress, void* user);
  void add_asset(const std::string& name, std::string contents);
  void add_source(const std::string& method, std::shared_ptr<SourceProgram> source);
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

  CompileOptions options_;
  std::set<std::string> options_set_;
  ingot_progress progress_ = nullptr;
  void* progress_user_ = nullptr;
  std::map<std::string, std::string> assets_;

  frontend::CustomConverters converters_;
  std::vector<SourceVariant> sources_;
  std::optional<Conversion> conversion_;  // of `sources_`, kept from `analyze` for a build

  // From .ingot files, and so optimised already.
  FileContents stored_;
  CompileOptions stored_options_;

  std::string analysis_;
};

}  // namespace ingot
