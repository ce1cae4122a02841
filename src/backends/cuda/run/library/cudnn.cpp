// Chooses one of cuDNN's engines for a graph, and runs it.
#include "backends/cuda/run/library/plan.h"

#if __has_include(<cudnn_graph.h>)

#include "backends/cuda/run/library/cudnn_graph.h"
#include "base/log.h"

namespace ingot::cuda {
namespace {

constexpr int64_t kMaxSuggestions = 64;
constexpr int64_t kMaxNotes = 32;

// One of the engines that cuDNN suggests, with its settings.
class Suggestion {
 public:
  explicit Suggestion(Descriptor configuration) {
    engine_ = owner_.blank(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    int64_t count = 0;
    if (engine_ != nullptr &&
        cudnn().get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                    &count, &engine_) != CUDNN_STATUS_SUCCESS) {
      engine_ = nullptr;
    }
  }

  bool suits(const LibraryProblem& problem) const {
    if (engine_ == nullptr) return false;
    // Compiling takes a second or so for each shape, and only attention has nothing else.
    if (problem.kind() == KernelKind::kConv &&
        has_note(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                 CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)) {
      return false;
    }
    const bool is_float32 = problem.operands[0].dtype() == DType::kFloat32;
    const bool is_tf32 = is_float32 && problem.settings.allows_tf32 != 0;
    const bool would_round = is_float32 && !is_tf32 && has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
    return !would_round && !has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) &&
           !has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) &&
           !has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) && !has(CUDNN_NUMERICAL_NOTE_FFT) &&
           !has(CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13);
  }

  int64_t index() const {
    int64_t value = -1;
    int64_t count = 0;
    cudnn().get(engine_, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &count, &value);
    return value;
  }

 private:
  bool has(cudnnBackendNumericalNote_t note) const {
    return has_note(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, note);
  }

  // True if cuDNN will not say, as every note counts against an engine.
  template <typename Note>
  bool has_note(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                Note wanted) const {
    Note notes[kMaxNotes] = {};
    int64_t count = 0;
    if (cudnn().get(engine_, name, type, 0, &count, nullptr) != CUDNN_STATUS_SUCCESS) return true;
    if (count == 0) return false;
    if (count > kMaxNotes ||
        cudnn().get(engine_, name, type, count, &count, notes) != CUDNN_STATUS_SUCCESS) {
      return true;
    }
    for (const Note note : std::span(notes, count)) {
      if (note == wanted) return true;
    }
    return false;
  }

  Descriptors owner_;
  Descriptor engine_ = nullptr;
};

class CudnnPlan final : public LibraryPlan {
 public:
  CudnnPlan(cudnnHandle_t handle, const ingot_allocator& allocator, const LibraryProblem& problem)
      : handle_(handle), allocator_(allocator), problem_(problem) {}

  Status prepare() {
    INGOT_TRY(graph_.build(handle_, problem_));
    search(CUDNN_HEUR_MODE_A, suggested_);
    if (plan_ == nullptr) search(CUDNN_HEUR_MODE_FALLBACK, fallbacks_);
    if (plan_ != nullptr) return {};
    return check(CUDNN_STATUS_NOT_SUPPORTED, "find an engine");
  }

  size_t workspace_bytes() const override { return workspace_bytes_; }
  bool owns_code() const override { return problem_.kind() == KernelKind::kAttention; }

  Status enqueue(void* const* addresses, void* workspace, CUstream stream) override {
    Descriptors owner;
    Descriptor pack = graph_.bind(addresses, workspace, owner);
    INGOT_TRY(owner.status());
    INGOT_TRY(check(cudnn().set_stream(handle_, stream), "use a stream"));
    return check(cudnn().execute(handle_, plan_, pack), "run a plan");
  }

 private:
  // Stops at the settings' choice, or else keeps the last engine that works.
  void search(cudnnBackendHeurMode_t mode, Descriptors& owner) {
    Descriptor configurations[kMaxSuggestions];
    int64_t usable = 0;
    for (Descriptor configuration : suggest(mode, owner, configurations)) {
      const Suggestion suggestion(configuration);
      if (!suggestion.suits(problem_) || !adopt(configuration)) continue;
      log(INGOT_LOG_DEBUG, "cuDNN choice %ld is engine %ld, with %zu bytes of workspace", usable,
          suggestion.index(), workspace_bytes_);
      if (usable++ == problem_.settings.choice) return;
    }
  }

