#pragma once

#include <cstdint>

namespace stepgrad::quant {

/// A requantization as kernels take it. `slope` is multiplier / 2^shift and `intercept` is offset /
/// 2^shift. The numerator stays below 2^53, so float64 computes the integer definition exactly.
struct RequantizeSpan {
  const int32_t* sums;
  int64_t length;
  const double* slope;
  const double* intercept;
  const int32_t* low;  ///< Like `high`, less the zero point.
  const int32_t* high;
  int32_t zero;
  bool varies;  ///< Whether the constants have an element for each sum, or one for all.
};

struct IntegerKernels {
  void (*requantize_to_bytes)(const RequantizeSpan&, uint8_t* codes);
  void (*requantize_to_ints)(const RequantizeSpan&, int32_t* codes);
  /// sums[i] = (add ? sums[i] : 0) + factor * (bytes[i] - zero)
  void (*accumulate)(int32_t* sums, const uint8_t* bytes, int64_t length, int32_t zero,
                     int32_t factor, bool add);
  /// sums[i] *= bytes[i] - zero
  void (*multiply)(int32_t* sums, const uint8_t* bytes, int64_t length, int32_t zero);
};

}  // namespace stepgrad::quant
