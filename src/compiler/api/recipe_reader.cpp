#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "base/float16.h"
#include "compiler/api/recipe.h"
#include "compiler/error.h"
#include "format/recipe_generated.h"

namespace ingot {
namespace {

namespace stored = fb::recipe;
using Names = std::vector<std::string>;

void require(bool holds) {
  if (!holds) raise(INGOT_BAD_FILE, "the file is damaged: its recipe for refitting is unsound");
}

std::vector<uint8_t> unpack(std::string_view asset) {
  constexpr uint64_t kBestDeflateRatio = 1032;
  const size_t bytes = asset.size();
  const auto* packed = reinterpret_cast<const Bytef*>(asset.data());
  uint64_t length = 0;
  require(bytes > sizeof length);
  std::memcpy(&length, packed, sizeof length);
  require(length < FLATBUFFERS_MAX_BUFFER_SIZE && length / kBestDeflateRatio <= bytes);
  std::vector<uint8_t> plain(length);
  uLongf written = length;
  require(uncompress(plain.data(), &written, packed + sizeof length, bytes - sizeof length) ==
          Z_OK);
  flatbuffers::Verifier verifier(plain.data(), written);
  require(stored::VerifyRecipeBuffer(verifier));
  return plain;
}

// Copies bytes, since FlatBuffers' verifier does not check a vector's own alignment.
Ints ints_of(const flatbuffers::Vector<int64_t>& vector) {
  Ints values(vector.size());
  if (!values.empty()) std::memcpy(values.data(), vector.Data(), values.size() * sizeof(int64_t));
  return values;
}

std::string listed(const Names& names) {
  constexpr size_t kMostShown = 8;
  std::string text;
  for (size_t index = 0; index < std::min(names.size(), kMostShown); ++index) {
    text += fmt::format("{}'{}'", index > 0 ? ", " : "", names[index]);
  }
  return names.size() > kMostShown ? fmt::format("{} and {} more", text, names.size() - kMostShown)
                                   : text;
}

std::string type_text(const Constant& constant) {
  return to_string(TensorType{constant.dtype, {constant.shape.begin(), constant.shape.end()}});
}

Constant type_of(const stored::Weight& table) {
  require(table.dtype() < kDTypeCount && table.names()->size() > 0);
  Constant type = {static_cast<DType>(table.dtype()), ints_of(*table.shape()), nullptr,
                   table.names()->Get(0)->str()};
  int64_t bytes = size_of(type.dtype);
  for (const int64_t size : type.shape)
    require(size >= 0 && !__builtin_mul_overflow(bytes, size, &bytes));
  return type;
}

template <typename T, typename Round>
void fill(const Constant& to, const Constant& from, Round round) {
  auto* elements = reinterpret_cast<T*>(to.storage.get());
  const int64_t count = from.element_count();
  for (int64_t index = 0; index < count; ++index) elements[index] = round(from.element(index));
}

// As load_state_dict does, it takes any floating-point dtype for another.
ConstantPtr conform(const std::string& name, const Constant& given, Constant type) {
  const bool can_round = is_float(given.dtype) && is_float(type.dtype);
  if (given.shape != type.shape || (given.dtype != type.dtype && !can_round)) {
    raise(INGOT_INVALID_ARGUMENT, "weight '{}': expected {}, got {}", name, type_text(type),
          type_text(given));
  }
  type.storage = given.dtype == type.dtype ? given.storage
                                           : allocate_constant(type.dtype, type.shape)->storage;
  if (given.dtype != type.dtype) {
    const auto to_float = [](double x) { return static_cast<float>(x); };
    switch (type.dtype) {
      case DType::kFloat16:
        fill<uint16_t>(type, given, [&](double x) { return float_to_float16(to_float(x)); });
        break;
      case DType::kBFloat16:
        fill<uint16_t>(type, given, [&](double x) { return float_to_bfloat16(to_float(x)); });
        break;
      case DType::kFloat32: fill<float>(type, given, to_float); break;
      default: fill<double>(type, given, [](double x) { return x; });
    }
  }
  return std::make_shared<const Constant>(std::move(type));
}

// Null if none of the weight's names is among `given`.
ConstantPtr new_value(const stored::Weight& table, const NamedWeights& given) {
  ConstantPtr value;
  std::string first_name;
  for (const flatbuffers::String* name : *table.names()) {
    const auto found = given.find(name->str());
    if (found == given.end()) continue;
    const ConstantPtr next = conform(found->first, *found->second, type_of(table));
    if (value == nullptr) {
      value = next;
      first_name = found->first;
    } else if (next->data() != value->data() &&
               std::memcmp(next->data(), value->data(), next->byte_count()) != 0) {
      raise(INGOT_INVALID_ARGUMENT,
            "the weights '{}' and '{}' were one tensor when the model was compiled, but now differ",
            first_name, found->first);
    }
  }
  return value;
}

// Null if the file holds the weight only as something that was made from it.
ConstantPtr old_value(const stored::Weight& table, const FindStored& find_stored) {
  Constant value = type_of(table);
  if (table.is_zero() || !table.is_used()) {
    value.storage = allocate_constant(value.dtype, value.shape)->storage;
  } else if (table.contents() != nullptr) {
    require(table.contents()->size() == value.byte_count());
    value.storage = copy_constant(value.dtype, value.shape, table.contents()->data())->storage;
  } else {
    value.storage = find_stored(table.checksum(), value.byte_count());
    if (value.storage == nullptr) return nullptr;
  }
  return std::make_shared<const Constant>(std::move(value));
}

std::set<std::string> names_in(const stored::Recipe& recipe) {
  std::set<std::string> known;
  for (const stored::Weight* table : *recipe.weights()) {
    for (const flatbuffers::String* name : *table->names()) known.insert(name->str());
  }
  return known;
}

// A name that begins with '?' counts only if the model has it.
NamedWeights without_unwanted_offers(const stored::Recipe& recipe, const NamedWeights& given) {
  const std::set<std::string> known = names_in(recipe);
  NamedWeights wanted;
  for (const auto& [name, value] : given) {
    if (!name.starts_with('?')) {
      wanted[name] = value;
    } else if (known.contains(name.substr(1))) {
      wanted.emplace(name.substr(1), value);
    }
  }
  return wanted;
}

// Such as the further layers of a deeper model, which must not be dropped unseen.
void refuse_unknown_names(const stored::Recipe& recipe, const NamedWeights& given) {
  const std::set<std::string> known = names_in(recipe);
  Names unknown;
  for (const auto& [name, value] : given) {
    if (!known.contains(name)) unknown.push_back(name);
  }
  if (unknown.empty()) return;
  raise(INGOT_INVALID_ARGUMENT, "the model has no weights named {}", listed(unknown));
}

std::vector<ConstantPtr> choose_weights(const stored::Recipe& recipe, const FindStored& find_stored,
                                        const NamedWeights& given, bool is_partial) {
  std::vector<ConstantPtr> weights;
  Names missing;
  Names lost;
  for (const stored::Weight* table : *recipe.weights()) {
    ConstantPtr& weight =
        weights.emplace_back(table->is_used() ? new_value(*table, given) : nullptr);
    if (weight != nullptr) continue;
    if (!is_partial && table->is_in_state_dict() && table->is_used()) {
      missing.push_back(type_of(*table).name);
    } else if (weight = old_value(*table, find_stored); weight == nullptr) {
      lost.push_back(type_of(*table).name);
    }
  }
  if (!missing.empty()) raise(INGOT_INVALID_ARGUMENT, "the new weights lack {}", listed(missing));
  refuse_unknown_names(recipe, given);
  if (!lost.empty()) {
    raise(INGOT_INVALID_ARGUMENT,
          "the file holds {} only in a folded, merged or rounded form, so the new weights must "
          "include them",
          listed(lost));
  }
  return weights;
}

}  // namespace

Recipe read_recipe(std::string_view asset, const FindStored& find_stored,
                   const NamedWeights& weights, bool is_partial) {
  const std::vector<uint8_t> plain = unpack(asset);
  const stored::Recipe& table = *stored::GetRecipe(plain.data());
  const std::vector<ConstantPtr> chosen =
      choose_weights(table, find_stored, without_unwanted_offers(table, weights), is_partial);

  NamedWeights all;  // under every name, so that the next recipe knows them too
  for (size_t index = 0; index < chosen.size(); ++index) {
    for (const flatbuffers::String* name : *table.weights()->Get(index)->names()) {
      all.emplace(name->str(), chosen[index]);
    }
  }

  Recipe recipe;
  for (const stored::Variant* variant : *table.variants()) {
    NamedWeights named = all;
    for (const stored::Use* use : *variant->weights()) {
      require(use->weight() < chosen.size());
      named[use->name()->str()] = chosen[use->weight()];
    }
    RecipeVariant& read = recipe.variants.emplace_back(
        RecipeVariant{variant->method()->str(), variant->json()->str()});
    read.source = read_program_json(read.json, std::move(named));
    for (const stored::Range* range : *variant->ranges()) {
      read.ranges.push_back({range->input()->str(), ints_of(*range->min_shape()),
                             ints_of(*range->opt_shape()), ints_of(*range->max_shape())});
      const size_t rank = range->min_shape()->size();
      require(range->opt_shape()->size() == rank && range->max_shape()->size() == rank);
    }
  }
  for (const stored::Option* option : *table.options()) {
    recipe.options.emplace_back(option->name()->str(), option->value()->str());
  }
  for (const flatbuffers::String* name : *table.converters())
    recipe.converters.push_back(name->str());
  return recipe;
}

}  // namespace ingot
