/* Streams a language model's reply to a prompt.
 *
 *   cc generate.c $(pkg-config --cflags --libs ingot-runners) -o generate
 *   ./generate llm.ingot "Why is the sky blue?" */
#include <ingot/text.h>
#include <stdio.h>
#include <stdlib.h>

static void check(ingot_status status) {
  if (status == NULL) return;
  fprintf(stderr, "error: %s\n", status->message);
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fputs("usage: generate MODEL.ingot PROMPT\n", stderr);
    return 2;
  }
  ingot_model* model;
  ingot_generator* generator;
  check(ingot_model_load(argv[1], NULL, &model));
  check(ingot_generator_create(model, &generator));

  ingot_generate_options options = {.struct_size = sizeof options};
  ingot_generator_get_defaults(generator, &options);
  options.max_new_tokens = 100;
  const ingot_message message = {.role = "user", .text = argv[2]};
  const ingot_prompt prompt = {
      .struct_size = sizeof prompt, .messages = &message, .message_count = 1};
  check(ingot_generator_start(generator, &prompt, &options));

  ingot_piece piece;
  do {
    check(ingot_generator_next(generator, &piece));
    fwrite(piece.text, 1, piece.text_bytes, stdout);
    fflush(stdout);
  } while (piece.finish == INGOT_NOT_FINISHED);
  putchar('\n');

  ingot_generator_release(generator);
  ingot_model_release(model);
  return 0;
}
