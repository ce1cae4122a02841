/* The gate before a rollout: what `ingot check` does to a model that has loaded. */
#ifndef INGOT_CHECK_H
#define INGOT_CHECK_H

#include "ingot/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ingot_check_options {
  size_t struct_size;
  const double* atol;    /* NULL: the tolerance that the file stores */
  int32_t require_tests; /* fail, rather than skip, if the file has no test cases; so does `atol` */
  int32_t calls;         /* default: 1,000 */
  int32_t sessions;      /* that run side by side; default: 4 */
  double max_p99_ms;     /* 0 for no bound */
} ingot_check_options;

typedef struct ingot_check_result {
  const char* name;    /* "outputs", "memory", "latency" or "concurrency" */
  const char* outcome; /* "passed", "failed" or "skipped" */
  const char* summary;
  const char* figures; /* a JSON object */
} ingot_check_result;

/* Reports each check as it ends, on the calling thread. One that fails is no error. The calls are
 * the file's test cases, or else each method on made-up inputs of its typical shapes. */
INGOT_API ingot_status ingot_model_check(ingot_model* model, const ingot_check_options* options,
                                         void (*report)(void* user, const ingot_check_result*),
                                         void* user);

#ifdef __cplusplus
}
#endif

#endif /* INGOT_CHECK_H */
