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

/// A shortcut in float32: `sum * slope + intercept` is the code times 2^14, plus a half and
/// `doubt`, to within `doubt`. It is taken except where that leaves the rounding open.
struct RequantizeEstimate {
  static constexpr int fraction_bits = 14;
  const float* slope;
  const float* intercept;
  const uint8_t* low;
  const uint8_t* high;
  int32_t doubt;
};

struct IntegerKernels {
  /// For a span whose constants vary.
  void (*estimate_bytes)(const RequantizeSpan&, const RequantizeEstimate&, uint8_t* codes);
  void (*requantize_to_bytes)(const RequantizeSpan&, uint8_t* codes);
  void (*requantize_to_ints)(const RequantizeSpan&, int32_t* codes);
  /// codes[i] += codes[i] % 2
  void (*raise_to_even)(uint8_t* codes, int64_t length);
  /// sums[i] = (add ? sums[i] : 0) + factor * (bytes[i] - zero)
  void (*accumulate)(int32_t* sums, const uint8_t* bytes, int64_t length, int32_t zero,
                     int32_t factor, bool add);
  /// sums[i] *= bytes[i] - zero
  void (*multiply)(int32_t* sums, const uint8_t* bytes, int64_t length, int32_t zero);
};

}  // namespace stepgrad::quant
