/* Records where a method's time goes, in a form that another machine can read. */
#ifndef INGOT_TRACE_H
#define INGOT_TRACE_H

#include "ingot/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Receives the next piece of a trace. Returning non-zero fails the recording. */
typedef int (*ingot_trace_writer)(void* user, const char* text, size_t bytes);

/* Makes `calls` calls as `ingot_session_profile` does, and writes each step's time as Chrome's
 * trace JSON. Perfetto opens it, and so do `ingot profile` and `ingot inspect --trace`. It names
 * steps and modules, and holds nothing of any tensor. */
INGOT_API ingot_status ingot_session_trace(ingot_session* session, size_t method,
                                           const ingot_tensor* inputs, size_t input_count,
                                           void* stream, int32_t calls, ingot_trace_writer write,
                                           void* user);

#ifdef __cplusplus
}
#endif

#endif /* INGOT_TRACE_H */
