/* Runs a classifier from flash, and prints its scores and the memory that it took. */
#include <ingot/runtime.h>
#include <stdio.h>
#include <unistd.h>

extern const char model_start[], model_end[], input_start[], input_end[];
extern char pool_start[], pool_end[];
extern uint32_t stack_bottom[], stack_top[];

/* A session allocates nothing after its first call, so the pool need never take memory back. */
static void* allocate(void* user, size_t bytes, size_t alignment) {
  uintptr_t* next = user;
  const uintptr_t start = (*next + alignment - 1) & ~(alignment - 1);
  if (start > (uintptr_t)pool_end || bytes > (uintptr_t)pool_end - start) return NULL;
  *next = start + bytes;
  return (void*)start;
}

static void release(void* user, void* memory) {
  (void)user;
  (void)memory;
}

static void check(ingot_status status) {
  if (status == NULL) return;
  printf("error: %s\n", status->message);
  fflush(stdout);
  _exit(1);
}

static ingot_tensor describe_input(const ingot_model* model) {
  ingot_tensor_info info;
  check(ingot_model_input_info(model, 0, 0, &info));
  ingot_tensor input = {.data = (void*)input_start, .dtype = INGOT_FLOAT32, .rank = info.rank};
  int64_t count = 1;
  for (int axis = info.rank - 1; axis >= 0; --axis) {
    input.shape[axis] = info.opt_shape[axis];
    input.strides[axis] = count;
    count *= info.opt_shape[axis];
  }
  const ingot_error wrong_size = {INGOT_BAD_INPUT, "the input's size is not the model's"};
  check(count * (int64_t)sizeof(float) == input_end - input_start ? NULL : &wrong_size);
  return input;
}

/* How deep the stack has been shows in how much of a pattern is left. */
enum { kPattern = 0x5A5A5A5A };

static void paint_stack(void) {
  for (volatile uint32_t* word = stack_bottom; word < stack_top - 256; ++word) *word = kPattern;
}

static size_t stack_used(void) {
  const uint32_t* word = stack_bottom;
  while (*word == kPattern) ++word;
  return (size_t)(stack_top - word) * sizeof *word;
}

static __attribute__((noinline)) void classify(const ingot_allocator* allocator) {
  const ingot_load_options options = {.struct_size = sizeof options, .allocator = allocator};
  ingot_model* model;
  ingot_session* session;
  check(ingot_model_load_memory(model_start, (size_t)(model_end - model_start), &options, &model));
  check(ingot_session_create(model, NULL, &session));

  const ingot_tensor input = describe_input(model);
  ingot_tensor scores = {.data = NULL};
  check(ingot_session_run(session, 0, &input, 1, &scores, 1, NULL));
  printf("scores:");
  for (int64_t index = 0; index < scores.shape[1]; ++index) {
    printf(" %.9g", ((const float*)scores.data)[index * scores.strides[1]]);
  }
  printf("\n");
}

int main(void) {
  uintptr_t next = (uintptr_t)pool_start;
  const ingot_allocator allocator = {allocate, release, &next};
  paint_stack();
  classify(&allocator);
  printf("pool: %u\nstack: %u\n", (unsigned)(next - (uintptr_t)pool_start), (unsigned)stack_used());
  return 0;
}
