/* Loads and runs .ingot files.
 *
 * A model is immutable, and any number of threads may share it. A session serves one thread at a
 * time. After a failure every handle stays usable. An options struct begins with its own size so
 * that it can grow: zero it, set `struct_size`, then set what you need; NULL means the defaults. */
#ifndef INGOT_RUNTIME_H
#define INGOT_RUNTIME_H

#include "ingot/types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ingot_model ingot_model;
typedef struct ingot_session ingot_session;

INGOT_API const char* ingot_version(void);

/* Sends messages at `level` and above to `sink`, or to standard error if it is NULL. */
typedef void (*ingot_log_sink)(void* user, ingot_log_level level, const char* message);
INGOT_API void ingot_set_log_sink(ingot_log_level level, ingot_log_sink sink, void* user);

/* ---- Operators that the host runs ---- */

typedef struct ingot_host_call {
  const char* name;      /* such as "aten.special_zeta.default" */
  const char* arguments; /* JSON, in which tensors and sizes are indices into the arrays below */
  const ingot_tensor* inputs; /* read-only, and valid during the call */
  size_t input_count;
  const int64_t* sizes;
  size_t size_count;
  size_t output_count;
  void* stream;
  /* Call once with every result, in any strides. They are copied, in stream order. */
  ingot_status (*deliver)(const struct ingot_host_call* call, const ingot_tensor* outputs);
} ingot_host_call;

typedef struct ingot_host_handler {
  int (*supports)(void* user, const char* name);
  /* Returns NULL, or a message that stays valid until the thread's next host call. */
  const char* (*run)(void* user, const ingot_host_call* call);
  void* user;
} ingot_host_handler;

/* ---- Models ---- */

typedef struct ingot_load_options {
  size_t struct_size;
  const char* device;    /* "cpu", "cuda" or "cuda:1"; default: what the file was built for */
  int32_t threads;       /* default: the file's own setting, else every core available */
  int32_t never_rebuild; /* refuse a file with no engine for this host, rather than build one */
  const ingot_allocator* allocator;   /* for host memory; must outlive the model */
  const ingot_host_handler* handlers; /* copied; the first that supports an operator runs it */
  size_t handler_count;
} ingot_load_options;

INGOT_API ingot_status ingot_model_load(const char* path, const ingot_load_options* options,
                                        ingot_model** model);
/* `data` must outlive the model. */
INGOT_API ingot_status ingot_model_load_memory(const void* data, size_t bytes,
                                               const ingot_load_options* options,
                                               ingot_model** model);
/* The model lives on until its last session is released too. */
INGOT_API void ingot_model_release(ingot_model* model);

/* The file's bytes, valid as long as the model. */
INGOT_API const void* ingot_model_bytes(const ingot_model* model, size_t* bytes);
/* Writes to a temporary name and renames, so a failure leaves any old file whole. */
INGOT_API ingot_status ingot_model_save(const ingot_model* model, const char* path);
INGOT_API ingot_device ingot_model_device(const ingot_model* model);
INGOT_API int ingot_model_has_state(const ingot_model* model);

/* Named assets. Names that begin with "ingot." are Ingot's own. NULL where there is none. */
INGOT_API size_t ingot_model_asset_count(const ingot_model* model);
INGOT_API const char* ingot_model_asset_name(const ingot_model* model, size_t index);
INGOT_API const void* ingot_model_asset(const ingot_model* model, const char* name, size_t* bytes);

typedef struct ingot_method_info {
  const char* name;
  size_t input_count;
  size_t output_count;
} ingot_method_info;

typedef struct ingot_tensor_info {
  const char* name;
  int32_t dtype;
  int32_t rank;
  int64_t min_shape[INGOT_MAX_RANK];
  int64_t opt_shape[INGOT_MAX_RANK];
  int64_t max_shape[INGOT_MAX_RANK]; /* INT64_MAX where there is no bound */
  int32_t is_mutated;                /* an input that the method writes to */
  int32_t is_data_dependent;         /* an output whose shape is known only after the run */
} ingot_tensor_info;

INGOT_API size_t ingot_model_method_count(const ingot_model* model);
INGOT_API ingot_status ingot_model_find_method(const ingot_model* model, const char* name,
                                               size_t* method);
INGOT_API ingot_status ingot_model_method_info(const ingot_model* model, size_t method,
                                               ingot_method_info* info);
INGOT_API ingot_status ingot_model_input_info(const ingot_model* model, size_t method, size_t index,
                                              ingot_tensor_info* info);
INGOT_API ingot_status ingot_model_output_info(const ingot_model* model, size_t method,
                                               size_t index, ingot_tensor_info* info);

typedef struct ingot_memory_info {
  size_t struct_size;
  uint64_t weight_bytes; /* that the method reads, as stored; shared by all sessions */
  uint64_t state_bytes;  /* this and the next two are for each session */
  uint64_t arena_bytes;
  uint64_t output_bytes;
  int32_t is_data_dependent; /* some sizes come from the data, and are counted at typical values */
} ingot_memory_info;

/* The memory that a call would need. It reads only the inputs' dtypes and shapes, and needs no
 * engine, so the model may be loaded with the device "none". */
