/* Runs the exported model on raw PCM, and compares every score with the library's.
   usage: check < trials.txt
   A trial is the digit, the library's ten scores, the number of samples, and the samples. */
#include <stdio.h>

#include "clip.h"
#include "digits.h"

enum { MOST_SAMPLES = 10 * CLIP_SAMPLE_RATE };

static int16_t samples[MOST_SAMPLES], clip[DIGITS_INPUT_SIZE];
static long digit, expected[DIGITS_OUTPUT_SIZE], count;

/* Reads what follows a trial's digit, and returns whether all of it was there. */
static int read_trial(void) {
  for (int i = 0; i < DIGITS_OUTPUT_SIZE; ++i) {
    if (scanf("%ld", &expected[i]) != 1) return 0;
  }
  if (scanf("%ld", &count) != 1 || count < 0 || count > MOST_SAMPLES) return 0;
  for (long i = 0; i < count; ++i) {
    if (scanf("%hd", &samples[i]) != 1) return 0;
  }
  return 1;
}

int main(void) {
  int trials = 0, right = 0, equal = 0, whole = 1;
  while (scanf("%ld", &digit) == 1 && (whole = read_trial())) {
    int32_t scores[DIGITS_OUTPUT_SIZE];
    make_clip(samples, (int32_t)count, clip);
    if (digits_run(clip, scores) != DIGITS_OK) return 1;
    int best = 0;
    for (int i = 0; i < DIGITS_OUTPUT_SIZE; ++i) {
      equal += scores[i] == expected[i];
      if (scores[i] > scores[best]) best = i;
    }
    right += best == digit;
    ++trials;
  }
  if (!whole || !feof(stdin) || trials == 0) {
    fprintf(stderr, "check: cannot read trial %d; usage: check < trials.txt\n", trials + 1);
    return 1;
  }
  printf("accuracy  %.2f%% of %d recordings, in C\n", 100.0 * right / trials, trials);
  printf("scores    %d of %d equal to the library's\n", equal, trials * DIGITS_OUTPUT_SIZE);
  printf("memory    at most %ld bytes of flash, and an arena of %ld\n", (long)DIGITS_FLASH_BYTES,
         (long)DIGITS_ARENA_BYTES);
  return equal != trials * DIGITS_OUTPUT_SIZE;
}
