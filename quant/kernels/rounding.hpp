#pragma once

#include <stepgrad/core/kernels/pending.hpp>

namespace stepgrad::quant {

/// One slice's grid, as kernels take it. With `u = x * inverse_scale + offset` and
/// `r = clamp(round(u), low, high)`, the value is `(r - offset) * scale` and the code is
/// `quant_min + r - low`. `offset` is a float zero point; an integer one moves `low` and `high`.
struct Rounding {
  float scale, inverse_scale, offset, low, high;
  bool odd = false;  ///< `round` goes to the nearest odd number, and up on a tie.
};

struct RoundingGrads {
  float scale;    ///< The sum of grad * d(value)/d(scale).
  float clipped;  ///< The sum of grad where the value was clamped.
};

/// What a kernel came across in a span.
struct SpanFlags {
  bool nan, clipping;
};

struct RoundingKernels {
  SpanFlags (*to_bytes)(const PendingSpan&, const Rounding&, uint8_t* bytes);
  SpanFlags (*to_values)(const PendingSpan&, const Rounding&, float* values);
  SpanFlags (*to_codes)(const PendingSpan&, const Rounding&, int32_t quant_min, int32_t* codes);
  /// Without `for_grid`, the result may be left at 0.
  RoundingGrads (*backward)(const PendingSpan&, const Rounding&, bool for_grid, const float* grad,
                            float* source_grad);
};

}  // namespace stepgrad::quant
