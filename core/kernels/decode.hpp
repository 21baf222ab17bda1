#pragma once

#include <cstdint>

namespace stepgrad {

struct DecodeKernels {
  /// values[i] = (bytes[i] - zero) * scale
  void (*decode)(float* values, const uint8_t* bytes, int64_t length, int32_t zero, float scale);
};

}  // namespace stepgrad
