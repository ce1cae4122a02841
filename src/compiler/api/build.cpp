#include "compiler/api/build.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/log.h"
#include "compiler/api/backends.h"
#include "compiler/api/option_table.h"
#include "compiler/api/report.h"
#include "compiler/error.h"
#include "compiler/pipeline.h"
#include "compiler/plan/portable_graph.h"
#include "format/metadata.h"

namespace ingot {
namespace {

constexpr uint64_t kEngineCacheBytes = uint64_t{8} << 30;

// Builds from a working tree share a version number while their kernels differ.
std::string identify_library() {
  Dl_info library = {};
  struct stat status = {};
  if (dladdr(reinterpret_cast<const void*>(&identify_library), &library) != 0) {
    stat(library.dli_fname, &status);
  }
  return fmt::format("{} {} {}", ingot_version(), status.st_size, status.st_mtime);
}

std::string tactics_asset(const CompiledEngine& engine) {
  return std::string(kTacticsAssetPrefix) + engine.target;
}

ModelPtr blank_model(const ingot_load_options& options) {
  ModelPtr model;
  raise_if_failed(Model::create(options, model));
  return model;
}

}  // namespace

std::map<std::string, std::string> read_assets(const Model& model) {
  std::map<std::string, std::string> assets;
  for (const fb::Asset* asset : *model.file().assets()) {
    const format::Bytes bytes = model.section(asset->section());
    assets[asset->name()->str()].assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  return assets;
}

FileContents read_contents(Model& model, CompileOptions& options) {
  FileContents contents = {read_portable_graph(model), {}, read_assets(model)};
  contents.report = std::move(contents.assets[kReportAsset]);
  contents.assets.erase(kReportAsset);
  for (const fb::Option* stored : *model.file().options()) {
    const Option* option = find_option(stored->name()->str());
    if (option == nullptr || option->scope != OptionScope::kEngines) continue;
    option->parse(option->info.name, stored->value()->str(), options);
  }
  return contents;
}

Build::Build(FileContents contents, const CompileOptions& options, bool always_cache)
    : contents_(std::move(contents)),
      options_(options),
      cache_(options, "engines", kEngineCacheBytes) {
  const auto names = options_.targets.empty() ? default_targets(options_) : options_.targets;
  if (!names.front().empty()) options_.targets = names;
  for (const std::string& name : names) add_target(name);
  options_.device = targets_.front()->options.device;
  take_tactics();

  file_.add_graph(contents_.program);
  for (auto& [name, bytes] : contents_.assets) file_.add_asset(name, std::move(bytes));
  for (const Option& option : option_table()) {
    if (option.scope == OptionScope::kProcess) continue;
    for (const std::string& value : option.show(options_))
      file_.add_option(option.info.name, value);
  }
  file_.set_threads(options_.threads);

  bool is_worth_caching = always_cache;
  for (const auto& target : targets_) is_worth_caching |= target->options.device.kind != INGOT_CPU;
  is_worth_caching &= !contents_.keeps_tactics;
  if (options_.cache && is_worth_caching && options_.dump_ir_after.empty()) key_ = make_key();
}

void Build::add_target(const std::string& name) {
  auto target = std::make_unique<Target>(Target{options_});
  if (!name.empty() && device_of_target(name) != options_.device.kind) {
    target->options.device = {device_of_target(name), 0};
  }
  target->backend = make_backend(target->options, name, &target->tactics);
  targets_.push_back(std::move(target));
}

// Each new engine brings its own, so the old ones leave the assets either way.
void Build::take_tactics() {
  for (const auto& target : targets_) {
    if (!contents_.keeps_tactics) break;
    target->tactics.replay(contents_.assets[tactics_asset(target->backend->new_engine())]);
  }
  std::erase_if(contents_.assets,
                [](const auto& asset) { return asset.first.starts_with(kTacticsAssetPrefix); });
}

std::string Build::make_key() {
  std::string key =
      fmt::format("{}\n{}\n{}\n", identify_library(), file_.fingerprint(), contents_.report);
  for (const auto& target : targets_) {
    const CompiledEngine engine = target->backend->new_engine();
    key += fmt::format("{} {} {}\n", engine.target, engine.version, engine.attributes.to_string());
  }
  return key;
}

bool Build::find_cached(const ingot_load_options& load_options) {
  if (std::exchange(has_looked_, true) || key_.empty()) return cached_ != nullptr;
  const std::optional<std::string> path = cache_.find_file(key_);
  if (!path) return false;
  ModelPtr model = blank_model(load_options);
  if (const Status status = model->open_file(path->c_str()); !status.ok()) {
    log(INGOT_LOG_INFO, "ignoring a cached engine: %s", status.message());
    return false;
  }
  log(INGOT_LOG_INFO, "using the cached engine %s", path->c_str());
  cached_ = std::move(model);
  return true;
}

void Build::compile() {
  std::vector<std::string> reports;
  for (const auto& target : targets_) {
    const CompiledEngine engine =
        build_engine(contents_.program, *target->backend, target->options);
    target->backend.reset();
    if (std::string chosen = target->tactics.to_text(); !chosen.empty()) {
      file_.add_asset(tactics_asset(engine), std::move(chosen));
    }
    reports.push_back(report_engine(engine, file_.add_engine(engine)));
  }
  file_.add_asset(kReportAsset, complete_report(contents_.report, options_, reports));
  options_.progress("write", 0, 1);
  store();
}

void Build::store() {
  const auto has_guessed = [](const auto& target) { return target->tactics.has_guessed(); };
  if (key_.empty() || std::ranges::any_of(targets_, has_guessed)) return;
  const std::optional<std::string> path = cache_.place_file(key_, file_.file_bytes());
  try {
    if (path) file_.write(*path, /*durable=*/false);
  } catch (const CompileError& error) {
    log(INGOT_LOG_INFO, "not cached: %s", error.what());
  }
}

void Build::write(const std::string& path) {
  if (find_cached({})) return raise_if_failed(save_file(cached_->bytes(), path.c_str()));
  compile();
  const uint64_t total = file_.file_bytes();
  file_.write(path, /*durable=*/true,
              [&](uint64_t done) { options_.progress("write", done, total); });
}

ModelPtr Build::load(ingot_load_options load_options) {
  ModelPtr model;
  if (find_cached(load_options)) {
    model = std::move(cached_);
  } else {
    compile();
    model = blank_model(load_options);
    file_.copy_into(*model);
  }
  const std::string device = name_of(options_.device);
  if (load_options.device == nullptr) load_options.device = device.c_str();
  const Status status = model->load_engine(load_options);
  const bool is_for_other_hosts =
      !status.ok() && !options_.targets.empty() &&
      (status.code() == INGOT_NO_ENGINE || status.code() == INGOT_DEVICE_ERROR);
  if (is_for_other_hosts) {
    log(INGOT_LOG_INFO, "the model can be saved but not run here: %s", status.message());
  } else {
    raise_if_failed(status);
  }
  return model;
}

}  // namespace ingot
