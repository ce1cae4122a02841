// What a file keeps so that it can be compiled again with other weights.
//
// Weights are folded, merged and quantised in ways that depend on their values, so refitting runs
// the same passes on the same source programs. Only the tuner's choices are taken as they were.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "compiler/frontend/frontend.h"

namespace ingot {

inline constexpr const char* kRecipeAsset = "ingot.refit";

using NamedWeights = std::map<std::string, ConstantPtr>;
using OptionValues = std::vector<std::pair<std::string, std::string>>;
// The file's section with this checksum and length, or null.
using FindStored = std::function<std::shared_ptr<std::byte>(uint64_t checksum, size_t bytes)>;

struct InputRange {
  std::string input;
  Ints min_shape;
  Ints opt_shape;
  Ints max_shape;
};

struct RecipeVariant {
  std::string method;
  std::string json;
  std::shared_ptr<SourceProgram> source;  // read from `json`, with its weights
  std::vector<InputRange> ranges;
};

struct Recipe {
  std::vector<RecipeVariant> variants;
  OptionValues options;
  std::vector<std::string> converters;
};

// `compiled` is the program that the file holds. The recipe does not repeat its constants.
std::string write_recipe(const Recipe& recipe, const Program& compiled);

// Gives the recipe in `asset`, with `weights` in place of the old ones and its ranges not yet set.
// Unless `is_partial`, they must include all that the model took from its state_dict.
Recipe read_recipe(std::string_view asset, const FindStored& find_stored,
                   const NamedWeights& weights, bool is_partial);

}  // namespace ingot
