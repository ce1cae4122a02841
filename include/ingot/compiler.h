/* Compiles exported PyTorch programs into .ingot files. A compiler serves one thread at a time. */
#ifndef INGOT_COMPILER_H
#define INGOT_COMPILER_H

#include "ingot/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ingot_compiler ingot_compiler;

INGOT_API ingot_status ingot_compiler_create(ingot_compiler** compiler);
INGOT_API void ingot_compiler_release(ingot_compiler* compiler);

typedef struct ingot_option_info {
  const char* name; /* such as "optimization_level" */
  const char* help;
  int32_t is_flag; /* takes "true" or "false" */
  int32_t is_list; /* each `ingot_compiler_set_option` adds one value */
} ingot_option_info;

/* Lists the options; NULL past the last. */
INGOT_API const ingot_option_info* ingot_compiler_option(size_t index);
INGOT_API ingot_status ingot_compiler_set_option(ingot_compiler* compiler, const char* name,
                                                 const char* value);

/* Lists the operators that have a converter, such as "aten.add"; NULL past the last. Each covers
 * its overloads and its in-place form, and a view also its _copy form. */
INGOT_API const char* ingot_compiler_operator(size_t index);

/* Copies `data` into the file under `name`. */
INGOT_API ingot_status ingot_compiler_add_asset(ingot_compiler* compiler, const char* name,
                                                const void* data, size_t bytes);

/* Adds a method from a .pt2 file. Methods share the weights and buffers that have the same name
 * and contents. Adding to a method again gives it another variant: a call runs the first whose
 * ranges hold its shapes. */
INGOT_API ingot_status ingot_compiler_add_pt2(ingot_compiler* compiler, const char* method,
                                              const char* path);

/* The same, from the JSON that a .pt2 holds as models/model.json and its named weights. These are
 * host tensors, and must stay unchanged until the compiler is released. */
INGOT_API ingot_status ingot_compiler_add_program(ingot_compiler* compiler, const char* method,
                                                  const char* json, const char* const* weight_names,
                                                  const ingot_tensor* weights, size_t weight_count);

/* Adds the graphs and assets of an .ingot file, to build them again for another target. */
INGOT_API ingot_status ingot_compiler_add_ingot(ingot_compiler* compiler, const char* path);

/* Narrows an input of the variant added last, and names the shape to tune for. */
INGOT_API ingot_status ingot_compiler_set_input_range(ingot_compiler* compiler, const char* input,
                                                      int32_t rank, const int64_t* min_shape,
                                                      const int64_t* opt_shape,
                                                      const int64_t* max_shape);

/* Called on the building thread. Returning non-zero cancels the build. */
typedef int (*ingot_progress)(void* user, const char* stage, size_t done, size_t total);
INGOT_API void ingot_compiler_set_progress(ingot_compiler* compiler, ingot_progress progress,
                                           void* user);

/* What would compile and what would fall back, as JSON that is valid until the compiler's next
 * call. A built file holds the full report as the asset "ingot.report". */
INGOT_API ingot_status ingot_compiler_analyze(ingot_compiler* compiler, const char** report);

INGOT_API ingot_status ingot_compiler_build_file(ingot_compiler* compiler, const char* path);
/* Builds in memory and loads the result, which does not depend on the compiler afterwards. */
INGOT_API ingot_status ingot_compiler_build(ingot_compiler* compiler,
                                            const ingot_load_options* options, ingot_model** model);

#ifdef __cplusplus
}
#endif

#endif /* INGOT_COMPILER_H */
