#pragma once

#include <cstdint>

namespace stepgrad {

struct DecodeKernels {
  /// values[i] = (bytes[i] - zero) * scale, plus addend[i] unless that is null
  void (*decode)(float* values, const uint8_t* bytes, int64_t length, int32_t zero, float scale,
                 const float* addend);
  /// values[i] = bytes[i] - zero
  void (*widen)(int16_t* values, const uint8_t* bytes, int64_t length, int32_t zero);
  /// Turns floats that hold whole numbers into int32, in place.
  void (*to_integers)(void* values, int64_t length);
  /// For each row: values[c] = sums[c] * scale[c] + bias[c]
  void (*scale_sums)(float* values, const int32_t* sums, int64_t rows, int64_t channels,
                     const float* scale, const float* bias);
};

}  // namespace stepgrad
