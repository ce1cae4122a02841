#include "runtime/optional/test_cases.h"

#include <algorithm>

#include "format/metadata.h"
#include "runtime/c_api.h"
#include "runtime/optional/device_inputs.h"
#include "runtime/text.h"

namespace ingot {
namespace {

const fb::Asset* find_case(const Model& model, size_t index) {
  Text name;
  name.add("%s%zu", kTestAssetPrefix, index);
  for (const fb::Asset* asset : *model.file().assets()) {
    if (std::strcmp(asset->name()->c_str(), name.c_str()) == 0) return asset;
  }
  return nullptr;
}

}  // namespace

size_t count_test_cases(const Model& model) {
  size_t count = 0;
  for (const fb::Asset* asset : *model.file().assets()) {
    if (std::strncmp(asset->name()->c_str(), kTestAssetPrefix, sizeof kTestAssetPrefix - 1) == 0)
      ++count;
  }
  return count;
}

bool TestCase::read_tensors(Model::Bytes asset) {
  const std::byte* next = asset.data() + sizeof(TestHeader);
  for (ingot_tensor& tensor : tensors_) {
    TestTensor stored;
    std::memcpy(&stored, next, sizeof stored);
    next += sizeof stored;
    if (stored.dtype < 0 || stored.dtype >= kDTypeCount) return false;
    if (stored.rank < 0 || stored.rank > kMaxRank) return false;
    if (stored.offset % kTestAlignment != 0 || stored.offset > asset.size()) return false;
    tensor = {const_cast<std::byte*>(asset.data()) + stored.offset,
              {INGOT_CPU, 0},
              stored.dtype,
              stored.rank};
    std::copy_n(stored.shape, stored.rank, tensor.shape);
    const int64_t bytes = set_row_major(tensor);
    if (bytes < 0 || bytes > asset.size() - stored.offset) return false;
  }
  return true;
}

bool TestCase::find_method(const Model& model, Model::Bytes name) {
  const auto& methods = *model.engine_table().methods();
  for (method_ = 0; method_ < methods.size(); ++method_) {
    const flatbuffers::String& other = *methods.Get(method_)->name();
    if (other.size() == name.size() && std::memcmp(other.data(), name.data(), name.size()) == 0)
      return true;
  }
  return false;
}

Status TestCase::read(const Model& model, size_t index) {
  const fb::Asset* table = find_case(model, index);
  if (table == nullptr) return fail(INGOT_INVALID_ARGUMENT, "the file has no test case %zu", index);
  const Model::Bytes asset = model.section(table->section());
  if (asset.size() >= sizeof header_) {
    std::memcpy(&header_, asset.data(), sizeof header_);
    const uint64_t count = uint64_t{header_.input_count} + header_.output_count;
    const uint64_t name_start = sizeof header_ + count * sizeof(TestTensor);
    if (name_start <= asset.size() && header_.name_bytes <= asset.size() - name_start) {
      INGOT_TRY(tensors_.allocate(model.allocator(), count));
      if (read_tensors(asset) && find_method(model, asset.subspan(name_start, header_.name_bytes)))
        return {};
    }
  }
  return fail(INGOT_BAD_FILE, "the file is damaged: its test case %zu is unsound", index);
}

}  // namespace ingot

size_t ingot_model_test_count(const ingot_model* model) {
  return model != nullptr ? ingot::count_test_cases(*ingot::from_c(model)) : 0;
}

ingot_status ingot_model_test_inputs(const ingot_model* model, size_t test, size_t* method,
                                     ingot_tensor* inputs, size_t input_count) {
  INGOT_REQUIRE(model != nullptr && method != nullptr);
  ingot::TestCase stored;
  INGOT_C_TRY(stored.read(*ingot::from_c(model), test));
  *method = stored.method();
  if (inputs == nullptr) return nullptr;
  INGOT_REQUIRE(input_count == stored.inputs().size());
  std::copy_n(stored.inputs().data(), input_count, inputs);
  return nullptr;
}
