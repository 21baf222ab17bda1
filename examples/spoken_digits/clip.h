/* All that happens to a recording before the model. Training and the device share this code. */
#ifndef CLIP_H
#define CLIP_H

#include <stdint.h>

enum { CLIP_SAMPLE_RATE = 8000, CLIP_SAMPLES = 6144 };

/* Cuts out the samples around the loudest one, and amplifies them to full scale. The model's input
   has 8 bits, which would leave a quiet speaker only two or three levels. */
static inline void make_clip(const int16_t* samples, int32_t count, int16_t* clip) {
  int32_t peak = 1, loudest = 0;
  for (int32_t i = 0; i < count; ++i) {
    const int32_t magnitude = samples[i] < 0 ? -(int32_t)samples[i] : samples[i];
    if (magnitude > peak) peak = magnitude, loudest = i;
  }
  for (int32_t i = 0; i < CLIP_SAMPLES; ++i) {
    const int32_t source = loudest - CLIP_SAMPLES / 2 + i;
    clip[i] =
        (int16_t)(source >= 0 && source < count ? samples[source] * INT32_C(32767) / peak : 0);
  }
}

#endif
