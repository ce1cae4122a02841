// A .pt2 archive, or the JSON of its program alone, through the front end and its converters.
#include "compiler/api/guarded.h"
#include "compiler/frontend/frontend.h"
#include "compiler/frontend/source.h"
#include "fuzz.h"

namespace {

using namespace ingot;

constexpr int64_t kMostWeightElements = 1 << 16;

// Zeros of each type that the program declares.
void invent_weights(SourceProgram& source) {
  for (size_t index = 0; index < source.inputs.size(); ++index) {
    if (source.inputs[index].kind != frontend::InputRole::Kind::kWeight) continue;
    const frontend::TensorMeta& meta = source.graph.meta(source.graph.inputs[index].text);
    Ints shape;
    int64_t count = 1;
    for (const frontend::SourceSize& size : meta.sizes) {
      shape.push_back(size.example.value_or(0));
      if (shape.back() < 0 || shape.back() > kMostWeightElements / count) return;
      count *= std::max<int64_t>(shape.back(), 1);
    }
    source.weights[source.inputs[index].name] = allocate_constant(meta.dtype.stored, shape);
  }
}

std::shared_ptr<SourceProgram> read(std::string_view file) {
  if (!file.starts_with('{')) return read_pt2(fuzz::MemoryFile(file).path());
  std::shared_ptr<SourceProgram> source = read_program_json(file, {});
  invent_weights(*source);
  return source;
}

}  // namespace

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  if (size > 0 && data[0] == '{') return fuzz::mutate_json(data, size, max_size, seed);
  return LLVMFuzzerMutate(data, size, max_size);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto compile = [&] { convert({{"forward", read(fuzz::as_text(data, size))}}, {}); };
  static_cast<void>(guarded(compile));
  return 0;
}
