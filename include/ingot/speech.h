/* Transcribes speech, finds it, and tells speakers apart, with a file that `ingot export` made.
 *
 * Each handle serves one thread at a time. Options structs work as in runtime.h. Times are seconds
 * from the start of the recording, and text is UTF-8. */
#ifndef INGOT_SPEECH_H
#define INGOT_SPEECH_H

#include "ingot/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Audio files ---- */

typedef struct ingot_audio ingot_audio;

typedef struct ingot_audio_options {
  size_t struct_size;
  int32_t rate; /* to convert to; default 16000 */
  /* For samples with no header: standard input, a .raw or .pcm file, or any if one is set. */
  int32_t raw_rate;         /* default 16000 */
  int32_t raw_channels;     /* default 1 */
  const char* raw_encoding; /* "u8", "s16le" (the default), "s24le", "s32le", "f32le" or "f64le" */
} ingot_audio_options;

/* A `path` of "-" is standard input. */
INGOT_API ingot_status ingot_audio_open(const char* path, const ingot_audio_options* options,
                                        ingot_audio** audio);
/* Lends the next samples, in one channel, until the next call. From a pipe it gives what has
 * arrived. `count` is 0 only at the end. */
INGOT_API ingot_status ingot_audio_read(ingot_audio* audio, const float** samples, size_t* count);
INGOT_API void ingot_audio_release(ingot_audio* audio);

/* ---- Streams of speech ---- */

typedef struct ingot_speech ingot_speech;

typedef enum ingot_speech_task {
  INGOT_TRANSCRIBE = 0,
  INGOT_DETECT_SPEECH = 1,
  INGOT_DIARIZE = 2
} ingot_speech_task;

/* When a run of probabilities is a segment, for INGOT_DETECT_SPEECH and INGOT_DIARIZE. A negative
 * number stands for the model's own. */
typedef struct ingot_speech_rules {
  double threshold;   /* at which a segment begins */
  double min_speech;  /* shorter segments are dropped */
  double min_silence; /* a shorter pause does not end one */
  double padding;     /* added at both ends */
} ingot_speech_rules;

typedef struct ingot_speech_options {
  size_t struct_size;
  int32_t task;     /* ingot_speech_task; a model for another is refused */
  int32_t rate;     /* of the samples to come; default: the model's own */
  int32_t channels; /* default 1 */

  /* For models that have a choice, as Whisper does. */
  const char* language; /* such as "de" or "german"; default: detected */
  int32_t translate;    /* into English */
  int32_t timestamps;   /* split into timed segments even a recording of one window */

  ingot_model* vad;                /* a model for INGOT_DETECT_SPEECH, to transcribe only speech */
  const ingot_speech_rules* rules; /* with `vad`, only the threshold counts */
} ingot_speech_options;

typedef struct ingot_speech_word {
  double start;
  double end;
  const char* text;
} ingot_speech_word;

typedef struct ingot_speech_segment {
  double start;
  double end;
  int32_t speaker;  /* from 0, or -1 outside INGOT_DIARIZE */
  const char* text; /* empty outside INGOT_TRANSCRIBE */
  const int32_t* tokens;
  size_t token_count;
  const ingot_speech_word* words; /* none from a model that does not time them */
  size_t word_count;
} ingot_speech_segment;

/* What one call added. It belongs to the stream, until the stream's next call. */
typedef struct ingot_speech_update {
  const char* text;                     /* whole characters; may run ahead of the segments */
  const char* language;                 /* as chosen or detected, else empty */
  const ingot_speech_segment* segments; /* those that are now complete */
  size_t segment_count;
  const float* probabilities; /* of speech, [frame_count, speaker_count] */
  size_t frame_count;
  size_t speaker_count;
  double frame_seconds;
} ingot_speech_update;

/* The stream keeps its models alive, and has sessions of its own. */
INGOT_API ingot_status ingot_speech_create(ingot_model* model, const ingot_speech_options* options,
                                           ingot_speech** speech);
INGOT_API void ingot_speech_release(ingot_speech* speech);
/* The sample rate that the model works at. */
INGOT_API int32_t ingot_speech_model_rate(const ingot_speech* speech);

/* Takes the next `frames` of interleaved samples, nominally from -1 to 1, and does all the work
 * that they allow. Memory does not grow with the recording. A failure abandons the recording. */
INGOT_API ingot_status ingot_speech_push(ingot_speech* speech, const float* samples, size_t frames,
                                         const ingot_speech_update** update);
/* Ends the recording. The next push begins another. */
INGOT_API ingot_status ingot_speech_finish(ingot_speech* speech,
                                           const ingot_speech_update** update);
/* Abandons the recording. */
INGOT_API void ingot_speech_reset(ingot_speech* speech);

/* The log-mel features [frames, bands] of `count` samples at the model's rate, normalised as one
 * window, for those who call the model's methods themselves. Lent as an update is. */
INGOT_API ingot_status ingot_speech_features(ingot_speech* speech, const float* samples,
                                             size_t count, ingot_tensor* features);

#ifdef __cplusplus
}
#endif

#endif /* INGOT_SPEECH_H */
