#pragma once

#include <cstdint>

namespace stepgrad::quant {

/// One step of tracking. Each array has an element for each weight.
struct OscillationStep {
  const float* code;
  float* last_code;
  float* direction;  ///< The code's latest change that was not 0.
  float* frequency;
  float* average;  ///< Of the code. Once frozen, the code that is held.
  float* frozen;   ///< 0 or 1.
  float momentum, threshold;
  float first_code, code_stride;  ///< The codes are `first_code + n * code_stride`.
};

struct OscillationKernels {
  void (*track)(const OscillationStep&, int64_t begin, int64_t end);
};

}  // namespace stepgrad::quant
