// Matrix products through cuBLASLt, whose matrices are column-major: it computes the transposed
// result, [N, M], as b times a.
#include "backends/cuda/run/library/plan.h"

#if __has_include(<cublasLt.h>)

#include <cublasLt.h>

#include <algorithm>

namespace ingot::cuda {
namespace {

#define INGOT_CUBLAS_FUNCTIONS(X)                         \
  X(get_version, cublasLtGetVersion)                      \
  X(status_string, cublasLtGetStatusString)               \
  X(create, cublasLtCreate)                               \
  X(destroy, cublasLtDestroy)                             \
  X(create_matmul, cublasLtMatmulDescCreate)              \
  X(destroy_matmul, cublasLtMatmulDescDestroy)            \
  X(set_matmul, cublasLtMatmulDescSetAttribute)           \
  X(create_layout, cublasLtMatrixLayoutCreate)            \
  X(destroy_layout, cublasLtMatrixLayoutDestroy)          \
  X(set_layout, cublasLtMatrixLayoutSetAttribute)         \
  X(create_preference, cublasLtMatmulPreferenceCreate)    \
  X(destroy_preference, cublasLtMatmulPreferenceDestroy)  \
  X(set_preference, cublasLtMatmulPreferenceSetAttribute) \
  X(suggest, cublasLtMatmulAlgoGetHeuristic)              \
  X(matmul, cublasLtMatmul)

struct Cublas {
  INGOT_CUBLAS_FUNCTIONS(INGOT_FUNCTION_MEMBER)
  const char* missing = nullptr;
};

const Cublas& cublas() {
  static const Cublas kApi = [] {
    Cublas api;
    void* library = open_toolkit_library("libcublasLt.so");
    if (library == nullptr) return Cublas{.missing = "the library"};
    INGOT_CUBLAS_FUNCTIONS(INGOT_FIND_FUNCTION)
    return api;
  }();
  return kApi;
}

constexpr int kMaxSuggestions = 16;

Status check(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return {};
  return fail(status == CUBLAS_STATUS_NOT_SUPPORTED ? INGOT_UNSUPPORTED : INGOT_DEVICE_ERROR,
              "cuBLASLt could not %s: %s", doing, cublas().status_string(status));
}

template <typename Setter, typename Object, typename Name, typename T>
Status set(Setter setter, Object object, Name name, const T& value) {
  return check(setter(object, name, &value, sizeof(T)), "set an attribute");  // NOLINT(*-sizeof-*)
}

cudaDataType_t element_type(DType dtype) {
  if (dtype == DType::kFloat16) return CUDA_R_16F;
  return dtype == DType::kBFloat16 ? CUDA_R_16BF : CUDA_R_32F;
}

// Of a [batch, rows, columns] operand. If not, its rows are the contiguous axis.
bool is_row_major(const LibraryOperand& matrix) {
  return matrix.strides[2] <= 1 && (matrix.shape[1] == 1 || matrix.strides[1] >= matrix.shape[2]);
}

Status create_layout(const LibraryOperand& matrix, cublasLtMatrixLayout_t& layout) {
  const Cublas& api = cublas();
  const int inner = is_row_major(matrix) ? 2 : 1;
  const int outer = 3 - inner;
  const int64_t pitch = std::max(matrix.strides[outer], matrix.shape[inner]);
  INGOT_TRY(check(api.create_layout(&layout, element_type(matrix.dtype()), matrix.shape[inner],
                                    matrix.shape[outer], pitch),
                  "describe a matrix"));
  if (matrix.shape[0] == 1) return {};
  INGOT_TRY(set(api.set_layout, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                static_cast<int32_t>(matrix.shape[0])));
  return set(api.set_layout, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
             matrix.strides[0]);
}

cublasLtEpilogue_t epilogue_of(const LibrarySettings& settings) {
  if (settings.has_bias != 0) {
    return settings.has_relu != 0 ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
  }
  return settings.has_relu != 0 ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
}

class MatMulPlan final : public LibraryPlan {
 public:
  MatMulPlan(cublasLtHandle_t handle, const LibraryProblem& problem)
      : handle_(handle),
        problem_(problem),
        addend_(problem.settings.has_residual != 0 ? problem.residual_index()
                                                   : problem.output_index()) {}

  ~MatMulPlan() override {
    for (cublasLtMatrixLayout_t layout : {a_, b_, c_, d_}) {
      if (layout != nullptr) cublas().destroy_layout(layout);
    }
    if (preference_ != nullptr) cublas().destroy_preference(preference_);
    if (matmul_ != nullptr) cublas().destroy_matmul(matmul_);
  }

  Status prepare() {
    INGOT_TRY(describe());
    INGOT_TRY(state_preferences());
    cublasLtMatmulHeuristicResult_t suggestions[kMaxSuggestions];
    const int wanted = std::min<int64_t>(problem_.settings.choice + 1, kMaxSuggestions);
    int count = 0;
    INGOT_TRY(check(cublas().suggest(handle_, matmul_, b_, a_, c_, d_, preference_, wanted,
                                     suggestions, &count),
                    "find an algorithm"));
    if (count == 0) return check(CUBLAS_STATUS_NOT_SUPPORTED, "find an algorithm");
    chosen_ = suggestions[count - 1];
    return {};
  }

