#include "cli/npy.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ingot;
  const std::string_view file = fuzz::as_text(data, size);
  if (!cli::is_npy(file)) return 0;
  try {
    fuzz::require(cli::read_npy(file).byte_count() <= size, "no more data than the file holds");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
