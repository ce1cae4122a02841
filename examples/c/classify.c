/* The least that a classifier needs: loads a file, reads its one input as raw float32 from standard
 * input, and prints each class's score.
 *
 *   cc classify.c $(pkg-config --cflags --libs ingot-runtime) -o classify
 *   ./classify model.ingot < image.f32 */
#include <ingot/runtime.h>
#include <stdio.h>
#include <stdlib.h>

static void check(ingot_status status) {
  if (status == NULL) return;
  fprintf(stderr, "error: %s\n", status->message);
  exit(1);
}

/* Describes a dense float32 tensor of the input's typical shape, and gives its element count. */
static size_t describe_input(const ingot_model* model, ingot_tensor* input) {
  ingot_tensor_info info;
  check(ingot_model_input_info(model, 0, 0, &info));
  *input = (ingot_tensor){.dtype = INGOT_FLOAT32, .rank = info.rank};
  size_t count = 1;
  for (int axis = info.rank - 1; axis >= 0; --axis) {
    input->shape[axis] = info.opt_shape[axis];
    input->strides[axis] = (int64_t)count;
    count *= (size_t)info.opt_shape[axis];
  }
  return count;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: classify MODEL.ingot < INPUT.f32\n", stderr);
    return 2;
  }
  ingot_model* model;
  ingot_session* session;
  check(ingot_model_load(argv[1], NULL, &model));
  check(ingot_session_create(model, NULL, &session));

  ingot_tensor input;
  const size_t count = describe_input(model, &input);
  input.data = malloc(count * sizeof(float));
  if (input.data == NULL || fread(input.data, sizeof(float), count, stdin) != count) {
    fprintf(stderr, "error: expected %zu float32 values on standard input\n", count);
    return 1;
  }

  ingot_tensor scores = {.data = NULL}; /* so the session provides the memory */
  check(ingot_session_run(session, 0, &input, 1, &scores, 1, NULL));
  if (scores.dtype != INGOT_FLOAT32 || scores.rank != 2) {
    fputs("error: expected the model to give float32 scores as [batch, classes]\n", stderr);
    return 1;
  }
  for (int64_t index = 0; index < scores.shape[1]; ++index) {
    printf("%.9g\n", ((const float*)scores.data)[index * scores.strides[1]]);
  }

  free(input.data);
  ingot_session_release(session);
  ingot_model_release(model);
  return 0;
}
