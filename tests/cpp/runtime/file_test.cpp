// Files: sound, damaged, foreign, stale and huge.
#include <cstdlib>
#include <cstring>

#include "compiler/api/backends.h"
#include "compiler/pipeline.h"
#include "compiler/plan/file_writer.h"
#include "compiler/plan/portable_graph.h"
#include "format/metadata.h"
#include "runtime/models.h"

namespace ingot::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Values = std::vector<Value>;

Model load(const std::string& file, const LoadOptions& options = {}) {
  return Model::from_memory(file.data(), file.size(), options);
}

bool gives_row_sums(const Model& model) {
  const Tensor x = counting({3, 4});
  return Session(model).run({x})[0].to_vector<float>() == expected_row_sums(x);
}

format::Header header_of(const std::string& file) {
  format::Header header;
  std::memcpy(&header, file.data(), sizeof header);
  return header;
}

// Gives the file this header, with the checksums that the header and metadata should have.
void reseal(std::string& file, format::Header header) {
  const auto bytes = std::as_bytes(std::span(file));
  header.metadata_checksum = format::checksum(bytes.subspan(header.metadata_offset));
  header.header_checksum = format::checksum(std::as_bytes(std::span(&header, 1)).first(56));
  std::memcpy(file.data(), &header, sizeof header);
}

// Writes the graph, and for each of `changes` an engine that it has altered.
void write_altered(const std::string& path,
                   const std::vector<std::function<void(CompiledEngine&)>>& changes) {
  const Program program = program_of(row_sums());
  const CompileOptions options;
  FileWriter file;
  file.add_graph(program);
  file.add_asset("labels", "cat\ndog");
  for (const auto& change : changes) {
    CompiledEngine engine = build_engine(program, *make_backend(options, ""), options);
    change(engine);
    file.add_engine(engine);
  }
  file.write(path, /*durable=*/false);
}

TEST(Files, LoadFromAPathOrFromAnyAddress) {
  const Folder folder;
  const std::string file = file_of(program_of(row_sums()));
  load(file).save(folder / "модель.ingot");
  EXPECT_EQ(folder.read("модель.ingot"), file);
  EXPECT_TRUE(gives_row_sums(Model(folder / "модель.ingot")));
  const std::string shifted = "x" + file;
  EXPECT_TRUE(gives_row_sums(Model::from_memory(shifted.data() + 1, file.size())));
  EXPECT_EQ(file_of(program_of(row_sums())), file);
}

TEST(Files, AModelSurvivesItsFileBeingReplaced) {
  const Folder folder;
  const Model model(folder.write("m.ingot", file_of(program_of(row_sums()))));
  model.save(folder / "m.ingot");
  EXPECT_TRUE(gives_row_sums(model));
  EXPECT_TRUE(fails([&] { model.save(folder / "no/m.ingot"); }, INGOT_IO_ERROR, {"no/m.ingot"}));
  EXPECT_TRUE(fails([&] { model.save(folder / ""); }, INGOT_IO_ERROR, {"a folder"}));
  EXPECT_THAT(folder.list(), ElementsAre("m.ingot"));
}

TEST(Files, MissingAndForeignOnesAreNamed) {
  const Folder folder;
  EXPECT_TRUE(fails([&] { Model(folder / "gone"); }, INGOT_IO_ERROR, {"gone", "No such file"}));
  EXPECT_TRUE(fails([&] { Model(folder / ""); }, INGOT_IO_ERROR, {"a folder"}));
  EXPECT_TRUE(fails([&] { Model(folder.write("a", "")); }, INGOT_BAD_FILE, {"/a'", "empty"}));
  EXPECT_TRUE(
      fails([&] { Model(folder.write("b", "PK\3\4")); }, INGOT_BAD_FILE, {"ingot compile"}));
  EXPECT_TRUE(fails([&] { load(std::string(999, 'x')); }, INGOT_BAD_FILE, {"not an .ingot file"}));
}

TEST(Files, EveryTruncationIsRefused) {
  const std::string file = file_of(program_of(row_sums()));
  for (size_t length = 1; length < file.size(); length += 7) {
    ASSERT_TRUE(fails([&] { load(file.substr(0, length)); }, INGOT_BAD_FILE, {"truncated"}));
  }
}

