/* Many threads on one model, while it is loaded again and swapped under them. Every result must
 * have the bits that one thread gave. Usage: threads ROUNDS FILE... */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ingot/runtime.h"

enum { kThreads = 4, kPoolThreads = 3, kMostOutputs = 8 };

typedef struct Shared {
  pthread_mutex_t lock;
  ingot_model* model;
  const char* path;
  int rounds;
  uint64_t expected;
} Shared;

static void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "%s\n", what);
  exit(1);
}

static void check(ingot_status status) {
  require(status == NULL, status != NULL ? status->message : "");
}

static ingot_model* load(const char* path) {
  const ingot_load_options options = {.struct_size = sizeof options, .threads = kPoolThreads};
  ingot_model* model = NULL;
  check(ingot_model_load(path, &options, &model));
  return model;
}

static size_t byte_count(const ingot_tensor* tensor) {
  static const size_t kWidths[] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  size_t bytes = kWidths[tensor->dtype];
  for (int axis = 0; axis < tensor->rank; ++axis) bytes *= (size_t)tensor->shape[axis];
  return bytes;
}

/* Runs the file's test cases, which differ in shape, and hashes what they give. */
static uint64_t run_cases(const ingot_model* model, ingot_session* session) {
  uint64_t hash = 0;
  check(ingot_session_reset(session));
  for (size_t test = 0; test < ingot_model_test_count(model); ++test) {
    size_t method = 0;
    ingot_method_info info;
    ingot_tensor input;
    ingot_tensor outputs[kMostOutputs] = {0};
    check(ingot_model_test_inputs(model, test, &method, &input, 1));
    check(ingot_model_method_info(model, method, &info));
    check(ingot_session_run(session, method, &input, 1, outputs, info.output_count, NULL));
    for (size_t index = 0; index < info.output_count; ++index) {
      const unsigned char* bytes = outputs[index].data;
      const size_t count = byte_count(&outputs[index]);
      for (size_t at = 0; at < count; ++at) hash = hash * 1099511628211U + bytes[at];
    }

    input.rank += 1; /* an error belongs to its own thread */
    ingot_status refusal =
        ingot_session_run(session, method, &input, 1, outputs, info.output_count, NULL);
    require(refusal != NULL && strstr(refusal->message, "expected") != NULL, "no refusal");
  }
  return hash;
}

static void* serve(void* argument) {
  Shared* shared = argument;
  for (int round = 0; round < shared->rounds; ++round) {
    ingot_session* session = NULL;
    pthread_mutex_lock(&shared->lock);
    ingot_model* model = shared->model;
    check(ingot_session_create(model, NULL, &session)); /* which keeps the model alive */
    pthread_mutex_unlock(&shared->lock);
    for (int turn = 0; turn < 2; ++turn) {
      require(run_cases(model, session) == shared->expected, "a thread's results differ");
    }
    ingot_session_release(session);
  }
  return NULL;
}

static void swap(Shared* shared) {
  ingot_model* next = load(shared->path);
  pthread_mutex_lock(&shared->lock);
  ingot_model* old = shared->model;
  shared->model = next;
  pthread_mutex_unlock(&shared->lock);
  ingot_model_release(old);
}

int main(int count, char** arguments) {
  require(count > 2, "usage: threads ROUNDS FILE...");
  for (int file = 2; file < count; ++file) {
    const char* path = arguments[file];
    Shared shared = {PTHREAD_MUTEX_INITIALIZER, load(path), path, atoi(arguments[1]), 0};
    ingot_session* alone = NULL;
    check(ingot_session_create(shared.model, NULL, &alone));
    shared.expected = run_cases(shared.model, alone);
    require(shared.expected != 0, "the file has no test cases");
    ingot_session_release(alone);

    pthread_t threads[kThreads];
    for (int i = 0; i < kThreads; ++i) pthread_create(&threads[i], NULL, serve, &shared);
    for (int round = 0; round < shared.rounds; ++round) swap(&shared);
    for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
    ingot_model_release(shared.model);
  }
  printf("%d files agree\n", count - 2);
  return 0;
}
