/* Generates text with a language model that `ingot export` made.
 *
 *   ingot_generator_create(model, &generator);
 *   ingot_generator_start(generator, &prompt, NULL);
 *   do { ingot_generator_next(generator, &piece); ... } while (piece.finish == INGOT_NOT_FINISHED);
 *
 * Text is UTF-8. After a failure every handle stays usable. */
#ifndef INGOT_TEXT_H
#define INGOT_TEXT_H

#include "ingot/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Tokenizers ---- */

/* Immutable: any number of threads may share one. */
typedef struct ingot_tokenizer ingot_tokenizer;

/* From the contents of a tokenizer.json, which an exported model has as its asset "tokenizer". */
INGOT_API ingot_status ingot_tokenizer_create(const char* json, size_t bytes,
                                              ingot_tokenizer** tokenizer);
INGOT_API void ingot_tokenizer_release(ingot_tokenizer* tokenizer);

/* The results of these two are valid until the same thread's next call of the same function.
 * `add_special` adds what the tokenizer puts round any text, such as a start token. */
INGOT_API ingot_status ingot_tokenizer_encode(const ingot_tokenizer* tokenizer, const char* text,
                                              size_t bytes, int add_special, const int32_t** tokens,
                                              size_t* count);
INGOT_API ingot_status ingot_tokenizer_decode(const ingot_tokenizer* tokenizer,
                                              const int32_t* tokens, size_t count, int skip_special,
                                              const char** text, size_t* bytes);

/* ---- Prompts: the library copies what it needs of them ---- */

typedef enum ingot_media_kind {
  INGOT_IMAGE_FILE = 0,   /* `data` is the path of a JPEG or PNG file */
  INGOT_IMAGE_BYTES = 1,  /* the `size` bytes of such a file */
  INGOT_IMAGE_PIXELS = 2, /* `size` bytes: rows of `width` pixels, each red, green and blue */
  INGOT_AUDIO_FILE = 3,   /* the path of a recording */
  INGOT_AUDIO_SAMPLES = 4 /* `size` floats of one channel, `rate` to the second */
} ingot_media_kind;

typedef struct ingot_media {
  int32_t kind;
  const void* data;
  size_t size;
  int32_t width;
  int32_t rate;
} ingot_media;

typedef struct ingot_message {
  const char* role; /* "system", "user" or "assistant"; NULL is "user" */
  const char* text;
  size_t text_bytes; /* zero: up to the first NUL */
  /* These come before the text, unless it has the model's own placeholder for each. */
  const ingot_media* media;
  size_t media_count;
} ingot_message;

/* Either a whole conversation, or tokens. */
typedef struct ingot_prompt {
  size_t struct_size;
  const ingot_message* messages;
  size_t message_count;
  int32_t
      is_raw; /* continue one message's text with no chat template, as a model without one does */
  const int32_t* tokens;
  size_t token_count;
} ingot_prompt;

/* ---- Generators ---- */

/* Holds a cache of the last prompt and its reply, and reads only the part of a new prompt that
 * differs. It serves one thread at a time; a model may have any number. */
typedef struct ingot_generator ingot_generator;

/* Keeps `model` alive. */
INGOT_API ingot_status ingot_generator_create(ingot_model* model, ingot_generator** generator);
INGOT_API void ingot_generator_release(ingot_generator* generator);

typedef struct ingot_generator_info {
  size_t struct_size;
  size_t context; /* the most tokens in a prompt and its reply */
  size_t vocabulary;
  int32_t has_chat_template;
  int32_t takes_images;
  int32_t takes_audio;
  const ingot_tokenizer* tokenizer; /* valid as long as the generator */
} ingot_generator_info;

INGOT_API void ingot_generator_get_info(const ingot_generator* generator,
                                        ingot_generator_info* info);

typedef struct ingot_generate_options {
  size_t struct_size;
  int64_t max_new_tokens;    /* negative: until the reply ends or the context is full */
  double temperature;        /* 0: always the likeliest token */
  int64_t top_k;             /* 0: no limit */
  double top_p;              /* 1: no limit */
  double repetition_penalty; /* 1: none */
  uint64_t seed;
  const char* const* stop; /* the reply ends before the first of these strings */
  size_t stop_count;
  int32_t ignore_end; /* go on after the model's end token */
} ingot_generate_options;

/* Fills in `options`, whose `struct_size` is set, with the model's own settings and a new seed. */
INGOT_API void ingot_generator_get_defaults(const ingot_generator* generator,
                                            ingot_generate_options* options);

/* Checks and tokenizes a prompt, dropping any unfinished reply. NULL options are the defaults. */
INGOT_API ingot_status ingot_generator_start(ingot_generator* generator, const ingot_prompt* prompt,
                                             const ingot_generate_options* options);

typedef enum ingot_finish {
  INGOT_NOT_FINISHED = 0,
  INGOT_FINISH_END = 1,  /* the model's end token */
  INGOT_FINISH_STOP = 2, /* a stop string */
  INGOT_FINISH_LENGTH = 3,
  INGOT_FINISH_CONTEXT = 4,
  INGOT_FINISH_CANCELLED = 5
} ingot_finish;

typedef struct ingot_piece {
  int32_t token; /* -1 where the reply finished without another */
  int32_t finish;
  /* Whole characters and a NUL, valid until the generator's next call. It is empty while a
   * character or a stop string may be under way. */
  const char* text;
  size_t text_bytes;
} ingot_piece;

/* Gives the next token. The first call reads the prompt, and so takes longer. */
INGOT_API ingot_status ingot_generator_next(ingot_generator* generator, ingot_piece* piece);
/* Finishes the present reply at its next token, or its prompt's next chunk. Any thread, or a signal
 * handler, may call this. */
INGOT_API void ingot_generator_cancel(ingot_generator* generator);
/* Forgets the cache, and any unfinished reply. */
INGOT_API void ingot_generator_reset(ingot_generator* generator);

/* Of the present or last reply. */
typedef struct ingot_generate_stats {
  size_t struct_size;
  size_t prompt_tokens;
  size_t reused_tokens; /* of the prompt, found in the cache */
  size_t new_tokens;
  double prefill_seconds; /* up to the first token */
  double decode_seconds;  /* for the others */
} ingot_generate_stats;

INGOT_API void ingot_generator_get_stats(const ingot_generator* generator,
                                         ingot_generate_stats* stats);

/* The tokens that a prompt comes to, valid until the generator's next call. */
INGOT_API ingot_status ingot_generator_tokenize(ingot_generator* generator,
                                                const ingot_prompt* prompt, const int32_t** tokens,
                                                size_t* count);

/* These two drop any unfinished reply. The first writes `vocabulary` floats: the logits of the
 * token after `prompt`. The second writes `count - 1`: the natural logarithm of the probability of
 * each token but the first, given those before it. */
INGOT_API ingot_status ingot_generator_logits(ingot_generator* generator,
                                              const ingot_prompt* prompt, float* logits);
INGOT_API ingot_status ingot_generator_score(ingot_generator* generator, const int32_t* tokens,
                                             size_t count, float* log_probabilities);

#ifdef __cplusplus
}
#endif

#endif /* INGOT_TEXT_H */
