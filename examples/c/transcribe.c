/* Prints each segment of a recording as soon as it is complete.
 *
 *   ingot export openai/whisper-base -o whisper.ingot
 *   ./transcribe whisper.ingot talk.mp3 */
#include <ingot/speech.h>
#include <stdio.h>
#include <stdlib.h>

static void check(ingot_status status) {
  if (status == NULL) return;
  fprintf(stderr, "error: %s\n", status->message);
  exit(1);
}

static void print_segments(const ingot_speech_update* update) {
  for (size_t i = 0; i < update->segment_count; ++i) {
    const ingot_speech_segment* segment = &update->segments[i];
    printf("%.2f %.2f %s\n", segment->start, segment->end, segment->text);
  }
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fputs("usage: transcribe MODEL.ingot AUDIO\n", stderr);
    return 2;
  }
  ingot_model* model;
  ingot_speech* speech;
  check(ingot_model_load(argv[1], NULL, &model));
  check(ingot_speech_create(model, NULL, &speech));
  ingot_model_release(model); /* the stream keeps it alive */

  const ingot_audio_options options = {.struct_size = sizeof options,
                                       .rate = ingot_speech_model_rate(speech)};
  ingot_audio* audio;
  check(ingot_audio_open(argv[2], &options, &audio));
  for (size_t count = 1; count > 0;) {
    const float* samples;
    const ingot_speech_update* update;
    check(ingot_audio_read(audio, &samples, &count));
    check(count > 0 ? ingot_speech_push(speech, samples, count, &update)
                    : ingot_speech_finish(speech, &update));
    print_segments(update);
  }
  ingot_audio_release(audio);
  ingot_speech_release(speech);
  return 0;
}
