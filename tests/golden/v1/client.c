/* A program written against release 0.1. It must compile and run, unchanged, with every later one.
 * Usage: client FOLDER */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ingot/runtime.h>

#define REQUIRE(condition) require(condition, #condition)

static void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "expected %s\n", what);
  exit(1);
}

static void check(ingot_status status) {
  require(status == NULL, status != NULL ? status->message : "");
}

static ingot_code code_of(ingot_status status) {
  REQUIRE(status != NULL && status->message[0] != '\0');
  return status->code;
}

static ingot_status load(const char* folder, const char* name, const ingot_host_handler* handler,
                         ingot_model** model) {
  const ingot_load_options options = {sizeof options, "cpu", 1, 0, NULL, handler, handler ? 1 : 0};
  char path[4096];
  snprintf(path, sizeof path, "%s/%s.ingot", folder, name);
  return ingot_model_load(path, &options, model);
}

static void describe(const ingot_model* model) {
  size_t method = 1;
  ingot_method_info counts;
  ingot_tensor_info info;
  check(ingot_model_find_method(model, "forward", &method));
  check(ingot_model_method_info(model, method, &counts));
  REQUIRE(counts.input_count == 1 && counts.output_count == 1);
  check(ingot_model_input_info(model, method, 0, &info));
  REQUIRE(info.dtype == INGOT_FLOAT32 && info.rank == 4 && !info.is_mutated);
  REQUIRE(info.min_shape[0] == 2 && info.opt_shape[1] == 3 && info.max_shape[0] == 16);
  REQUIRE(ingot_model_device(model).kind == INGOT_CPU && !ingot_model_has_state(model));
}

/* Prints the outputs for the file's first test case. */
static void run(ingot_model* model) {
  /* What lies after a struct shows whether a later release writes past the size that it was told.
   */
  struct {
    ingot_session_stats stats;
    uint64_t after;
  } guarded = {{sizeof guarded.stats}, 7};
  const ingot_session_options options = {sizeof options, 0, 1 << 26};
  ingot_memory_info memory = {sizeof memory};
  ingot_session* session = NULL;
  ingot_tensor input;
  ingot_tensor output;
  size_t method = 1;
  size_t count = 1;
  float results[64];

  check(ingot_model_test_inputs(model, 0, &method, &input, 1));
  check(ingot_model_predict_memory(model, method, &input, 1, &memory));
  check(ingot_session_create(model, &options, &session));
  check(ingot_session_warmup(session, method, &input, 1, 1, NULL));
  check(ingot_session_output_shapes(session, method, &input, 1, &output, 1));
  for (int axis = output.rank; axis-- > 0; count *= (size_t)output.shape[axis]) {
    output.strides[axis] = (int64_t)count;
  }
  REQUIRE(count <= 64 && memory.output_bytes >= count * sizeof(float));
  output.data = results;
  check(ingot_session_run(session, method, &input, 1, &output, 1, NULL));
  for (size_t index = 0; index < count; ++index) printf("%.8g\n", results[index]);

  input.shape[0] = 17;
  REQUIRE(code_of(ingot_session_run(session, method, &input, 1, &output, 1, NULL)) == 2);
  ingot_session_get_stats(session, &guarded.stats);
  REQUIRE(guarded.stats.weight_bytes > 0 && guarded.after == 7);
  ingot_session_release(session);
}

static int supports(void* user, const char* name) {
  (void)user;
  return strcmp(name, "aten.special_bessel_j0.default") == 0;
}

/* The first terms of its series, which are enough below 6. */
static const char* bessel(void* calls, const ingot_host_call* call) {
  float results[4];
  ingot_tensor result = call->inputs[0];
  REQUIRE(call->input_count == 1 && call->output_count == 1 && result.shape[0] == 4);
  for (int index = 0; index < 4; ++index) {
    const double x = ((const float*)result.data)[index * result.strides[0]];
    double sum = 0;
    double term = 1;
    for (int k = 1; k < 30; sum += term, term *= -x * x / (4 * k * k), ++k) continue;
    results[index] = (float)sum;
  }
  result.data = results;
  result.strides[0] = 1;
  ++*(int*)calls;
  return call->deliver(call, &result) == NULL ? NULL : "not delivered";
}

int main(int count, char** arguments) {
  int calls = 0;
  const ingot_host_handler handler = {supports, bessel, &calls};
  ingot_self_check result = {sizeof result};
  ingot_model* model = NULL;
  REQUIRE(count == 2 && ingot_version()[0] != '\0');

  REQUIRE(code_of(load(arguments[1], "absent", NULL, &model)) == 4);
  check(load(arguments[1], "convolutions", NULL, &model));
  describe(model);
  run(model);
  ingot_model_release(model);

  REQUIRE(code_of(load(arguments[1], "state", NULL, &model)) == 7);
  check(load(arguments[1], "state", &handler, &model));
  check(ingot_model_self_check(model, -1, &result));
  REQUIRE(result.passed && result.test_count == 1 && calls == 1);
  ingot_model_release(model);
  return 0;
}