  size_t workspace_bytes() const override { return chosen_.workspaceSize; }
  bool owns_code() const override { return false; }

  Status enqueue(void* const* addresses, void* workspace, CUstream stream) override {
    if (problem_.settings.has_bias != 0) INGOT_TRY(set_bias(addresses[problem_.bias_index()]));
    const float alpha = 1;
    const float beta = problem_.settings.has_residual != 0 ? 1 : 0;
    return check(cublas().matmul(handle_, matmul_, &alpha, addresses[1], b_, addresses[0], a_,
                                 &beta, addresses[addend_], c_, addresses[problem_.output_index()],
                                 d_, &chosen_.algo, workspace, chosen_.workspaceSize, stream),
                 "multiply");
  }

 private:
  Status describe() {
    const Cublas& api = cublas();
    const LibraryOperand& a = problem_.operands[0];
    const LibraryOperand& b = problem_.operands[1];
    const bool is_tf32 = problem_.settings.allows_tf32 != 0 && a.dtype() == DType::kFloat32;
    INGOT_TRY(check(
        api.create_matmul(&matmul_, is_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                          CUDA_R_32F),
        "describe a product"));
    INGOT_TRY(set(api.set_matmul, matmul_, CUBLASLT_MATMUL_DESC_TRANSA,
                  is_row_major(b) ? CUBLAS_OP_T : CUBLAS_OP_N));
    INGOT_TRY(set(api.set_matmul, matmul_, CUBLASLT_MATMUL_DESC_TRANSB,
                  is_row_major(a) ? CUBLAS_OP_N : CUBLAS_OP_T));
    INGOT_TRY(set(api.set_matmul, matmul_, CUBLASLT_MATMUL_DESC_EPILOGUE,
                  epilogue_of(problem_.settings)));
    if (problem_.settings.has_bias != 0) {
      // The search looks only at this address's alignment.
      INGOT_TRY(set_bias(to_pointer(problem_.operands[problem_.bias_index()].alignment)));
    }
    INGOT_TRY(create_layout(a, a_));
    INGOT_TRY(create_layout(b, b_));
    INGOT_TRY(create_layout(problem_.operands[addend_], c_));
    return create_layout(problem_.output(), d_);
  }

  Status state_preferences() {
    const Cublas& api = cublas();
    INGOT_TRY(check(api.create_preference(&preference_), "describe a search"));
    INGOT_TRY(set(api.set_preference, preference_, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                  static_cast<uint64_t>(problem_.settings.workspace_limit)));
    // The other schemes round partial sums to the output's type.
    INGOT_TRY(set(api.set_preference, preference_, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                  uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}));
    const std::pair<cublasLtMatmulPreferenceAttributes_t, int> alignments[] = {
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 1},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 0},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, addend_},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem_.output_index()}};
    for (const auto& [name, operand] : alignments) {
      INGOT_TRY(set(api.set_preference, preference_, name,
                    static_cast<uint32_t>(problem_.operands[operand].alignment)));
    }
    return {};
  }

  Status set_bias(const void* address) {
    return set(cublas().set_matmul, matmul_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, address);
  }

  cublasLtHandle_t handle_;
  LibraryProblem problem_;
  int addend_;  // the operand that cuBLASLt calls C
  cublasLtMatmulDesc_t matmul_ = nullptr;
  cublasLtMatmulPreference_t preference_ = nullptr;
  cublasLtMatrixLayout_t a_ = nullptr;
  cublasLtMatrixLayout_t b_ = nullptr;
  cublasLtMatrixLayout_t c_ = nullptr;
  cublasLtMatrixLayout_t d_ = nullptr;
  cublasLtMatmulHeuristicResult_t chosen_ = {};
};

class CublasLibrary final : public Library {
 public:
  explicit CublasLibrary(const ingot_allocator& allocator) : allocator_(allocator) {}
  ~CublasLibrary() override {
    if (handle_ != nullptr) cublas().destroy(handle_);
  }

  Status plan(const LibraryProblem& problem, Owned<LibraryPlan>& plan) override {
    if (handle_ == nullptr) INGOT_TRY(check(cublas().create(&handle_), "start"));
    INGOT_TRY(plan.emplace<MatMulPlan>(allocator_, handle_, problem));
    return static_cast<MatMulPlan&>(*plan).prepare();
  }

 private:
  const ingot_allocator& allocator_;
  cublasLtHandle_t handle_ = nullptr;
};

}  // namespace

size_t cublas_version() {
  return cublas().missing == nullptr ? cublas().get_version() : 0;
}

Status open_cublas(const ingot_allocator& allocator, Owned<Library>& library) {
  return library.emplace<CublasLibrary>(allocator, allocator);
}

}  // namespace ingot::cuda

#else

namespace ingot::cuda {

size_t cublas_version() {
  return 0;
}

Status open_cublas(const ingot_allocator& /*allocator*/, Owned<Library>& /*library*/) {
  return fail(INGOT_NO_ENGINE, "this copy of Ingot was built without cuBLASLt's headers");
}

}  // namespace ingot::cuda

#endif
