// From an optimised program to a file or a loaded model, by way of the engine cache.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "compiler/backend.h"
#include "compiler/cache/disk_cache.h"
#include "compiler/cache/tactic_log.h"
#include "compiler/plan/file_writer.h"

namespace ingot {

// All that a file holds but its engines.
struct FileContents {
  Program program;
  std::string report;
  std::map<std::string, std::string> assets;
  bool keeps_tactics = false;  // follow the choices among `assets`, and time nothing
};

std::map<std::string, std::string> read_assets(const Model& model);

// Takes what `model` holds, and sets those of `options` that its engines were built with.
FileContents read_contents(Model& model, CompileOptions& options);

// One of `write` and `load` may be called, once.
class Build {
 public:
  // Only GPU engines take long enough to be worth caching, unless `always_cache` says otherwise.
  Build(FileContents contents, const CompileOptions& options, bool always_cache = false);

  void write(const std::string& path);
  ModelPtr load(ingot_load_options load_options);

  // Whether the engines come from the cache. It looks, if it has not yet.
  bool find_cached(const ingot_load_options& load_options);

 private:
  struct Target {
    CompileOptions options;
    TacticLog tactics;
    std::unique_ptr<Backend> backend;  // refers to the two above
  };

  void add_target(const std::string& name);
  void take_tactics();
  std::string make_key();
  void compile();
  void store();

  FileContents contents_;
  CompileOptions options_;
  std::vector<std::unique_ptr<Target>> targets_;
  FileWriter file_;
  DiskCache cache_;
  std::string key_;  // empty if the cache is not used
  bool has_looked_ = false;
  ModelPtr cached_;
};

}  // namespace ingot
