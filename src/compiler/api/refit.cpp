// The compiler's side of refitting: recipe.h says how it works.
#include <algorithm>

#include "compiler/api/compiler.h"
#include "compiler/api/option_table.h"
#include "compiler/api/report.h"
#include "compiler/error.h"
#include "compiler/quantize/quantization.h"
#include "format/metadata.h"
#include "runtime/optional/test_cases.h"

namespace ingot {
namespace {

bool contains(const std::vector<std::string>& values, const std::string& value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

// A file that was compiled again from a file has its first build's recipe, and later options.
OptionValues options_of(const Model& model, const Recipe& recipe) {
  OptionValues values = recipe.options;
  std::erase_if(values, [](const auto& value) { return value.first == "targets"; });
  for (const fb::Option* stored : *model.file().options()) {
    OptionValues::value_type value = {stored->name()->str(), stored->value()->str()};
    const Option* option = find_option(value.first);
    if (option == nullptr) continue;
    const bool is_default = contains(option->show(CompileOptions()), value.second);
    if (is_default && option->scope != OptionScope::kEngines) continue;
    std::erase(values, value);
    values.push_back(std::move(value));
  }
  return values;
}

}  // namespace

void Compiler::add_refit(Model& model, const NamedWeights& weights, bool is_partial) {
  if (!recipe_.variants.empty() || !stored_.program.methods.empty()) {
    raise(INGOT_INVALID_ARGUMENT, "refitting needs a compiler that holds no program yet");
  }
  std::map<std::string, std::string> assets = read_assets(model);
  if (!assets.contains(kRecipeAsset)) {
    refuse(
        "the model cannot be refitted: it was compiled with `refittable` off, or joined from "
        "several files");
  }
  model.warn_if_rebuilt();
  const auto find_stored = [&](uint64_t checksum, size_t bytes) -> std::shared_ptr<std::byte> {
    const auto sections = format::items(model.file().sections());
    for (size_t index = 0; index < sections.size(); ++index) {
      if (sections[index].checksum() != checksum || sections[index].bytes() != bytes) continue;
      return {std::shared_ptr<Model>(model.share()),
              const_cast<std::byte*>(model.section(index).data())};
    }
    return nullptr;
  };
  const Recipe recipe = read_recipe(assets[kRecipeAsset], find_stored, weights, is_partial);
  for (const std::string& name : recipe.converters) {
    if (converters_.contains(name)) continue;
    raise(INGOT_INVALID_ARGUMENT, "the model was compiled with a converter for {}: add it first",
          name);
  }

  Compiler next = *this;  // so that a failure changes nothing
  for (const auto& [name, value] : options_of(model, recipe)) {
    if (!options_set_.contains(name)) next.set_option(name, value);
  }
  if (!options_set_.contains("device")) next.options_.device = model.device();
  if (assets.contains(kCalibrationAsset)) {
    set_calibration(next.options_, assets[kCalibrationAsset]);
    edit_quantization(next.options_).is_for_other_weights = true;
  }
  for (const RecipeVariant& variant : recipe.variants) {
    next.add_source(variant.method, variant.json, variant.source);
    for (const InputRange& range : variant.ranges) {
      next.set_input_range(range.input, range.min_shape, range.opt_shape, range.max_shape);
    }
  }
  // These describe the old weights.
  std::erase_if(assets, [](const auto& asset) {
    return asset.first == kReportAsset || asset.first == kRecipeAsset ||
           asset.first == kCalibrationAsset || asset.first.starts_with(kTestAssetPrefix);
  });
  next.assets_.merge(assets);
  next.is_refit_ = true;
  *this = std::move(next);
}

// A file's graphs cannot be told apart by their recipes, so only a lone file keeps its own.
void Compiler::add_recipe(FileContents& contents) const {
  const bool is_from_files = !stored_.program.methods.empty();
  const bool is_joined = stored_file_count_ + (recipe_.variants.empty() ? 0 : 1) > 1;
  if (!is_refittable_ || is_joined) {
    contents.assets.erase(kRecipeAsset);
  } else if (!is_from_files) {
    Recipe recipe = recipe_;
    for (const auto& [name, converter] : converters_) recipe.converters.push_back(name);
    contents.assets[kRecipeAsset] = write_recipe(recipe, contents.program);
  }
}

}  // namespace ingot
