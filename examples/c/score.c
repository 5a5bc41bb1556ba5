/* Scores a sound with the keypad network of examples/keypad, as a model or an engine file.
 *
 *   score keypad.plumb < SAMPLES      160 numbers, as text
 */

#include <plumb/plumb_c.h>
#include <stdio.h>

enum { SAMPLES = 160, KEYS = 12 };

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: score ENGINE < SAMPLES\n", stderr);
    return 2;
  }
  float sound[SAMPLES];
  size_t count = 0;
  while (count < SAMPLES && scanf("%f", &sound[count]) == 1) {
    ++count;
  }
  float scores[KEYS];
  const int64_t shape[] = {1, SAMPLES};
  const plumb_tensor input = {"sound", PLUMB_FLOAT32, 2, shape, sound, count * sizeof(float)};
  const plumb_buffer output = {"scores", PLUMB_FLOAT32, scores, sizeof(scores)};

  plumb_engine* engine = NULL;
  plumb_context* context = NULL;
  plumb_error* error = plumb_engine_load(argv[1], &engine);
  if (!error) {
    error = plumb_context_create(engine, 1, &context);
  }
  if (!error) {
    error = plumb_context_run(context, &input, 1, &output, 1);
  }
  plumb_context_free(context);
  plumb_engine_free(engine);

  if (error) {
    fprintf(stderr, "%s\n", plumb_error_message(error));
    plumb_error_free(error);
    return 1;
  }
  for (int key = 0; key < KEYS; ++key) {
    printf("%.9g\n", scores[key]);
  }
  return 0;
}