  std::span<const Descriptor> suggest(cudnnBackendHeurMode_t mode, Descriptors& owner,
                                      Descriptor* configurations) const {
    Descriptor heuristics =
        owner.make(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                   {descriptor_field(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_.descriptor()),
                    {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &mode}});
    int64_t count = 0;
    const auto get = [&](int64_t wanted, Descriptor* results) {
      return owner.status().ok() &&
             cudnn().get(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                         wanted, &count, results) == CUDNN_STATUS_SUCCESS;
    };
    if (!get(0, nullptr) || count <= 0) return {};
    const int64_t wanted = count < kMaxSuggestions ? count : kMaxSuggestions;
    for (int64_t i = 0; i < wanted; ++i) {
      configurations[i] = owner.blank(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    }
    if (!get(wanted, configurations)) return {};
    return {configurations, static_cast<size_t>(count < wanted ? count : wanted)};
  }

  // Tries the configuration in the spare place, so that a failure leaves the last good plan.
  bool adopt(Descriptor configuration) {
    Owned<Descriptors>& owner = plans_[spare_];
    if (!owner.emplace(allocator_).ok()) return false;
    Descriptor plan =
        owner->make(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
                    {descriptor_field(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration),
                     {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, &handle_}});
    int64_t bytes = 0;
    int64_t count = 0;
    if (plan == nullptr ||
        cudnn().get(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &count,
                    &bytes) != CUDNN_STATUS_SUCCESS ||
        bytes > problem_.settings.workspace_limit) {
      return false;
    }
    plan_ = plan;
    workspace_bytes_ = bytes;
    spare_ = 1 - spare_;
    return true;
  }

  cudnnHandle_t handle_;
  const ingot_allocator& allocator_;
  LibraryProblem problem_;
  CudnnGraph graph_;
  Descriptors suggested_;
  Descriptors fallbacks_;
  Owned<Descriptors> plans_[2];
  int spare_ = 0;
  Descriptor plan_ = nullptr;
  size_t workspace_bytes_ = 0;
};

class CudnnLibrary final : public Library {
 public:
  explicit CudnnLibrary(const ingot_allocator& allocator) : allocator_(allocator) {}
  ~CudnnLibrary() override {
    if (handle_ != nullptr) cudnn().destroy(handle_);
  }

  Status plan(const LibraryProblem& problem, Owned<LibraryPlan>& plan) override {
    if (handle_ == nullptr) INGOT_TRY(check(cudnn().create(&handle_), "start"));
    // cuDNN compiles its attention, and opens NVRTC by name alone.
    if (problem.kind() == KernelKind::kAttention) open_nvrtc_library();
    INGOT_TRY(plan.emplace<CudnnPlan>(allocator_, handle_, allocator_, problem));
    return static_cast<CudnnPlan&>(*plan).prepare();
  }

 private:
  const ingot_allocator& allocator_;
  cudnnHandle_t handle_ = nullptr;
};

}  // namespace

size_t cudnn_version() {
  if (cudnn().missing != nullptr) return 0;
  // The builds for CUDA 12 and 13 have one name.
  const size_t needed_major = cudnn().runtime_version() / 1000;
  const bool suits_driver = driver().version == 0 || driver().version / 1000 >= needed_major;
  return suits_driver ? cudnn().get_version() : 0;
}

Status open_cudnn(const ingot_allocator& allocator, Owned<Library>& library) {
  return library.emplace<CudnnLibrary>(allocator, allocator);
}

}  // namespace ingot::cuda

#else

namespace ingot::cuda {

size_t cudnn_version() {
  return 0;
}

Status open_cudnn(const ingot_allocator& /*allocator*/, Owned<Library>& /*library*/) {
  return fail(INGOT_NO_ENGINE, "this copy of Ingot was built without cuDNN's headers");
}

}  // namespace ingot::cuda

#endif
