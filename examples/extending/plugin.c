/* A kernel plugin: runs example::soft_shrink (see converter.py) on the CPU, with no PyTorch.
 *
 *   cc -shared -fPIC -I include examples/extending/plugin.c -o plugin.so
 *
 * Python takes it as plugins=["plugin.so"], and C as an entry of ingot_load_options.handlers. */
#include <ingot/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int supports(void* user, const char* name) {
  (void)user;
  return strcmp(name, "example.soft_shrink.default") == 0;
}

/* The arguments are JSON, here {"args": [{"tensor": 0}, {"float": "0.5"}], ...}. */
static int read_threshold(const char* arguments, float* threshold) {
  const char* field = strstr(arguments, "\"float\"");
  return field != NULL && sscanf(field, "\"float\" : \"%f", threshold) == 1;
}

static const char* run(void* user, const ingot_host_call* call) {
  (void)user;
  const ingot_tensor* input = &call->inputs[0];
  if (input->dtype != INGOT_FLOAT32 || input->device.kind != INGOT_CPU) {
    return "soft_shrink takes float32 on the CPU";
  }
  float threshold = 0;
  if (!read_threshold(call->arguments, &threshold)) return "soft_shrink needs a threshold";

  size_t count = 1;
  for (int axis = 0; axis < input->rank; ++axis) count *= (size_t)input->shape[axis];
  float* result = malloc((count + 1) * sizeof(float));
  if (result == NULL) return "out of memory";

  const float* values = input->data; /* dense and row-major */
  for (size_t i = 0; i < count; ++i) {
    const float x = values[i];
    result[i] = x - (x < -threshold ? -threshold : x > threshold ? threshold : x);
  }

  ingot_tensor output = *input;
  output.data = result;
  const ingot_status status = call->deliver(call, &output);
  free(result);
  return status == NULL ? NULL : status->message;
}

INGOT_API const ingot_host_handler ingot_plugin = {supports, run, NULL};
