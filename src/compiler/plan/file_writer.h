// Puts an .ingot file together. It refers to the weights where they are, and never copies them
// except into the finished file.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/plan/plan.h"
#include "runtime/model.h"

namespace ingot {

// The memory that a plan needs at its typical shapes.
struct PlanFootprint {
  uint64_t weight_bytes = 0;
  uint64_t state_bytes = 0;
  uint64_t arena_bytes = 0;
};

// The kernel of a step, or its kind if the session runs it, as files and reports name it.
std::string kernel_name(const Step& step);

class FileWriter {
 public:
  FileWriter();
  ~FileWriter();

  // Begins with all that `model` holds, but for the assets whose names begin with a `dropped` that
  // is not empty. It must come first, and `model` must outlive this object.
  void start_from(const Model& model, std::string_view dropped);

  void add_graph(const Program& program);
  std::vector<PlanFootprint> add_engine(const CompiledEngine& engine);  // one for each plan
  void add_asset(const std::string& name, std::string contents);
  void add_option(const std::string& name, const std::string& value);
  void set_threads(int threads);

  // Text that differs if the graph, weights, assets or options added so far do.
  std::string fingerprint();

  // Nothing can be added after any of these.
  uint64_t file_bytes();
  // `progress` is told the bytes written so far, and may throw.
  void write(const std::string& path, bool durable,
             const std::function<void(uint64_t)>& progress = nullptr);
  // These open `model`. It gets a file of its own from `copy_into`, whereas after `lend_to` it
  // reads from this object, which must outlive it and is then good for nothing else.
  void copy_into(Model& model);
  void lend_to(Model& model);

 private:
  struct Parts;

  void finish(bool with_checksums);
  void emit(const std::function<void(format::Bytes)>& sink);

  std::unique_ptr<Parts> parts_;
};

}  // namespace ingot
