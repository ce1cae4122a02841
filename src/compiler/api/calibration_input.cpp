#include "compiler/api/calibration_input.h"

#include <sys/stat.h>

#include "compiler/error.h"
#include "compiler/quantize/quantization.h"
#include "runtime/file.h"

namespace ingot {
namespace {

Calibration read_calibration(const std::string& path) {
  MappedFile file;
  raise_if_failed(file.open(path.c_str()));
  try {
    return parse_calibration(
        {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()});
  } catch (const CompileError& error) {
    raise(error.code(), "'{}': {}", path, error.what());
  }
}

}  // namespace

void open_calibration_file(CompileOptions& options) {
  const std::string path = quantization_of(options).file;
  if (path.empty()) return;
  if (quantization_of(options).samples.empty()) {
    edit_quantization(options).calibration = read_calibration(path);
    return;
  }
  struct stat status = {};
  if (stat(path.c_str(), &status) == 0 && status.st_size > 0) read_calibration(path);
  raise_if_failed(AtomicFile().open(path.c_str()));
}

void write_calibration_file(const CompileOptions& options, const std::string& text) {
  const Quantization& settings = quantization_of(options);
  if (settings.file.empty() || settings.samples.empty()) return;
  AtomicFile file;
  raise_if_failed(file.open(settings.file.c_str()));
  raise_if_failed(file.write(std::as_bytes(std::span(text))));
  raise_if_failed(file.commit(/*durable=*/true));
}

}  // namespace ingot
