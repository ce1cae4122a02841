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

/* Adds the programs, options and assets that `model` was compiled from, with new weights by their
 * state_dict names. The build then takes the model's own choice of kernels, and times none. Options
 * that are already set stay, and test cases are dropped. With `is_partial`, a weight that is not
 * given keeps its value. An unknown name is an error, unless it is given with '?' in front. The
 * weights are host tensors, and must stay unchanged until the compiler is released. */
INGOT_API ingot_status ingot_compiler_add_refit(ingot_compiler* compiler, ingot_model* model,
                                                const char* const* weight_names,
                                                const ingot_tensor* weights, size_t weight_count,
                                                int32_t is_partial);

/* Narrows an input of the variant added last, and names the shape to tune for. */
INGOT_API ingot_status ingot_compiler_set_input_range(ingot_compiler* compiler, const char* input,
                                                      int32_t rank, const int64_t* min_shape,
                                                      const int64_t* opt_shape,
                                                      const int64_t* max_shape);

/* Copies the inputs of one typical call of a method that has been added, for "int8" or "max_error"
 * to measure with. They are host tensors. Batches of a size that the method does not take are split
 * or joined. Operators that are left to the host run through the handlers that
 * `ingot_compiler_build` is given. */
INGOT_API ingot_status ingot_compiler_add_calibration(ingot_compiler* compiler, const char* method,
                                                      const ingot_tensor* inputs,
                                                      size_t input_count);

/* How a method's arguments and results nest, for a language binding: the JSON that the file will
 * hold as the asset "ingot.signature/METHOD". It is valid until the compiler's next call. */
INGOT_API ingot_status ingot_compiler_signature(ingot_compiler* compiler, const char* method,
                                                const char** signature);

typedef enum ingot_value_kind {
  INGOT_VALUE_NONE = 0,
  INGOT_VALUE_TENSOR = 1,   /* `integer` is a handle, valid until the converter returns */
  INGOT_VALUE_SYMBOLIC = 2, /* likewise, for a number that is known only at run time */
  INGOT_VALUE_BOOL = 3,     /* `integer` */
  INGOT_VALUE_INT = 4,      /* `integer` */
  INGOT_VALUE_FLOAT = 5,    /* `real` */
  INGOT_VALUE_DTYPE = 6,    /* `integer` is an ingot_dtype */
  INGOT_VALUE_TEXT = 7,     /* `text` */
  INGOT_VALUE_LIST = 8      /* `items` and `count` */
} ingot_value_kind;

typedef struct ingot_value {
  int32_t kind; /* an ingot_value_kind */
  int64_t integer;
  double real;
  const char* text;
  const struct ingot_value* items;
  size_t count;
} ingot_value;

typedef struct ingot_argument {
  const char* name; /* in the operator's schema */
  ingot_value value;
} ingot_argument;

typedef struct ingot_call ingot_call;

/* Expresses one call in operators that Ingot has. Arguments that take their defaults may be left
 * out. Returns NULL, or the reason why the call must fall back. It also falls back if a step fails,
 * or if a result's dtype or shape is not the exported one. It may run more than once for a call. */
typedef const char* (*ingot_converter)(void* user, ingot_call* call,
                                       const ingot_argument* arguments, size_t count);

/* `name` is such as "my::op" or "my::op.overload". The operator must have no built-in converter,
 * and neither write to nor alias its arguments. A second converter for a name replaces the first.
 */
INGOT_API ingot_status ingot_compiler_add_converter(ingot_compiler* compiler, const char* name,
                                                    ingot_converter converter, void* user);

/* Calls an operator such as "aten::clamp", named with no overload, and gives its first result.
 * Arguments go in the schema's order, and those with defaults may be left out. */
INGOT_API ingot_status ingot_call_emit(ingot_call* call, const char* name,
                                       const ingot_argument* arguments, size_t count,
                                       ingot_value* result);
/* Fills in a dtype, rank and shape, with -1 for a dynamic size. */
INGOT_API ingot_status ingot_call_describe(ingot_call* call, const ingot_value* tensor,
                                           ingot_tensor* type);
/* Gives the call its next result. */
INGOT_API ingot_status ingot_call_add_result(ingot_call* call, const ingot_value* tensor);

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

/* A call and its right answer, as host tensors. */
typedef struct ingot_test_case {
  size_t method;
  const ingot_tensor* inputs;
  size_t input_count;
  const ingot_tensor* outputs;
  size_t output_count;
  double tolerance; /* for max|result - expected| / max|expected|; negative: by the precision */
} ingot_test_case;

/* Loads a copy of `model` that also carries these cases, or with `replace` only these, for
 * `ingot_model_self_check`. Nothing is compiled or run. */
INGOT_API ingot_status ingot_model_add_tests(const ingot_model* model, const ingot_test_case* tests,
                                             size_t test_count, int32_t replace,
                                             const ingot_load_options* options,
                                             ingot_model** result);

#ifdef __cplusplus
}
#endif

#endif /* INGOT_COMPILER_H */
