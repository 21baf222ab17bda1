/* Lesson 9, on the device: runs the exported model on every input, and compares with scores.txt. */

#include <stdio.h>

#include "spiral.h"

int main(void) {
  long differing = 0;
  for (long point = 0; point < 65536; ++point) {
    const uint8_t input[SPIRAL_INPUT_SIZE] = {(uint8_t)(point / 256), (uint8_t)(point % 256)};
    int32_t scores[SPIRAL_OUTPUT_SIZE];
    if (spiral_run(input, scores) != SPIRAL_OK) return 1;

    for (int arm = 0; arm < SPIRAL_OUTPUT_SIZE; ++arm) {
      long expected;
      if (scanf("%ld", &expected) != 1) {
        fputs("expected the numbers of scores.txt on standard input\n", stderr);
        return 1;
      }
      differing += scores[arm] != expected;
    }
  }
  printf("%ld of %ld scores differ\n", differing, 65536L * SPIRAL_OUTPUT_SIZE);
  return differing != 0;
}