INGOT_API ingot_status ingot_model_predict_memory(const ingot_model* model, size_t method,
                                                  const ingot_tensor* inputs, size_t input_count,
                                                  ingot_memory_info* info);

/* ---- Test cases that a file carries ---- */

INGOT_API size_t ingot_model_test_count(const ingot_model* model);
/* Gives a case's method, and its inputs as read-only host tensors that are valid as long as the
 * model. With `inputs` NULL it gives only the method. */
INGOT_API ingot_status ingot_model_test_inputs(const ingot_model* model, size_t test,
                                               size_t* method, ingot_tensor* inputs,
                                               size_t input_count);

typedef struct ingot_self_check {
  size_t struct_size;
  int32_t passed;
  size_t test_count;
  double absolute_error; /* the largest max|result - expected| of any output */
  double relative_error; /* likewise, divided by max|expected| */
  char failure[256];     /* names the first output that is wrong; empty if none is */
} ingot_self_check;

/* Runs the cases in order, in a session of its own. Every element must be within `atol` of what is
 * expected; a negative `atol` applies the tolerance that the file stores. A wrong result is no
 * error: read `passed`. A file with no cases is an error. */
INGOT_API ingot_status ingot_model_self_check(ingot_model* model, double atol,
                                              ingot_self_check* result);

/* ---- Sessions ---- */

typedef struct ingot_session_options {
  size_t struct_size;
  int32_t deferred_checks; /* GPU: report a bad index at the next call, rather than wait for it */
  uint64_t memory_limit;   /* a call fails rather than take `session_bytes` past it; 0 for none */
} ingot_session_options;

INGOT_API ingot_status ingot_session_create(ingot_model* model,
                                            const ingot_session_options* options,
                                            ingot_session** session);
INGOT_API void ingot_session_release(ingot_session* session);
/* Gives the model's mutable buffers their initial values again. */
INGOT_API ingot_status ingot_session_reset(ingot_session* session);

/* Checks `inputs` and describes the outputs that they would give, with `data` NULL. A size that
 * depends on the data is -1. */
INGOT_API ingot_status ingot_session_output_shapes(ingot_session* session, size_t method,
                                                   const ingot_tensor* inputs, size_t input_count,
                                                   ingot_tensor* outputs, size_t output_count);

/* Runs a method. Inputs may have any strides. An output with `data` set is the caller's buffer, and
 * must have the right shape and dtype. One with `data` NULL is filled in, and points into the
 * session until its next call. GPU work is queued on `stream` (a CUstream; NULL is the default). */
INGOT_API ingot_status ingot_session_run(ingot_session* session, size_t method,
                                         const ingot_tensor* inputs, size_t input_count,
                                         ingot_tensor* outputs, size_t output_count, void* stream);

/* Reserves memory and captures graphs for `call_count` calls, so that later calls with these shapes
 * do neither. `inputs` holds `input_count` tensors for each call, on the host or on the device; one
 * with `data` NULL stands for row-major zeros. The method does run, host operators included, but
 * the inputs, the state and the counters are left as they were. */
INGOT_API ingot_status ingot_session_warmup(ingot_session* session, size_t method,
                                            const ingot_tensor* inputs, size_t input_count,
                                            size_t call_count, void* stream);

typedef struct ingot_step_time {
  const char* kernel;
  const char* label;  /* the operation and the tactic chosen for it */
  const char* module; /* where in the source model it came from */
  double seconds;
  int64_t flops;
  int64_t bytes;
} ingot_step_time;

/* Runs a method like `ingot_session_run`, dropping the outputs, and reports each step in order. */
INGOT_API ingot_status ingot_session_profile(ingot_session* session, size_t method,
                                             const ingot_tensor* inputs, size_t input_count,
                                             void* stream,
                                             void (*report)(void* user, const ingot_step_time*),
                                             void* user);

typedef struct ingot_session_stats {
  size_t struct_size;
  uint64_t weight_bytes;     /* held for the model on its device, and shared by its sessions */
  uint64_t session_bytes;    /* arenas, state, staging and kernels' scratch */
  uint64_t hidden_copies;    /* of tensors whose strides or alignment the plan could not take */
  uint64_t allocations;      /* times that a call had to grow an arena or a staging buffer */
  uint64_t synchronizations; /* times that a call waited for the GPU */
  uint64_t graph_misses;     /* times that kernels ran without a CUDA graph that was ready */
} ingot_session_stats;

INGOT_API void ingot_session_get_stats(const ingot_session* session, ingot_session_stats* stats);

/* Memory on the model's device, for programs with no CUDA code of their own. Transfers are ordered
 * after the session's last call, and complete on return. */
INGOT_API ingot_status ingot_device_allocate(ingot_session* session, size_t bytes, void** memory);
INGOT_API void ingot_device_release(ingot_session* session, void* memory);
INGOT_API ingot_status ingot_device_upload(ingot_session* session, const void* host, void* device,
                                           size_t bytes);
INGOT_API ingot_status ingot_device_download(ingot_session* session, const void* device, void* host,
                                             size_t bytes);
INGOT_API ingot_status ingot_device_synchronize(ingot_session* session);

#ifdef __cplusplus
}
#endif

#endif /* INGOT_RUNTIME_H */
