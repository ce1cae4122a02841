// What one build leaves for the next: a cache entry, the tuner's choices, and a calibration file.
// An entry of the engine cache is an .ingot file, which file.cpp covers.
#include <filesystem>
#include <fstream>

#include "compiler/cache/disk_cache.h"
#include "compiler/cache/tactic_log.h"
#include "compiler/error.h"
#include "compiler/quantize/quantization.h"
#include "fuzz.h"

namespace {

using namespace ingot;

class ScratchCache {
 public:
  ScratchCache() {
    options_.cache_folder = std::filesystem::temp_directory_path() / "ingot-fuzz-XXXXXX";
    fuzz::require(mkdtemp(options_.cache_folder.data()) != nullptr, "a folder");
  }
  ScratchCache(const ScratchCache&) = delete;
  ScratchCache& operator=(const ScratchCache&) = delete;
  ~ScratchCache() {
    std::error_code ignored;
    std::filesystem::remove_all(options_.cache_folder, ignored);
  }

  void try_entry(std::string_view bytes) const {
    DiskCache cache(options_, "timings");
    cache.put("key", bytes);
    fuzz::require(cache.get("key") == bytes, "an entry to read back");
    std::ofstream(cache.find_file("key").value_or(""), std::ios::binary) << bytes;
    fuzz::require(!cache.get("key"), "an entry with no checksum to be ignored");
  }

 private:
  CompileOptions options_;
};

void try_calibration(std::string_view text) {
  std::string written;
  try {
    written = to_string(parse_calibration(text));
  } catch (const CompileError&) {
    return;
  }
  fuzz::require(to_string(parse_calibration(written)) == written, "a calibration to read back");
}

}  // namespace

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  if (seed % 2 == 0) return fuzz::mutate_json(data, size, max_size, seed / 2);
  return LLVMFuzzerMutate(data, size, max_size);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const ScratchCache kCache;
  const std::string_view text = fuzz::as_text(data, size);
  if (size % 16 == 0) kCache.try_entry(text);  // the disk is slow, and an entry has no structure
  TacticLog log;
  log.replay(text);
  static_cast<void>(log.recall("key"));
  try_calibration(text);
  return 0;
}
