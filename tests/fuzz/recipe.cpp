// The recipe that a file keeps for refitting, before it is compressed.
#include "compiler/api/recipe.h"

#include <zlib.h>

#include <cstring>

#include "compiler/api/guarded.h"
#include "fuzz.h"

namespace {

std::string pack(const uint8_t* data, uint64_t size) {
  uLongf room = compressBound(size);
  std::string asset(sizeof size + room, '\0');
  std::memcpy(asset.data(), &size, sizeof size);
  compress2(reinterpret_cast<Bytef*>(&asset[sizeof size]), &room, data, size, Z_NO_COMPRESSION);
  asset.resize(sizeof size + room);
  return asset;
}

std::shared_ptr<std::byte> find_zeros(uint64_t /*checksum*/, size_t bytes) {
  constexpr size_t kMostBytes = size_t{1} << 20;
  if (bytes > kMostBytes) return nullptr;
  return ingot::allocate_constant(ingot::DType::kUInt8, {static_cast<int64_t>(bytes)})->storage;
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ingot;
  const NamedWeights given = {{"total", allocate_constant(DType::kFloat64, {4})}};
  for (const std::string& asset : {pack(data, size), std::string(fuzz::as_text(data, size))}) {
    static_cast<void>(guarded([&] { read_recipe(asset, find_zeros, given, /*is_partial=*/true); }));
  }
  return 0;
}
