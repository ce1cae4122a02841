/* Types shared by Ingot's runtime and compiler interfaces. */
#ifndef INGOT_TYPES_H
#define INGOT_TYPES_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define INGOT_API __attribute__((visibility("default")))
#else
#define INGOT_API
#endif

#define INGOT_MAX_RANK 12

/* The numbers in these enumerations are stable across releases. */
typedef enum ingot_code {
  INGOT_INVALID_ARGUMENT = 1,   /* an option, count or name is wrong */
  INGOT_BAD_INPUT = 2,          /* a tensor has the wrong shape, dtype or device */
  INGOT_INDEX_OUT_OF_RANGE = 3, /* a value in a tensor was used as an index and does not fit */
  INGOT_IO_ERROR = 4,
  INGOT_BAD_FILE = 5,    /* foreign, truncated or damaged */
  INGOT_NO_ENGINE = 6,   /* the file is sound, but nothing in it runs here */
  INGOT_UNSUPPORTED = 7, /* the model uses something that Ingot cannot compile */
  INGOT_DEVICE_ERROR = 8,
  INGOT_OUT_OF_MEMORY = 9,
  INGOT_HOST_CALL_FAILED = 10,
  INGOT_TIMEOUT = 11,
  INGOT_CANCELLED = 12,
  INGOT_INTERNAL = 13
} ingot_code;

typedef enum ingot_dtype {
  INGOT_BOOL = 0,
  INGOT_UINT8 = 1,
  INGOT_INT8 = 2,
  INGOT_INT16 = 3,
  INGOT_INT32 = 4,
  INGOT_INT64 = 5,
  INGOT_FLOAT16 = 6,
  INGOT_BFLOAT16 = 7,
  INGOT_FLOAT32 = 8,
  INGOT_FLOAT64 = 9
} ingot_dtype;

typedef enum ingot_device_kind { INGOT_CPU = 0, INGOT_CUDA = 1 } ingot_device_kind;

typedef enum ingot_log_level {
  INGOT_LOG_DEBUG = 0,
  INGOT_LOG_INFO = 1,
  INGOT_LOG_WARNING = 2,
  INGOT_LOG_ERROR = 3,
  INGOT_LOG_OFF = 4
} ingot_log_level;

typedef struct ingot_error {
  ingot_code code;
  const char* message;
} ingot_error;

/* NULL on success. An error belongs to the library, and is valid until the same thread's next
 * call into it. */
typedef const ingot_error* ingot_status;

typedef struct ingot_device {
  int32_t kind; /* ingot_device_kind */
  int32_t index;
} ingot_device;

/* A view of memory that somebody else owns. */
typedef struct ingot_tensor {
  void* data;
  ingot_device device;
  int32_t dtype; /* ingot_dtype */
  int32_t rank;
  int64_t shape[INGOT_MAX_RANK];
  int64_t strides[INGOT_MAX_RANK]; /* in elements */
} ingot_tensor;

typedef struct ingot_allocator {
  void* (*allocate)(void* user, size_t bytes, size_t alignment); /* NULL when out of memory */
  void (*release)(void* user, void* memory);
  void* user;
} ingot_allocator;

#endif /* INGOT_TYPES_H */
