#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "compiler/api/recipe.h"
#include "compiler/error.h"
#include "compiler/frontend/program_json.h"
#include "format/container.h"
#include "format/recipe_generated.h"

namespace ingot {
namespace {

namespace stored = fb::recipe;
using flatbuffers::Offset;

// Of constants that no state_dict holds, and that the passes have replaced. Any more have to be
// given again.
constexpr size_t kMostKeptBytes = size_t{4} << 20;

format::Bytes bytes_of(const Constant& constant) {
  return {constant.data(), constant.byte_count()};
}

void find_constants(const Graph& graph, std::set<std::pair<const std::byte*, size_t>>& found) {
  for (const NodePtr& node : graph.nodes) {
    if (const ConstantPtr& value = node->get(attr::kValue))
      found.emplace(value->data(), value->byte_count());
    for (const auto& body : node->bodies) find_constants(*body, found);
  }
}

struct Weight {
  ConstantPtr value;
  uint64_t checksum = 0;
  std::vector<std::string> names;
  bool is_in_state_dict = false;
  bool is_used = false;
};

class RecipeWriter {
 public:
  explicit RecipeWriter(const Program& compiled) {
    for (const Method& method : compiled.methods) {
      for (const Graph& graph : method.variants) find_constants(graph, in_file_);
    }
  }

  format::Bytes write(const Recipe& recipe) {
    std::vector<Offset<stored::Variant>> variants;
    variants.reserve(recipe.variants.size());
    for (const RecipeVariant& variant : recipe.variants) variants.push_back(write(variant));
    std::vector<Offset<stored::Weight>> weights;
    weights.reserve(weights_.size());
    for (const Weight& weight : weights_) weights.push_back(write(weight));
    std::vector<Offset<stored::Option>> options;
    options.reserve(recipe.options.size());
    for (const auto& [name, value] : recipe.options) {
      options.push_back(stored::CreateOptionDirect(builder_, name.c_str(), value.c_str()));
    }
    const auto converters = strings(recipe.converters);
    builder_.Finish(
        stored::CreateRecipeDirect(builder_, &weights, &variants, &options, &converters));
    return std::as_bytes(std::span(builder_.GetBufferPointer(), builder_.GetSize()));
  }

 private:
  std::vector<Offset<flatbuffers::String>> strings(const std::vector<std::string>& texts) {
    std::vector<Offset<flatbuffers::String>> offsets;
    offsets.reserve(texts.size());
    for (const std::string& text : texts) offsets.push_back(builder_.CreateString(text));
    return offsets;
  }

  // As in the front end, weights are one if they lie in one place, or have one name and contents.
  uint32_t index_of(const std::string& name, const ConstantPtr& value) {
    const auto [place, is_new] = by_place_.try_emplace({value->data(), value->dtype, value->shape});
    if (is_new) {
      const uint64_t checksum = format::checksum(bytes_of(*value));
      const auto namesake = by_name_.find(name);
      const Weight* other = namesake != by_name_.end() ? &weights_[namesake->second] : nullptr;
      const bool is_same = other != nullptr && other->checksum == checksum &&
                           other->value->dtype == value->dtype &&
                           other->value->shape == value->shape;
      place->second = is_same ? namesake->second : weights_.size();
      if (!is_same) weights_.push_back({value, checksum});
    }
    // Different modules may each have a weight of this name.
    std::string unique = name;
    for (int copy = 2; by_name_.contains(unique) && by_name_[unique] != place->second; ++copy) {
      unique = fmt::format("{}#{}", name, copy);
    }
    if (by_name_.emplace(unique, place->second).second)
      weights_[place->second].names.push_back(unique);
    return place->second;
  }

  Offset<stored::Variant> write(const RecipeVariant& variant) {
    const SourceProgram& source = *variant.source;
    const frontend::CondensedProgram program = frontend::condense_program(variant.json);
    std::vector<Offset<stored::Use>> uses;
    for (size_t input = 0; input < source.inputs.size(); ++input) {
      const auto found = source.weights.find(source.inputs[input].name);
      if (source.inputs[input].kind != frontend::InputRole::Kind::kWeight ||
          found == source.weights.end())
        continue;
      const uint32_t index = index_of(found->first, found->second);
      weights_[index].is_in_state_dict |= !program.outside_state_dict.contains(found->first);
      weights_[index].is_used |= source.graph.used.contains(source.graph.inputs[input].text);
      uses.push_back(stored::CreateUseDirect(builder_, found->first.c_str(), index));
    }
    for (const auto& [name, value] : source.weights)
      index_of(name, value);  // tied ones' other names
    std::vector<Offset<stored::Range>> ranges;
    ranges.reserve(variant.ranges.size());
    for (const InputRange& range : variant.ranges) {
      ranges.push_back(stored::CreateRangeDirect(builder_, range.input.c_str(), &range.min_shape,
                                                 &range.opt_shape, &range.max_shape));
    }
    return stored::CreateVariantDirect(builder_, variant.method.c_str(), program.json.c_str(),
                                       &uses, &ranges);
  }

  Offset<stored::Weight> write(const Weight& weight) {
    const format::Bytes bytes = bytes_of(*weight.value);
    const bool is_zero =
        std::all_of(bytes.begin(), bytes.end(), [](std::byte b) { return b == std::byte{}; });
    const bool is_needed = weight.is_used && !weight.is_in_state_dict && !is_zero &&
                           !in_file_.contains({bytes.data(), bytes.size()});
    Offset<flatbuffers::Vector<uint8_t>> contents;
    if (is_needed && bytes.size() <= kMostKeptBytes - kept_bytes_) {
      contents =
          builder_.CreateVector(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
      kept_bytes_ += bytes.size();
    }
    const auto names = builder_.CreateVector(strings(weight.names));
    const auto shape = builder_.CreateVector(weight.value->shape);
    return stored::CreateWeight(builder_, names, static_cast<uint8_t>(weight.value->dtype), shape,
                                weight.is_in_state_dict, is_zero, contents, weight.checksum,
                                weight.is_used);
  }

  flatbuffers::FlatBufferBuilder builder_;
  std::set<std::pair<const std::byte*, size_t>> in_file_;
  std::vector<Weight> weights_;
  std::map<std::tuple<const std::byte*, DType, Ints>, uint32_t> by_place_;
  std::map<std::string, uint32_t> by_name_;
  size_t kept_bytes_ = 0;
};

}  // namespace

// The length before compression, and then a zlib stream.
std::string write_recipe(const Recipe& recipe, const Program& compiled) {
  RecipeWriter writer(compiled);
  const format::Bytes plain = writer.write(recipe);
  const uint64_t length = plain.size();
  uLongf room = compressBound(length);
  std::string packed(sizeof length + room, '\0');
  std::memcpy(packed.data(), &length, sizeof length);
  if (compress(reinterpret_cast<Bytef*>(packed.data()) + sizeof length, &room,
               reinterpret_cast<const Bytef*>(plain.data()), length) != Z_OK) {
    raise(INGOT_OUT_OF_MEMORY, "out of memory while compressing the source program");
  }
  packed.resize(sizeof length + room);
  return packed;
}

}  // namespace ingot
