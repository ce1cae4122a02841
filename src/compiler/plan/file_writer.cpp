#include "compiler/plan/file_writer.h"

#include <cstring>

#include "compiler/error.h"
#include "compiler/plan/engine_writer.h"
#include "compiler/plan/portable_graph.h"

namespace ingot {
namespace {

uint64_t aligned(uint64_t offset) {
  return (offset + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
}

}  // namespace

std::string kernel_name(const Step& step) {
  constexpr const char* kKindNames[] = {"", "read_size", "host_call", "jump", "jump_unless"};
  return step.kind == StepKind::kKernel ? step.kernel : kKindNames[static_cast<int>(step.kind)];
}

struct FileWriter::Parts {
  flatbuffers::FlatBufferBuilder builder;
  Sections sections;
  std::vector<flatbuffers::Offset<fb::Engine>> engines;
  std::vector<flatbuffers::Offset<fb::Asset>> assets;
  std::vector<flatbuffers::Offset<fb::Option>> options;
  flatbuffers::Optional<uint32_t> graph;
  int threads = 0;
  std::string names;  // of the assets and options, for the fingerprint

  // Once finished.
  format::Bytes metadata;
  uint64_t metadata_offset = 0;
};

FileWriter::FileWriter() : parts_(std::make_unique<Parts>()) {}

FileWriter::~FileWriter() = default;

// A FlatBuffer's offsets are relative, so the old metadata goes in whole and a new root refers to
// its tables. That also keeps any fields that a later release has added to them.
void FileWriter::start_from(const Model& model, std::string_view dropped) {
  Parts& parts = *parts_;
  format::Bytes metadata;
  raise_if_failed(format::find_metadata(model.bytes(), metadata));
  parts.builder.PreAlign(metadata.size(), sizeof(uint64_t));
  parts.builder.PushBytes(reinterpret_cast<const uint8_t*>(metadata.data()), metadata.size());
  const auto offset_of = [&, start = parts.builder.GetSize()](const void* table) {
    return static_cast<flatbuffers::uoffset_t>(
        start - (static_cast<const std::byte*>(table) - metadata.data()));
  };

  const fb::File& file = model.file();
  std::vector<bool> is_dropped(model.section_count());
  for (const fb::Asset* asset : *file.assets()) {
    if (!dropped.empty() && asset->name()->str().starts_with(dropped)) {
      is_dropped[asset->section()] = true;
    } else {
      parts.assets.emplace_back(offset_of(asset));
    }
  }
  for (uint32_t index = 0; index < model.section_count(); ++index) {
    parts.sections.append(is_dropped[index] ? format::Bytes() : model.section(index), nullptr);
  }
  for (const fb::Engine* engine : *file.engines()) parts.engines.emplace_back(offset_of(engine));
  for (const fb::Option* option : *file.options()) parts.options.emplace_back(offset_of(option));
  parts.graph = file.graph();
  parts.threads = file.threads();
}

void FileWriter::add_graph(const Program& program) {
  parts_->graph = parts_->sections.add(write_portable_graph(program, parts_->sections));
}

std::vector<PlanFootprint> FileWriter::add_engine(const CompiledEngine& engine) {
  std::vector<PlanFootprint> footprints;
  parts_->engines.push_back(write_engine(engine, parts_->builder, parts_->sections, footprints));
  return footprints;
}

void FileWriter::add_asset(const std::string& name, std::string contents) {
  const uint32_t section = parts_->sections.add(std::move(contents));
  parts_->assets.push_back(fb::CreateAssetDirect(parts_->builder, name.c_str(), section));
  parts_->names += fmt::format("asset {}\n", name);
}

void FileWriter::add_option(const std::string& name, const std::string& value) {
  parts_->options.push_back(fb::CreateOptionDirect(parts_->builder, name.c_str(), value.c_str()));
  parts_->names += fmt::format("{}={}\n", name, value);
}

void FileWriter::set_threads(int threads) {
  parts_->threads = threads;
}

std::string FileWriter::fingerprint() {
  std::string text = fmt::format("{}threads {}\n", parts_->names, parts_->threads);
  Sections& sections = parts_->sections;
  for (uint32_t index = 0; index < sections.contents().size(); ++index) {
    text += fmt::format("{}:{:x} ", sections.contents()[index].size(), sections.checksum(index));
  }
  return text;
}

void FileWriter::finish(bool with_checksums) {
  Parts& parts = *parts_;
  if (!parts.metadata.empty()) return;
  std::vector<fb::Section> table;
  uint64_t offset = aligned(sizeof(format::Header));
  for (const format::Bytes contents : parts.sections.contents()) {
    const uint64_t checksum = with_checksums ? parts.sections.checksum(table.size()) : 0;
    table.emplace_back(offset, contents.size(), checksum);
    offset = aligned(offset + contents.size());
  }
  parts.builder.Finish(fb::CreateFileDirect(parts.builder, &table, &parts.engines, &parts.assets,
                                            &parts.options, parts.threads, parts.graph));
  parts.metadata =
      std::as_bytes(std::span(parts.builder.GetBufferPointer(), parts.builder.GetSize()));
  parts.metadata_offset = offset;
}

uint64_t FileWriter::file_bytes() {
  finish(/*with_checksums=*/true);
  return parts_->metadata_offset + parts_->metadata.size();
}

void FileWriter::emit(const std::function<void(format::Bytes)>& sink) {
  static constexpr std::byte kPadding[kBufferAlignment] = {};
  const auto emit_padded = [&](format::Bytes bytes) {
    if (!bytes.empty()) sink(bytes);
    const size_t padding = aligned(bytes.size()) - bytes.size();
    if (padding > 0) sink({kPadding, padding});
  };
  finish(/*with_checksums=*/true);
  const format::Header header = format::make_header(parts_->metadata_offset, parts_->metadata);
  emit_padded(std::as_bytes(std::span(&header, 1)));
  for (const format::Bytes contents : parts_->sections.contents()) emit_padded(contents);
  sink(parts_->metadata);
}

void FileWriter::write(const std::string& path, bool durable,
                       const std::function<void(uint64_t)>& progress) {
  AtomicFile file;
  raise_if_failed(file.open(path.c_str()));
  uint64_t written = 0;
  emit([&](format::Bytes bytes) {
    raise_if_failed(file.write(bytes));
    written += bytes.size();
    if (progress) progress(written);
  });
  raise_if_failed(file.commit(durable));
}

void FileWriter::copy_into(Model& model) {
  std::span<std::byte> file;
  raise_if_failed(model.allocate_file(file_bytes(), file));
  std::byte* next = file.data();
  emit([&](format::Bytes bytes) {
    std::memcpy(next, bytes.data(), bytes.size());
    next += bytes.size();
  });
  raise_if_failed(model.open_memory(file));
}

void FileWriter::lend_to(Model& model) {
  finish(/*with_checksums=*/false);
  raise_if_failed(model.open_parts(parts_->metadata, parts_->sections.contents()));
}

}  // namespace ingot
