// Reads what torch.export.save writes. Nothing is ever unpickled.
#include <cstring>

#include "compiler/error.h"
#include "compiler/frontend/frontend.h"
#include "compiler/frontend/program_json.h"
#include "compiler/frontend/zip_archive.h"

namespace ingot {
namespace frontend {
namespace {

constexpr std::string_view kProgramEntry = "models/model.json";

[[noreturn]] void explain_foreign_archive(const ZipArchive& archive, const std::string& path) {
  if (!archive.find("constants.pkl").empty()) {
    raise(INGOT_BAD_FILE, "{} is a TorchScript file, not a .pt2; compile it with ingot.compile",
          path);
  }
  if (!archive.find("data.pkl").empty()) {
    raise(INGOT_BAD_FILE,
          "{} is a checkpoint from torch.save, which holds no graph; load it into its module and "
          "call torch.export.save(torch.export.export(module, inputs), \"model.pt2\")",
          path);
  }
  if (!archive.find("serialized_exported_program.json").empty()) {
    raise(INGOT_BAD_FILE, "{} is in the .pt2 format of an old PyTorch; export it again", path);
  }
  raise(INGOT_BAD_FILE, "{} is a zip archive with no {}; expected a .pt2 from torch.export.save",
        path, kProgramEntry);
}

// Where a weight's elements lie in its file, counted in elements of the stored dtype.
struct Placement {
  Ints shape;
  Ints strides;
  int64_t offset = 0;

  bool is_dense() const {
    int64_t expected = 1;
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (shape[axis] != 1 && strides[axis] != expected) return false;
      expected *= shape[axis];
    }
    return true;
  }
};

int64_t constant_of(const SourceSize& size, const WeightEntry& entry) {
  constexpr int64_t kLargest = int64_t{1} << 48;
  const int64_t value = size.example.value_or(-1);
  if (!size.expression.empty() || value < 0 || value > kLargest) {
    raise(INGOT_BAD_FILE, "weight {} has an invalid size or stride", entry.name);
  }
  return value;
}

Placement placement_of(const WeightEntry& entry) {
  const TensorMeta& meta = entry.meta;
  if (!meta.is_strided) refuse("weight {} is sparse; Ingot takes dense tensors only", entry.name);
  const int64_t parts = meta.dtype.is_complex ? 2 : 1;
  Placement placement = {.offset = constant_of(meta.offset, entry) * parts};
  for (size_t axis = 0; axis < meta.sizes.size(); ++axis) {
    placement.shape.push_back(constant_of(meta.sizes[axis], entry));
    placement.strides.push_back(constant_of(meta.strides[axis], entry) * parts);
  }
  if (meta.dtype.is_complex) {
    placement.shape.push_back(2);
    placement.strides.push_back(1);
  }
  return placement;
}

// In floating point, because a damaged index could overflow an integer.
void check_bounds(const WeightEntry& entry, const Placement& placement, size_t available) {
  constexpr double kMostElements = 0x1p44;
  double count = 1;
  double last = placement.offset;
  for (size_t axis = 0; axis < placement.shape.size(); ++axis) {
    count *= placement.shape[axis];
    last += (placement.shape[axis] - 1.0) * placement.strides[axis];
  }
  const double needed = (last + 1) * size_of(entry.meta.dtype.stored);
  if (count > 0 && (needed > available || count > kMostElements)) {
    raise(INGOT_BAD_FILE, "weight {} needs {:.0f} bytes, but the file holds {} for it", entry.name,
          needed, available);
  }
}

void copy_strided(const std::byte* from, const Placement& placement, size_t axis, int width,
                  std::byte*& to) {
  if (axis == placement.shape.size()) {
    std::memcpy(to, from, width);
    to += width;
    return;
  }
  for (int64_t i = 0; i < placement.shape[axis]; ++i) {
    copy_strided(from + i * placement.strides[axis] * width, placement, axis + 1, width, to);
  }
}

ConstantPtr read_weight(const WeightEntry& entry, const Placement& placement, const Bytes& file) {
  check_bounds(entry, placement, file.size);
  auto weight = std::make_shared<Constant>(Constant{entry.meta.dtype.stored, placement.shape});
  const int width = size_of(weight->dtype);
  const bool is_empty = weight->element_count() == 0;
  std::byte* first = file.data.get() + (is_empty ? 0 : placement.offset * width);
  if (!is_empty && placement.is_dense() && reinterpret_cast<uintptr_t>(first) % width == 0) {
    weight->storage = {file.data, first};
  } else {
    weight = allocate_constant(weight->dtype, weight->shape);
    std::byte* next = weight->storage.get();
    if (!is_empty) copy_strided(first, placement, 0, width, next);
  }
  weight->name = entry.name;
  return weight;
}

// Pickled entries are left out, so that only a program that needs one is refused.
void read_weights(const ZipArchive& archive, const std::string& folder, const std::string& index,
                  std::map<std::string, ConstantPtr>& weights) {
  if (!archive.contains(folder + index)) return;
  std::map<std::string, Bytes> files;
  std::map<std::tuple<std::string, DType, int64_t, Ints, Ints>, ConstantPtr> tied;
  for (const WeightEntry& entry : read_weight_index(archive.read(folder + index).text())) {
    if (entry.is_pickled) continue;
    if (!files.contains(entry.file)) files[entry.file] = archive.read(folder + entry.file);
    const Placement at = placement_of(entry);
    ConstantPtr& weight =
        tied[{entry.file, entry.meta.dtype.stored, at.offset, at.shape, at.strides}];
    if (!weight) weight = read_weight(entry, at, files[entry.file]);
    weights[entry.name] = weight;
  }
}

void check_weights_are_present(const SourceProgram& source, const std::string& path) {
  for (const InputRole& input : source.inputs) {
    if (input.kind != InputRole::Kind::kWeight || source.weights.contains(input.name)) continue;
    raise(INGOT_BAD_FILE,
          "{} does not hold {} as raw bytes, and Ingot never unpickles; save plain tensors with "
          "PyTorch 2.9 or later, or load the file in Python and pass it to ingot.compile",
          path, input.name);
  }
}

}  // namespace
}  // namespace frontend

std::shared_ptr<SourceProgram> read_pt2(const std::string& path, std::string* json) {
  using frontend::kProgramEntry;
  const frontend::ZipArchive archive(path);
  const std::string program = archive.find(kProgramEntry);
  if (program.empty()) frontend::explain_foreign_archive(archive, path);
  const std::string root = program.substr(0, program.size() - kProgramEntry.size());
  if (archive.contains(root + "byteorder") && archive.read(root + "byteorder").text() == "big") {
    raise(INGOT_BAD_FILE, "{} was saved on a big-endian machine; expected little-endian", path);
  }

  std::map<std::string, ConstantPtr> weights;
  frontend::read_weights(archive, root + "data/weights/", "model_weights_config.json", weights);
  frontend::read_weights(archive, root + "data/constants/", "model_constants_config.json", weights);
  const frontend::Bytes text = archive.read(program);
  if (json != nullptr) *json = text.text();
  auto source = read_program_json(text.text(), std::move(weights));
  frontend::check_weights_are_present(*source, path);
  return source;
}

}  // namespace ingot
