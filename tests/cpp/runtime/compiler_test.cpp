// The compiler's interface and its cache. The Python tests cover programs from PyTorch.
#include <thread>

#include "compiler/cache/disk_cache.h"
#include "runtime/models.h"

// After the internals.
#include "ingot/compiler.hpp"

namespace ingot::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

class Compiling : public ::testing::Test {
 protected:
  void add_old_file(const CompileOptions& options = {}) {
    compiler_.add_ingot(folder_.write("old.ingot", file_of(program_of(row_sums()), options)));
  }

  Folder folder_;
  Compiler compiler_;
};

TEST_F(Compiling, BadOptionsSayWhatWasExpected) {
  const auto refuses = [&](const char* name, const char* value, const char* expected) {
    return fails([&] { compiler_.set(name, value); }, INGOT_INVALID_ARGUMENT, {name, expected});
  };
  EXPECT_TRUE(refuses("optimisation", "3", "optimization_level"));
  EXPECT_TRUE(refuses("optimization_level", "6", "from 0 to 5, got '6'"));
  EXPECT_TRUE(refuses("threads", "2x", "got '2x'"));
  EXPECT_TRUE(refuses("precision", "fp8", "fp16"));
  EXPECT_TRUE(refuses("device", "cuda:", "cuda:N"));
  EXPECT_TRUE(refuses("cache", "yes", "true or false"));
  EXPECT_TRUE(refuses("timeout", "nan", "seconds"));
  EXPECT_TRUE(fails([&] { compiler_.build(); }, INGOT_INVALID_ARGUMENT, {"nothing to compile"}));
}

TEST_F(Compiling, AFileIsBuiltAgainWithItsSettingsAndNewAssets) {
  add_old_file({.optimization_level = 1, .threads = 3});
  compiler_.set("threads", 1).add_asset("note", std::string("a\0b", 3)).add_asset("empty", "");
  const Model model = compiler_.build();
  compiler_ = Compiler();

  const Tensor x = counting({2, 4});
  EXPECT_EQ(Session(model).run({x})[0].to_vector<float>(), expected_row_sums(x));
  EXPECT_THAT(model.asset_names(), UnorderedElementsAre("note", "empty", "ingot.report"));
  EXPECT_EQ(model.asset("note"), std::string("a\0b", 3));
  EXPECT_EQ(model.asset("empty"), "");
  EXPECT_EQ(model.asset("other"), std::nullopt);
  for (const char* part :
       {R"("optimization_level":"1")", R"("threads":"1")", R"("weight_bytes":16)",
        R"("source":"model.py:7")", R"("max_shape":[64,4])"}) {
    EXPECT_THAT(std::string(*model.asset("ingot.report")), HasSubstr(part));
  }
}

TEST_F(Compiling, RoundedWeightsDoNotPassForPreciseOnes) {
  add_old_file({.precision = Precision::kFp16});
  compiler_.set("precision", "fp32");
  EXPECT_TRUE(fails([&] { compiler_.build(); }, INGOT_INVALID_ARGUMENT, {"fp16", "got fp32"}));
}

TEST_F(Compiling, CancellingAtAnyPointLeavesTheOldFileWhole) {
  add_old_file();
  const std::string path = folder_.write("new.ingot", "precious");
  for (int patience = 0;; ++patience) {
    int calls = 0;
    compiler_.set_progress([&](const char*, size_t, size_t) { return calls++ < patience; });
    if (!fails([&] { compiler_.build_file(path); }, INGOT_CANCELLED)) break;
    ASSERT_EQ(folder_.read("new.ingot"), "precious");
    ASSERT_THAT(folder_.list(), UnorderedElementsAre("old.ingot", "new.ingot"));
  }
  EXPECT_EQ(Model(path).method().name, "forward");
}

TEST_F(Compiling, ATimeoutOrAnExceptionEndsTheBuild) {
  add_old_file();
  compiler_.set_progress(
      [](const char*, size_t, size_t) -> bool { throw std::logic_error("mine"); });
  EXPECT_THROW(compiler_.build(), std::logic_error);
  compiler_.set("timeout", 0.001).set_progress([](const char*, size_t, size_t) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    return true;
  });
  EXPECT_TRUE(fails([&] { compiler_.build(); }, INGOT_TIMEOUT, {"0.001 s"}));
}

TEST(Cache, KeepsEntriesAndIgnoresDamagedOnes) {
  const Folder folder;
  DiskCache cache({.cache_folder = folder / "a/b"}, "timings");
  EXPECT_EQ(cache.get("key"), std::nullopt);
  cache.put("key", "value");
  EXPECT_EQ(cache.get("key"), "value");
  EXPECT_EQ(cache.get("other"), std::nullopt);
  EXPECT_EQ(DiskCache({.cache = false, .cache_folder = folder / "a/b"}, "timings").get("key"),
            std::nullopt);

  const std::string entry = "a/b/timings/" + folder.list("a/b/timings").at(0);
  folder.write(entry, folder.read(entry) + "!");
  EXPECT_EQ(cache.get("key"), std::nullopt);
}

TEST(Cache, DropsTheLeastRecentlyUsedAndNothingThatIsNotItsOwn) {
  const Folder folder;
  const CompileOptions options = {.cache_folder = folder / ""};
  {
    DiskCache cache(options, "c", 2500);
    for (const char* key : {"first", "second", "first", "third"}) {
      if (!cache.get(key)) cache.put(key, std::string(1000, 'x'));
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    folder.write("c/notes.txt", std::string(5000, 'x'));
  }
  const DiskCache cache(options, "c");
  EXPECT_THAT((std::vector{cache.get("first").has_value(), cache.get("second").has_value(),
                           cache.get("third").has_value()}),
              ElementsAre(true, false, true));
  EXPECT_EQ(folder.read("c/notes.txt").size(), 5000);
}

}  // namespace
}  // namespace ingot::test