TEST(Files, AChangeToAnyByteButPaddingIsRefused) {
  std::string file = file_of(program_of(row_sums()));
  for (char& byte : file) {
    const bool may_be_padding = byte == 0;
    byte ^= 0x10;
    if (!fails([&] { load(file); }, INGOT_BAD_FILE)) {
      ASSERT_TRUE(may_be_padding && gives_row_sums(load(file))) << &byte - file.data();
    }
    byte ^= 0x10;
  }
}

TEST(Files, ANewerFormatIsRefusedByName) {
  std::string file = file_of(program_of(row_sums()));
  format::Header header = header_of(file);
  header.format_version = 7;
  std::strcpy(header.release, "3.2.1");
  reseal(file, header);
  EXPECT_TRUE(fails([&] { load(file); }, INGOT_BAD_FILE, {"format version 7", "Ingot 3.2.1"}));
}

TEST(Files, DamagedMetadataWithARightChecksumNeverCrashesTheLoader) {
  std::string file = file_of(program_of(row_sums()));
  const format::Header header = header_of(file);
  int refusals = 0;
  for (size_t index = header.metadata_offset; index < file.size(); ++index) {
    for (const int flip : {0x01, 0x80}) {
      file[index] = static_cast<char>(file[index] ^ flip);
      reseal(file, header);
      try {
        load(file, {.device = "none"}).method();
      } catch (const Error&) {
        ++refusals;
      }
      file[index] = static_cast<char>(file[index] ^ flip);
    }
  }
  EXPECT_GT(refusals, header.metadata_bytes / 2);
}

TEST(Files, APlanThatPointsOutsideItselfIsRefused) {
  const Folder folder;
  const auto is_refused = [&](const std::function<void(Plan&)>& damage) {
    write_altered(folder / "m", {[&](CompiledEngine& engine) { damage(engine.plans[0]); }});
    return fails([&] { Model(folder / "m"); }, INGOT_BAD_FILE);
  };
  const TensorRef weight = constant_tensor(constant_of({1, 2}, {2}));
  EXPECT_TRUE(is_refused(
      [](Plan& plan) { plan.steps.push_back({.kind = StepKind::kJump, .target = 99}); }));
  EXPECT_TRUE(is_refused([&](Plan& plan) { plan.steps[0].outputs[0] = weight; }));
  EXPECT_TRUE(is_refused([&](Plan& plan) { (plan.steps[0].inputs[0] = weight).offset = 1; }));
  EXPECT_TRUE(is_refused([](Plan& plan) { plan.steps[0].program.instrs = {{ScalarFn::kExp}}; }));
  EXPECT_TRUE(is_refused([](Plan& plan) { plan.steps[0].outputs[0].offset = 1 << 20; }));
}

TEST(Files, AWeightWhoseSizeChangesAfterItIsPackedIsRefused) {
  std::string file = file_of(program_of(graph_of([](Builder& b) -> Values {
    const Value x = b.input("x", floats({symbol("n", 1, 9, 3), 3}));
    return {b.matmul(x, b.constant(constant_of({1, 2, 3, 4, 5, 6, 7, 8, 9}, {3, 3})))};
  })));
  const format::Header header = header_of(file);
  const fb::File& table = *fb::GetFile(file.data() + header.metadata_offset);
  for (const fb::Tensor* tensor : *table.engines()->Get(0)->plans()->Get(0)->tensors()) {
    if (static_cast<Storage>(tensor->storage()) != Storage::kConstant) continue;
    // The size numbered 0 is the symbol, whose typical value is also this axis's.
    const_cast<uint32_t*>(tensor->shape()->data())[1] = 0;
  }
  reseal(file, header);
  EXPECT_TRUE(fails([&] { load(file); }, INGOT_BAD_FILE));
}

TEST(Files, TheGraphReadsBackAsItWasWritten) {
  const Graph graph = graph_of([](Builder& b) -> Values {
    const Size n = symbol("n", 2, 99, 8);
    const Value x = b.input("x", floats({n * 2, 3}));
    const Value total = b.state("total", constant_of({1, 2, 3}, {3}));
    b.graph().state_updates["total"] = b.apply(ScalarFn::kMul, total, 0.5);
    b.graph().inputs[0].updated = b.apply(ScalarFn::kAdd, {x, total});
    b.require_at_least_zero(mod(n, 7) - 1, "no multiple of 7");
    return {b.pad(b.slice(x, 0, 1, min(floor_div(n, 3), 5)), {1, 0}, {0, 2}, -1.5)};
  });
  const std::string file = file_of(program_of(graph));
  ModelPtr model;
  ASSERT_TRUE(LoadedFile::create({}, model).ok());
  ASSERT_TRUE(model->open_memory(std::as_bytes(std::span(file))).ok());
  const Program program = read_portable_graph(*model);
  EXPECT_EQ(to_string(program.methods.at(0).variants.at(0)), to_string(graph));
  EXPECT_EQ(file_of(program), file);
}

TEST(Files, AWeightThatMethodsShareIsStoredOnce) {
  const ConstantPtr weight = allocate_constant(DType::kFloat32, {1 << 18});
  const Graph graph = graph_of([&](Builder& b) -> Values {
    return {b.apply(ScalarFn::kAdd, {b.input("x", floats({1 << 18})), b.constant(weight)})};
  });
  EXPECT_LT(file_of(Program{{{"a", {graph}}, {"b", {graph}}}}).size(), weight->byte_count() * 1.1);
}

class StaleFiles : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const char* before = std::getenv("XDG_CACHE_HOME")) cache_before_ = before;
    setenv("XDG_CACHE_HOME", (folder_ / "cache").c_str(), 1);
    const auto keep = [](void* log, ingot_log_level, const char* message) {
      static_cast<std::string*>(log)->append(message);
    };
    ingot_set_log_sink(INGOT_LOG_WARNING, keep, &log_);
  }

  void TearDown() override {
    setenv("XDG_CACHE_HOME", cache_before_.c_str(), 1);
    ingot_set_log_sink(INGOT_LOG_WARNING, nullptr, nullptr);
  }

  static void make_stale(CompiledEngine& engine) { engine.version += 1000; }

  Folder folder_;
  std::string path_ = folder_ / "old.ingot";
  std::string cache_before_;
  std::string log_;
};

TEST_F(StaleFiles, AreRebuiltOnceAndThenCached) {
  write_altered(path_, {make_stale});
  EXPECT_TRUE(
      fails([&] { Model(path_, {.never_rebuild = true}); }, INGOT_NO_ENGINE, {"ingot compile"}));
  const Model rebuilt(path_);
  EXPECT_TRUE(gives_row_sums(rebuilt));
  EXPECT_EQ(rebuilt.asset("labels"), "cat\ndog");
  EXPECT_THAT(std::exchange(log_, ""), HasSubstr("building one now"));

  EXPECT_TRUE(gives_row_sums(Model(path_)));
  EXPECT_EQ(log_, "");

  folder_.write("cache/ingot/engines/" + folder_.list("cache/ingot/engines").at(0), "damaged");
  EXPECT_TRUE(gives_row_sums(Model(path_)));
  EXPECT_THAT(log_, HasSubstr("building one now"));
}

TEST_F(StaleFiles, OneForAGpuRunsOnTheCpuWhenAsked) {
  write_altered(path_, {[](CompiledEngine& engine) { engine.device = INGOT_CUDA; }});
  EXPECT_TRUE(gives_row_sums(Model(path_, {.device = "cpu"})));
  EXPECT_TRUE(fails([&] { Model(path_, {.device = "tpu"}); }, INGOT_INVALID_ARGUMENT, {"'tpu'"}));
}

TEST_F(StaleFiles, ALaterEngineThatFitsIsUsed) {
  write_altered(path_, {make_stale, [](CompiledEngine&) {}});
  EXPECT_TRUE(gives_row_sums(Model(path_, {.never_rebuild = true})));
}

TEST(Files, MayExceedFourGibibytes) {
  if (std::getenv("INGOT_LONG_TESTS") == nullptr) GTEST_SKIP() << "set INGOT_LONG_TESTS=1";
  constexpr int64_t kRows = (int64_t{1} << 30) + 1000;
  const std::shared_ptr<Constant> table = allocate_constant(DType::kFloat32, {kRows});
  reinterpret_cast<float*>(table->storage.get())[kRows - 1] = 42;
  const Model model = compile(graph_of([&](Builder& b) -> Values {
    const Value picked = b.gather(b.constant(table), {b.input("i", {DType::kInt64, {2}})}, false);
    return {b.apply(ScalarFn::kAdd, {picked, b.constant(constant_of({1, 2}, {2}))})};
  }));
  size_t bytes = 0;
  ingot_model_bytes(model.raw(), &bytes);
  EXPECT_GT(bytes, size_t{1} << 32);
  const Tensor indices = Tensor::from_vector(Ints{0, kRows - 1}, {2});
  EXPECT_THAT(Session(model).run({indices})[0].to_vector<float>(), ElementsAre(1, 44));
}

}  // namespace
}  // namespace ingot::test
